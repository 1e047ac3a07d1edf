"""Frames to levels, a batch at a time, with whatever state the features need."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.bus import reasons, signs, silence
from iceman_edge.bus.tables import NO_MESSAGE, Tables, find_message
from iceman_edge.bus.tracker import CLOCK_MASK, State, new_state, track
from iceman_edge.detector.features import BusFeatures, FrameFeatures
from iceman_edge.frames import EXTENDED, REMOTE, Frames, format_id
from iceman_edge.jit import kernel
from iceman_edge.levels import ATTACK, EVASION, LIKELY_FALSE_ALARM
from iceman_edge.regions.grader import Grader, level_of

# What is noted of a flagged frame, after its signs.
_INDEX, _GAP, _NOTES = range(signs.COUNT, signs.COUNT + 3)


class Scored(NamedTuple):
    levels: NDArray[np.uint8]
    notes: np.ndarray  # one row for each flagged frame, for the scorer to read
    events: np.ndarray  # as `silence.listen` notes them


class FrameScorer:
    """Grades each frame on its own."""

    _REASONS = {  # noqa: RUF012 - never changed
        ATTACK: "has the length and bytes of an attack",
        EVASION: "passes for benign, but lies where small changes to a known attack would",
        LIKELY_FALSE_ALARM: "looks like an attack, but lies where small changes to clean traffic would",
    }

    def __init__(self, features: FrameFeatures, grader: Grader) -> None:
        self._features, self._grader = features, grader

    def reset(self) -> None:
        """There is no state."""

    def score(self, frames: Frames) -> Scored:
        levels = self._grader.levels(self._features.rows(frames))
        return Scored(levels, levels[levels > 0], np.zeros((0, 4), np.int64))

    def unknown(self, notes: np.ndarray) -> NDArray[np.bool_]:
        return np.zeros(len(notes), np.bool_)

    def explain(self, frame: Frames, note: np.ndarray) -> tuple[str, str]:
        """The message's name, and the reason."""
        identifier = format_id(int(frame.id[0]), bool(frame.flags[0] & EXTENDED))
        return "", f"{identifier} {self._REASONS[int(note)]}"


class BusScorer:
    """Tracks, grades and listens for silence in one pass. Channels are those of the profile."""

    def __init__(self, features: BusFeatures, grader: Grader) -> None:
        self.profile, self._program = features.profile, grader.program
        self._state = new_state(self.profile.tables)
        self._watch = silence.new_watch(self.profile.tables.messages)

    def reset(self) -> None:
        self._state = new_state(self.profile.tables)
        silence.forget(self._watch)

    def score(self, frames: Frames) -> Scored:
        profile, data = self.profile, frames.payload(self.profile.width)
        constants = (profile.tables, profile.directory, self._program)
        return Scored(
            *_score(*constants, self._state, self._watch, frames.timed, frames.headers, data)
        )

    def unknown(self, notes: np.ndarray) -> NDArray[np.bool_]:
        return notes[:, _INDEX] == NO_MESSAGE

    def explain(self, frame: Frames, note: np.ndarray) -> tuple[str, str]:
        index, gap = int(note[_INDEX]), int(note[_GAP]) & CLOCK_MASK
        name = "" if index == NO_MESSAGE else self.profile.names[index]
        return name, reasons.frame_reason(self.profile, index, frame, note, gap)


@kernel
def _score(
    tables: Tables,
    directory: np.ndarray,
    program: np.ndarray,
    state: State,
    watch: silence.Watch,
    timed: bool,
    headers: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    data: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    time, channel, flags, ids, length = headers
    levels = np.empty(len(ids), np.uint8)
    notes, flagged = np.empty((len(ids), _NOTES), np.int32), 0
    # Each message can stop once without returning, and a frame can add three events of its own.
    events, noted = np.empty((len(tables.messages) + 3 * len(ids), 4), np.int64), 0
    for i in range(len(ids)):
        index, note = find_message(directory, channel[i], flags[i], ids[i]), notes[flagged]
        for sign in range(signs.COUNT):
            note[sign] = 0
        note[_INDEX], note[_GAP] = index, time[i] - state.tracks[index].time
        track(
            tables,
            state,
            index,
            timed,
            (time[i], channel[i], flags[i], ids[i], length[i]),
            data[i],
            note,
        )
        levels[i] = level_of(program, note)
        flagged += levels[i] > 0
        if timed:
            # Only data of a normal length counts as a sign of life.
            index = NO_MESSAGE if note[signs.WRONG_LENGTH] or flags[i] & REMOTE else index
            noted = silence.listen(
                tables.messages, watch, index, channel[i], time[i], i, events, noted
            )
    return levels, notes[:flagged], events[:noted]
