"""The passes of numba that a helper and a kernel go through."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import compiler, ir, rewrites, typed_passes, untyped_passes
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.rewrites.static_getitem import RewriteConstGetitems
from numba.core.targetconfig import ConfigStack

from iceman_edge.jit.linking import HelperLibrary, KernelLibrary

# A tuple of mixed types needs its constant indices found.
_REWRITES = rewrites.registry.RewriteRegistry()
_REWRITES.register("before-inference")(RewriteConstGetitems)


@cache
def _resolved(operator: Any, args: tuple) -> tuple[Any, Any]:
    function = cpu_target.typing_context.resolve_value_type(operator)
    return function, function.get_call_type(cpu_target.typing_context, args, {})


class _Lower(Lower):
    def lower_binop(self, result: Any, expr: ir.Expr, operator: Any) -> Any:
        """numba's own infers the types again, up to four times."""
        context, signature = self.context, self.fndesc.calltypes[expr]
        sides = zip((expr.lhs, expr.rhs), signature.args, strict=True)
        values = [self._cast_var(side, kind) for side, kind in sides]
        emit = context.get_function(*_resolved(operator, signature.args))
        return context.cast(self.builder, emit(self.builder, values), signature.return_type, result)


class _Lowering(typed_passes.NativeLowering):
    lowering_class: Any = _Lower


class _HelperCompiler(compiler.CompilerBase):
    """Without the passes for closures, comprehensions, `with`, `raise`, whole-array expressions and
    the ends of variables' lives; and without the checks that numba makes between any two.
    """

    def _compile_core(self) -> Any:
        state = self.state
        state.library = HelperLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        with ConfigStack().enter(state.flags):
            untyped_passes.TranslateByteCode().run_pass(state)
            untyped_passes.IRProcessing().run_pass(state)
            _REWRITES.apply("before-inference", state)
            untyped_passes.ReconstructSSA().run_pass(state)
            # numba's pass for this lets no function that counts no references return a view.
            state.typemap, state.return_type, state.calltypes, _ = (
                typed_passes.type_inference_stage(
                    state.typingctx, state.targetctx, state.func_ir, state.args, None
                )
            )
            for step in typed_passes.PreLowerStripPhis, _Lowering, typed_passes.NoPythonBackend:
                step().run_pass(state)
        return state.cr


class KernelCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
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
