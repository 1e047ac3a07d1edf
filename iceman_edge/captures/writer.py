"""Writes a capture in the format that its suffix names."""

from collections.abc import Iterable
from pathlib import Path

from iceman_edge.captures import candump, table
from iceman_edge.files import StrPath, atomic_write
from iceman_edge.frames import Frames


def write_capture(frames: Frames | Iterable[Frames], path: StrPath) -> None:
    with atomic_write(path) as stream:
        for index, batch in enumerate([frames] if isinstance(frames, Frames) else frames):
            if Path(path).suffix == ".csv":
                stream.write(table.format_header(batch) * (index == 0) + table.format_rows(batch))
            else:
                stream.write(candump.format_frames(batch))
