"""Levels over time and by ID, in a fixed number of bins however long the capture is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts import incidents
from iceman_edge.alerts.incidents import Incident, Member
from iceman_edge.checks.history import LOG_GAP
from iceman_edge.frames import SECOND, Frames, format_id
from iceman_edge.levels import NAMES
from iceman_edge.profile.keys import frame_keys, key_of

BINS = 400
SILENCE = len(NAMES)  # the column after the levels
LANES_SHOWN = 14

_MOST_LANES = 256
_LONGEST_PAUSE = 3600 * SECOND  # a longer one is taken for a clock that was set
_ALL, _OTHERS = range(2)

Bins = NDArray[np.int64]  # per bin: the frames at each level, then the silences


@dataclass(frozen=True, eq=False)
class Timeline:
    """A bin is `step` microseconds wide if `timed`, and else `step` frames or flows."""

    name: str
    timed: bool
    step: int
    traffic: Bins
    lanes: list[tuple[str, Bins]]
    jumps: int = 0  # of the clock, which the axis leaves out


class TimelineBuilder:
    """An ID gets a lane when it opens an incident. Bins double in width as the capture grows."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, BINS, SILENCE + 1), np.int64)
        self._lanes: dict[int, int] = {}
        self._subjects: list[tuple[str, Member]] = []  # with their channels
        self._silences: dict[int, tuple[int, int]] = {}  # by id(incident): channel, clock's offset
        self._shift = self._end = self._count = self._jumps = self._offset = 0
        self._last: int | None = None

    def add_rows(self, levels: NDArray[np.uint8]) -> None:
        """Rows that have neither time nor ID."""
        self._add_traffic(self._count + np.arange(len(levels)), levels)

    def add(self, frames: Frames, levels: NDArray[np.uint8], opened: list[Incident]) -> None:
        """`frames` has no error frames, so that an incident's position finds its frame."""
        first = self._count
        places = self._elapsed(frames.time) if frames.timed else first + np.arange(len(frames))
        bins = self._add_traffic(places, levels)
        for incident in opened:
            if not incident.members:
                continue
            channel = frames.channels.index(incident.channel)
            self._lane(channel, incident, incident.members[0])
            if incident.kind == incidents.SILENCE:
                at = incident.position - 1 - first
                self._silences[id(incident)] = channel, int(frames.time[at] - places[at])
        if len(flagged := np.flatnonzero(levels)):
            known = np.array(sorted(self._lanes.items()) or [(-1, _OTHERS)])
            keys = frame_keys(frames)[flagged]
            found = known[np.searchsorted(known[:-1, 0], keys)]
            lanes = np.where(found[:, 0] == keys, found[:, 1], _OTHERS)
            cells = np.ravel_multi_index(
                (lanes, bins[flagged], levels[flagged]), self._counts.shape
            )
            np.add.at(self._counts.reshape(-1), cells, 1)

    def close(self, incident: Incident) -> None:
        if incident.kind == incidents.SILENCE:
            channel, offset = self._silences.pop(id(incident))
            for member in incident.members:
                lane = self._lane(channel, incident, member)
                start, end = (max(t - offset, 0) >> self._shift for t in (member.start, member.end))
                self._counts[lane, start : end + 1, SILENCE] += 1

    def finish(self, name: str) -> Timeline:
        """Silent IDs and those with the most flagged frames keep their lanes."""
        counts = self._counts[:, : (self._end >> self._shift) + 1]
        own = counts[_OTHERS + 1 :]
        order = np.lexsort((-own.sum(axis=(1, 2)), ~own[:, :, SILENCE].any(axis=1)))
        shown = sorted(order[:LANES_SHOWN], key=lambda at: _subject(*self._subjects[at]))
        several = len({channel for channel, _ in self._subjects}) > 1
        lanes = [(_label(self._subjects[at], several), own[at].copy()) for at in shown]
        others = counts[_OTHERS] + own[order[LANES_SHOWN:]].sum(axis=0)
        lanes += [("other IDs", others)] if others.any() else []
        timed = self._last is not None
        return Timeline(name, timed, 1 << self._shift, counts[_ALL].copy(), lanes, self._jumps)

    def _elapsed(self, time: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._last is None:
            self._last = self._offset = int(time[0])
        steps = np.diff(time, prepend=self._last)
        jumped = (steps < -LOG_GAP) | (steps > _LONGEST_PAUSE)
        elapsed = time - self._offset
        if jumped.any():
            elapsed -= np.cumsum(steps * jumped)
            self._jumps += int(jumped.sum())
        self._last, self._offset = int(time[-1]), int(time[-1] - elapsed[-1])
        return np.maximum(elapsed, 0, out=elapsed)

    def _add_traffic(self, places: np.ndarray, levels: NDArray[np.uint8]) -> np.ndarray:
        self._count += len(levels)
        self._end = max(self._end, int(places.max(initial=0)))
        while self._end >> self._shift >= BINS:
            self._counts[:, : BINS // 2] = self._counts[:, ::2] + self._counts[:, 1::2]
            self._counts[:, BINS // 2 :] = 0
            self._shift += 1
        bins, traffic = places >> self._shift, self._counts[_ALL].reshape(-1)
        traffic += np.bincount(bins * (SILENCE + 1) + levels, minlength=len(traffic))
        return bins

    def _lane(self, channel: int, incident: Incident, member: Member) -> int:
        key = int(key_of(*map(np.array, (channel, member.extended, member.id))))
        if key not in self._lanes and len(self._lanes) < _MOST_LANES:
            self._lanes[key] = len(self._counts)
            self._counts = np.pad(self._counts, ((0, 1), (0, 0), (0, 0)))
            self._subjects.append((incident.channel, member))
        return self._lanes.get(key, _OTHERS)


def _subject(channel: str, member: Member) -> tuple[str, bool, int]:
    return channel, member.extended, member.id


def _label(subject: tuple[str, Member], with_channel: bool) -> str:
    channel, member = subject
    parts = (channel * with_channel, format_id(member.id, member.extended))
    return " ".join(filter(None, (*parts, member.name)))
