"""Proposes the few sets of terms, out of all signals and their products, that may predict one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from iceman_edge.signals.grid import Grid
from iceman_edge.signals.series import Series

_SAMPLE = 2000
_LEAST_TIMES = 30
_MOST_FACTORS = 48
_SINGLES, _PAIRS, _PRODUCTS = 3, 2, 2
_LEAST_SHARED = 0.7  # of the time that a signal is known, its witness must be too
_LEAST_EXPLAINED = 0.6  # of the variance
_PEER_EXPLAINED = 0.97
_TWO_SIDED = 0.05  # of its range must lie on each side of zero for a signal to have a magnitude


class Factor(NamedTuple):
    signal: int
    magnitude: bool = False


Term = tuple[Factor, ...]  # one factor, or the product of two


def has_magnitude(series: Series) -> bool:
    least = _TWO_SIDED * series.span
    return not series.is_state and series.low + least < series.zero < series.high - least


def is_one_sided(series: Series) -> bool:
    """Whether it has room on both sides of zero, and training showed only one, as without reverse.

    That cannot tell a signal from its magnitude.
    """
    roomy = series.span / 2 <= series.zero <= (1 << len(series.bits)) - series.span / 2
    return roomy and series.true_zero and not (series.is_state or has_magnitude(series))


def term_values(values: np.ndarray, term: Term) -> np.ndarray:
    columns = [np.abs(values[f.signal]) if f.magnitude else values[f.signal] for f in term]
    return columns[0] if len(columns) == 1 else columns[0] * columns[1]


def _standard(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(axis=-1, keepdims=True)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


class Candidates:
    """Correlations on a sample of the grid, half of it from the times when most was moving."""

    def __init__(self, signals: Sequence[Series], grid: Grid) -> None:
        spans = np.array([[series.span] for series in signals], np.float32)
        activity = np.cumsum(np.abs(np.diff(grid.values / spans)).clip(0, 0.05).sum(axis=0))
        marks = np.linspace(0, 1, _SAMPLE // 2, endpoint=False)
        busy = np.searchsorted(activity, marks * activity[-1])
        times = np.union1d(busy, (marks * len(activity)).astype(np.intp))
        times = times[grid.known[:, times].any(axis=0)]
        self._values, self._known = grid.values[:, times] / spans, grid.known[:, times]
        self._factors = [Factor(row) for row in range(len(signals))]
        self._factors += [Factor(row, True) for row, s in enumerate(signals) if has_magnitude(s)]
        self._signal = np.array([factor.signal for factor in self._factors])
        self._columns = np.array([term_values(self._values, (f,)) for f in self._factors])
        self._last: tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]] | None = None
        self._is_state = np.array([signals[row].is_state for row in self._signal])
        liveliness = [
            -signals[row].moves * min(len(signals[row].values), 64) for row in self._signal
        ]
        self._lively = np.argsort(liveliness, kind="stable")

    def propose(self, target: Factor, allowed: np.ndarray) -> Iterator[tuple[Term, ...]]:
        """Simplest first. `allowed` marks the signals that may be witnesses."""
        times = self._known[target.signal]
        if times.sum() < _LEAST_TIMES:
            return
        shared, raw, columns = self._seen_at(times)
        usable = (allowed & shared)[self._signal]
        if not usable.any():
            return
        wanted = _standard(term_values(self._values, (target,))[times])
        explained = np.square(columns @ wanted) * usable
        best = np.argsort(-explained, kind="stable")[:_SINGLES]
        yield from (((self._factors[i],),) for i in best if explained[i] > _LEAST_EXPLAINED)
        usable &= ~self._is_state
        products = self._products(raw, wanted, usable)
        yield from ((term,) for term, share in products if share > _LEAST_EXPLAINED)
        firsts: list[Term] = [(self._factors[i],) for i in best[:_PAIRS] if usable[i]]
        for first in firsts + [term for term, _ in products[:1]]:
            column = _standard(term_values(self._values, first)[times])
            overlap, share = columns @ column, float(column @ wanted)
            # Terms that are nearly the same would get large gains of opposite signs.
            gained = np.square(columns @ wanted - share * overlap) / np.maximum(
                1 - overlap**2, 0.05
            )
            second = int((gained * usable).argmax())
            if usable[second] and share**2 + gained[second] > _LEAST_EXPLAINED:
                yield first, (self._factors[second],)

    def peers(self, signal: int) -> int:
        """How many other signals are all but a copy of it."""
        times = self._known[signal]
        if times.sum() < _LEAST_TIMES:
            return 0
        columns = self._seen_at(times)[2][: len(self._known)]
        return int((np.square(columns @ columns[signal]) >= _PEER_EXPLAINED).sum()) - 1

    def _seen_at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which signals are known then, and the factors: as they are, and standardised.

        Targets come message by message, so the last answer often serves again.
        """
        if self._last is None or not np.array_equal(self._last[0], times):
            raw = np.ascontiguousarray(self._columns[:, times])
            shared = self._known[:, times].mean(axis=1) >= _LEAST_SHARED
            self._last = times, (shared, raw, _standard(raw))
        return self._last[1]

    def _products(
        self, raw: np.ndarray, wanted: np.ndarray, usable: np.ndarray
    ) -> list[tuple[Term, float]]:
        chosen = self._lively[usable[self._lively]][:_MOST_FACTORS]
        factors = raw[chosen]
        squares = np.square(factors)
        spread = squares @ squares.T - np.square(factors @ factors.T) / len(wanted)
        explained = np.triu(np.square(factors * wanted @ factors.T) / np.maximum(spread, 1e-3))
        best = np.argsort(-explained, axis=None, kind="stable")[:_PRODUCTS]
        return [
            ((self._factors[chosen[a]], self._factors[chosen[b]]), float(explained[a, b]))
            for a, b in zip(*np.unravel_index(best, explained.shape), strict=True)
        ]
