"""Chooses, for each signal, the relation to other signals that holds best, if any holds."""

from collections.abc import Iterator, Sequence

import numpy as np

from iceman_edge.signals.candidates import Candidates, Factor, has_magnitude
from iceman_edge.signals.gates import propose_gates
from iceman_edge.signals.grid import Grid
from iceman_edge.signals.relations import Form, Gate, Relation, fit, lags_of
from iceman_edge.signals.series import Series

# Errors are shares of the signal's range.
_GOOD_ERROR = 0.04  # the band has a floor, so a smaller error gains nothing
_MOST_ERROR = 0.25
_LEAST_AGREEMENT = 0.6
_LEAST_MOVES = 4
_EVIDENCE_PER_FACTOR = 10  # among more candidates, more fit by chance
_STATE_EVIDENCE = 100
_STATE_CHANGES = 4  # in each stretch; switching on and off changes many states that share no cause

_LONG_SECONDS = 240
_LONG_ERROR = 0.15
_LONG_AGREEMENT = 0.9
_SECONDED_LOOSENESS, _PAIR_LOOSENESS = 0.05, 0.012
_SHORT_EVIDENCE = 40
_SIBLING_VALUES, _TWIN_AGREEMENT = 64, 0.99

# What a relation pays, as a factor on its error, for being more than a line through one witness.
_PER_FACTOR = 1.3
_FOR_LAG = 1.15
_FOR_MAGNITUDE = 1.5
_FOR_SAME_MESSAGE = 3  # whoever forges the signal can forge that witness too
_FOR_LOOSENESS = 10
_USUAL_MOVE = 1 / 6  # of the range: the spread over this much counts as error


def is_close(signals: Sequence[Series], relation: Relation) -> bool:
    """Whether a signal that strays from the relation can be called wrong.

    Two measures of one quantity agree in any manoeuvre. A looser relation may hold only in those
    that training showed, so it takes minutes of traffic to trust one. And a lone pair may be the
    two sides of a clutch that never opened.
    """
    series = signals[relation.form.target.signal]
    error = relation.error / series.span
    sibling = has_sibling(signals, relation.form)
    # No message carries a number twice, unless the two differ in a state that training lacks.
    doubtful = relation.seconds < _LONG_SECONDS or relation.agreement >= _TWIN_AGREEMENT
    if (
        sibling
        and doubtful
        and not (relation.form.seconded and len(series.values) >= _SIBLING_VALUES)
    ):
        return False
    if relation.seconds >= _LONG_SECONDS and not series.is_state:
        convincing = relation.agreement >= _LONG_AGREEMENT or relation.evidence >= _SHORT_EVIDENCE
        return error <= _LONG_ERROR and convincing
    doubts: float = len(relation.form.factors) + sibling
    doubts += (relation.form.lag > 0) / 2
    looseness = doubts * max(error, 1 - relation.agreement)
    most = _SECONDED_LOOSENESS if relation.form.seconded else _PAIR_LOOSENESS
    return looseness <= most and relation.evidence >= _SHORT_EVIDENCE


def find_relations(signals: Sequence[Series], grid: Grid) -> dict[int, list[Relation]]:
    """For each signal that has any: one relation, or one for each reading of a gate."""
    candidates, found = Candidates(signals, grid), {}
    for row, series in enumerate(signals):
        if is_worth_trying(series) and (best := _best(signals, grid, candidates, row)):
            found[row] = [best]
    for row, witness, state in propose_gates(signals, grid):
        if row in found and _cost(signals, found[row][0]) <= _FOR_SAME_MESSAGE * _GOOD_ERROR:
            continue
        gates = [Gate(state, reading) for reading in signals[state].values.tolist()]
        fits = [fit(signals, grid, Form(Factor(row), ((Factor(witness),),), 0, g)) for g in gates]
        close = [r for r in fits if r and holds(signals, r) and is_close(signals, r)]
        if len(close) > 1:
            found[row] = close
    return dict(sorted(found.items()))


def is_worth_trying(series: Series) -> bool:
    if series.cycles:
        return False
    if not series.is_state:
        return series.moves >= _LEAST_MOVES and series.returns
    stretches = 1 + np.count_nonzero(np.diff(series.track.stretch))
    return bool(series.changes >= _STATE_CHANGES * (stretches + 1))


def _best(
    signals: Sequence[Series], grid: Grid, candidates: Candidates, row: int
) -> Relation | None:
    own = signals[row]
    others = np.array([series.stream.message != own.stream.message for series in signals])
    siblings = ~others
    for at in np.flatnonzero(siblings).tolist():
        siblings[at] = set(own.bits).isdisjoint(signals[at].bits)
    best, least = None, np.inf
    for allowed, enough in ((others, _GOOD_ERROR), (siblings, _FOR_SAME_MESSAGE * _GOOD_ERROR)):
        for relation in _tried(signals, grid, candidates, row, allowed) if least > enough else ():
            if holds(signals, relation) and (cost := _cost(signals, relation)) < least:
                best, least = relation, cost
            if least <= enough:
                break
    return best


def _tried(
    signals: Sequence[Series], grid: Grid, candidates: Candidates, row: int, allowed: np.ndarray
) -> Iterator[Relation]:
    series, seconded = signals[row], candidates.peers(row) > 1
    for target in [Factor(row), Factor(row, True)][: 1 + has_magnitude(series)]:
        for terms in candidates.propose(target, allowed):
            relation = fit(signals, grid, Form(target, terms, seconded=seconded))
            if relation is None or relation.error > 2 * _MOST_ERROR * series.span:
                continue
            yield relation
            for lag in lags_of(series):
                slower = fit(signals, grid, relation.form._replace(lag=lag))
                if slower is None or slower.agreement <= relation.agreement:
                    break
                yield (relation := slower)


def has_sibling(signals: Sequence[Series], form: Form) -> bool:
    message = signals[form.target.signal].stream.message
    return any(signals[factor].stream.message == message for factor in form.factors)


def holds(signals: Sequence[Series], relation: Relation) -> bool:
    series = signals[relation.form.target.signal]
    if series.is_state:
        proven = relation.evidence >= _STATE_EVIDENCE and is_close(signals, relation)
        return proven and not has_sibling(signals, relation.form)
    factors = len(relation.form.factors)
    needed = _EVIDENCE_PER_FACTOR * (factors + (factors > 1 or relation.seconds < _LONG_SECONDS))
    return (
        relation.error <= _MOST_ERROR * series.span
        and relation.agreement >= _LEAST_AGREEMENT
        and relation.evidence >= needed
    )


def _cost(signals: Sequence[Series], relation: Relation) -> float:
    form = relation.form
    error = relation.error / signals[form.target.signal].span + _USUAL_MOVE * relation.spread
    return (
        max(error, _GOOD_ERROR)
        * _PER_FACTOR ** (len(form.factors) - 1)
        * _FOR_LAG ** (form.lag > 0)
        * _FOR_MAGNITUDE**form.target.magnitude
        * _FOR_SAME_MESSAGE ** has_sibling(signals, form)
        * _FOR_LOOSENESS ** (not is_close(signals, relation))
    )
