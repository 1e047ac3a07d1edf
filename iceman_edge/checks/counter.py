"""A rolling counter, which must follow the last count, or the last one that was accepted."""

import numpy as np

from iceman_edge.checks.check import (
    Check,
    Column,
    Frame,
    Pair,
    Payload,
    Payloads,
    Readings,
    Slot,
    State,
    States,
    Tables,
)
from iceman_edge.checks.history import is_overdue
from iceman_edge.checks.multiplexer import within_width
from iceman_edge.checks.payload import discounted, previous_of
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Sighting
from iceman_edge.jit import inline, wide

_LEAST_COUNTS = 48
# A counter's shift and width in bits, widest first.
_FIELDS = [(0, 8), *((k, bits) for bits in (6, 5, 4, 3, 2) for k in range(9 - bits))]
_COLUMNS = {
    "counter_byte": Column(),
    "counter_shift": Column(7),
    "counter_mask": Column(hex=True),  # after the shift; 0 without a counter
    "counter_step": Column(),
    "counter_modulus": Column(256),
}


def learn(tables: Draft, traffic: Traffic) -> None:
    for at, (period, sent) in enumerate(
        zip(tables.messages["period"], traffic.messages, strict=True)
    ):
        adjacent = np.diff(sent.stretch) == 0
        if period:
            adjacent &= 2 * np.diff(sent.time) <= 3 * period
        tables.messages[list(_COLUMNS)][at] = _find(
            sent.data[:-1][adjacent], sent.data[1:][adjacent]
        )


def _find(before: np.ndarray, after: np.ndarray) -> tuple[int, ...]:
    """The columns for a field that counts in every pair of payloads."""
    if len(before) >= _LEAST_COUNTS:
        restless = np.flatnonzero((before != after).all(axis=0))
        for shift, bits in _FIELDS:
            mask = (1 << bits) - 1
            for byte in restless:
                old, new = ((p[:, byte] >> shift & mask).astype(np.int16) for p in (before, after))
                # AUTOSAR's first end-to-end profile skips the highest value.
                for modulus in (mask + 1, mask):
                    step = int(new[0] - old[0]) % modulus
                    wraps = old.min() == 0 and old.max() == modulus - 1
                    if step and wraps and ((old + step) % modulus == new).all():
                        return int(byte), shift, mask, step, modulus
    return (0,) * len(_COLUMNS)


@inline
def count_of(message: np.record, value: int) -> int:
    return wide(value) >> message.counter_shift & message.counter_mask


@inline
def next_count(message: np.record, count: int) -> int:
    following = count + message.counter_step
    return following - message.counter_modulus * (following >= message.counter_modulus)


@inline
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message, past = tables.messages[frame.message], state.messages[frame.message]
    if message.counter_mask and past.counting and not is_overdue(message, frame.gap):
        count = count_of(message, payload[message.counter_byte])
        before = count_of(message, previous_of(message, state)[message.counter_byte].byte)
        if count != next_count(message, past.count) and count != next_count(message, before):
            frame.wrong_counter = discounted(1, past.discount)
            frame.surprises += 1
    past.counting = 1


@inline
def update(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message = tables.messages[frame.message]
    if frame.accepted:
        state.messages[frame.message].count = count_of(message, payload[message.counter_byte])


@inline
def _counts_in(message: np.record, low: int, high: int) -> Pair:
    least, most = 255, 0
    for value in range(low, high + 1):
        least, most = min(least, count_of(message, value)), max(most, count_of(message, value))
    return least, most


@inline
def _follows(message: np.record, counts: Pair, earlier: Pair) -> tuple[bool, bool]:
    """Surely, and maybe."""
    maybe = False
    for count in range(earlier[0], earlier[1] + 1):
        maybe |= counts[0] <= next_count(message, count) <= counts[1]
    return maybe and counts[0] == counts[1] and earlier[0] == earlier[1], maybe


@inline
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    index = frames[0].message
    message, past = tables.messages[index], (states[0].messages[index], states[1].messages[index])
    if not message.counter_mask:
        return
    b = message.counter_byte
    counts = _counts_in(message, wide(payloads[0][b]), wide(payloads[1][b]))
    lowest, highest = previous_of(message, states[0])[b], previous_of(message, states[1])[b]
    after_accepted = _follows(message, counts, (wide(past[0].count), wide(past[1].count)))
    before = _counts_in(message, wide(lowest.byte), wide(highest.byte))
    after_previous = _follows(message, counts, before)
    for side in range(2):
        frame, other = frames[side], 1 - side
        frame.count = counts[side]
        follows = after_accepted[other] or after_previous[other]
        if past[side].counting and not (follows or is_overdue(message, frames[other].gap)):
            frame.wrong_counter = discounted(1, past[other].discount)
            frame.surprises += 1
        past[side].counting = 1


@inline
def bound_update(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    low, high = frames
    least, most = states[0].messages[low.message], states[1].messages[low.message]
    if high.accepted:
        least.count = low.count if low.accepted else min(least.count, low.count)
        most.count = high.count if low.accepted else max(most.count, high.count)


def describe(seen: Sighting) -> list[str]:
    if not seen.frame.wrong_counter:
        return []
    return [f"has a wrong counter in byte {seen.message.counter_byte}"]


def why_off(tables: Tables) -> np.ndarray:
    cases = [tables.messages["counter_mask"] > 0, tables.messages["frames"] <= _LEAST_COUNTS]
    return np.select(cases, ["", "too few frames"], "none was found")


def miscounted(before: np.ndarray, after: np.ndarray, part: slice) -> np.ndarray | None:
    """Which pairs of payloads break a counter that counts up in a part of them; None without one.

    A field with another step is often a checksum, which follows the counter while signals rest.
    """
    byte, shift, mask, step, modulus = _find(before[part], after[part])
    if step != 1:
        return None
    old, new = ((p[:, byte] >> shift & mask).astype(np.int16) for p in (before, after))
    return (old + step) % modulus != new


def is_valid(tables: Tables) -> bool:
    counted = tables.messages["counter_mask"] > 0
    return within_width(tables, "counter_byte") and tables.messages["width"][counted].all()


CHECK = Check(
    "counter",
    version=1,
    features={"wrong_counter": "a counter out of step"},
    columns={"messages": _COLUMNS},
    # The count of the last accepted frame; and whether none is known to be lost since the last.
    state={"messages": {"count": Slot(), "counting": Slot(1, reset=True)}},
    learn=learn,
    is_valid=is_valid,
    measure=measure,
    update=update,
    bound=bound,
    bound_update=bound_update,
    bound_notes=("count",),
    describe=describe,
    why_off=why_off,
    optional=True,
    c_bytes=300,
)
