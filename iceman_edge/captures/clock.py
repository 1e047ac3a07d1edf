"""Times that a text leaves open to doubt: gaps in place of a clock, or the wrong unit."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from iceman_edge.errors import InputError
from iceman_edge.frames import FD, REMOTE, SECOND, Frames

_SAMPLE = 1000
_LONGEST_USUAL_GAP = 10 * SECOND
# Fewer frames may be one burst from an adapter's buffer.
_MIN_FRAMES_FOR_A_RATE = 50
# A frame's microseconds at 1 Mbit/s, and the least that one of CAN FD takes.
_EMPTY_FRAME, _BYTE, _FD_FRAME = 47, 8, 30
# A table without channels may hold several buses.
_MAX_LOAD = 2


def summed(batches: Iterable[Frames]) -> Iterator[Frames]:
    now = 0
    for frames in batches:
        time = now + np.cumsum(frames.time)
        now = int(time[-1])
        yield replace(frames, time=time)


def refusing_gaps(batches: Iterator[Frames], name: str) -> Iterator[Frames]:
    """`candump -td` prints gaps, which are small, and fall about as far as they rise."""
    time = np.zeros(0, np.int64)
    for frames in batches:
        time = np.append(time, frames.time[frames.channel == 0][:_SAMPLE])
        steps = np.diff(time)
        rises, falls = steps[steps > 0], -steps[steps < 0]
        restless = min(len(rises), len(falls)) > 2 and 2 * falls.sum() > rises.sum()
        if restless and np.median(time) < _LONGEST_USUAL_GAP and not _moves_on(time):
            raise InputError(f"{name}: the times look like gaps; if they are, give --time-deltas")
        yield frames
        if len(time) >= _SAMPLE:
            break
    yield from batches


def _moves_on(time: np.ndarray) -> bool:
    """Clocks that interleave also fall and rise, but the earliest time keeps getting later."""
    floors = [part.min() for part in np.array_split(time, min(len(time), 8))]
    return bool((np.diff(floors) > 0).all())


def refusing_impossible_rates(batches: Iterator[Frames], name: str, unit: str) -> Iterator[Frames]:
    """Refuse a first batch whose frames would not fit on a bus in the time that they span."""
    for frames in batches:
        mine = frames.channel == np.bincount(frames.channel).argmax()
        time, flags = frames.time[mine], frames.flags[mine]
        sizes = np.where(flags & REMOTE, 0, frames.length[mine]).astype(np.int64)
        busy = np.where(flags & FD, _FD_FRAME, _EMPTY_FRAME + _BYTE * sizes).sum()
        span = int(np.ptp(time))
        if len(time) >= _MIN_FRAMES_FOR_A_RATE and 0 < _MAX_LOAD * span < busy:
            raise InputError(
                f"{name}: with times in {unit} it has {len(time) * SECOND // span:,} frames a"
                " second, which no bus can carry; give the unit with --time-unit"
            )
        yield frames
        break
    yield from batches
