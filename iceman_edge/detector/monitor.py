"""One run of a detector over a stream of frames: levels, and the incidents that they add up to."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.faults import losses
from iceman_edge.alerts.incidents import Update
from iceman_edge.checks import registry
from iceman_edge.checks.silence import listening
from iceman_edge.detector.channels import SKIP, ChannelMatcher, watched
from iceman_edge.detector.features import Features
from iceman_edge.detector.reporter import Reporter
from iceman_edge.detector.scorers import Scored
from iceman_edge.frames import ERROR, EXTENDED, Frames
from iceman_edge.regions.grader import Grader
from iceman_edge.validation import checked

_ADVANCE_EVERY = 10_000  # how often single frames let open incidents expire
_WORKSHOP = "it was scanned in workshop mode, so diagnostic commands and sweeps are only level 3"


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
        self._reporter = Reporter(self._scorer, self._profile)
        self._number_of: dict[str, int] = {}
        self._advanced = 0
        self._workshop = False

    @property
    def clock_jumps(self) -> int:
        return self._reporter.clock_jumps

    def levels(self, frames: Frames) -> NDArray[np.uint8]:
        """Only the levels, for callers that want no incidents."""
        frames = checked(frames, in_order=bool(self._profile))
        kept = self._kept(frames)
        return _spread(self._score_kept(frames, kept).levels, kept)

    def process(self, frames: Frames) -> Update:
        return self.begin(frames)()

    def begin(self, frames: Frames) -> Callable[[], Update]:
        """The first half of `process`, which returns the second.

        One thread may go on to begin the next batches while another finishes these, in order.
        """
        frames = checked(frames, in_order=bool(self._profile))
        kept = self._kept(frames)
        return partial(self._report, frames, kept, self._score_kept(frames, kept))

    def _report(self, frames: Frames, kept: NDArray[np.bool_] | None, scored: Scored) -> Update:
        reporter = self._reporter
        update = Update(_spread(scored.levels, kept), [], [])
        errors = 0 if kept is None else int(np.count_nonzero(frames.flags & ERROR))
        if len(scored.notes) or len(scored.events) or errors or reporter.busy:
            reporter.report(frames, kept, scored, update)
        reporter.position += len(frames) - errors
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
        reporter = self._reporter
        reporter.position += 1
        due = reporter.busy and abs(time - self._advanced) > _ADVANCE_EVERY
        if not (scored or due):
            return None
        update = Update(scored.levels.copy() if scored else np.zeros(1, np.uint8), [], [])
        if scored:
            reporter.report_one(channel, header, data, scored, update)
        if due or update.opened or update.closed:
            self._advanced = time
            reporter.advance(channel, time, update)
        return update

    def tick(self, time: int) -> Update:
        """Let time pass without frames, so that incidents close."""
        return Update(np.zeros(0, np.uint8), [], self._reporter.expire(time))

    def finish(self) -> Update:
        """Close every incident. The monitor can go on afterwards."""
        return Update(np.zeros(0, np.uint8), [], self._reporter.finish())

    def reset(self) -> None:
        """Start each schedule afresh, because frames were lost or the bus was away."""
        self._scorer.reset()

    def workshop(self, on: bool = True) -> None:
        """Whether diagnostics are expected: commands and sweeps are then level 3."""
        self._workshop = on
        if self._profile:
            self._scorer.state.channels["workshop"] = on

    def take_over(self, old: "Monitor") -> None:
        """Go on from what a monitor of another detector knew of the same bus."""
        if self._profile and old._profile:
            pairs = self._profile.shared_with(old._profile)
            tables = (old._profile.tables, self._profile.tables)
            registry.carry_over(tables, (old._scorer.state, self._scorer.state), pairs)
            listening.rearm(self._scorer.state)

    def filter_by(self, passes: Callable[[Frames], NDArray[np.bool_]]) -> None:
        """Miss no message whose frames a filter keeps from this monitor."""
        if self._profile:
            messages = self._profile.tables.messages
            frames = Frames.zeros(len(messages))
            frames.id[:], frames.flags[:] = messages["id"], EXTENDED * messages["extended"]
            self._scorer.state.messages["watch"][~passes(frames)] = listening.FILTERED

    def caveats(self, timed: bool, longest: int) -> list[str]:
        """What went unchecked, given whether the frames had times and the longest of them."""
        return self._scorer.caveats(timed, longest) + [_WORKSHOP] * self._workshop

    def _numbers_of(self, names: tuple[str, ...]) -> NDArray[np.int16]:
        if self._matcher:
            return self._matcher.numbers(names)
        return np.where(watched(names, self._given), np.arange(len(names)), SKIP).astype(np.int16)

    def _kept(self, frames: Frames) -> NDArray[np.bool_] | None:
        """Which frames are scored; None if all are."""
        if frames.channels != self._names:
            names = frames.channels
            self._numbers = self._numbers_of(names)
            self._names, self._skips = names, SKIP in self._numbers
            numbered = zip(names, self._numbers, strict=True)
            self._reporter.skipped = {name for name, number in numbered if number == SKIP}
            self._renumbers = self._numbers.tolist() != list(range(len(names)))
        flags = frames.flags
        if not (
            self._skips or (flags[0] if len(flags) == 1 else np.bitwise_or.reduce(flags)) & ERROR
        ):
            return None
        return (flags & ERROR == 0) & (self._numbers[frames.channel] != SKIP)

    def _score_kept(self, frames: Frames, kept: NDArray[np.bool_] | None) -> Scored:
        """An error frame that tells of lost frames resets the state, at its place among them."""
        if kept is None:
            return self._score(frames)
        cuts, frames = losses(frames, self._numbers != SKIP), frames[kept]
        parts: list[Scored] = []
        for start, stop in pairwise([0, *cuts, len(frames)]):
            if parts:
                self.reset()
            parts.append(self._score(frames[start:stop]))
            parts[-1].events[:, 1] += start
        return Scored(*map(np.concatenate, zip(*parts, strict=True))) if cuts else parts[0]

    def _score(self, frames: Frames) -> Scored:
        if self._renumbers:
            frames = replace(frames, channel=self._numbers[frames.channel].astype(np.uint8))
        return self._scorer.score(frames)


def _spread(levels: NDArray[np.uint8], kept: NDArray[np.bool_] | None) -> NDArray[np.uint8]:
    if kept is None:
        return levels
    spread = np.zeros(len(kept), np.uint8)
    spread[kept] = levels
    return spread
