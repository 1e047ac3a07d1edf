"""One run of a detector over a stream of frames: levels, and the incidents that they add up to."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.incidents import Grouper, Incident
from iceman_edge.checks import silence
from iceman_edge.checks.tracker import Header
from iceman_edge.detector.channels import SKIP, ChannelMatcher
from iceman_edge.detector.features import Features
from iceman_edge.detector.scorers import Scored
from iceman_edge.frames import CLASSIC_BYTES, ERROR, EXTENDED, FD_BYTES, UNTIMED_SPACING, Frames
from iceman_edge.levels import ATTACK
from iceman_edge.profile.clocks import is_coarse
from iceman_edge.profile.keys import frame_keys
from iceman_edge.regions.grader import Grader
from iceman_edge.validation import checked

_ADVANCE_EVERY = 10_000  # how often single frames let open incidents expire


class Update(NamedTuple):
    levels: NDArray[np.uint8]
    opened: list[Incident]
    closed: list[Incident]


class Monitor:
    """Give it batches of any size, in order. Each monitor has its own state."""

    def __init__(
        self,
        features: Features,
        grader: Grader,
        channel_map: Mapping[str, str] | None = None,
    ) -> None:
        self._scorer, self._profile = features.scorer(grader), features.profile
        self._given = dict(channel_map or {})
        self._matcher = self._profile and ChannelMatcher(features.channels, channel_map)
        self._names: tuple[str, ...] = ()
        self._numbers = np.zeros(0, np.int16)
        self._renumbers = self._skips = False
        self._groupers: dict[str, Grouper] = defaultdict(Grouper)
        self._silences: dict[int, Incident] = {}
        self._busy: set[str] = set()  # channels with an open incident
        self._position = 0
        self._number_of: dict[str, int] = {}
        self._advanced = 0
        self.clock_jumps = 0
        self.coarse_clock = False

    def levels(self, frames: Frames) -> NDArray[np.uint8]:
        """Only the levels, for callers that want no incidents."""
        frames = checked(frames, in_order=bool(self._profile))
        kept = self._kept(frames)
        return _spread(self._score(frames if kept is None else frames[kept]).levels, kept)

    def process(self, frames: Frames) -> Update:
        frames = checked(frames, in_order=bool(self._profile))
        kept = self._kept(frames)
        scored_frames = frames if kept is None else frames[kept]
        scored = self._score(scored_frames)
        update = Update(_spread(scored.levels, kept), [], [])
        if len(scored.notes) or len(scored.events) or self._busy:
            # Skipped frames have a position, as they have a row in the levels; error frames do not.
            counted = None if kept is None else np.cumsum(frames.flags & ERROR == 0)[kept]
            self._report(scored_frames, scored, counted, update)
        self._position += len(frames) if kept is None else int((frames.flags & ERROR == 0).sum())
        return update

    def process_one(
        self, channel: str, time: int, flags: int, identifier: int, length: int, data: bytearray
    ) -> Update | None:
        """`process` for one data or remote frame, at a fraction of the cost of a batch of one.

        None stands for level 0 and no news.
        """
        if (number := self._number_of.get(channel)) is None:
            number = self._number_of[channel] = self._numbers_of((channel,)).item()
        header = (time, number, flags, identifier, length)
        scored = None if number == SKIP else self._scorer.score_one(header, data)
        self._position += 1
        due = self._busy and abs(time - self._advanced) > _ADVANCE_EVERY
        if not (scored or due):
            return None
        update = Update(scored.levels.copy() if scored else np.zeros(1, np.uint8), [], [])
        if scored:
            self._report_one(channel, header, data, scored, update)
        if due or update.opened or update.closed:
            self._advanced = time
            self._advance(channel, time, update)
        return update

    def tick(self, time: int) -> Update:
        """Let time pass without frames, so that incidents close."""
        return self._expire(time)

    def finish(self) -> Update:
        """Close every incident. The monitor can go on afterwards."""
        update = self._expire(None)
        update.closed.extend(self._silences.values())
        self._silences.clear()
        self._busy.clear()
        return update

    def reset(self) -> None:
        """Forget all timing, because frames were lost or the bus was away."""
        self._scorer.reset()

    def caveats(self, timed: bool, longest: int) -> list[str]:
        """What went unchecked, given whether the frames had times and the longest of them."""
        if timed and self.coarse_clock and self._profile:
            return ["its clock is too coarse, so timing is not checked"]
        return self._scorer.caveats(timed, longest)

    def _expire(self, now: int | None) -> Update:
        closed = [incident for group in self._groupers.values() for incident in group.expire(now)]
        return Update(np.zeros(0, np.uint8), [], closed)

    def _numbers_of(self, names: tuple[str, ...]) -> NDArray[np.int16]:
        if self._matcher:
            return self._matcher.numbers(names)
        own = [at if self._given.get(name, name) else SKIP for at, name in enumerate(names)]
        return np.array(own, np.int16)

    def _kept(self, frames: Frames) -> NDArray[np.bool_] | None:
        """Which frames are scored; None if all are."""
        if frames.channels != self._names:
            names = frames.channels
            self._numbers = self._numbers_of(names)
            self._names, self._skips = names, SKIP in self._numbers
            self._renumbers = self._numbers.tolist() != list(range(len(names)))
        flags = frames.flags
        if not (
            self._skips or (flags[0] if len(flags) == 1 else np.bitwise_or.reduce(flags)) & ERROR
        ):
            return None
        return (flags & ERROR == 0) & (self._numbers[frames.channel] != SKIP)

    def _score(self, frames: Frames) -> Scored:
        self.coarse_clock = self.coarse_clock or is_coarse(frames)
        if self.coarse_clock:
            frames = replace(frames, timed=False)
        if self._renumbers:
            frames = replace(frames, channel=self._numbers[frames.channel].astype(np.uint8))
        return self._scorer.score(frames)

    def _report(
        self, frames: Frames, scored: Scored, counted: np.ndarray | None, update: Update
    ) -> None:
        def positions(rows: Any) -> Any:
            return self._position + (rows + 1 if counted is None else counted[rows])

        def clock(rows: Any) -> Any:
            return frames.time[rows] if frames.timed else UNTIMED_SPACING * positions(rows)

        for kind, row, index, heard in scored.events.tolist():
            self._on_event(kind, frames[row : row + 1], int(positions(row)), index, heard, update)
        flagged = np.flatnonzero(scored.levels > 0)
        for channel, name in enumerate(frames.channels):
            last = frames.channel.tobytes().rfind(channel)
            if last < 0:
                continue
            mine = frames.channel[flagged] == channel
            if mine.any():
                rows = flagged[mine]
                found = (frames[rows], scored.levels[rows], scored.notes[mine])
                self._group(name, *found, clock(rows), positions(rows), update)
            self._advance(name, int(clock(last)), update)
        update.opened.sort(key=lambda incident: incident.position)

    def _group(
        self,
        channel: str,
        frames: Frames,
        levels: NDArray[np.uint8],
        notes: np.ndarray,
        clock: np.ndarray,
        positions: np.ndarray,
        update: Update,
    ) -> None:
        def describe(row: int) -> Incident:
            frame, position = frames[np.array([row])], int(positions[row])
            return self._incident(channel, frame, int(levels[row]), notes[row], position)

        ids, unknown = frame_keys(frames) & 0xFFFFFFFF, self._scorer.unknown(notes)
        opened, closed = self._groupers[channel].add(clock, levels, ids, unknown, describe)
        update.opened.extend(opened)
        update.closed.extend(closed)

    def _report_one(
        self, channel: str, header: Header, data: bytearray, scored: Scored, update: Update
    ) -> None:
        time, _, flags, identifier, length = header

        def frame() -> Frames:
            one = Frames.zeros(1, FD_BYTES if length > CLASSIC_BYTES else CLASSIC_BYTES)
            one.time[0], one.flags[0], one.id[0], one.length[0] = time, flags, identifier, length
            one.data[0, : len(data)] = data
            return replace(one, channels=(channel,))

        def describe(_: int) -> Incident:
            level, note = scored.levels.item(), scored.notes[0]
            return self._incident(channel, frame(), level, note, self._position)

        for kind, _, index, heard in scored.events.tolist():
            self._on_event(kind, frame(), self._position, index, heard, update)
        if len(scored.notes):
            clock, ids = np.array([time]), np.array([(flags & EXTENDED) << 31 | identifier])
            unknown = self._scorer.unknown(scored.notes)
            opened, closed = self._groupers[channel].add(
                clock, update.levels, ids, unknown, describe
            )
            update.opened.extend(opened)
            update.closed.extend(closed)

    def _incident(
        self, channel: str, frame: Frames, level: int, note: np.ndarray, position: int
    ) -> Incident:
        name, reason = self._scorer.explain(frame, note)
        subject = (channel, int(frame.id[0]), bool(frame.flags[0] & EXTENDED), name)
        time = int(frame.time[0])
        return Incident("frames", level, *subject, time, time, 1, reason, frame, position)

    def _advance(self, channel: str, now: int, update: Update) -> None:
        update.closed.extend(self._groupers[channel].expire(now))
        silences = [incident for incident in self._silences.values() if incident.channel == channel]
        for incident in silences:
            incident.end = max(now, incident.end)
        if silences or self._groupers[channel]:
            self._busy.add(channel)
        else:
            self._busy.discard(channel)

    def _on_event(
        self, kind: int, frame: Frames, position: int, index: int, heard: int, update: Update
    ) -> None:
        assert self._profile
        profile, now = self._profile, int(frame.time[0])
        if kind == silence.CLOCK_JUMPED:
            self.clock_jumps += 1
        elif kind == silence.STOPPED:
            message, channel = profile.tables.messages[index], frame.channels[frame.channel[0]]
            subject = (channel, int(message["id"]), bool(message["extended"]), profile.names[index])
            reason = silence.reason(profile, index, now - heard)
            incident = Incident("silence", ATTACK, *subject, heard, now, 0, reason, None, position)
            self._silences[index] = incident
            update.opened.append(incident)
        elif index in self._silences:
            update.closed.append(self._silences.pop(index))
            update.closed[-1].end = max(now, heard)


def _spread(levels: NDArray[np.uint8], kept: NDArray[np.bool_] | None) -> NDArray[np.uint8]:
    if kept is None:
        return levels
    spread = np.zeros(len(kept), np.uint8)
    spread[kept] = levels
    return spread
