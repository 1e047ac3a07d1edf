"""The rows that a detector is fitted, calibrated and hardened on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.detector.features import Features
from iceman_edge.ensemble.tables import Ints, distinct
from iceman_edge.frames import SECOND, Frames
from iceman_edge.profile.clocks import unbroken_stretches
from iceman_edge.profile.keys import frame_keys
from iceman_edge.regions.examples import Examples

HOUR = 3600

_TYPICAL_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class QuietTraffic:
    """Clean frames that nothing was fitted on. `seconds` is 0 without timestamps.

    Most frames have the same features, so `row_of` gives each its place among the `rows`.
    `strangers` marks frames of IDs that the rest of training lacks, which are always flagged.
    """

    rows: Ints
    row_of: Ints
    keys: NDArray[np.int64]
    time: NDArray[np.int64]
    strangers: NDArray[np.bool_]
    seconds: float

    @classmethod
    def of(
        cls, parts: Sequence[Frames], rows: Ints, strangers: NDArray[np.bool_]
    ) -> "QuietTraffic":
        frames, groups = Frames.concatenate(parts), distinct(rows)
        columns = (groups.group, frame_keys(frames), frames.time, strangers)
        return cls(rows[groups.first], *columns, seconds_of(parts) * frames.timed)


class Trial(NamedTuple):
    """Clean captures, and features that were learned without them."""

    features: Features
    captures: list[Frames]


class Lesson(NamedTuple):
    """What the trees are fitted on. They are made to get the `firm` rows right."""

    rows: Ints
    attack: NDArray[np.bool_]
    weights: NDArray[np.float64]
    firm: NDArray[np.bool_]

    @property
    def harmless(self) -> Ints:
        return self.rows[self.firm & ~self.attack]


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The `lesson` is drawn from `fitted`. `quiet` sets the threshold, and `trials` test it."""

    features: Features
    fitted: Examples
    lesson: Lesson
    held_out: Examples
    quiet: QuietTraffic | None
    trials: list[Trial]
    synthetic: bool


def seconds_of(captures: Sequence[Frames]) -> float:
    """How long the captures last without their gaps, counting channels side by side once."""
    total = 0
    for frames in captures:
        spans = np.zeros(len(frames.channels), np.int64)
        for stretch in unbroken_stretches(frames):
            spans[stretch.channel[0]] += np.ptp(stretch.time) * frames.timed
        total += int(spans.max())
    return total / SECOND


def clean_part(frames: Frames) -> Frames:
    return frames if frames.attack is None or not frames.attack.any() else frames[~frames.attack]


def unmoved(rows: Ints) -> Examples:
    """Clean rows that no budget is applied to."""
    return Examples(rows, np.zeros(len(rows), bool), rows, rows)


def join(parts: Sequence[Examples]) -> Examples:
    return Examples(
        *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
    )


def select(examples: Examples, chosen: np.ndarray) -> Examples:
    return Examples(*(column[chosen] for column in vars(examples).values()))


def thinned(rows: Ints) -> Ints:
    """An even sample, where there are more rows than it takes to show what is typical."""
    return rows[:: len(rows) // _TYPICAL_ROWS + 1]
