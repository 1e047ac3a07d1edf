"""How far an attacker can move each feature: the checks, run on intervals.

Where a frame may or may not be accepted, both outcomes are kept. So the bounds hold whatever was
done to earlier frames too.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks import tracker
from iceman_edge.checks.check import MOST, Boxes, Payloads, States, Tables
from iceman_edge.checks.clock import bound_blur
from iceman_edge.checks.passing import borrowed
from iceman_edge.checks.registry import (
    BOUNDED_FRAME,
    CHECKS,
    EXCUSES,
    FEATURES,
    FIXED_LEVELS,
    new_state,
)
from iceman_edge.checks.reordering import Reach, influenced
from iceman_edge.checks.tracker import Headers, Tracker, begin, in_turn
from iceman_edge.checks.widening import Bounds
from iceman_edge.frames import Frames
from iceman_edge.jit import kernel

_COUNT = len(FEATURES)
_ROW = np.dtype([(name, np.int32) for name in FEATURES])
_bound = in_turn([*(check.bound for check in CHECKS), *(check.bound_update for check in CHECKS)])


def bound_features(
    tables: Tables, frames: Frames, indices: np.ndarray, reach: Reach
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Per frame, the least and the most of each feature."""
    low, high = np.zeros((2, len(frames), _COUNT), np.int32)
    sure = np.zeros((2, len(frames)), np.bool_)
    states = (new_state(tables, bounded=True), new_state(tables, bounded=True))
    rows = Tracker(tables).features(frames, indices, ("tracked", "blur"))
    blur = bound_blur(tables, frames, indices, reach, rows[:, -2] > 0, rows[:, -1])
    capture = (indices, frames.headers, reach[:2], reach[2:], blur)
    records = np.zeros(2, BOUNDED_FRAME)
    views = records, tracker.words_of(records)
    _bound_all(tables, states, frames.timed, capture, views, (low, high), sure)
    if loose := [check for check in CHECKS if check.features and not check.bound]:
        for check in loose:
            pairs = check.reads(tables) if check.reads else np.zeros((0, 2), np.intp)
            open_ = influenced(frames, indices, reach, pairs)[:, None]
            columns = [FEATURES.index(name) for name in check.features]
            low[:, columns] = np.where(open_, 0, rows[:, columns])
            high[:, columns] = np.where(open_, MOST, rows[:, columns])
            if check.narrow:
                ends = (end.view(_ROW)[:, 0] for end in (low, high))
                check.narrow(tables, Boxes(frames, indices, reach, next(ends), next(ends), *sure))
    _widen(tables, frames, indices, reach, rows, (low, high))
    return low, high


def _widen(
    tables: Tables,
    frames: Frames,
    indices: np.ndarray,
    reach: Reach,
    rows: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
) -> None:
    exact = ~influenced(frames, np.zeros_like(indices), reach, np.zeros((0, 2), np.intp))
    for end, place in product(ends, map(FEATURES.index, (*FIXED_LEVELS, *EXCUSES))):
        end[exact, place] = rows[exact, place]
    low, high = (end.view(_ROW)[:, 0] for end in ends)
    for widen in filter(None, (check.widen for check in CHECKS)):
        widen(tables, Bounds(frames, indices, reach, low, high, exact, rows[:, -2] > 0))


@kernel
def _bound_all(
    tables: Tables,
    states: States,
    timed: bool,
    capture: tuple[np.ndarray, Headers, Payloads, tuple[np.ndarray, np.ndarray], np.ndarray],
    views: tuple[np.ndarray, np.ndarray],
    ends: tuple[np.ndarray, np.ndarray],
    sure: np.ndarray,
) -> None:
    own_tables, own_states, (indices, headers, data, shifts, blur), (records, words) = borrowed(
        (tables, states, capture, views)
    )
    time, channel, flags, ids, length = headers
    frames = records[0], records[1]
    for i, index in enumerate(indices):
        header = (time[i], channel[i], flags[i], ids[i], length[i])
        payloads = (data[0][i], data[1][i])
        for side in range(2):
            begin(frames[side], index, timed, header)
            tracker.screen(own_tables, own_states[side], frames[side], payloads[side])
            frames[side].shift, frames[side].blur = shifts[side][i], blur[side, i]
        if frames[0].tracked:
            _bound(own_tables, own_states, frames, payloads)
        sure[0, i], sure[1, i] = frames[0].tracked, frames[0].takes_slot
        for side in range(2):
            for at in range(_COUNT):
                ends[side][i, at] = words[side, at]
