"""All the clean traffic of one channel, on one clock that is cut into seconds."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from iceman_edge.frames import EXTENDED, SECOND, UNTIMED_SPACING, Frames, format_id
from iceman_edge.profile.keys import frame_keys, group_rows

LONGEST = 10  # seconds; what lasts longer is a state of the vehicle

_BREAK = 2 * LONGEST * SECOND  # put between captures, and for any longer pause or step back
_CONTEXT = 2  # seconds before and after a stretch
_EVEN = 0.9
_FIRST_TESTER_ID = 0x600
# The parameter groups of ISO-TP, and of J1939's acknowledgement, request, transport and claim.
_TESTER_FORMATS = (0xCD, 0xCE, 0xDA, 0xDB, 0xE8, 0xEA, 0xEB, 0xEC, 0xEE)


def name_of(key: int) -> str:
    return format_id(key & 0x1FFFFFFF, bool(key >> 31 & EXTENDED))


def is_on_demand(key: int) -> bool:
    """Whether an ID lies where testers and transport protocols talk, which is only now and then."""
    if key >> 31 & EXTENDED:
        return key >> 16 & 0xFF in _TESTER_FORMATS
    return key & 0x7FF >= _FIRST_TESTER_ID


class Track(NamedTuple):
    """One message's frames, by their rows in the timeline."""

    key: int
    rows: np.ndarray
    seconds: np.ndarray  # in which it was heard
    counts: np.ndarray  # of its frames in each of them

    def counts_in(self, seconds: Sequence[int]) -> np.ndarray:
        at = np.searchsorted(self.seconds, seconds).clip(max=len(self.seconds) - 1)
        return self.counts[at] * (self.seconds[at] == seconds)


class Timeline:
    """`capture` and `row` tell where each frame came from."""

    def __init__(self, captures: Sequence[Frames], channel: int) -> None:
        rows = [_rows(frames, channel) for frames in captures]
        parts = [frames[own] for frames, own in zip(captures, rows, strict=True)]
        self.frames, self.row = Frames.concatenate(parts), np.concatenate(rows)
        self.capture = np.repeat(np.arange(len(rows), dtype=np.int32), list(map(len, rows)))
        self.timed = np.array([frames.timed for frames in captures])
        self.time = np.maximum.accumulate(np.cumsum(np.concatenate(list(map(_steps, parts)))))
        self.second = (self.time // SECOND).astype(np.int32)
        self.tracks = [
            Track(key, own, *np.unique(self.second[own], return_counts=True))
            for key, own in (group_rows(frame_keys(self.frames)).items() if len(self.row) else ())
        ]

    @cached_property
    def seconds(self) -> int:
        """How many have traffic."""
        return int(np.count_nonzero(np.diff(self.second))) + 1

    def between(self, first: int, last: int) -> slice:
        """The frames of these seconds, and of those between."""
        return slice(*np.searchsorted(self.second, [first, last + 1]).tolist())

    def is_steady(self, first: int, last: int) -> bool:
        """Whether the same messages run on both sides of a stretch, unlike at start-up."""
        around = [*range(first - _CONTEXT, first), *range(last + 1, last + 1 + _CONTEXT)]
        counts = np.array([track.counts_in(around) for track in self._running], np.int64)
        counts = counts.reshape(-1, len(around))
        same = (counts.all(axis=1) == counts.any(axis=1)).all()
        # A logger that falls behind, or loses frames, upsets all messages at once.
        totals = counts.sum(axis=0)
        return bool(same and totals.min() > _EVEN * totals.max())

    @cached_property
    def _running(self) -> list[Track]:
        """The messages that miss no second for as long as their sender is awake."""
        return [
            track
            for track in self.tracks
            if len(track.seconds) > _CONTEXT
            and np.median(track.counts) >= 2
            and np.mean(np.diff(track.seconds) == 1) >= 0.75
            and not is_on_demand(track.key)
        ]


def _rows(frames: Frames, channel: int) -> np.ndarray:
    own = frames.channel == channel
    return np.flatnonzero(own if frames.attack is None else own & ~frames.attack)


def _steps(frames: Frames) -> np.ndarray:
    steps = np.full(len(frames), UNTIMED_SPACING)
    if frames.timed:
        steps[1:] = np.diff(frames.time)
    steps[(steps > _BREAK) | (steps < -SECOND)] = steps[:1] = _BREAK
    return steps
