"""A rolling counter, which must follow the last count, or the last one that was accepted.

A field that runs through a cycle of its own is a counter with a step of 0, and must only change.
"""

from itertools import product

import numpy as np

from iceman_edge.checks.check import (
    MOST,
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
from iceman_edge.checks.history import SLOW_PERIOD, is_overdue
from iceman_edge.checks.multiplexer import is_cycle, within_width
from iceman_edge.checks.payload import discounted, previous_of
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Sighting
from iceman_edge.jit import inline, inner, wide

STUCK = 2  # what a count that stands still adds to `miscounts`, where another wrong one adds 1
LASTING_MISCOUNTS = 6  # more than a sender's restart explains, or a logger that repeats a frame

_LEAST_COUNTS, _LEAST_ROUNDS = 48, 8
_LONGEST_CYCLE, _CYCLE_SHARE = 64, 0.85
_REPEATED_SHARE, _VARYING_SHARE = 0.002, 0.5
_LOST_SHARE = 0.02  # of frames, after which a logger may have lost one without a longer pause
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
    for at, (message, sent) in enumerate(zip(tables.messages, traffic.messages, strict=True)):
        adjacent = np.diff(sent.stretch) == 0
        if period := message["period"]:
            adjacent &= 2 * np.diff(sent.time) <= 3 * period
        before, after = sent.data[:-1][adjacent], sent.data[1:][adjacent]
        if message["mux_mask"]:
            # The constants of pages that take turns could pass for a counter, as could some
            # bits of the multiplexer.
            selector = message["mux_byte"]
            varying = _varies_within(sent.data, sent.data[:, selector] & message["mux_mask"])
            varying[selector] = 255
            before, after = before & varying, after & varying
        byte, shift, mask, *_ = found = _find(before, after)
        shared = (mask << shift) & message["mux_mask"] * (byte == message["mux_byte"])
        if shared in (0, message["mux_mask"]):
            tables.messages[list(_COLUMNS)][at] = found


def _varies_within(payloads: np.ndarray, pages: np.ndarray) -> np.ndarray:
    """Per byte, all bits if it often differs between frames of one page; else none."""
    order = np.argsort(pages, kind="stable")
    moved = (np.diff(payloads[order], axis=0) != 0)[np.diff(pages[order]) == 0]
    return np.where(moved.sum(axis=0) > _VARYING_SHARE * len(moved), 255, 0).astype(np.uint8)


def _find(before: np.ndarray, after: np.ndarray) -> tuple[int, ...]:
    """The columns for the field that counts best. A logger may lose or repeat a frame at times."""
    found: list[tuple[float, tuple[int, ...]]] = [(np.inf, (0,) * len(_COLUMNS))]
    flips = np.ascontiguousarray((before ^ after).T)
    changed = flips.any(axis=0)
    if len(before) >= _LEAST_COUNTS and changed.mean() >= 1 - _REPEATED_SHARE:
        restless = [byte for byte, own in enumerate(flips) if own[changed].all()]
        # Of each: the ways in which it changed, and its values before and after.
        ways = {byte: np.flatnonzero(np.bincount(flips[byte][changed])) for byte in restless}
        values = {byte: [p[:, byte][changed] for p in (before, after)] for byte in restless}
        for (shift, bits), byte in product(_FIELDS, restless):
            mask = (1 << bits) - 1
            if not (ways[byte] >> shift & mask).all():
                continue
            old, new = ((own >> shift & mask).astype(np.int16) for own in values[byte])
            if fit := _fit(old, new, mask):
                found.append((fit[0], (byte, shift, mask, *fit[1:])))
                if not fit[0]:
                    break
    return min(found, key=lambda entry: entry[0])[1]


def _fit(old: np.ndarray, new: np.ndarray, mask: int) -> tuple[float, int, int] | None:
    """How poorly a field counts, its step and its modulus.

    A step other than 1 is often that of a checksum, which follows a counter while signals rest; and
    what counts down is a signal.
    """
    # AUTOSAR's first end-to-end profile skips the highest value, and an index ends anywhere.
    index = int(old.max()) + 1
    ends = mask // 2 < index < mask and len(old) >= _LEAST_ROUNDS * index
    if old.min() == 0 and (index >= mask or ends):
        moves = (new - old) % index
        step = int(np.median(moves[:_LEAST_COUNTS]))
        wrong = moves != step
        share = np.count_nonzero(wrong) / len(wrong)
        rare = share <= _LOST_SHARE and (wrong[1:] & wrong[:-1]).mean() <= _LOST_SHARE**2
        if step and rare and np.isin(moves[wrong], np.array([2, 3]) * step % index).all():
            return None if 1 < step == index - 1 else (share + (step != 1), step, index)
    short = np.count_nonzero(np.bincount(old)) <= min(len(old) // 4, _LONGEST_CYCLE)
    return (3, 0, 0) if short and is_cycle(old, _CYCLE_SHARE) else None


@inline
def count_of(message: np.record, value: int) -> int:
    return wide(value) >> message.counter_shift & message.counter_mask


@inline
def next_count(message: np.record, count: int) -> int:
    following = count + message.counter_step
    return following - message.counter_modulus * (following >= message.counter_modulus)


@inline
def _waited(message: np.record, gap: int) -> int:
    return min(gap, message.period)


@inline
def _next_miscounts(waited: int, miscounts: int, follows: bool, wrong: bool, stuck: bool) -> int:
    """After a longer pause a count is neither right nor wrong, but it can still be stuck.

    One that stands still for a slow period has lasted already.
    """
    standing = LASTING_MISCOUNTS if waited >= SLOW_PERIOD else STUCK
    more = standing if stuck and wrong else wide(stuck or wrong)
    return 0 if follows else min(miscounts + more, MOST)


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message, past = tables.messages[frame.message], state.messages[frame.message]
    if message.counter_mask and past.counting:
        count = count_of(message, payload[message.counter_byte])
        before = count_of(message, previous_of(message, state)[message.counter_byte].byte)
        follows = count == next_count(message, past.count) or count == next_count(message, before)
        if not message.counter_step:
            follows = count != before
        wrong = not (follows or is_overdue(message, frame.gap))
        frame.wrong_counter = discounted(wrong, past.discount)
        frame.surprises += wrong
        past.miscounts = frame.miscounts = _next_miscounts(
            _waited(message, frame.gap), past.miscounts, follows, wrong, count == before
        )
    past.counting = 1


@inner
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


@inner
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
    stuck = (
        counts[0] == counts[1] == before[0] == before[1],
        counts[0] <= before[1] and before[0] <= counts[1],
    )
    for side in range(2):
        frame, own, other = frames[side], past[side], 1 - side
        frame.count, follows = counts[side], after_accepted[other] or after_previous[other]
        if not message.counter_step:
            follows = not stuck[side]
        if own.counting:
            wrong = not (follows or is_overdue(message, frames[other].gap))
            frame.wrong_counter = discounted(wrong, past[other].discount)
            frame.surprises += wrong
            own.miscounts = frame.miscounts = _next_miscounts(
                _waited(message, frames[side].gap), own.miscounts, follows, wrong, stuck[side]
            )
        own.counting = 1


@inner
def bound_update(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    low, high = frames
    least, most = states[0].messages[low.message], states[1].messages[low.message]
    if high.accepted:
        least.count = low.count if low.accepted else min(least.count, low.count)
        most.count = high.count if low.accepted else max(most.count, high.count)


def describe(seen: Sighting) -> list[str]:
    if not seen.frame.wrong_counter and seen.frame.miscounts < LASTING_MISCOUNTS:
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
    version=3,
    features={
        "wrong_counter": "a counter out of step",
        "miscounts": "frames on end whose counter is wrong or stands still",
    },
    columns={"messages": _COLUMNS},
    # The count of the last accepted frame; and whether none is known to be lost since the last.
    state={"messages": {"count": Slot(), "counting": Slot(1, reset=True), "miscounts": Slot(MOST)}},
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
    c_bytes=400,
)
