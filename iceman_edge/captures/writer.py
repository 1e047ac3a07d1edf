"""Writes a capture in the format that its suffix names."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from iceman_edge.captures.source import open_output
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import Frames
from iceman_edge.validation import checked

log = logging.getLogger(__name__)

SUFFIXES = (".log", ".csv", ".asc", ".blf", ".trc", ".mf4")
_SLICE_FRAMES = 1 << 14


def write_capture(frames: Frames | Iterable[Frames], path: StrPath) -> None:
    """Write a whole file or none. `.log` is candump's format, and only `.csv` keeps labels.

    `.gz` may follow any suffix. "-" writes a candump log to standard output.
    """
    name = os.fspath(path)
    suffix = ".log" if name == "-" else Path(name.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        raise InputError(f"{name}: the suffix must be one of {', '.join(SUFFIXES)}")
    batches = _slices([frames] if isinstance(frames, Frames) else frames, name, suffix == ".csv")
    with open_output(path) as stream:
        if suffix == ".log":
            from iceman_edge.captures.text.candump import format_frames

            for batch in batches:
                stream.write(format_frames(batch))
        elif suffix == ".csv":
            from iceman_edge.captures.text.table import format_header, format_rows

            for index, batch in enumerate(batches):
                stream.write(format_header(batch) * (index == 0) + format_rows(batch))
        else:
            from iceman_edge.captures.vendor.python_can import write_messages

            write_messages(batches, suffix, stream, name)


def _slices(batches: Iterable[Frames], name: str, lossless: bool) -> Iterator[Frames]:
    kept = None
    for batch in map(checked, batches):
        has = (batch.timed, batch.attack is not None)
        if kept is None and not lossless:
            if batch.attack is not None:
                log.warning("%s: labels are left out; only .csv keeps them", name)
            if not batch.timed:
                log.warning("%s: the frames have no times, so each is written at 0", name)
        if lossless and kept not in (None, has):
            raise InputError(f"{name}: only some of the frames have times or labels")
        kept = has
        for start in range(0, len(batch), _SLICE_FRAMES):
            yield batch[start : start + _SLICE_FRAMES]
