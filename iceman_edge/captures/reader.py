"""Opens a capture in whatever format it has. The content decides, never the name."""

import logging
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from iceman_edge.captures import clock
from iceman_edge.captures.omissions import Omissions
from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.captures.sheet import find_sheet, lines_of
from iceman_edge.captures.source import Damage, Source, open_source, quote, take_head
from iceman_edge.captures.text.roles import names_a_can_id
from iceman_edge.captures.text.table_plan import find_table, plan_table
from iceman_edge.captures.text.terminal import first_candump_lines
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import Frames

log = logging.getLogger(__name__)

_HEAD_BYTES = 1 << 18
_TRACE_MARKS = {
    "asc": rb"(?i)^ *(base +(hex|dec)\b|begin triggerblock|-?\d+\.\d+ +\d+ +\w+\s+[RT]x +d \d)",
    "trc": rb"^;\$FILEVERSION=|^ *\d+\) +\d[\d.]* +\w+ +\w",
    "busmaster": rb"^\*\*\*(BUSMASTER|<Time>)",
    "crtd": rb"^\d+(\.\d+)? \d?([RT](11|29) \w|CXX )",
    "clx000": rb"^# Logger type: |^Timestamp\W(Lost\W)?Type\WID\W.*\n\d+T\d",
}


def read_batches(
    path: StrPath, options: ReadOptions = DEFAULTS, omissions: Omissions | None = None
) -> Iterator[Frames]:
    """The frames of a file in order, in batches of bounded size. No batch is empty.

    "-" is standard input, whose candump lines are yielded as they arrive. A channel has the same
    index in every batch. Damage raises InputError, after the frames before it have been yielded.
    What is passed over goes into `omissions`, or else is logged at the end.
    """
    with open_source(path) as source:
        source.skips_damage = options.skip_damaged
        source.omissions = omissions or source.omissions
        batches = _naming_damage(_read(source, options), source)
        if options.time_deltas:
            batches = clock.summed(batches)
        else:
            batches = clock.refusing_gaps(batches, source.name)
        if options.labels is not None:
            from iceman_edge.captures.windows import label_batches

            batches = label_batches(batches, source.name, options.labels, options)
        shown, empty = 0, True
        try:
            with source.progress() as advance, ThreadPoolExecutor(1) as reader:
                for frames in batches if source.live else _one_ahead(batches, reader):
                    yield frames
                    advance(source.position() - shown)
                    shown, empty = source.position(), False
        finally:
            for note in [] if omissions or empty else source.omissions.notes():
                log.warning("%s: %s", source.name, note)
        if empty and (not source.live or source.omissions.notes()):
            causes = ["there are no frames in it", *source.omissions.notes()]
            raise InputError(f"{source.name}: {'; '.join(causes)}")


def read_capture(path: StrPath, options: ReadOptions = DEFAULTS) -> Frames:
    """All the frames of a file."""
    return Frames.concatenate(list(read_batches(path, options)))


def holds_frames(name: str, head: bytearray, options: ReadOptions) -> bool:
    """Whether a text that starts so is a capture."""
    if _trace_kind(head) or first_candump_lines(head):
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
        lambda head: not source.live or len(head) > _HEAD_BYTES or bool(first_candump_lines(head)),
    )
    if kind := _trace_kind(head):
        from iceman_edge.captures.vendor.files import read_trace

        return read_trace(source, kind, head, blocks)
    if first_candump_lines(head):
        from iceman_edge.captures.text.candump import read_candump

        return read_candump(source, head, blocks, options)
    lines = lines_of(head)
    if sheet := find_table(source.name, lines, options):
        from iceman_edge.captures.text.table import read_table

        return read_table(source, plan_table(sheet, options), head, blocks, options)
    if not head.strip() and source.bytes_read < _HEAD_BYTES:
        return iter(())
    opening = quote("\n".join(lines).strip().partition("\n")[0])
    raise InputError(
        f"{source.name}: this is no known format of capture; it starts with {opening}."
        " For a table of frames, give --id-column and --data-columns"
    )


def _trace_kind(head: bytearray) -> str | None:
    marks = _TRACE_MARKS.items()
    return next((kind for kind, mark in marks if re.search(mark, head[:4096], re.MULTILINE)), None)


def _naming_damage(batches: Iterable[Frames], source: Source) -> Iterator[Frames]:
    count = 0
    try:
        for frames in batches:
            count += len(frames)
            yield frames
    except Damage as damage:
        place = damage.place or f"frame {count + 1:,}"
        if source.skips_damage and count:
            source.omissions.add_damage(f"{place}: {damage}, so nothing after it was read")
            return
        where = f"{source.name}, {damage.place}" if damage.place else source.name
        before = f" (frames read before it: {count:,})" * bool(count)
        hint = "; --skip-damaged reads on" * bool(count and damage.skippable)
        raise InputError(f"{where}: {damage}{before}{hint}") from damage


def _one_ahead(batches: Iterator[Frames], reader: ThreadPoolExecutor) -> Iterator[Frames]:
    """Parse the next batch while the caller works on this one. Kernels release the GIL."""
    # The first may have a kernel to compile, and only this thread would heed Ctrl-C meanwhile.
    frames = next(batches, None)
    while frames is not None:
        coming = reader.submit(next, batches, None)
        yield frames
        frames = coming.result()
