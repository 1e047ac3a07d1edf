"""The tracker's payload tests, on bytes that are only known to lie in ranges.

Each answers twice: what holds for every choice of values, and what holds for some.
"""

import numpy as np

from iceman_edge.checks import signs as s
from iceman_edge.jit import inline, wide

# A pair of arrays with the least and the most that each byte can be.
Ranges = tuple[np.ndarray, np.ndarray]


@inline
def distances(low: int, high: int, other_low: int, other_high: int) -> tuple[int, int]:
    """The least and the greatest `signs.distance` between two ranges."""
    first, last = wide(low) - wide(other_high), wide(high) - wide(other_low)
    one, two = s.distance(low, other_high), s.distance(high, other_low)
    opposite = first <= 128 <= last or first <= -128 <= last
    return 0 if first <= 0 <= last else min(one, two), 128 if opposite else max(one, two)


@inline
def departures(rules: np.ndarray, payload: Ranges, reference: Ranges, counts: np.ndarray) -> bool:
    """Count jumps, strange bytes and wild bytes into the two rows of `counts`.

    Returns whether the payload is sure to break a constant bit.
    """
    counts[:] = 0
    novel_bits = False
    for b, rule in enumerate(rules):
        surely, maybe, always_breaks = 7, 0, True
        for value in range(wide(payload[0][b]), payload[1][b] + 1):
            nearest, furthest = distances(value, value, reference[0][b], reference[1][b])
            breaks, outside = s.breaks_constant(rule, value), s.outside(rule, value)
            found = 1 | (breaks or outside > 0) << 1 | (outside > rule.leap) << 2
            surely &= found if nearest > rule.step else 0
            maybe |= found if furthest > rule.step else 0
            always_breaks &= breaks
        novel_bits |= always_breaks
        for test in range(3):
            counts[0, test] += surely >> test & 1
            counts[1, test] += maybe >> test & 1
    return novel_bits


@inline
def broken_limits(limits: np.ndarray, payload: Ranges) -> tuple[int, int]:
    least = most = 0
    for limit in limits:
        surely, maybe = True, False
        for value in range(wide(payload[0][limit.byte]), payload[1][limit.byte] + 1):
            surely &= s.breaks_limit(limit, value)
            maybe |= s.breaks_limit(limit, value)
        least, most = least + surely, most + maybe
    return min(least, s.MOST), min(most, s.MOST)


@inline
def resembles(rules: np.ndarray, payload: Ranges, other: Ranges) -> tuple[bool, bool]:
    surely = maybe = True
    for b, rule in enumerate(rules):
        nearest, furthest = distances(payload[0][b], payload[1][b], other[0][b], other[1][b])
        surely &= furthest <= rule.step + s.DITHER
        maybe &= nearest <= rule.step + s.DITHER
    return surely, maybe


@inline
def _equal(one: Ranges, other: Ranges, b: int) -> tuple[bool, bool]:
    surely = one[0][b] == one[1][b] == other[0][b] == other[1][b]
    return surely, one[0][b] <= other[1][b] and other[0][b] <= one[1][b]


@inline
def is_same(width: int, payload: Ranges, other: Ranges) -> tuple[bool, bool]:
    surely = maybe = True
    for b in range(width):
        equal = _equal(payload, other, b)
        surely, maybe = surely & equal[0], maybe & equal[1]
    return surely, maybe


@inline
def reverts(width: int, payload: Ranges, previous: Ranges, reference: Ranges) -> tuple[bool, bool]:
    surely_undone = maybe_undone = surely_kept = maybe_kept = False
    for b in range(width):
        unchanged = _equal(previous, reference, b)
        back, stays = _equal(payload, reference, b), _equal(payload, previous, b)
        surely_undone |= back[0] and not unchanged[1]
        maybe_undone |= back[1] and not unchanged[0]
        surely_kept |= stays[0] and not unchanged[1]
        maybe_kept |= stays[1] and not unchanged[0] and not back[0]
    return surely_undone and not maybe_kept, maybe_undone and not surely_kept


@inline
def counts_in(message: np.record, payload: Ranges) -> tuple[int, int]:
    least, most, byte = 255, 0, message.counter_byte
    for value in range(wide(payload[0][byte]), payload[1][byte] + 1):
        least, most = min(least, s.count_of(message, value)), max(most, s.count_of(message, value))
    return least, most


@inline
def follows(
    message: np.record, counts: tuple[int, int], earlier: tuple[int, int]
) -> tuple[bool, bool]:
    maybe = False
    for count in range(earlier[0], earlier[1] + 1):
        maybe |= counts[0] <= s.next_count(message, count) <= counts[1]
    return maybe and counts[0] == counts[1] and earlier[0] == earlier[1], maybe
