"""A file or standard input, gzipped or not, as blocks of whole lines."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast

from iceman_edge.errors import InputError
from iceman_edge.files import StrPath

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 16
# Real logs pack about 5 to 1. A small file of one repeated frame packs far better, and may.
MAX_PACKING_RATIO = 200
FREE_UNPACKED_BYTES = 128 << 20


class Damage(Exception):
    """The source cannot go on. Whoever counts its lines adds the place."""


class Source:
    """An open input. `name` is what messages call it."""

    def __init__(self, name: str, raw: io.BufferedReader, packed: bool) -> None:
        self.name = name
        self.stream = cast(io.BufferedReader, gzip.GzipFile(fileobj=raw)) if packed else raw
        self.live = not raw.seekable()
        self.ends_mid_line = False
        self._raw = raw
        self._packed = packed
        self._unpacked = 0

    def position(self) -> int:
        """How many bytes of the file, as stored, have been read."""
        return 0 if self.live else self._raw.tell()

    def read(self) -> bytes:
        """The next bytes: a full block from a file, or whatever has arrived on a pipe."""
        try:
            data = (self.stream.read1 if self.live else self.stream.read)(BLOCK_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Damage(f"the gzip data is damaged or cut short ({error})") from error
        self._unpacked += len(data)
        allowed = FREE_UNPACKED_BYTES + MAX_PACKING_RATIO * self.position()
        if self._packed and not self.live and self._unpacked > allowed:
            raise Damage(
                f"it unpacks to over {MAX_PACKING_RATIO} times its size; gunzip it if that is right"
            )
        return data

    def blocks(self) -> Iterator[bytearray]:
        """Whole lines, each ended by one line feed. Kernels rely on that last byte to stop."""
        rest = bytearray()
        first, after_return = True, False
        while data := self.read():
            if first:
                _require_text(data)
                data, first = data.removeprefix(codecs.BOM_UTF8), False
            block = rest + (data.removeprefix(b"\n") if after_return else data)
            after_return = data.endswith(b"\r")
            if b"\r" in block:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = _end_of_whole_lines(block)
            rest = block[end:]
            del block[end:]
            if block:
                yield block
            if len(rest) > MAX_LINE_BYTES:
                raise Damage(f"the line is longer than {MAX_LINE_BYTES:,} bytes")
        if rest.strip():
            self.ends_mid_line = True
            yield rest + b"\n"


def _end_of_whole_lines(block: bytearray) -> int:
    """Where the last line ends, or the first overlong one starts."""
    end = 0
    while (feed := block.rfind(b"\n", end, end + MAX_LINE_BYTES + 1)) >= 0:
        end = feed + 1
    return end


def _require_text(data: bytes) -> None:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Damage("this is UTF-16 text; save it as UTF-8")
    if data.startswith(b"PK\x03\x04"):
        raise Damage("this is a zip archive or a workbook; unpack it, or save it as CSV")
    if b"\0" in data[:32]:
        raise Damage("this is not UTF-8 text, nor a binary format that can be read")


@contextmanager
def open_source(path: StrPath) -> Iterator[Source]:
    """Open a file, or standard input for "-"."""
    if os.fspath(path) == "-":
        yield Source("standard input", cast(io.BufferedReader, sys.stdin.buffer), packed=False)
        return
    with ExitStack() as stack:
        raw = stack.enter_context(Path(path).open("rb"))
        source = Source(os.fspath(path), raw, packed=raw.peek(2).startswith(b"\x1f\x8b"))
        stack.enter_context(source.stream)
        yield source


def take_head(
    source: Source, enough: Callable[[bytearray], bool]
) -> tuple[bytearray, Iterator[bytearray]]:
    """The first lines, to tell the format by, and the blocks after them."""
    head, blocks = bytearray(), source.blocks()
    try:
        for block in blocks:
            head += block
            if enough(head) or len(head) >= BLOCK_BYTES // 2:
                break
    except Damage as damage:
        raise fault_at(source.name, head.count(b"\n") + 1, str(damage)) from damage
    return head, blocks


def fault_at(name: str, line: int, what: str, frames_read: int = 0) -> InputError:
    before = f" (frames read before it: {frames_read:,})" if frames_read else ""
    return InputError(f"{name}, line {line}: {what}{before}")


def quote(text: str, limit: int = 60) -> str:
    """A user's text, made short and safe to print."""
    return repr(text[:limit]) + ("..." if len(text) > limit else "")
