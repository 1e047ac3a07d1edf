"""Follows each signal from frame to frame, in integers that the C can hold in 32 unsigned bits."""

import numpy as np

from iceman_edge.checks.check import MOST, Frame, Payload, State, Tables
from iceman_edge.checks.signals.records import (
    MAX_AGE,
    MAX_READING,
    MAX_RUN,
    MAX_TERM,
    ZERO_OFFSET,
)
from iceman_edge.jit import inline, inner, wide

# A reading that is DISPUTED came by a jump, and its witnesses have disagreed ever since.
PLAUSIBLE, JUMPED, DISPUTED, UNAVAILABLE = range(4)
RESTART_GAP = 1_500_000  # after a longer pause, a sender may be starting up
DISSENT_PER_PATIENCE = 8
_NO_RELATION = -1


@inline
def is_carried(message: np.record, signal: np.record, payload: Payload) -> bool:
    return payload[message.mux_byte] & signal.page_mask == signal.page


@inline
def read(signal: np.record, payload: Payload) -> int:
    word = wide(payload[signal.low_byte]) | wide(payload[signal.middle_byte]) << 8
    word |= wide(payload[signal.high_byte]) << 16
    return ((word >> signal.shift) + signal.bias) & signal.mask


@inline
def grade(signal: np.record, excess: int) -> int:
    """0 without an excess; else 1, and 1 more for each fourteenth of the signal's range."""
    if excess <= 0:
        return 0
    return min(1 + (min(excess, signal.high - signal.low) * signal.scale >> 16), MOST)


@inline
def duration(signal: np.record, dissent: int) -> int:
    beyond = (dissent >> 1) - signal.patience
    return min(1 + (beyond * signal.time_scale >> 12), MOST) if beyond >= 0 else 0


@inline
def next_dissent(signal: np.record, dissent: int, disagrees: bool) -> int:
    if disagrees:
        return min(dissent + 2, DISSENT_PER_PATIENCE * signal.patience)
    return max(dissent - 1, 0)


@inline
def term_value(term: np.record, product: int) -> int:
    size = min(abs(product) >> term.product_shift, MAX_READING) * term.gain
    size = min(size >> term.gain_shift, MAX_TERM)
    return -size if (product < 0) != (term.negative > 0) else size


@inline
def prediction(relation: np.record, total: int) -> int:
    return min(max(total + relation.offset - ZERO_OFFSET, 0), MAX_READING)


@inline
def filtered(signal: np.record, implied: int, predicted: int) -> int:
    return implied - (implied >> signal.lag) + (predicted << 8 >> signal.lag)


@inline
def compared(signal: np.record, relation: np.record, reading: int) -> int:
    return abs(reading - signal.zero) if relation.magnitude else reading


@inline
def widening(relation: np.record, implied: int) -> int:
    """A relation is trusted less away from its usual state, and still less beyond training."""
    beyond = max(relation.low - implied, implied - relation.high, 0)
    return (abs(implied - relation.rest) * relation.spread >> 4) + 2 * beyond


@inner
def _factor(tables: Tables, state: State, witness: int, magnitude: int) -> int:
    value = wide(state.signals[witness].accepted) - tables.signals[witness].zero
    return abs(value) if magnitude else value


@inner
def predict(tables: Tables, state: State, relation: np.record) -> int:
    """What the witnesses' accepted readings imply, before the filter."""
    total = 0
    for at in range(relation.first_term, relation.first_term + relation.terms):
        term = tables.terms[at]
        product = _factor(tables, state, term.first, term.first_magnitude)
        if term.product:
            product *= _factor(tables, state, term.second, term.second_magnitude)
        total += term_value(term, product)
    return prediction(relation, total)


@inner
def _testifies(state: State, witness: int) -> bool:
    """Spends the witness's credit, so that one that has stopped is soon not asked any more."""
    credit = state.signals[witness].credit
    state.signals[witness].credit = max(credit - 1, 0)
    return credit > 0


@inner
def open_relation(tables: Tables, state: State, signal: np.record) -> int:
    for index in range(signal.first_relation, signal.first_relation + signal.relations):
        relation = tables.relations[index]
        if not relation.gated or state.signals[relation.gate].accepted == relation.gate_reading:
            return index
    return _NO_RELATION


@inner
def _is_heard(tables: Tables, state: State, relation: np.record) -> bool:
    heard = not relation.gated or _testifies(state, relation.gate)
    for at in range(relation.first_term, relation.first_term + relation.terms):
        heard &= _testifies(state, tables.terms[at].first)
        if tables.terms[at].product:
            heard &= _testifies(state, tables.terms[at].second)
    return heard


@inline
def _is_unavailable(signal: np.record, past: np.record, reading: int, gap: int) -> bool:
    """Anywhere else than training showed it, the reading for "no value" is taken as a value."""
    if reading != signal.unavailable:
        past.unavailable = 0
        return False
    may_begin = signal.lapses > 0 or gap > RESTART_GAP or past.age == 0
    in_time = past.unavailable < signal.unavailable_run
    past.unavailable = min(past.unavailable + 1, MAX_RUN - 1)
    return in_time and (may_begin or past.verdict == UNAVAILABLE)


