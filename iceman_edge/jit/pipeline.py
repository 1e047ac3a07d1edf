"""The passes of numba that a helper and a kernel go through."""

from collections.abc import Callable
from typing import Any

from numba.core import compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target

from iceman_edge.jit.linking import HelperLibrary, KernelLibrary


@register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(typed_passes.NopythonTypeInference):
    """Unlike numba's, it lets a function that counts no references return a view."""

    _name = "iceman_typing"

    def run_pass(self, state: Any) -> bool:
        state.typemap, state.return_type, state.calltypes, _ = typed_passes.type_inference_stage(
            state.typingctx, state.targetctx, state.func_ir, state.args, state.return_type
        )
        return True


# Without those for closures, comprehensions, `with`, `raise` and whole-array expressions.
_HELPER_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    _Typing,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _HelperCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        state, manager = self.state, PassManager("helper")
        state.library = HelperLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        for step in _HELPER_PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class KernelCompiler(compiler.Compiler):
    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.library = KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


def compile_helper(function: Callable[..., Any], args: tuple) -> Any:
    """It counts no references, since all that it can reach belongs to its caller."""
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline, flags.nrt, flags.error_model = True, False, "numpy"
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, args, None, flags, {}, None, _HelperCompiler)
