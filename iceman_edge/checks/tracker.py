"""Runs every check on each frame. The state has a fixed size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iceman_edge.checks import registry
from iceman_edge.checks.check import Frame, Payload, State, Tables, fixed
from iceman_edge.checks.passing import borrowed
from iceman_edge.checks.registry import CHECKS, FEATURES, FRAME
from iceman_edge.frames import Frames
from iceman_edge.jit import inline, inner, kernel, records

# Time, channel, flags, ID and length: of one frame, and as columns.
Header = tuple[int, int, int, int, int]
Headers = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_FIRST_NOTE = FRAME.fields["time"][1] // 8  # type: ignore[index]


def in_turn(steps: Sequence[Any]) -> Any:
    """One function that calls each step that is not None, with the same four arguments."""
    steps = [step for step in steps if step not in (None, fixed)]
    if len(steps) == 1:
        return steps[0]
    first, second = in_turn(steps[: len(steps) // 2]), in_turn(steps[len(steps) // 2 :])

    def both(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
        first(tables, state, frame, payload)
        second(tables, state, frame, payload)

    return inner(both)


_screen = in_turn([check.screen for check in CHECKS])
_judge = in_turn([check.judge for check in CHECKS])
_follow = in_turn([*(check.measure for check in CHECKS), *(check.update for check in CHECKS)])


def words_of(frames: np.ndarray) -> np.ndarray:
    """Frame records as rows of int32, each of which begins with the features."""
    return frames.view(np.int32).reshape(len(frames), frames.itemsize // 4)


@inline
def begin(frame: Frame, index: int, timed: bool, header: Header) -> None:
    """Make a record that of a new frame of message `index`."""
    records.clear(frame)
    frame.time, frame.channel, frame.flags, frame.id, frame.length = header
    frame.message, frame.timed = index, timed


@inner
def screen(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    _screen(tables, state, frame, payload)


@inner
def follow(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    """Measure a frame that was screened, and update the state."""
    _judge(tables, state, frame, payload)
    if frame.tracked:
        _follow(tables, state, frame, payload)


class Tracker:
    """Takes frames in the order of the bus, with payloads as wide as the widest message."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self.state = tables, registry.new_state(tables)

    def features(
        self, frames: Frames, indices: np.ndarray, notes: Sequence[str] = ()
    ) -> np.ndarray:
        """A row for each frame: its features, and then some of its notes."""
        offsets = [FRAME.fields[name][1] for name in (*FEATURES, *notes)]  # type: ignore[index]
        return self._run(frames, indices, np.array(offsets, np.uint32) // 4)

    def records(self, frames: Frames, indices: np.ndarray) -> np.ndarray:
        """Each frame's whole record."""
        return self._run(frames, indices, np.arange(FRAME.itemsize // 4, dtype=np.uint32)).view(
            FRAME
        )[:, 0]

    def raise_peaks(self, frames: Frames, indices: np.ndarray, peaks: np.ndarray) -> None:
        """`peaks` has a frame record for each message, whose notes become the highest met."""
        self._run(
            frames, indices, np.zeros(0, np.uint32), peaks.view(np.int64).reshape(len(peaks), -1)
        )

    def _run(
        self,
        frames: Frames,
        indices: np.ndarray,
        picks: np.ndarray,
        peaks: np.ndarray = np.zeros((0, 0), np.int64),  # noqa: B008 - empty
    ) -> np.ndarray:
        capture, rows = (
            (indices, frames.headers, frames.data),
            np.empty((len(frames), len(picks)), np.int32),
        )
        record = np.zeros(1, FRAME)
        views = record, record.view(np.int32), record.view(np.int64)[_FIRST_NOTE:]
        _track(self._tables, self.state, frames.timed, capture, views, picks, rows, peaks)
        return rows


@kernel
def _track(
    tables: Tables,
    state: State,
    timed: bool,
    capture: tuple[np.ndarray, Headers, np.ndarray],
    views: tuple[np.ndarray, np.ndarray, np.ndarray],
    picks: np.ndarray,
    rows: np.ndarray,
    peaks: np.ndarray,
) -> None:
    own_tables, own_state, (indices, (time, channel, flags, ids, length), data) = borrowed(
        (tables, state, capture)
    )
    (record, words, notes), own_rows, own_peaks = borrowed((views, rows, peaks))
    frame = record[0]
    for i in range(len(indices)):
        index, payload = indices[i], data[i]
        begin(frame, index, timed, (time[i], channel[i], flags[i], ids[i], length[i]))
        screen(own_tables, own_state, frame, payload)
        follow(own_tables, own_state, frame, payload)
        row = own_rows[i]
        for at in range(len(row)):
            row[at] = words[picks[at]]
        if len(peaks):
            highest = own_peaks[index][_FIRST_NOTE:]
            for at in range(len(notes)):
                highest[at] = max(highest[at], notes[at])
