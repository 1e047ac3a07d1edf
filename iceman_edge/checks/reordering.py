"""Where an attacker can move frames, and which others those can then come before."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.frames import Frames


class Reach(NamedTuple):
    """Per frame: the range of each payload byte, and of the shift in time in microseconds.

    A frame's ID and length are fixed. It keeps its place among the frames of its ID, and may pass
    those of others.
    """

    low: NDArray[np.uint8]
    high: NDArray[np.uint8]
    earliest: NDArray[np.int64]
    latest: NDArray[np.int64]


def steady_clock(time: NDArray[np.int64]) -> NDArray[np.int64]:
    """Time since the first frame, on a clock that stands still where the logged one steps back.

    Shifted frames come in the order of this clock, and where it ties in that of the log.
    """
    return np.cumsum(np.maximum(np.diff(time, prepend=time[:1]), 0))


def influenced(frames: Frames, indices: np.ndarray, reach: Reach, pairs: np.ndarray) -> np.ndarray:
    """Whether each frame can be changed, or can follow one that can and that its message reads.

    `pairs` holds (reader, source) messages. Each reads itself, and unknown IDs are message -1.
    """
    shifted = (reach.earliest != 0) | (reach.latest != 0)
    movable = np.flatnonzero(shifted | (reach.low != reach.high).any(axis=1))
    clock, places = steady_clock(frames.time), np.arange(len(frames))
    count = max(indices.max(initial=0), pairs.max(initial=0)) + 2

    def soonest(values: np.ndarray) -> np.ndarray:
        own = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(own, indices[movable], values[movable])
        read = own.copy()
        np.minimum.at(read, pairs[:, 0], own[pairs[:, 1]])
        return read[indices]

    # Unless a frame of a source is changed or moved, a frame that stays sees what it saw.
    return (places >= soonest(places)) | (
        clock >= soonest(np.where(shifted, clock + reach.earliest, np.iinfo(np.int64).max))
    )
