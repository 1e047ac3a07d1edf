"""Shares a first run's compiling with a second process, through the cache on disk."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from iceman_edge.jit.cache import on_miss


@contextmanager
def helped_by(module: str) -> Iterator[None]:
    """Once a kernel has to be compiled, also run a module whose own kernels are needed later.

    Nothing waits for it: what it has not saved in time is compiled here.
    """

    @cache
    def start() -> None:
        command, nowhere = [sys.executable, "-P", "-m", module], subprocess.DEVNULL
        with suppress(OSError):
            process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
            stack.enter_context(process)
            stack.callback(process.kill)

    with ExitStack() as stack:
        if _cores() > 1:
            on_miss.append(start)
            stack.callback(on_miss.remove, start)
        yield


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
