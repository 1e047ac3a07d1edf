"""Opens a capture in whatever format it has."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from iceman_edge.captures import candump
from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.captures.sheet import lines_of
from iceman_edge.captures.source import Source, open_source, quote, take_head
from iceman_edge.captures.table import read_table
from iceman_edge.captures.table_plan import find_table, plan_table
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import Frames
from iceman_edge.progress import progress


def read_batches(path: StrPath, options: ReadOptions = DEFAULTS) -> Iterator[Frames]:
    """The frames of a file in order, in batches of bounded size. No batch is empty.

    "-" is standard input, whose candump lines are yielded as they arrive. A channel has the same
    index in every batch. Damage raises InputError, after the frames before it have been yielded.
    """
    with open_source(path) as source:
        yield from _read_text(source, options)


def read_capture(path: StrPath, options: ReadOptions = DEFAULTS) -> Frames:
    """All the frames of a file."""
    return Frames.concatenate(list(read_batches(path, options)))


def _read_text(source: Source, options: ReadOptions) -> Iterator[Frames]:
    head, blocks = take_head(source, lambda head: candump.first_line(head) is not None)
    if first := candump.first_line(head):
        return candump.read_candump(source, first, chain([head], blocks), options)
    if sheet := find_table(source.name, lines_of(head), options):
        return read_table(plan_table(sheet, options), head, blocks, options)
    raise InputError(f"{source.name}: not a capture")
