"""What compiled functions are written with: the one place that sets numba's options."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numba.core import event

from hf_compress_bpe.jit.cache import KernelCache
from hf_compress_bpe.jit.compiler import Kernel, KernelCompiler, Step, StepCompiler
from hf_compress_bpe.jit.intrinsics import CHECK_BOUNDS
from hf_compress_bpe.jit.references import by_reference as by_reference
from hf_compress_bpe.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Inside kernels these only fix a value's machine type, so that a step is compiled once.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
boolean: Callable[[bool], bool] = np.bool_  # type: ignore[assignment]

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
    if not CHECK_BOUNDS:  # numba's cache does not tell checked code from unchecked.
        with suppress(RuntimeError):  # There is nowhere to write a cache.
            compiled._cache = KernelCache(function)
    return compiled


def step(function: Function, **options: bool) -> Function:
    """Compile a function that only kernels call."""
    # Left open, `forceinline` would be inherited from the first caller.
    options = {"no_cpython_wrapper": True, "forceinline": False, **_OPTIONS, **options}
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
