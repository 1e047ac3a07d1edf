"""The bare-metal ports, built by their own Makefiles and run on QEMU's boards."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hil.boards.harness import check_greeting, commands
from iceman_edge.codegen.render import generate
from iceman_edge.detector.detector import Detector
from iceman_edge.frames import Frames

_PATIENCE_SECONDS = 300
_WARNINGS = "-Wall -Wextra -Wconversion -Wpedantic -Werror"


class Board(NamedTuple):
    name: str
    port: str
    emulator: str


BOARDS = {
    "cortex-m0": Board("microbit", "cortex-m", "qemu-system-arm"),
    "cortex-m4": Board("mps2-an386", "cortex-m", "qemu-system-arm"),
    "rv32": Board("virt", "riscv", "qemu-system-riscv32 -bios none -m 16"),
}


def build(detector: Detector, folder: Path, board: Board, link: str, toolchain: str) -> Path:
    generate(detector, folder, board.port)
    image = f"{board.name}-{link}.elf"
    settings = {
        "BOARD": board.name,
        "LINK": link,
        "TOOLCHAIN": toolchain,
        "ZIG": f"{sys.executable} -m ziglang",
        "CFLAGS": f"-Os {_WARNINGS}",
    }
    words = [f"{name}={value}" for name, value in settings.items()]
    subprocess.run(["make", "--quiet", "-C", folder, image, *words], check=True)
    return folder / image


def _command(board: Board, image: Path) -> list[str]:
    machine = ["-M", board.name, "-nodefaults", "-nic", "none", "-display", "none"]
    return [*board.emulator.split(), *machine, "-kernel", str(image)]


def through_files(
    board: Board, image: Path, detector: Detector, captures: Sequence[Frames]
) -> list[np.ndarray]:
    """The levels that the semihosting firmware gives each capture, from a fresh start."""
    with (image.parent / "commands.bin").open("wb") as stream:
        for frames in captures:
            stream.write(b"R" + commands(detector, frames).tobytes())
    words = [*_command(board, image), "-semihosting"]
    subprocess.run(words, cwd=image.parent, check=True, timeout=_PATIENCE_SECONDS)
    levels = []
    with (image.parent / "answers.txt").open("rb") as answers:
        for frames in captures:
            check_greeting(answers.readline(), detector)
            levels.append(np.frombuffer(answers.read(len(frames)), np.uint8) - ord("0"))
    return levels


@contextmanager
def serial_port(board: Board, image: Path) -> Iterator[str]:
    """A pyserial URL on loopback. The board starts when it is opened."""
    uart = ["-serial", "tcp:127.0.0.1:0,server=on,wait=on,nodelay=on"]
    words, done = [*_command(board, image), *uart, "-monitor", "stdio"], threading.Event()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, bufsize=0, **pipes) as emulator:

        def nudge() -> None:
            """QEMU does not notice that a UART was enabled until something else wakes it."""
            while not done.wait(0.1):
                emulator.stdin.write(b"\n")

        nudger = threading.Thread(target=nudge)
        nudger.start()
        try:
            addresses = (re.search(rb"127\.0\.0\.1:[1-9]\d*", line) for line in emulator.stderr)
            yield f"socket://{next(filter(None, addresses))[0].decode()}"
        finally:
            done.set()
            nudger.join()
            emulator.kill()
