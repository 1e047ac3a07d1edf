"""Tests of payload bytes: on values, and on ranges, where each answers "surely" and "maybe"."""

import numpy as np

from iceman_edge.checks.check import Pair, Payload, Payloads
from iceman_edge.checks.loops import keep_scalar
from iceman_edge.jit import inline, wide

STEP_MARGIN = 4  # is part of every byte's step
DITHER = 4  # a repeated frame may differ by this much more than a byte's usual step

Answers = tuple[bool, bool]
# State records that each hold a `byte` of a payload; and the least and the most of those.
Kept = np.ndarray
KeptRanges = tuple[Kept, Kept]


@inline
def distance(a: int, b: int) -> int:
    """Between two byte values, modulo 256: the low byte of a wide signal wraps."""
    apart = abs(wide(a) - wide(b))
    return min(apart, 256 - apart)


@inline
def distances(low: int, high: int, other_low: int, other_high: int) -> Pair:
    """The least and the greatest `distance` between two ranges."""
    first, last = wide(low) - wide(other_high), wide(high) - wide(other_low)
    one, two = distance(low, other_high), distance(high, other_low)
    opposite = first <= 128 <= last or first <= -128 <= last
    return 0 if first <= 0 <= last else min(one, two), 128 if opposite else max(one, two)


@inline
def outside(rule: np.record, value: int) -> int:
    """How far a value lies outside the byte's known range."""
    return max(rule.low - value, value - rule.high, 0)


@inline
def new_bits(rule: np.record, value: int) -> int:
    """The bits that never changed in training, and differ here."""
    return value & rule.constant_mask ^ rule.constant_bits


@inline
def plausible_step(rule: np.record, leeway: int) -> int:
    """Lost time widens a step by what the byte was seen to move, and so a constant's not at all."""
    return rule.step + leeway * max(rule.step - STEP_MARGIN, 0)


@inline
def resembles(rules: np.ndarray, payload: Payload, other: Kept) -> bool:
    apart = False
    for b in range(len(rules)):
        keep_scalar()
        apart |= distance(payload[b], other[b].byte) > rules[b].step + DITHER
    return not apart


@inline
def may_resemble(rules: np.ndarray, payloads: Payloads, other: KeptRanges) -> Answers:
    surely = maybe = True
    for b, rule in enumerate(rules):
        apart = distances(payloads[0][b], payloads[1][b], other[0][b].byte, other[1][b].byte)
        surely &= apart[1] <= rule.step + DITHER
        maybe &= apart[0] <= rule.step + DITHER
    return surely, maybe


@inline
def _equal(low: int, high: int, other: KeptRanges, b: int) -> Answers:
    least, most = other[0][b].byte, other[1][b].byte
    return low == high == least == most, low <= most and least <= high


@inline
def may_be_same(payloads: Payloads, other: KeptRanges) -> Answers:
    surely = maybe = True
    for b in range(len(other[0])):
        equal = _equal(wide(payloads[0][b]), wide(payloads[1][b]), other, b)
        surely, maybe = surely & equal[0], maybe & equal[1]
    return surely, maybe


@inline
def reverts(payload: Payload, previous: Kept, reference: Kept) -> bool:
    """Whether a frame takes back the previous frame's change, and keeps none of it."""
    undone = kept = False
    for b in range(len(previous)):
        keep_scalar()
        changed = previous[b].byte != reference[b].byte
        undone |= changed & (payload[b] == reference[b].byte)
        kept |= changed & (payload[b] == previous[b].byte)
    return undone and not kept


@inline
def may_revert(payloads: Payloads, previous: KeptRanges, reference: KeptRanges) -> Answers:
    surely_undone = maybe_undone = surely_kept = maybe_kept = False
    for b in range(len(previous[0])):
        low, high = wide(payloads[0][b]), wide(payloads[1][b])
        unchanged = _equal(wide(previous[0][b].byte), wide(previous[1][b].byte), reference, b)
        back, stays = _equal(low, high, reference, b), _equal(low, high, previous, b)
        surely_undone |= back[0] and not unchanged[1]
        maybe_undone |= back[1] and not unchanged[0]
        surely_kept |= stays[0] and not unchanged[1]
        maybe_kept |= stays[1] and not unchanged[0] and not back[0]
    return surely_undone and not maybe_kept, maybe_undone and not surely_kept
