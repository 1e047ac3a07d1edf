"""Functions that exist only as parts of kernels, and never as machine code of their own."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from numba import types
from numba.core import imputils, utils
from numba.core.datamodel import models, register_default

from iceman_edge.jit.pipeline import compile_helper


class Helper:
    """A kernel that calls it takes in its code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function

    @cached_property
    def _numba_type_(self) -> "_HelperType":
        return _HelperType(self.py_func)


class CallableHelper(Helper):
    """A call from Python makes a kernel of it."""

    def __init__(self, function: Callable[..., Any], kernel: Callable[[Any], Any]) -> None:
        super().__init__(function)
        self._kernel = kernel

    @cached_property
    def _alone(self) -> Any:
        return self._kernel(self.py_func)

    def __call__(self, *args: Any) -> Any:
        return self._alone(*args)


class _HelperType(types.Callable, types.Dummy):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(f"helper({function.__module__}.{function.__qualname__})")
        self._function = function
        self._signatures: dict[tuple, Any] = {}

    @property
    def key(self) -> Any:
        return self._function

    def get_call_type(self, context: Any, args: tuple, kws: Any) -> Any:
        """numba would compile it again for each constant that it is given."""
        declared = utils.pysignature(self._function)
        given = declared.bind(*args, **dict(kws)).arguments
        args = tuple(
            types.unliteral(given[name]) if name in given else types.Omitted(parameter.default)
            for name, parameter in declared.parameters.items()
        )
        if args not in self._signatures:
            self._signatures[args] = self._compile(args).replace(pysig=declared)
        return self._signatures[args]

    def _compile(self, args: tuple) -> Any:
        result = compile_helper(self._function, args)
        call = imputils.user_function(result.fndesc, ())

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs(result.library.with_callees())
            value = call(context, builder, signature, values)
            return imputils.impl_ret_borrowed(context, builder, signature.return_type, value)

        result.target_context.insert_func_defn([(emit, (self, args), args)])
        return result.signature

    def get_call_signatures(self) -> tuple[list, bool]:
        return list(self._signatures.values()), True

    def get_impl_key(self, signature: Any) -> Any:
        return self, signature.args


register_default(_HelperType)(models.OpaqueModel)
