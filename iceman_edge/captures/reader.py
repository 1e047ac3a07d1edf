"""Opens a capture in whatever format it has. The content decides, never the name."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

import numpy as np

from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.captures.sheet import find_sheet, lines_of
from iceman_edge.captures.source import Source, open_source, quote, take_head
from iceman_edge.captures.text.roles import names_a_can_id
from iceman_edge.captures.text.table_plan import find_table, plan_table
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import SECOND, Frames

_OPENING_LINES = 20
_HEAD_BYTES = 1 << 18
_CANDUMP = re.compile(
    rb"^[ \t]*(?:\(\d[-\d.,: eE+]*\)[ \t]*[^\s,;]+[ \t]+\w|\( *-?[\d.]+\)[ \t]"
    rb"|[^\s#(,;]+[ \t]+(?:[RT]X . . +)?[0-9A-Fa-f]+(?:#|[ \t]+[\[{]\w\w?[]}])).*",
    re.MULTILINE,
)
_TRACES = {
    "asc": re.compile(rb"^\s*(base +(hex|dec)\b|begin triggerblock)", re.I | re.M),
    "trc": re.compile(rb"^;\$FILEVERSION=|^ *\d+\) +\d[\d.]* +\w+ +\w", re.M),
}


def read_batches(path: StrPath, options: ReadOptions = DEFAULTS) -> Iterator[Frames]:
    """The frames of a file in order, in batches of bounded size. No batch is empty.

    "-" is standard input, whose candump lines are yielded as they arrive. A channel has the same
    index in every batch. Damage raises InputError, after the frames before it have been yielded.
    """
    with open_source(path) as source:
        batches = _read(source, options)
        batches = _summed(batches) if options.time_deltas else _not_deltas(batches, source.name)
        if options.labels is not None:
            from iceman_edge.captures.windows import label_batches

            batches = label_batches(batches, source.name, options.labels, options)
        shown, empty = 0, True
        with source.progress() as advance, ThreadPoolExecutor(1) as reader:
            for frames in batches if source.live else _one_ahead(batches, reader):
                yield frames
                advance(source.position() - shown)
                shown, empty = source.position(), False
        if empty and not source.live:
            raise InputError(f"{source.name}: there are no frames in it")


def read_capture(path: StrPath, options: ReadOptions = DEFAULTS) -> Frames:
    """All the frames of a file."""
    return Frames.concatenate(list(read_batches(path, options)))


def holds_frames(name: str, head: bytearray, options: ReadOptions) -> bool:
    """Whether a text that starts so is a capture."""
    if _first_candump_line(head) or _trace_kind(head):
        return True
    lines = lines_of(head)
    return bool(find_table(name, lines, options) or find_sheet(name, lines, names_a_can_id))


def _read(source: Source, options: ReadOptions) -> Iterator[Frames]:
    # Each format imports only its own libraries, which take longer to load than a log to read.
    if kind := source.binary_format():
        from iceman_edge.captures.vendor.files import read_binary

        return read_binary(source, kind)
    head, blocks = take_head(
        source,
        lambda head: not source.live or len(head) > _HEAD_BYTES or bool(_first_candump_line(head)),
    )
    if first := _first_candump_line(head):
        from iceman_edge.captures.text.candump import read_candump

        return read_candump(source, first, chain([head], blocks), options)
    if kind := _trace_kind(head):
        from iceman_edge.captures.vendor.files import read_trace

        return read_trace(source, kind, chain([head], blocks))
    lines = lines_of(head)
    if sheet := find_table(source.name, lines, options):
        from iceman_edge.captures.text.table import read_table

        return read_table(plan_table(sheet, options), head, blocks, options)
    if not head.strip() and source.bytes_read < _HEAD_BYTES:
        return iter(())
    opening = quote("\n".join(lines).strip().partition("\n")[0])
    raise InputError(
        f"{source.name}: this is no known format of capture; it starts with {opening}."
        " For a table of frames, give --id-column and --data-columns"
    )


def _first_candump_line(head: bytearray) -> bytes | None:
    lines = (line for line in head[: 1 << 16].split(b"\n") if line.strip()[:1] not in b"#")
    opening = b"\n".join(line for _, line in zip(range(_OPENING_LINES), lines, strict=False))
    found = _CANDUMP.search(opening)
    return found[0] if found else None


def _trace_kind(head: bytearray) -> str | None:
    return next((kind for kind, mark in _TRACES.items() if mark.search(head, 0, 4096)), None)


def _one_ahead(batches: Iterator[Frames], reader: ThreadPoolExecutor) -> Iterator[Frames]:
    """Parse the next batch while the caller works on this one. Kernels release the GIL."""
    # The first may have a kernel to compile, and only this thread would heed Ctrl-C meanwhile.
    frames = next(batches, None)
    while frames is not None:
        coming = reader.submit(next, batches, None)
        yield frames
        frames = coming.result()


def _summed(batches: Iterable[Frames]) -> Iterator[Frames]:
    now = 0
    for frames in batches:
        time = now + np.cumsum(frames.time)
        now = int(time[-1])
        yield replace(frames, time=time)


def _not_deltas(batches: Iterator[Frames], name: str) -> Iterator[Frames]:
    """Refuse times that are small and keep falling: `candump -td` prints gaps, not a clock."""
    for frames in batches:
        time = frames.time[frames.channel == frames.channel[0]][:1000]
        falls = np.count_nonzero(np.diff(time) < 0)
        if falls > max(4, len(time) // 4) and np.median(time) < SECOND:
            raise InputError(f"{name}: the times look like gaps; if they are, give --time-deltas")
        yield frames
        break
    yield from batches
