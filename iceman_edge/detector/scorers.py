"""Frames to levels, a batch at a time, with whatever state the features need."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks import registry, tracker
from iceman_edge.checks.check import NO_MESSAGE, State
from iceman_edge.checks.findings import disputes, found
from iceman_edge.checks.passing import Parcel, borrowed, parcel
from iceman_edge.checks.registry import FRAME
from iceman_edge.checks.silence import listening
from iceman_edge.checks.tracker import Header, Headers, words_of
from iceman_edge.frames import CLASSIC_BYTES, EXTENDED, FD_BYTES, Frames, format_id
from iceman_edge.jit import kernel, records
from iceman_edge.levels import ATTACK, EVASION, LIKELY_FALSE_ALARM, NAMES
from iceman_edge.profile.keys import find_message
from iceman_edge.profile.profile import Profile
from iceman_edge.regions.grader import Grader, level_of
from iceman_edge.regions.program import zero_level

_ID, _DLC = -1, -2  # Frame features that are not payload bytes.
_EVENT = len(NAMES)
_LEVELS = tuple(np.array([level], np.uint8) for level in range(len(NAMES)))
_NO_EVENTS = np.zeros((0, 4), np.int64)
_RUN = 1 << 15
_NO_FRAMES = np.zeros(0, FRAME)
_WORDS, _FEATURES = FRAME.itemsize // 4, len(registry.FEATURES)


class Scored(NamedTuple):
    levels: NDArray[np.uint8]
    notes: np.ndarray  # one for each flagged frame, for the scorer to read
    events: np.ndarray  # as `listening.listen` notes them


class Scorer(Protocol):
    state: State

    def reset(self) -> None: ...

    def score(self, frames: Frames) -> Scored: ...

    def score_one(self, header: Header, data: bytearray) -> Scored | None:
        """`score` for one timed frame. None stands for level 0 and no event."""

    def findings(self, notes: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `checks` and `subjects` of `Flagged`."""

    def explain(self, frame: Frames, note: np.ndarray) -> tuple[str, str]:
        """The message's name, and the reason."""

    def caveats(self, timed: bool, longest: int) -> list[str]:
        """What cannot be checked in a capture with or without times, and frames up to a length."""


class FrameScorer:
    """Grades each frame on its own."""

    state: State = None
    _REASONS = {  # noqa: RUF012 - never changed
        ATTACK: "has the length and bytes of an attack",
        EVASION: "passes for benign, but lies where small changes to a known attack would",
        LIKELY_FALSE_ALARM: (
            "looks like an attack, but lies where small changes to clean traffic would"
        ),
    }

    def __init__(
        self, names: Sequence[str], width: int, rows: Callable[[Frames], np.ndarray], grader: Grader
    ) -> None:
        self._width, self._rows, self._grader = width, rows, grader
        picks = [{"id": _ID, "dlc": _DLC}.get(name) or int(name[4:]) for name in names]
        self._picks = np.array(picks, np.int64)

    def reset(self) -> None:
        """There is no state."""

    def score(self, frames: Frames) -> Scored:
        levels = self._grader.levels(self._rows(frames))
        return Scored(levels, levels[levels > 0], _NO_EVENTS)

    def score_one(self, header: Header, data: bytearray) -> Scored | None:
        level = _grade_one(self._grader.program, self._picks, header, data)
        return Scored(_LEVELS[level], _LEVELS[level], _NO_EVENTS) if level else None

    def findings(self, notes: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        none = np.zeros(len(notes), np.int64)
        return none, none

    def explain(self, frame: Frames, note: np.ndarray) -> tuple[str, str]:
        identifier = format_id(int(frame.id[0]), bool(frame.flags[0] & EXTENDED))
        return "", f"{identifier} {self._REASONS[int(note)]}"

    def caveats(self, timed: bool, longest: int) -> list[str]:
        if longest <= max(self._width, CLASSIC_BYTES):
            return []
        return [f"it has frames of {longest} bytes, but the detector reads {self._width}"]


class BusScorer:
    """Tracks, grades and listens for silence in one pass. Channels are those of the profile."""

    def __init__(self, profile: Profile, grader: Grader) -> None:
        self._profile, self.state = profile, registry.new_state(profile.tables)
        self._parts = parcel((profile.tables, profile.directory, grader.program, self.state))
        self._note, self._disputes = np.zeros(1, FRAME), disputes(profile.tables)
        self._events = np.zeros((len(profile.tables.messages) + 3, 4), np.int64)

    def reset(self) -> None:
        registry.reset(self.state)

    def score(self, frames: Frames) -> Scored:
        levels, notes, events = (self._run if len(frames) <= _RUN else self._in_runs)(frames)
        return Scored(levels, notes.view(FRAME)[:, 0], events)

    def _run(self, frames: Frames) -> tuple[np.ndarray, ...]:
        return _score(
            self._parts, frames.timed, frames.headers, frames.payload(self._profile.width)
        )

    def _in_runs(self, frames: Frames) -> tuple[np.ndarray, ...]:
        """The kernel takes room for every frame's note. A short run finds the last one's warm."""
        parts = []
        for start in range(0, len(frames), _RUN):
            levels, notes, events = map(np.copy, self._run(frames[start : start + _RUN]))
            events[:, 1] += start
            parts.append((levels, notes, events))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _one(self) -> Parcel:
        frame = Frames.zeros(1, FD_BYTES)
        return parcel((frame.headers, frame.data, words_of(self._note), self._events))

    def score_one(self, header: Header, data: bytearray) -> Scored | None:
        if not (result := _score_one(self._parts, self._one, header, data)):
            return None
        events, level = divmod(result, _EVENT)
        return Scored(_LEVELS[level], self._note[: level > 0], self._events[:events])

    def findings(self, notes: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return found(words_of(notes), notes["subject"], levels, self._disputes)

    def explain(self, frame: Frames, note: np.ndarray) -> tuple[str, str]:
        name = "" if note["message"] == NO_MESSAGE else self._profile.names[note["message"]]
        return name, self._profile.reason(note, frame.data.tobytes())  # type: ignore[arg-type]

    def caveats(self, timed: bool, longest: int) -> list[str]:
        cause = "the detector was trained without timestamps" if timed else "it has no timestamps"
        return [] if timed and self._profile.timed else [f"{cause}, so timing is not checked"]


@kernel
def _score(
    parts: Parcel, timed: bool, headers: Headers, data: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, frame = len(data), records.scratch(_NO_FRAMES)
    levels, notes = np.empty(count, np.uint8), np.empty((count, _WORDS), np.int32)
    # A message can stop twice without returning. A frame can add that, a return and a clock jump.
    events = np.empty((2 * len(parts.content[0].messages) + 4 * count, 4), np.int64)
    tables, directory, program, state = borrowed(parts.content)
    time, channel, flags, ids, length = borrowed(headers)
    (payloads, own_events, own_notes), flagged, noted = borrowed((data, events, notes)), 0, 0
    usual = zero_level(program)
    for i in range(count):
        index = find_message(directory, channel[i], flags[i], ids[i])
        tracker.begin(frame, index, timed, (time[i], channel[i], flags[i], ids[i], length[i]))
        tracker.screen(tables, state, frame, payloads[i])
        if timed:
            noted = listening.listen(tables, state, frame, i, own_events, noted)
        tracker.follow(tables, state, frame, payloads[i])
        levels[i] = 0
        if usual or records.any_word(frame, _FEATURES):
            records.copy(frame, own_notes[flagged])
            levels[i] = level_of(program, own_notes[flagged])
            flagged += levels[i] > 0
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
