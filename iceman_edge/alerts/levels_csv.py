"""The CSV of one level per frame."""

import numpy as np
from numpy.typing import NDArray

from iceman_edge.captures import printing
from iceman_edge.captures.sheet import text_cell
from iceman_edge.frames import ERROR, EXTENDED, Frames

HEADER = b"time,channel,id,level\n"


def format_levels(frames: Frames, levels: NDArray[np.uint8]) -> bytes:
    """A row for each data or remote frame."""
    levels, frames = levels[frames.flags & ERROR == 0], frames.without_errors()
    if not len(frames):
        return b""
    return printing.lines(
        printing.seconds(frames.time) if frames.timed else "",
        ",",
        printing.choice([text_cell(name) for name in frames.channels], frames.channel),
        ",",
        printing.identifiers(frames.id, frames.flags & EXTENDED != 0),
        ",",
        printing.choice("0123", levels),
    )
