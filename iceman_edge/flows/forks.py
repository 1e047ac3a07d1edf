"""Keeps polars out of a forked process, where it waits for ever for its parent's threads."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from iceman_edge.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")

# A worker may be the first to import this module, after its parent used polars for other things.
_inherited = "polars" in sys.modules and multiprocessing.parent_process() is not None


def _after_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def uses_polars(function: Callable[P, R]) -> Callable[P, R]:
    """Runs in a new interpreter if this one inherited polars. A pool's worker may start no pool."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if not _inherited:
            return function(*args, **kwargs)
        with tempfile.TemporaryDirectory() as folder:
            exchange = Path(folder, "call")
            exchange.write_bytes(pickle.dumps((call, args, kwargs)))
            subprocess.run(
                [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()", exchange],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                check=True,
            )
            result = pickle.loads(exchange.read_bytes())
        if isinstance(result, Exception):
            raise result
        return result

    return call


def _serve() -> None:
    exchange = Path(sys.argv[1])
    function, args, kwargs = pickle.loads(exchange.read_bytes())
    try:
        result = function(*args, **kwargs)
    except (InputError, OSError) as error:
        result = error
    exchange.write_bytes(pickle.dumps(result))
