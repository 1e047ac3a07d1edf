"""A place with vcan: a private network namespace if this kernel has vcan, and otherwise a guest.

Either way the machine's own interfaces are out of reach, and files pass through one folder.
"""

import itertools
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from hil.vcan import guest

T = TypeVar("T")

PROJECT = Path(__file__).resolve().parents[2]
PATH = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Generous, because it only bounds a failure: everything waits for events.
PATIENCE_SECONDS = 300
ISOLATED = ["unshare", "--net", "--mount", *(["--map-root-user"] if os.getuid() else [])]


def has_vcan() -> bool:
    probe = [*ISOLATED, "ip", "link", "add", "vcan0", "type", "vcan"]
    return subprocess.run(probe, env={"PATH": PATH}, capture_output=True).returncode == 0


@dataclass
class Process:
    rig: "Rig"
    pid: int
    words: list[str]
    out: Path
    err: Path

    def signal(self, number: int) -> None:
        self.rig.request("signal", self.pid, number)

    def status(self, timeout: float = 0) -> int | None:
        status: int | None = self.rig.request("status", self.pid, timeout)
        return status

    def wait(self, expected: int | None = 0) -> None:
        status = self.status(PATIENCE_SECONDS / 2)
        if status is None or expected not in (status, None):
            raise RuntimeError(f"{self.words} has status {status}:\n{self.err.read_text()}")

    def stop(self, expected: int | None = 0) -> None:
        self.signal(signal.SIGTERM)
        self.wait(expected)

    def until(self, condition: Callable[[], T]) -> T:
        """Wait for something that this process is to bring about."""
        deadline = time.monotonic() + PATIENCE_SECONDS / 2
        for turn in itertools.count(1):
            ended = turn % 10 == 0 and self.status() is not None
            if result := condition():
                break
            if ended or time.monotonic() > deadline:
                said = self.out.read_text()[-2000:] if self.out.is_file() else ""
                raise RuntimeError(
                    f"waited in vain for {self.words}:\n{said}{self.err.read_text()}"
                )
            time.sleep(0.05)
        return result


class Rig:
    def __init__(self, work: Path) -> None:
        self.work = work.resolve()
        self.emulated = not has_vcan()
        self._names = itertools.count()
        self._processes: list[Process] = []
        settings = {"PATH": PATH, "PYTHONPATH": PROJECT, "HOME": self.work, "TMPDIR": self.work}
        if self.emulated:
            # numba keys its cache by processor. This lets the host compile for the guest.
            settings |= {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": self.work / "numba"}
        self._env = ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in settings.items())]
        agent = [*self._env, *ISOLATED, sys.executable, "-m", "hil.vcan.agent"]
        self._agent = subprocess.Popen(
            guest.command(agent, self.work) if self.emulated else agent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._ready = False

    def warm(self, function: str, *arguments: object) -> None:
        """Call a function that loads kernels: on the host to compile them, then in the agent."""
        if self.emulated:
            code = "import sys; from hil.vcan.agent import call; call(*sys.argv[1:])"
            words = [sys.executable, "-c", code, function, *map(str, arguments)]
            subprocess.run([*self._env, *words], check=True)
        self.call(function, *map(str, arguments))

    def call(self, function: str, *arguments: object) -> Any:
        """The result of `module:function` in the agent. Both ways, values travel as JSON."""
        return self.request("call", function, *arguments)

    def start(self, *words: object, out: Path | None = None) -> Process:
        stem = self.work / f"process-{next(self._names)}"
        out, err = out or stem.with_suffix(".out"), stem.with_suffix(".err")
        if out.parent == self.work:
            out.touch()
        err.touch()
        text = [str(word) for word in words]
        process = Process(self, self.request("start", text, str(out), str(err)), text, out, err)
        self._processes.append(process)
        return process

    def run(self, *words: object) -> str:
        process = self.start(*words)
        process.wait()
        self._processes.remove(process)
        return process.out.read_text()

    def add_bus(self, name: str) -> None:
        self.run("ip", "link", "add", name, "mtu", 72, "up", "type", "vcan")

    def clear(self) -> None:
        """End every process that was started here, and remove every bus."""
        while self._processes:
            process = self._processes.pop()
            process.signal(signal.SIGKILL)
            process.wait(None)
        for bus in json.loads(self.run("ip", "-json", "link", "show", "type", "vcan")):
            if bus:
                self.run("ip", "link", "delete", bus["ifname"])

    def request(self, *request: object) -> Any:
        if not self._ready:
            self._ready = self._reply() == "ready"
        print(json.dumps(request), file=self._agent.stdin, flush=True)
        reply = self._reply()
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["result"]

    def _reply(self) -> Any:
        replies = self._agent.stdout
        assert replies
        line = replies.readline() if select.select([replies], [], [], PATIENCE_SECONDS)[0] else ""
        if not line:
            console = self.work / "console.log"
            raise RuntimeError(f"the agent is gone\n{console.read_text() if self.emulated else ''}")
        return json.loads(line)

    def close(self) -> None:
        try:
            self._agent.communicate('["quit"]\n', timeout=10)
        except subprocess.TimeoutExpired:
            self._agent.kill()
            self._agent.communicate()