@inline
def _compare(
    signal: np.record, past: np.record, relation: np.record, predicted: int, reading: int
) -> tuple[int, int]:
    """The grades of a reading's mismatch, and of its being frozen.

    Senders do not sample at the same moment, so the witnesses' last move is allowed for.
    """
    before = past.implied if past.followed else predicted << 8
    past.implied = filtered(signal, before, predicted)
    implied = past.implied >> 8
    slack = widening(relation, implied) + abs(implied - (before >> 8))
    apart = abs(compared(signal, relation, reading) - implied)
    # At either end of its range a signal may be at a stop, whatever its witnesses do.
    if not (reading == past.latest and past.followed and signal.low < reading < signal.high):
        past.anchor = implied
    mismatch = grade(signal, apart - relation.band - slack)
    frozen = grade(signal, abs(implied - past.anchor) - relation.frozen_band - slack)
    past.dissent = next_dissent(signal, past.dissent, mismatch + frozen > 0)
    return mismatch, frozen


@inner
def _measure_one(tables: Tables, state: State, frame: Frame, index: int, reading: int) -> None:
    signal, past = tables.signals[index], state.signals[index]
    if past.age:
        past.age = min(past.age + max((frame.gap >> signal.period_shift) - 1, 0), MAX_AGE)
    if _is_unavailable(signal, past, reading, frame.gap):
        past.latest, past.verdict, past.followed = reading, UNAVAILABLE, 0
        return
    moved = abs(reading - past.accepted) - signal.step - signal.slope * past.age
    jump = grade(signal, moved) if signal.slope and past.age else 0
    outside = max(signal.low - reading, reading - signal.high)
    beyond = grade(signal, outside - signal.margin) if signal.margin else 0
    applies, mismatch, frozen = open_relation(tables, state, signal), 0, 0
    heard = applies != _NO_RELATION and _is_heard(tables, state, tables.relations[applies])
    if heard:
        relation = tables.relations[applies]
        predicted = predict(tables, state, relation)
        mismatch, frozen = _compare(signal, past, relation, predicted, reading)
        before = abs(compared(signal, relation, past.accepted) - predicted)
        # The witnesses vouch for a move towards them, and for a value that they agree with.
        jump *= abs(compared(signal, relation, reading) - predicted) >= before
        beyond *= mismatch > 0
    disputed = mismatch > 0 and (past.verdict == JUMPED or past.verdict == DISPUTED)
    past.verdict = JUMPED if jump else DISPUTED if disputed else PLAUSIBLE
    past.latest, past.followed = reading, heard
    if jump | beyond | mismatch | frozen:
        lasted = duration(signal, past.dissent) if mismatch | frozen else 0
        grades = (jump, beyond, mismatch * (lasted > 0), frozen * (lasted > 0), lasted)
        _report(tables, state, frame, index, applies, grades)


@inner
def _report(
    tables: Tables, state: State, frame: Frame, index: int, relation: int, grades: tuple
) -> None:
    """Each feature is that of the frame's worst signal."""
    jump, beyond, mismatch, frozen, lasted = grades
    frame.signal_jump = max(frame.signal_jump, jump)
    frame.signal_range = max(frame.signal_range, beyond)
    frame.signal_mismatch = max(frame.signal_mismatch, mismatch)
    frame.signal_frozen = max(frame.signal_frozen, frozen)
    frame.signal_duration = max(frame.signal_duration, lasted)
    weight, past = jump + beyond + mismatch + frozen, state.signals[index]
    if weight > frame.signal_weight:
        frame.signal_weight, frame.signal = weight, index
        frame.signal_relation = relation if lasted else _NO_RELATION
        frame.signal_before, frame.signal_implied = past.accepted, past.implied >> 8
        frame.witness_agrees = lasted > 0 and _first_agrees(tables, state, relation)


@inner
def _first_agrees(tables: Tables, state: State, relation: int) -> bool:
    """Whether a relation's first witness agrees with witnesses of its own."""
    witness = state.signals[tables.terms[tables.relations[relation].first_term].first]
    return witness.followed > 0 and witness.dissent == 0


@inline
def _accept(signal: np.record, past: np.record, takes_slot: int) -> None:
    """A signal that jumped is no witness, so that the blame does not spread to honest ones."""
    if takes_slot:
        past.credit = signal.credit if past.verdict == PLAUSIBLE else 0
    if takes_slot and (past.verdict == PLAUSIBLE or past.verdict == DISPUTED):
        past.accepted, past.age = past.latest, 1
    elif past.age:
        past.age = min(past.age + 1, MAX_AGE)


@inner
def follow(tables: Tables, state: State, frame: Frame, payload: Payload, index: int) -> None:
    signal = tables.signals[index]
    if is_carried(tables.messages[frame.message], signal, payload):
        _measure_one(tables, state, frame, index, read(signal, payload))
        _accept(signal, state.signals[index], frame.takes_slot)


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    """It comes after `acceptance`, and so updates each signal in the same pass."""
    message = tables.messages[frame.message]
    for index in range(message.first_signal, message.first_signal + message.signals):
        follow(tables, state, frame, payload, index)
