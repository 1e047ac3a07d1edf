"""Runs beside the vcan interfaces, and starts programs there: one JSON request a line on stdin.

Importing numba under emulation takes many seconds, so this process does that once, and runs each
`iceman` command in a fork of itself.
"""

import json
import multiprocessing
import os
import pkgutil
import sys
import traceback
from multiprocessing.process import BaseProcess
from signal import SIGKILL
from typing import Any

from iceman_edge import cli

children: dict[int, BaseProcess] = {}


def call(function: str, *arguments: object) -> Any:
    return pkgutil.resolve_name(function)(*arguments)


def start(words: list[str], out: str, err: str) -> int:
    child = multiprocessing.get_context("fork").Process(target=_become, args=(words, out, err))
    child.start()
    assert child.pid
    children[child.pid] = child
    return child.pid


def _become(words: list[str], out: str, err: str) -> None:
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in ((2, err), (1, out)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    if words[0] == "iceman":
        sys.exit(cli.main(words[1:]))
    os.execvp(words[0], words)


def status(pid: int, timeout: float) -> int | None:
    children[pid].join(timeout)
    return children[pid].exitcode


def signal(pid: int, number: int) -> None:
    """Signal a child, and whatever it has started."""
    if children[pid].is_alive():
        try:
            os.killpg(pid, number)
        except ProcessLookupError:  # It has not made its group yet.
            os.kill(pid, number)


def main() -> None:
    requests: dict[str, Any] = {"call": call, "start": start, "status": status, "signal": signal}
    print(json.dumps("ready"), flush=True)
    try:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            if name == "quit":
                break
            try:
                reply = {"result": requests[name](*arguments)}
            except Exception:
                reply = {"error": traceback.format_exc()}
            print(json.dumps(reply), flush=True)
    finally:
        for pid in children:
            signal(pid, SIGKILL)


if __name__ == "__main__":
    main()
