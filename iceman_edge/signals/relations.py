"""Fits a signal to its witnesses, and tests the fit on traffic that it was not fitted on."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from iceman_edge.frames import SECOND
from iceman_edge.signals.candidates import Factor, Term, is_one_sided, term_values
from iceman_edge.signals.grid import STEP, Grid, lagged, sustained
from iceman_edge.signals.series import Series, capped, effective_count

MAX_LAG = 7

_BLOCKS = 4
_SUSTAINED = 3  # samples for which an error must last to count
_MOVE = 5  # samples over which moves are compared
_LEAST_SAMPLES = 60
_LAGS = (100_000, 700_000)  # the shortest and the longest time constant
_BEST_AGREEMENT = 0.995
_SPREAD_EVIDENCE = 15
_FREE_SPREAD = 0.1


class Gate(NamedTuple):
    """A state, such as a gear, and the reading that it must have for a relation to apply."""

    signal: int
    reading: int


class Form(NamedTuple):
    """target = an offset + the terms times their gains, through a filter of 2 ** lag frames.

    It is `seconded` if more than one other signal follows the target closely.
    """

    target: Factor
    terms: tuple[Term, ...]
    lag: int = 0
    gate: Gate | None = None
    seconded: bool = False

    @property
    def factors(self) -> list[int]:
        return [factor.signal for term in self.terms for factor in term]

    @property
    def witnesses(self) -> list[int]:
        """A signal is listed as often as it is read."""
        return self.factors + ([self.gate.signal] if self.gate else [])

    def settled(self, signals: Sequence[Series], numbers: Sequence[int]) -> "Form":
        """With its signals' `numbers` among all, and with magnitudes where a sign is unproven."""

        def moved(factor: Factor) -> Factor:
            signal = numbers[factor.signal]
            return Factor(signal, factor.magnitude or is_one_sided(signals[signal]))

        terms = tuple(tuple(map(moved, term)) for term in self.terms)
        gate = self.gate._replace(signal=numbers[self.gate.signal]) if self.gate else None
        return self._replace(target=moved(self.target), terms=terms, gate=gate)


class Relation(NamedTuple):
    """A form that was fitted, to `seconds` of traffic. Signals count from their zeros.

    `error` is the largest that lasted in a held-out block. `agreement` is the share of the target's
    moves that were predicted, and `moves` says how many of those there were. `seconds` is 0 if a
    sample hides a part of the traffic, since that may have been the one that refutes it.
    """

    form: Form
    gains: tuple[float, ...]
    offset: float
    error: float
    agreement: float
    moves: float
    seconds: float

    @property
    def evidence(self) -> float:
        """Against chance: the moves that were predicted, each weighed by how well."""
        return -self.moves * float(np.log(1 - min(self.agreement, _BEST_AGREEMENT)))

    @property
    def spread(self) -> float:
        """The share of a move by which the prediction of it may be wrong."""
        doubt = 1 - self.agreement + _SPREAD_EVIDENCE / max(self.evidence, 1)
        return min(max(doubt - _FREE_SPREAD, 0), 2)


class Course(NamedTuple):
    """What a relation implied in training: its extremes, and its median.

    `error` is the largest that lasted beyond the relation's spread around that median, and
    `unanswered` how far the witnesses moved while the target stood still. `worst` has
    the times of the grid at which these were seen.
    """

    low: float
    high: float
    rest: float
    error: float
    unanswered: float
    largest_terms: tuple[float, ...]
    worst: tuple[int, ...]


class _Trial(NamedTuple):
    """At the `times` of the grid when the target and its witnesses are all known."""

    times: np.ndarray
    wanted: np.ndarray
    implied: np.ndarray
    held_out: np.ndarray
    gains: np.ndarray


def lags_of(series: Series) -> range:
    shortest, longest = (round(np.log2(lag / series.track.period)) for lag in _LAGS)
    return range(max(shortest, 1), min(longest, MAX_LAG) + 1)


