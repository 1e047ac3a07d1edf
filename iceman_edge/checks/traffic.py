"""What the checks learn from, and the tables that they fill."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from iceman_edge.dbc.database import Declared
from iceman_edge.frames import Frames
from iceman_edge.signals.sample import Sample


class Sent(NamedTuple):
    """One message's data frames. `data` is as wide as the longest, or as the DBC says."""

    rows: np.ndarray  # in `Traffic.frames`
    time: np.ndarray
    stretch: np.ndarray
    length: np.ndarray
    data: np.ndarray
    remote: bool  # whether it also came as a remote frame
    declared: Declared | None


@dataclass(frozen=True, eq=False)
class Traffic:
    """Clean traffic, as stretches of one channel in which the log has no gap."""

    frames: Frames
    indices: np.ndarray  # each frame's message
    starts: np.ndarray  # each stretch's first frame, and the end of the last
    timed: np.ndarray  # per stretch
    ticks: np.ndarray  # per stretch: the step of its clock, if that is coarse; else 0
    messages: list[Sent]
    earlier: Sample | None = None  # None where no update will follow, and so none is taken

    def withhold(self, index: int) -> None:
        """Leave later checks nothing to learn of a message, because a protocol judges it."""
        sent = self.messages[index]
        none: Any = {k: own[:0] for k, own in sent._asdict().items() if type(own) is np.ndarray}
        declared = sent.declared and replace(
            sent.declared, length=0, period=0, signals=(), multiplexer=(0, 0), limits=()
        )
        self.messages[index] = sent._replace(
            **none | {"data": sent.data[:0, :0]}, declared=declared
        )


class Draft:
    """Tables that are being learned, as attributes. `messages` and `channels` exist from the start.

    `peaks(traffic)` runs the tracker on them over the timed stretches, and returns for each message
    a record with the highest value of each note.
    """

    def __init__(
        self,
        blank: Callable[[str, int], np.ndarray],
        peaks: Callable[["Draft", Traffic], np.ndarray],
    ) -> None:
        self._blank, self._peaks = blank, peaks
        self.sample: Sample = []
        self._last: np.ndarray | None = None

    def __getattr__(self, table: str) -> np.ndarray:
        return self._blank(table, 0)

    def create(self, table: str, rows: Any) -> np.ndarray:
        """A new table, in which every check's columns have their defaults."""
        setattr(self, table, self._blank(table, int(rows)))
        return getattr(self, table)

    def peaks(self, traffic: Traffic, again: bool = True) -> np.ndarray:
        """Without `again`, the last run serves: for notes that no margin changes."""
        if again or self._last is None:
            self._last = self._peaks(self, traffic)
        return self._last


def firsts(counts: Any) -> np.ndarray:
    """Where runs of these lengths begin when they are laid end to end."""
    return np.cumsum(counts) - counts
