"""Turns what a scorer found, and error frames, into each channel's incidents."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.faults import Faults
from iceman_edge.alerts.incidents import FRAMES, Flagged, Grouper, Incident, Update
from iceman_edge.alerts.silences import Silences
from iceman_edge.checks.sessions import FORCED_OFF
from iceman_edge.checks.silence import listening
from iceman_edge.checks.tracker import Header
from iceman_edge.detector.scorers import Scored, Scorer
from iceman_edge.frames import ERROR, EXTENDED, UNTIMED_SPACING, Frames
from iceman_edge.profile.keys import frame_keys
from iceman_edge.profile.profile import Profile

_SURGE = "; flagged frames now come far more often"


class _Open:
    """One channel's open incidents."""

    def __init__(self, channel: str) -> None:
        self.frames, self.faults, self.silences = Grouper(), Faults(), Silences(channel)

    def expire(self, now: int | None) -> list[Incident]:
        return self.frames.expire(now) + self.faults.expire(now)


class Reporter:
    """`position` counts the frames so far. `busy` channels have an open incident, and `skipped`
    ones never do.
    """

    def __init__(self, scorer: Scorer, profile: Profile | None) -> None:
        self._scorer, self._profile = scorer, profile
        self._channels: dict[str, _Open] = {}
        self.busy: set[str] = set()
        self.skipped: set[str] = set()
        self.position = self.clock_jumps = 0
        self._clock, self._key = np.zeros((2, 1), np.int64)  # columns for a single frame

    def report(
        self, frames: Frames, kept: NDArray[np.bool_] | None, scored: Scored, update: Update
    ) -> None:
        """Take frames without errors, or any frames and the mask of those that were `scored`.

        Skipped frames have a position, as they have a row in the levels; error frames do not.
        """
        counted = None if kept is None else np.cumsum(frames.flags & ERROR == 0)
        places = None if kept is None else np.flatnonzero(kept)

        def positions(rows: Any) -> Any:
            return self.position + (rows + 1 if counted is None else counted[rows])

        def clock(rows: Any) -> Any:
            return frames.time[rows] if frames.timed else UNTIMED_SPACING * positions(rows)

        flagged = np.flatnonzero(update.levels > 0)
        for at in np.flatnonzero(scored.notes["finding"] == FORCED_OFF) if self._profile else ():
            self._note_loss(frames.channels[frames.channel[flagged[at]]], scored.notes[at])
        for kind, at, index, heard in scored.events.tolist():
            row = at if places is None else places[at]
            where = (frames.channels[frames.channel[row]], frames.time.item(row))
            self._on_event(kind, *where, int(positions(row)), index, heard, update)
        errors = flagged[:0] if kept is None else np.flatnonzero(frames.flags & ERROR)
        for channel, name in enumerate(frames.channels):
            last = frames.channel.tobytes().rfind(channel)
            if last < 0 or name in self.skipped:
                continue
            mine = frames.channel[flagged] == channel
            if len(rows := flagged[mine]):
                notes = scored.notes if mine.all() else scored.notes.compress(mine)
                found = (frames[rows], update.levels[rows], notes)
                self._group(name, *found, clock(rows), positions(rows), update)
            if len(rows := errors[frames.channel[errors] == channel]):
                self._of(name).faults.add(frames[rows], clock(rows), positions(rows), update)
            self.advance(name, int(clock(last)), update)
        update.opened.sort(key=_opening_order)

    def report_one(
        self, channel: str, header: Header, data: bytearray, scored: Scored, update: Update
    ) -> None:
        """The same for the frame at `position`."""
        (time, _, flags, identifier, length), levels = header, update.levels

        def describe(_: int, surged: bool) -> Incident:
            frame, level = Frames.one(channel, time, identifier, flags, length, data), levels.item()
            return self._incident(channel, frame, level, scored.notes[0], self.position, surged)

        for kind, _, index, heard in scored.events.tolist():
            self._on_event(kind, channel, time, self.position, index, heard, update)
        if not len(scored.notes):
            return
        if self._profile and scored.notes["finding"].item() == FORCED_OFF:
            self._note_loss(channel, scored.notes[0])
        self._clock[0], self._key[0] = time, (flags & EXTENDED) << 31 | identifier
        findings = self._scorer.findings(scored.notes, levels)
        self._of(channel).frames.add(
            Flagged(self._clock, levels, self._key, *findings), describe, update
        )

    def advance(self, channel: str, now: int, update: Update) -> None:
        """A channel's clock has come this far."""
        own = self._of(channel)
        update.closed.extend(own.expire(now))
        own.silences.advance(now)
        if own.frames or own.faults or own.silences:
            self.busy.add(channel)
        else:
            self.busy.discard(channel)

    def expire(self, now: int) -> list[Incident]:
        return [incident for own in self._channels.values() for incident in own.expire(now)]

    def finish(self) -> list[Incident]:
        self.busy.clear()
        owns = self._channels.values()
        return [incident for own in owns for incident in own.expire(None) + own.silences.finish()]

    def _note_loss(self, channel: str, note: np.void) -> None:
        self._of(channel).silences.forced_off.append((int(note["service"]), int(note["time"])))

    def _of(self, channel: str) -> _Open:
        return self._channels.get(channel) or self._channels.setdefault(channel, _Open(channel))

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
        def describe(row: int, surged: bool) -> Incident:
            frame, position = frames[np.array([row])], int(positions[row])
            return self._incident(channel, frame, int(levels[row]), notes[row], position, surged)

        keys = frame_keys(frames) & 0xFFFFFFFF
        flagged = Flagged(clock, levels, keys, *self._scorer.findings(notes, levels))
        self._of(channel).frames.add(flagged, describe, update)

    def _incident(
        self, channel: str, frame: Frames, level: int, note: np.ndarray, position: int, surged: bool
    ) -> Incident:
        name, reason = self._scorer.explain(frame, note)
        subject = (channel, frame.id.item(), bool(frame.flags.item() & EXTENDED), name)
        time, reason = frame.time.item(), reason + _SURGE * surged
        return Incident(FRAMES, level, *subject, time, time, 1, reason, frame, position)

    def _on_event(
        self, kind: int, channel: str, now: int, position: int, index: int, heard: int, into: Update
    ) -> None:
        assert self._profile
        if kind == listening.CLOCK_JUMPED:
            self.clock_jumps += 1
        elif kind == listening.RETURNED:
            self._of(channel).silences.returned(index, now, into)
        else:
            self._of(channel).silences.stopped(
                self._profile, kind, index, heard, now, position, into
            )


def _opening_order(incident: Incident) -> tuple[int, int]:
    """Error frames share the position of the frame before them."""
    if incident.frame is None or incident.kind == FRAMES:
        return incident.position, -(1 << 62)
    return incident.position, incident.frame.time.item()