def _moves(series: Series, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    reach = _MOVE + _SUSTAINED - 1
    smooth = np.convolve(values, np.ones(_SUSTAINED) / _SUSTAINED, "valid")
    unbroken = times[reach:] - times[:-reach] == reach
    return capped(smooth[_MOVE:] - smooth[:-_MOVE], series.span) * unbroken


def _try(signals: Sequence[Series], grid: Grid, form: Form) -> _Trial | None:
    series = signals[form.target.signal]
    known = np.logical_and.reduce(grid.known[[form.target.signal, *form.witnesses]])
    if gate := form.gate:
        known &= grid.values[gate.signal] == gate.reading - signals[gate.signal].zero
    times = np.flatnonzero(known)
    if len(times) < _LEAST_SAMPLES:
        return None
    terms = [term_values(grid.values, term) for term in form.terms]
    if form.lag:
        terms = [lagged(term, known, series.track.period << form.lag) for term in terms]
    wanted = term_values(grid.values, (form.target,))[times]
    columns = np.array([*(term[times] for term in terms), np.ones(len(times))])
    scales = np.maximum(np.abs(columns).max(axis=1), 1)
    columns /= scales[:, None]
    # Blocks of equal movement: one in which the vehicle stands would test nothing.
    travel = np.cumsum(np.abs(capped(wanted[_MOVE:] - wanted[:-_MOVE], series.span)), dtype=float)
    edges = np.searchsorted(travel, travel[-1] * np.arange(1, _BLOCKS) / _BLOCKS)
    blocks = [slice(a, b) for a, b in pairwise([0, *edges, len(times)])]
    grams = np.array([columns[:, block] @ columns[:, block].T for block in blocks])
    sums = np.array([columns[:, block] @ wanted[block] for block in blocks])
    # Fitted without each block in turn, and last on all of them.
    grams, sums = (np.append(x.sum(axis=0) - x, [x.sum(axis=0)], axis=0) for x in (grams, sums))
    *others, gains = np.linalg.solve(grams + 1e-6 * np.eye(len(columns)), sums[..., None])[..., 0]
    held_out = np.concatenate([g @ columns[:, b] for g, b in zip(others, blocks, strict=True)])
    return _Trial(times, wanted, gains @ columns, held_out, gains / scales)


def fit(signals: Sequence[Series], grid: Grid, form: Form) -> Relation | None:
    if (trial := _try(signals, grid, form)) is None:
        return None
    series = signals[form.target.signal]
    moved = _moves(series, trial.times, trial.wanted)
    missed = moved - _moves(series, trial.times, trial.implied)
    members = (form.target.signal, *form.witnesses)
    return Relation(
        form,
        gains=tuple(trial.gains[:-1].tolist()),
        offset=float(trial.gains[-1]),
        error=float(sustained(np.abs(trial.wanted - trial.held_out), _SUSTAINED).max()),
        agreement=1 - float(missed @ missed) / max(float(moved @ moved), 1e-9),
        moves=effective_count(moved) / _MOVE,
        seconds=len(trial.times) * STEP / SECOND * all(signals[row].is_whole for row in members),
    )


def course_of(signals: Sequence[Series], grid: Grid, relation: Relation) -> Course:
    trial = _try(signals, grid, relation.form)
    assert trial is not None
    implied, rest = trial.implied, float(np.median(trial.implied))
    errors = np.abs(trial.wanted - trial.held_out) - relation.spread * np.abs(implied - rest)
    still = np.append(False, (np.diff(trial.wanted) == 0) & (np.diff(trial.times) == 1))
    since = np.maximum.accumulate(np.where(still, 0, np.arange(len(still))))
    errors, unanswered = (
        sustained(x, _SUSTAINED) for x in (errors, np.abs(implied - implied[since]))
    )
    worst = [
        implied.argmin(),
        implied.argmax(),
        *(x.argmax() + _SUSTAINED - 1 for x in (errors, unanswered)),
    ]
    return Course(
        float(implied.min()),
        float(implied.max()),
        rest,
        max(float(errors.max()), 0),
        float(unanswered.max()),
        tuple(float(np.abs(term_values(grid.values, term)).max()) for term in relation.form.terms),
        tuple(trial.times[worst].tolist()),
    )
