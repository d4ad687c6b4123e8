"""How the hot loops are compiled and run: the one place that sets numba's options."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic
from xxhash import xxh3_64_hexdigest

from hf_compress_bpe.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Inside kernels these only fix a value's machine type, so that a step is compiled once.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
boolean: Callable[[bool], bool] = np.bool_  # type: ignore[assignment]

# numba's cache does not tell checked code from unchecked.
_CHECK_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
# Kernels never allocate, so arrays need no atomic reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _KernelCache(FunctionCache):
    """numba's disk cache, but quicker to read, and never the reason that a run fails."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first loads the whole compiler, and SciPy: half a second for nothing.
        try:
            return self._load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba watches only the kernel's own file, not those of the steps that it calls.
        return *super()._index_key(signature, codegen), _source_digest()


@cache
def _source_digest() -> str:
    here = Path(__file__)
    folders = ("counting", "merging")
    files = sorted([here, *(file for each in folders for file in here.parent.glob(f"{each}/*.py"))])
    return xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    if not _CHECK_BOUNDS:
        with suppress(RuntimeError):  # There is nowhere to write a cache.
            compiled._cache = _KernelCache(function)
    return compiled


def step(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inlined(function: Function) -> Function:
    """Compile a step of an innermost loop."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def interruptibly(function: Callable[..., Result], *arguments: Any) -> Result:
    """Run a long native call in another thread, so that this one can take Ctrl-C."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(f"{__package__}."):
            _say_compiling()

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _say_compiling() -> None:
    say("Compiling the fast loops. This takes some seconds, on the first run only.")


@cache
def announce_compiling() -> None:
    event.register("numba:compile", _CompileNotice())


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    items = context.make_array(array_type)(context, builder, array)
    return builder.gep(items.data, [index])


def _eight_bytes(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    if _CHECK_BOUNDS:
        length = context.make_array(array_type)(context, builder, array).nitems
        cgutils.do_boundscheck(context, builder, builder.add(offset, offset.type(7)), length)
    address = _address(context, builder, array_type, array, offset)
    return builder.bitcast(address, ir.IntType(64).as_pointer())


@intrinsic
def load_eight_bytes(typing_context: Any, data: Any, offset: Any) -> Any:
    """`data[offset:offset + 8]` as one little-endian integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_eight_bytes(context, builder, data, *arguments), align=1)

    return types.uint64(data, types.intp), generate


@intrinsic
def store_eight_bytes(typing_context: Any, data: Any, offset: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _eight_bytes(context, builder, data, *arguments[:2]), align=1)
        return context.get_dummy_value()

    return types.void(data, types.intp, types.uint64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, flag(1), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@intrinsic
def trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """64 for zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), generate
