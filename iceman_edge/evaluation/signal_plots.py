"""A flagged signal beside what its witnesses implied, in the seconds around the frame."""

from typing import Any, NamedTuple

import numpy as np

from iceman_edge.checks.reordering import steady_clock
from iceman_edge.checks.signals.catalogue import Followed, witnesses_of
from iceman_edge.checks.signals.records import OFF
from iceman_edge.checks.signals.tracing import trace
from iceman_edge.frames import SECOND, Frames
from iceman_edge.profile.profile import Profile

Plot = dict[str, Any]

_AROUND = 12_000  # frames with signals that are kept on each side
_SECONDS = 5  # shown on each side
_POINTS = 80
_MOST_PLOTS = 200


class _Wanted(NamedTuple):
    plot: Plot
    signal: int
    number: int  # of its frame, among those with signals


class Plotter:
    """A plot is handed out empty, and is filled once the frames after its own have come."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._made = profile, 0
        self._carries = np.append(profile.tables.messages["signals"] > 0, False)
        self._recent: list[Frames] = []
        self._first = self._count = 0  # the numbers of the first recent frame, and of the next
        self._wanted: list[_Wanted] = []

    def add(
        self, frames: Frames, indices: np.ndarray, records: dict[int, np.void]
    ) -> dict[int, Plot]:
        """Fitted frames; and by their place, the records of those that are to be explained."""
        kept, plots = self._carries[indices], {}
        for at, record in records.items():
            if record["signal_weight"] and self._made < _MOST_PLOTS:
                plots[at], self._made = Plot(), self._made + 1
                number = self._count + int(kept[:at].sum())
                self._wanted.append(_Wanted(plots[at], int(record["signal"]), number))
        if kept.any():
            self._recent.append(frames[kept])
            self._count += len(self._recent[-1])
        self._fill(self._count - _AROUND)
        while self._recent and self._first + len(self._recent[0]) < self._count - 2 * _AROUND:
            self._first += len(self._recent.pop(0))
        return plots

    def finish(self) -> None:
        self._fill(self._count)

    def _fill(self, up_to: int) -> None:
        while self._wanted and self._wanted[0].number <= up_to:
            plot, signal, number = self._wanted.pop(0)
            self._recent = [Frames.concatenate(self._recent)]
            start = max(number - _AROUND - self._first, 0)
            frames = self._recent[0][start : number + _AROUND - self._first]
            plot |= _plot(self._profile, signal, frames, number - self._first - start)


def _plot(profile: Profile, row: int, frames: Frames, flagged: int) -> Plot:
    signal = Followed(profile, row)
    course = trace(signal, frames, profile.find(frames))
    own = int(np.searchsorted(course.rows, flagged))
    clock = signal.signal.period * np.arange(len(course.rows))
    if frames.timed:
        clock = steady_clock(frames.time)[course.rows]
    seconds = (clock - clock[own]) / SECOND
    shown = np.flatnonzero(np.abs(seconds) <= _SECONDS)
    shown = np.union1d(shown[:: len(shown) // _POINTS + 1], [own])
    heard = course.relation[shown] >= 0
    relations = np.append(profile.tables.relations, np.zeros(1, profile.tables.relations.dtype))
    relation, zero = relations[course.relation[shown]], signal.signal.zero
    # Where only its size is predicted, it is drawn on the side that the signal is on.
    side = np.where(relation["magnitude"] & (course.readings[shown] < zero), -1, 1)
    implied = signal.value(zero * relation["magnitude"] + side * course.implied[shown])
    band = signal.distance(relation["band"] + course.slack[shown])
    used = np.unique(course.relation[shown][heard]).tolist()
    names = [Followed(profile, w).name for at in used for w in witnesses_of(profile.tables, at)]
    return {
        "signal": signal.name,
        "unit": signal.unit,
        "witnesses": list(dict.fromkeys(names)),
        "seconds": seconds[shown].tolist(),
        "said": signal.value(course.readings[shown]).tolist(),
        "implied": _where(heard, implied),
        "band": _where(heard & (relation["band"] < OFF), band),
    }


def _where(known: np.ndarray, values: np.ndarray) -> list[float | None]:
    return [value if shown else None for shown, value in zip(known, values.tolist(), strict=True)]
