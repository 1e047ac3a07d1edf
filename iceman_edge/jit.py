"""How kernels are compiled: cached on disk, with the GIL released, and without bounds checks."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

F = TypeVar("F", bound=Callable[..., object])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Widens a byte or an index inside a kernel, where `int` would keep it unsigned.
wide = cast(Callable[[Any], int], np.int64)


class _QuickCache(FunctionCache):
    """Loads machine code without the compiler's whole library, which doubles a short run's time."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if (loaded := self._load_overload(sig, target_context)) is not None:
                return loaded
        _announce_compiling()
        return None


@cache
def _announce_compiling() -> None:
    if sys.stderr.isatty():
        print("iceman: compiling for this machine; later runs skip this", file=sys.stderr)


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    # numba checks only a kernel's own file, and would go on running old copies of helpers from
    # other files. It names the cache after the function, so the name carries their checksum.
    function.__qualname__ += f"_{_helpers_checksum(function.__module__):08x}"
    compiled: Any = numba.njit(**_OPTIONS)(function)
    # Raised where no folder is writable. The kernel is then compiled in each process.
    with suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a helper into the kernels that call it."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS)(function))


@cache
def _helpers_checksum(name: str) -> int:
    """Of a module's source, and of the modules of ours that its compiled functions can reach."""
    module = sys.modules[name]
    sources = {
        value.__name__ if isinstance(value, ModuleType) else value.py_func.__module__
        for value in vars(module).values()
        if isinstance(value, ModuleType) or is_jitted(value)
    }
    checksum = zlib.crc32(Path(str(module.__file__)).read_bytes())
    for source in sorted(sources - {name}):
        if source.startswith("iceman_edge."):
            checksum = zlib.crc32(b"%d" % _helpers_checksum(source), checksum)
    return checksum
