"""How kernels are compiled: cached on disk, with the GIL released, and without bounds checks."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from iceman_edge.jit.cache import cache_for
from iceman_edge.jit.helpers import CallableHelper, Helper
from iceman_edge.jit.pipeline import KernelCompiler

F = TypeVar("F", bound=Callable[..., object])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Widens a byte or an index inside a kernel, where `int` would keep it unsigned.
wide = cast(Callable[[Any], int], np.int64)


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    cache = cache_for(function)
    compiled: Any = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    compiled._cache = cache
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a helper into the kernels that call it. It cannot allocate."""
    return cast(F, CallableHelper(function, kernel))


def inner(function: F) -> F:
    """`inline`, for a helper that Python never calls."""
    return cast(F, Helper(function))
