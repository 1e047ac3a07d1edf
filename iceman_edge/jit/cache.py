"""Compiled kernels on disk."""

import logging
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.extending import _Intrinsic

from iceman_edge.jit.helpers import Helper

# Each is called before a kernel is compiled for a cache that can keep it.
on_miss: list[Callable[[], None]] = []


class _CheckedFiles(IndexDataCacheFile):
    """Each entry carries a checksum, since damaged machine code would crash the process.

    It also carries its key: two processes that compile at once can pick the same file.
    """

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((key, data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        checksum, content = super().load(key) or (None, b"")
        if checksum != zlib.crc32(content):
            return None
        saved_key, data = pickle.loads(content)
        return data if saved_key == key else None

    def _load_index(self) -> Any:
        with suppress(Exception):  # A damaged pickle can raise anything.
            return super()._load_index()
        return {}


class _Cache(FunctionCache):
    """What cannot be loaded is compiled and saved anew, and what cannot be saved is not."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Unlike numba, load no more of the compiler than this: it doubles a short run's time.
        rtsys.initialize(target_context)
        with suppress(Exception):
            if (loaded := self._load_overload(sig, target_context)) is not None:
                return loaded
        _announce("later runs skip this")
        for call in on_miss:
            call()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            self._save_overload(sig, data)


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce("set NUMBA_CACHE_DIR to a writable folder, and later runs skip this")


@cache
def _announce(outlook: str) -> None:
    """The command shows this always, and another program on a terminal."""
    level = logging.WARNING if os.isatty(2) else logging.INFO
    logging.getLogger(__package__).log(level, "compiling for this machine; %s", outlook)


def cache_for(function: Callable[..., object]) -> Any:
    # numba checks only a kernel's own file, and would go on running old copies of helpers from
    # other files. It names the cache after the function, so the name carries their checksum.
    function.__qualname__ += f"_{_helpers_checksum(function.__module__):08x}"
    try:
        return _Cache(function)
    except RuntimeError:  # No folder is writable.
        return _NoCache()


@cache
def _helpers_checksum(name: str) -> int:
    """Of a module's source, and of the modules of ours that its compiled functions can reach."""
    module = sys.modules[name]
    checksum = zlib.crc32(Path(str(module.__file__)).read_bytes(), _own_checksum())
    for source in sorted(set(map(_home, vars(module).values())) - {name}):
        if source.startswith("iceman_edge."):
            checksum = zlib.crc32(b"%d" % _helpers_checksum(source), checksum)
    return checksum


def _home(value: Any) -> str:
    """The module of what a kernel can call."""
    if isinstance(value, Helper | Dispatcher):
        return value.py_func.__module__
    if isinstance(value, _Intrinsic):
        return value.__module__
    return value.__name__ if isinstance(value, ModuleType) else ""


@cache
def _own_checksum() -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
