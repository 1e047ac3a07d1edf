"""Files and standard streams, gzipped or not. Text comes in as blocks of whole lines."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from iceman_edge.captures.omissions import CUT, Omissions
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath, atomic_write
from iceman_edge.progress import progress

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 16
MAX_RECORD_BYTES = 64 << 20
# Real logs pack about 5 to 1. A small file of one repeated frame packs far better, and may.
MAX_PACKING_RATIO = 200
FREE_UNPACKED_BYTES = 128 << 20
# Starts a line that stands in for one that is not text, and says why. No parser accepts it.
UNREADABLE = "\0"
_LINE_WITH_NUL = re.compile(rb"^[^\n\0]*\0.*", re.MULTILINE)
_BINARY_MARKS = {
    "blf": rb"LOGG[\x80-\xff]\0",
    "mf4": rb"MDF {5}|UnFinMF ",
    "pcap": rb"\xa1\xb2(\xc3\xd4|\x3c\x4d)|(\xd4\xc3|\x4d\x3c)\xb2\xa1",
    "pcapng": rb"\n\r\r\n.{4}(\x1a\x2b\x3c\x4d|\x4d\x3c\x2b\x1a)",
}
_STDIN = "standard input"
_GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


class Damage(Exception):
    """The source cannot go on. Whoever counts its lines or bytes adds the place."""

    def __init__(self, what: str, place: str = "", skippable: bool = False) -> None:
        super().__init__(what)
        self.place, self.skippable = place, skippable


def _damaged_gzip(error: Exception) -> Damage:
    return Damage(f"the gzip data is damaged or cut short ({error})")


class Source:
    """An open input. `name` is what messages call it."""

    def __init__(self, name: str, raw: io.BufferedReader) -> None:
        self.name = name
        packed = raw.peek(2).startswith(b"\x1f\x8b")
        self._stream = cast(io.BufferedReader, gzip.GzipFile(fileobj=raw)) if packed else raw
        self.live = not raw.seekable()
        self.ends_mid_line = False
        self.bytes_read = 0
        self.skips_damage = False
        self.omissions = Omissions()
        self._raw = raw
        self._damage: Damage | None = None

    def position(self) -> int:
        """How many bytes of the file, as stored, have been read."""
        return self.bytes_read if self.live else self._raw.tell()

    def progress(self) -> AbstractContextManager[Callable[[float], None]]:
        """A bar for `position`. A pipe has no known end, and a small file is not worth one."""
        size = 0 if self.live or self.name == _STDIN else Path(self.name).stat().st_size
        return (
            progress(self.name, size) if size > 2 * BLOCK_BYTES else nullcontext(lambda done: None)
        )

    def binary_format(self) -> str | None:
        try:
            start = self._stream.peek(12)[:12]
        except _GZIP_ERRORS as error:
            raise InputError(f"{self.name}: {_damaged_gzip(error)}") from error
        marks = _BINARY_MARKS.items()
        return next((kind for kind, mark in marks if re.match(mark, start, re.DOTALL)), None)

    def damaged(self, what: str, place: str) -> None:
        """Damage that reading could go on after. It does only if the user asked for that."""
        if not self.skips_damage:
            raise Damage(what, place, skippable=True)
        self.omissions.add_damage(f"{place}: {what}")

    def bad_line(self, line: str, number: int, what: str, last: bool) -> None:
        """A line that cannot be read. `last` says that it ends its block."""
        what = line[1:] if line.startswith(UNREADABLE) else what
        if last and self.ends_mid_line:
            self.omissions.add(CUT, f"line {number}: {what}")
        else:
            self.damaged(what, f"line {number}")

    def check_packing(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > FREE_UNPACKED_BYTES + MAX_PACKING_RATIO * self.position():
            raise Damage(f"the file unpacks to more than {MAX_PACKING_RATIO} times its size")

    def read(self, size: int | None = None) -> bytes:
        """`size` bytes, or fewer at the end. Without it: a block, or what has arrived on a pipe."""
        pieces: list[bytes] = []
        wanted = BLOCK_BYTES if size is None else size
        while wanted and not self._damage:
            try:
                piece = self._stream.read1(wanted)
            except _GZIP_ERRORS as error:
                self._damage = _damaged_gzip(error)
                break
            pieces.append(piece)
            wanted -= len(piece)
            if not piece or (self.live and size is None):
                break
        data = b"".join(pieces)
        if self._damage and not data:
            raise self._damage
        self.bytes_read += len(data)
        self.check_packing(self.bytes_read)
        return data

    def take(self, size: int) -> bytes:
        """Exactly `size` bytes."""
        place = f"byte {self.bytes_read:,}"
        if not 0 <= size <= MAX_RECORD_BYTES:
            raise Damage("a record has an impossible size", place)
        if len(data := self.read(size)) < size:
            raise Damage("the file is cut short", place)
        return data

    def blocks(self) -> Iterator[bytearray]:
        """Whole lines, each ended by one line feed. Kernels rely on that last byte to stop."""
        rest = bytearray()
        first, after_return, overlong = True, False, False
        while data := self.read():
            if first:
                _require_text(data)
                data, first = data.removeprefix(codecs.BOM_UTF8), False
            block = rest + (data.removeprefix(b"\n") if after_return else data)
            after_return = data.endswith(b"\r")
            if b"\r" in block:
                block = _without_returns(block)
            while True:
                if overlong:
                    _, feed, block = block.partition(b"\n")
                    overlong = not feed
                end = _end_of_whole_lines(block)
                rest = block[end:]
                del block[end:]
                if block:
                    yield _without_nuls(block)
                if len(rest) <= MAX_LINE_BYTES:
                    break
                yield _stand_in(f"the line is longer than {MAX_LINE_BYTES:,} bytes") + b"\n"
                block, overlong = rest, True
        if rest.strip():
            self.ends_mid_line = True
            yield _without_nuls(rest + b"\n")


def _stand_in(why: str) -> bytearray:
    return bytearray((UNREADABLE + why).encode())


def _without_nuls(block: bytearray) -> bytearray:
    """A card that loses power leaves zeros in place of many lines, which then look like one."""
    if 0 not in block:
        return block
    return bytearray(_LINE_WITH_NUL.sub(bytes(_stand_in("the line holds NUL bytes")), block))


def _without_returns(block: bytearray) -> bytearray:
    """CRLF and CR as LF. Deleting one byte is several times as fast as replacing two."""
    text = np.frombuffer(block, np.uint8)
    returns = np.flatnonzero(text == ord("\r"))
    text[returns[text.take(returns + 1, mode="clip") != ord("\n")]] = ord("\n")
    return block.replace(b"\r", b"")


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
        yield Source(_STDIN, cast(io.BufferedReader, sys.stdin.buffer))
        return
    with Path(path).open("rb") as raw:
        yield Source(os.fspath(path), raw)


@contextmanager
def open_output(path: StrPath) -> Iterator[BinaryIO]:
    """Write a file whole or not at all, gzipped if its name says so; or standard output for "-"."""
    if os.fspath(path) == "-":
        yield sys.stdout.buffer
    elif os.fspath(path).lower().endswith(".gz"):
        with atomic_write(path) as raw, gzip.GzipFile("", "wb", 6, raw, mtime=0) as packed:
            yield cast(BinaryIO, packed)
    else:
        with atomic_write(path) as raw:
            yield raw


def take_head(
    source: Source, enough: Callable[[bytearray], bool]
) -> tuple[bytearray, Iterator[bytearray]]:
    """The first lines, until there are `enough` or the text ends, and the blocks after them."""
    head, blocks = bytearray(), source.blocks()
    try:
        for block in blocks:
            head += block
            if enough(head):
                break
    except Damage as damage:
        raise fault_at(source.name, head.count(b"\n") + 1, str(damage)) from damage
    return head, blocks


def take_text(source: Source, limit: int) -> bytearray:
    """All the lines, or some more than `limit` bytes of them. Every one must be text."""
    text, _ = take_head(source, lambda text: len(text) > limit)
    if (at := text.find(UNREADABLE.encode())) >= 0:
        why = text[at + 1 : text.index(b"\n", at)].decode()
        raise fault_at(source.name, text.count(b"\n", 0, at) + 1, why)
    return text


def fault_at(name: str, line: int, what: str) -> InputError:
    return InputError(f"{name}, line {line}: {what}")


def quote(text: str, limit: int = 60) -> str:
    """A user's text, made short and safe to print."""
    return repr(text[:limit]) + ("..." if len(text) > limit else "")
