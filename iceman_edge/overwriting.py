"""The one rule for what a command may write over.

An input is never replaced. Another file that exists is replaced only if it is empty, or of the
kind that is about to be written, or by force.
"""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from iceman_edge.errors import InputError
from iceman_edge.files import StrPath

_HEAD_BYTES = 1 << 16


class Kind(NamedTuple):
    """`name` completes "is not ...". The content of a file decides, never its suffix."""

    name: str
    includes: Callable[[Path], object]


class Guard:
    """Ask it about every output before long work starts, and before any is written."""

    def __init__(self, inputs: Iterable[StrPath | int] = (), force: bool = False) -> None:
        self._force = force
        self._inputs: list[os.stat_result] = []
        for source in inputs:
            with suppress(OSError, ValueError):
                self._inputs.append(os.stat(source))  # noqa: PTH116 - it may be a descriptor

    def check(self, path: StrPath, kind: Kind) -> None:
        target = Path(path)
        if not target.parent.is_dir():
            raise InputError(f"{path}: there is no folder {target.parent}")
        if target.is_dir():
            raise InputError(f"{path}: is a folder")
        if not target.is_file():  # A pipe or a device is written to, not replaced.
            return
        status = target.stat()
        if any(os.path.samestat(status, source) for source in self._inputs):
            raise InputError(f"{path}: is also an input, and would be overwritten")
        if status.st_size and not (self._force or kind.includes(target)):
            raise InputError(
                f"{path}: exists and is not {kind.name}, so it is kept; --force writes to it anyway"
            )


def _starting(name: str, pattern: bytes) -> Kind:
    return Kind(name, lambda path: re.match(pattern, _head(path)))


def _head(path: Path) -> bytes:
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) as unpacked:
        return unpacked.read(_HEAD_BYTES)
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


_FRAMES_CSV = rb"(time,)?channel,id,extended,.*,length,data"
_FLOWS_CSV = rb"(?!.*\b(start|end),).*,label(,category)?\n.*,(benign|attack)[,\n]"

DETECTOR = _starting("a detector", rb"\x89ICEMAN\n")
NEURAL_DETECTOR = _starting("a neural detector", rb'(?s).{8}\{"(?=.*"guard\.)(?=.*"digest")')
LEVELS = _starting("a file of levels", rb"(file,)?(time,channel,id|row),level\b")
REPORT = _starting(
    "a report of Iceman's",
    rb"<!DOCTYPE html>\n(<.*\n){3,5}<meta .*\"default-src 'none'; style-src 'unsafe-inline'\">",
)
# A power cut can leave zeros, and must not keep a service from starting.
EVENTS = _starting("a log of JSON Lines", rb'\0*(\{"@timestamp"|\{.*\}\r?\n|\Z)')
CAPTURE = _starting(
    "a capture as Iceman writes them",
    rb"\(-?\d+\.\d{6}\) \S+ [0-9A-F]+#|date .*\nbase hex|LOGG|;\$FILEVERSION=|MDF     |"
    + _FRAMES_CSV,
)
LABELLED = _starting("labelled data as Iceman writes it", _FRAMES_CSV + b",label\n|" + _FLOWS_CSV)

_SEAL = "Iceman Edge generates this file again only while it is unedited. CRC {:08X}"
# The library of release 0.1 has no seal.
_UNSEALED = re.compile(rb"/\*.*[Gg]enerated by Iceman Edge\. Do not edit; generate it again\.")


def sealed(name: str, text: str) -> str:
    """Source with a last line by which `source` knows it."""
    seal = _SEAL.format(zlib.crc32(text.encode()))
    return text + (f"/* {seal} */\n" if name.endswith((".c", ".h", ".ld")) else f"# {seal}\n")


def source(text: str) -> Kind:
    """Generated source that nobody has edited, where `text` is to be written."""

    def is_unedited(path: Path) -> bool:
        content = path.read_text("utf-8", "replace")
        if _SEAL.partition("{")[0] not in content:
            return content == text or bool(_UNSEALED.match(content.encode()))
        return content == sealed(path.name, content[: content.rfind("\n", 0, -1) + 1])

    return Kind("as Iceman generated it", is_unedited)
