"""The changes that the attacker tries on a payload, knowing what the tracker expects of it."""

import numpy as np

from iceman_edge.checks import checksum
from iceman_edge.checks import comparisons as c
from iceman_edge.checks.check import State, Tables
from iceman_edge.checks.checksum.kinds import SIZES
from iceman_edge.checks.counter import count_of, next_count
from iceman_edge.checks.multiplexer import page_of
from iceman_edge.jit import inline, inner, wide

KEEP, TO_REFERENCE, TO_PREVIOUS, FROM_PREVIOUS, TO_USUAL, TO_LOWEST, TO_HIGHEST, ANY = range(8)
MOVES = 8


@inline
def draw(least: int, most: int) -> int:
    return least + int(np.random.random() * (most - least + 1))


@inline
def _nearest(value: int, low: int, high: int) -> int:
    """The value in a range that is nearest to another, modulo 256."""
    if low <= value <= high:
        return value
    return low if c.distance(low, value) < c.distance(high, value) else high


@inline
def _usual(rule: np.record, low: int, high: int) -> int:
    """A value that is as little out of the ordinary as the range allows."""
    start, best, least = draw(0, high - low), low, 1 << 16
    for k in range(high - low + 1):
        value = low + (start + k) % (high - low + 1)
        oddity = 2 * c.outside(rule, value) + (c.new_bits(rule, value) > 0)
        if oddity < least:
            best, least = value, oddity
        if not least:
            break
    return best


@inner
def move_bytes(
    tables: Tables,
    state: State,
    index: int,
    move: int,
    start: int,
    stop: int,
    ranges: tuple,
    payload: np.ndarray,
) -> None:
    """Apply a move to some bytes. `ranges` holds the lowest, highest and original payloads."""
    message = tables.messages[index]
    first = tables.pages[page_of(message, tables.pages, payload[message.mux_byte])].first_rule
    for b in range(start, stop):
        low, high, value = wide(ranges[0][b]), wide(ranges[1][b]), wide(ranges[2][b])
        previous = wide(state.bytes[message.first_byte + b].byte)
        if move == TO_REFERENCE:
            value = _nearest(wide(state.rules[first + b].byte), low, high)
        elif move == TO_PREVIOUS:
            value = _nearest(previous, low, high)
        elif move == FROM_PREVIOUS:
            value = _nearest(previous ^ 128, low, high)
        elif move == TO_USUAL:
            value = _usual(tables.rules[first + b], low, high)
        elif move != KEEP:
            value = low if move == TO_LOWEST else high if move == TO_HIGHEST else draw(low, high)
        payload[b] = value


@inline
def repair(tables: Tables, state: State, index: int, ranges: tuple, payload: np.ndarray) -> None:
    """Make the counter and the checksum right, where the budget reaches values that are."""
    message, past = tables.messages[index], state.messages[index]
    if message.counter_mask:
        b = message.counter_byte
        previous = count_of(message, state.bytes[message.first_byte + b].byte)
        last = past.count if draw(0, 1) else previous
        wanted, own, least = next_count(message, last), wide(payload[b]), 256
        for value in range(wide(ranges[0][b]), ranges[1][b] + 1):
            if count_of(message, value) == wanted and abs(value - own) < least:
                payload[b], least = value, abs(value - own)
    first = message.checksum_byte
    for b in range(first, first + SIZES[message.checksum] if message.checksum else first):
        own = best = wide(payload[b])
        least = 256
        for value in range(wide(ranges[0][b]), ranges[1][b] + 1):
            payload[b] = value
            if abs(value - own) < least and not checksum.fails(tables, message, payload, b):
                best, least = value, abs(value - own)
        payload[b] = best
