"""numba's compiler, less the work that our kernels have no use for."""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

# Kernels have no closures, and nothing in them asks numba to inline it.
_IDLE_PASSES = ("inline_closure_likes", "inline_inlinables", "inline_overloads")


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The whole module is optimized later."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # With no callers outside, a step can lose the arguments that it does not use.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        # Our loops run no faster at a higher level.
        builder = self._codegen._pass_builder(opt=1, loop_vectorize=False)
        builder.getModulePassManager().run(self._final_module, builder)


class _StepLibrary(_KernelLibrary):
    """A step runs only as part of a kernel. numba would optimize and assemble it on its own too."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        self._codegen = SimpleNamespace(set_env=lambda *_: None)
        return 0


class KernelCompiler(Compiler):
    library = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _IDLE_PASSES]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class StepCompiler(KernelCompiler):
    library = _StepLibrary


class Kernel(CPUDispatcher):
    def _compilation_chain_init_hook(self) -> None:
        """numba would import every installed package that extends it."""


class Step(Kernel):
    """Compiled once for all constants and widths of integer, where numba would for each."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(_widened, arguments)), keywords)


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind
