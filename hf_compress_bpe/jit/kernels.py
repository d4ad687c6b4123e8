"""What compiled functions are written with: the one place that sets numba's options."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic

from hf_compress_bpe.jit.cache import KernelCache
from hf_compress_bpe.jit.compiler import Kernel, KernelCompiler, Step, StepCompiler
from hf_compress_bpe.jit.references import by_reference as by_reference
from hf_compress_bpe.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Inside kernels these only fix a value's machine type, so that a step is compiled once.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
boolean: Callable[[bool], bool] = np.bool_  # type: ignore[assignment]

# numba's cache does not tell checked code from unchecked.
_CHECK_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK") == "1"
# Kernels never allocate, so arrays need no atomic reference counts.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    compiled = Kernel(
        function, targetoptions={**_OPTIONS, "nogil": True}, pipeline_class=KernelCompiler
    )
    if not _CHECK_BOUNDS:
        with suppress(RuntimeError):  # There is nowhere to write a cache.
            compiled._cache = KernelCache(function)
    return compiled


def step(function: Function, **options: bool) -> Function:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, **_OPTIONS, **options}
    return Step(function, targetoptions=options, pipeline_class=StepCompiler)


def inlined(function: Function) -> Function:
    """Compile a step of an innermost loop."""
    return step(function, forceinline=True)


def interruptibly(function: Callable[..., Result], *arguments: Any) -> Result:
    """Run a long native call in another thread, so that this one can take Ctrl-C."""
    return in_background(function, *arguments).result()


def in_background(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Unlike an executor's, its thread does not keep the process from ending."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("hf_compress_bpe."):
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
