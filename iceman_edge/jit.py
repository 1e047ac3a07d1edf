"""How kernels are compiled: cached on disk, with the GIL released, and without bounds checks."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # Raised where no folder is writable. The kernel is then compiled in each process.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a helper into the kernels that call it."""
    return cast(F, numba.njit(forceinline=True, nogil=True, error_model="numpy")(function))
