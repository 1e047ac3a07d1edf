"""Frames to levels, a batch at a time, with whatever state the features need."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks import reasons, signs, silence
from iceman_edge.checks.tracker import CLOCK_MASK, Header, new_state, track
from iceman_edge.detector.features import BusFeatures, FrameFeatures
from iceman_edge.detector.passing import Parcel, borrowed, parcel
from iceman_edge.frames import EXTENDED, FD_BYTES, REMOTE, Frames, format_id
from iceman_edge.jit import kernel
from iceman_edge.levels import ATTACK, EVASION, LIKELY_FALSE_ALARM, NAMES
from iceman_edge.profile.tables import NO_MESSAGE, find_message
from iceman_edge.regions.grader import Grader, level_of

# What is noted of a flagged frame, after its signs.
_INDEX, _GAP, _NOTES = range(signs.COUNT, signs.COUNT + 3)
_ID, _DLC = -1, -2  # Frame features that are not payload bytes.
_EVENT = len(NAMES)
_LEVELS = tuple(np.array([level], np.uint8) for level in range(len(NAMES)))
_NO_EVENTS = np.zeros((0, 4), np.int64)

Headers = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Scored(NamedTuple):
    levels: NDArray[np.uint8]
    notes: np.ndarray  # one row for each flagged frame, for the scorer to read
    events: np.ndarray  # as `silence.listen` notes them


class FrameScorer:
    """Grades each frame on its own."""

    _REASONS = {  # noqa: RUF012 - never changed
        ATTACK: "has the length and bytes of an attack",
        EVASION: "passes for benign, but lies where small changes to a known attack would",
        LIKELY_FALSE_ALARM: (
            "looks like an attack, but lies where small changes to clean traffic would"
        ),
    }

    def __init__(self, features: FrameFeatures, grader: Grader) -> None:
        self._features, self._grader = features, grader
        picks = [{"id": _ID, "dlc": _DLC}.get(name) or int(name[4:]) for name in features.names]
        self._picks = np.array(picks, np.int64)

    def reset(self) -> None:
        """There is no state."""

    def score(self, frames: Frames) -> Scored:
        levels = self._grader.levels(self._features.rows(frames))
        return Scored(levels, levels[levels > 0], _NO_EVENTS)

    def score_one(self, header: Header, data: bytearray) -> Scored | None:
        """`score` for one frame. None stands for level 0."""
        level = _grade_one(self._grader.program, self._picks, header, data)
        return Scored(_LEVELS[level], _LEVELS[level], _NO_EVENTS) if level else None

    def unknown(self, notes: np.ndarray) -> NDArray[np.bool_]:
        return np.zeros(len(notes), np.bool_)

    def explain(self, frame: Frames, note: np.ndarray) -> tuple[str, str]:
        """The message's name, and the reason."""
        identifier = format_id(int(frame.id[0]), bool(frame.flags[0] & EXTENDED))
        return "", f"{identifier} {self._REASONS[int(note)]}"


class BusScorer:
    """Tracks, grades and listens for silence in one pass. Channels are those of the profile."""

    def __init__(self, features: BusFeatures, grader: Grader) -> None:
        self.profile, tables = features.profile, features.profile.tables
        self._state, self._watch = new_state(tables), silence.new_watch(tables.messages)
        constants = (tables, self.profile.directory, grader.program)
        self._parts = parcel((*constants, self._state, self._watch))
        self._note = np.zeros((1, _NOTES), np.int32)
        self._events = np.zeros((len(tables.messages) + 3, 4), np.int64)

    def reset(self) -> None:
        for array, fresh in zip(self._state, new_state(self.profile.tables), strict=True):
            array[...] = fresh
        silence.forget(self._watch)

    def score(self, frames: Frames) -> Scored:
        data = frames.payload(self.profile.width)
        return Scored(*_score(self._parts, frames.timed, frames.headers, data))

    @cached_property
    def _one(self) -> Parcel:
        frame = Frames.zeros(1, FD_BYTES)
        return parcel((frame.headers, frame.data, self._note, self._events))

    def score_one(self, header: Header, data: bytearray) -> Scored | None:
        """`score` for one timed frame. None stands for level 0 and no event."""
        if not (result := _score_one(self._parts, self._one, header, data)):
            return None
        events, level = divmod(result, _EVENT)
        return Scored(_LEVELS[level], self._note[: level > 0], self._events[:events])

    def unknown(self, notes: np.ndarray) -> NDArray[np.bool_]:
        return notes[:, _INDEX] == NO_MESSAGE

    def explain(self, frame: Frames, note: np.ndarray) -> tuple[str, str]:
        index, gap = int(note[_INDEX]), int(note[_GAP]) & CLOCK_MASK
        name = "" if index == NO_MESSAGE else self.profile.names[index]
        return name, reasons.frame_reason(self.profile, index, frame, note, gap)


@kernel
def _score(
    parts: Parcel, timed: bool, headers: Headers, data: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = len(data)
    levels, notes = np.empty(count, np.uint8), np.empty((count, _NOTES), np.int32)
    # Each message can stop once without returning, and a frame can add three events of its own.
    events = np.empty((len(parts.content[0].messages) + 3 * count, 4), np.int64)
    tables, directory, program, state, watch = borrowed(parts.content)
    time, channel, flags, ids, length = borrowed(headers)
    payloads, own_notes, own_events = borrowed((data, notes, events))
    flagged = noted = 0
    for i in range(count):
        index, note = find_message(directory, channel[i], flags[i], ids[i]), own_notes[flagged]
        for sign in range(signs.COUNT):
            note[sign] = 0
        note[_INDEX], note[_GAP] = index, time[i] - state.tracks[index].time
        header = (time[i], channel[i], flags[i], ids[i], length[i])
        track(tables, state, index, timed, header, payloads[i], note)
        levels[i] = level_of(program, note)
        flagged += levels[i] > 0
        if timed:
            # Only data of a normal length counts as a sign of life.
            index = NO_MESSAGE if note[signs.WRONG_LENGTH] or flags[i] & REMOTE else index
            noted = silence.listen(
                tables.messages, watch, index, channel[i], time[i], i, own_events, noted
            )
    return levels, notes[:flagged], events[:noted]


@kernel
def _score_one(parts: Parcel, outputs: Parcel, header: Header, data: bytearray) -> int:
    """The level, plus `_EVENT` for each event. The note and the events are left in `outputs`."""
    headers, payload, last_note, last_events = outputs.content
    headers[0][0], headers[1][0], headers[2][0], headers[3][0], headers[4][0] = header
    for b in range(FD_BYTES):
        payload[0, b] = data[b] if b < len(data) else 0
    levels, notes, events = _score(parts, True, headers, payload)
    for column in range(notes.size):
        last_note[0, column] = notes[0, column]
    for row in range(len(events)):
        for column in range(events.shape[1]):
            last_events[row, column] = events[row, column]
    return levels[0] + _EVENT * len(events)


@kernel
def _grade_one(program: np.ndarray, picks: np.ndarray, header: Header, data: bytearray) -> int:
    row = np.zeros(len(picks), np.int32)
    for at, pick in enumerate(picks):
        if pick < 0:
            row[at] = header[3] if pick == _ID else header[4]
        elif pick < len(data):
            row[at] = data[pick]
    return level_of(program, row)
