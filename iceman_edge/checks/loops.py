"""A hint for loops over the bytes of one payload."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def _keep_scalar(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.none(), emit


# In a kernel's loop: no instruction, but LLVM cannot vectorise across it. For eight bytes, the
# gathers and overlap tests of a vector loop cost more than the loop itself.
keep_scalar: Any = _keep_scalar
