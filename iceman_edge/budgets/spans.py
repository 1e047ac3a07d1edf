"""Budgets for groups of bits, such as signals, which ranges of bytes can only enclose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.jit import inline, kernel

MAX_BITS = 62  # A value and its budget must add up within 64 bits.

Values = NDArray[np.int64]


class Spans(NamedTuple):
    """Frame i has the entries from `starts[i]` up to `starts[i + 1]`.

    An entry is a row of `layouts`, and the least and the most that those bits may read. A layout is
    the number of bits, the value of the sign bit or 0, and the positions from the lowest bit up.
    Values are read with the sign bit flipped, which puts signed ones in order.
    """

    starts: Values
    entries: Values
    layouts: Values


class Span(NamedTuple):
    """One group of bits in some frames, and its range in each."""

    rows: NDArray[np.intp]
    bits: tuple[int, ...]
    sign: int
    least: Values
    most: Values


def _read(data: NDArray[np.uint8], bits: Sequence[int]) -> Values:
    values = np.zeros(len(data), np.int64)
    for place, bit in enumerate(bits):
        values |= (data[:, bit >> 3] >> (bit & 7) & 1).astype(np.int64) << place
    return values


def _placed(bits: Sequence[int]) -> NDArray[np.uint8]:
    """For each value of some bits of one byte, the byte that holds it and nothing else."""
    values = np.arange(1 << len(bits))
    parts = [(values >> place & 1) << (bit & 7) for place, bit in enumerate(bits)]
    return np.sum(parts, axis=0).astype(np.uint8)


def signal_span(
    rows: NDArray[np.intp], data: NDArray[np.uint8], bits: tuple[int, ...], signed: bool, step: int
) -> Span:
    sign, top = signed << len(bits) - 1, (1 << len(bits)) - 1
    values = _read(data, bits) ^ sign
    return Span(rows, bits, sign, np.maximum(values - step, 0), np.minimum(values + step, top))


def rest_span(
    rows: NDArray[np.intp], data: NDArray[np.uint8], bits: tuple[int, ...], step: int
) -> Span:
    """The bits that signals leave of a byte, which may move the byte by up to `step`."""
    weights = _placed(bits).astype(np.int64)
    own = weights[_read(data, bits)]
    least, most = np.searchsorted(weights, own - step), np.searchsorted(weights, own + step + 1) - 1
    return Span(rows, bits, 0, least, most)


def enclose(spans: Sequence[Span], low: NDArray[np.uint8], high: NDArray[np.uint8]) -> None:
    """Set the ranges of the bytes that `spans` cover, which they must cover wholly."""
    for rows, bits, sign, least, most in spans:
        for byte in {bit >> 3 for bit in bits}:
            places = [place for place, bit in enumerate(bits) if bit >> 3 == byte]
            placed = _placed([bits[place] for place in places])
            top = len(placed) - 1
            first, last = least >> places[0], most >> places[0]
            one, other = (first ^ sign >> places[0]) & top, (last ^ sign >> places[0]) & top
            # After a carry, or a change of sign, the piece can hold its highest value and zero.
            wraps = other - one != last - first
            kept = ~placed[top]
            low[rows, byte] = low[rows, byte] & kept | placed[np.where(wraps, 0, one)]
            high[rows, byte] = high[rows, byte] & kept | placed[np.where(wraps, top, other)]


def pack(spans: Sequence[Span], frames: int) -> Spans:
    layouts = np.zeros((len(spans), 2 + MAX_BITS), np.int64)
    parts = [np.zeros((0, 4), np.int64)]
    for number, (rows, bits, sign, least, most) in enumerate(spans):
        layouts[number, : 2 + len(bits)] = len(bits), sign, *bits
        parts.append(np.column_stack([rows, np.full(len(rows), number), least, most]))
    table = np.concatenate(parts)
    table = table[np.argsort(table[:, 0], kind="stable")]
    starts = np.searchsorted(table[:, 0], np.arange(frames + 1))
    return Spans(starts, table[:, 1:].copy(), layouts)


@inline
def confine(spans: Spans, frame: int, payload: np.ndarray) -> None:
    """Move each group of bits to the nearest value that its budget allows."""
    for entry in range(spans.starts[frame], spans.starts[frame + 1]):
        layout, value = spans.layouts[spans.entries[entry, 0]], 0
        for place in range(layout[0]):
            bit = layout[2 + place]
            value |= (np.int64(payload[bit >> 3]) >> (bit & 7) & 1) << place
        allowed = min(max(value ^ layout[1], spans.entries[entry, 1]), spans.entries[entry, 2])
        flips = value ^ allowed ^ layout[1]
        for place in range(layout[0]):
            bit = layout[2 + place]
            payload[bit >> 3] ^= (flips >> place & 1) << (bit & 7)


@kernel
def confined(spans: Spans, frames: np.ndarray, payloads: np.ndarray) -> NDArray[np.uint8]:
    """`confine` on a copy of one payload for each of `frames`."""
    result = payloads.copy()
    for row, frame in enumerate(frames):
        confine(spans, frame, result[row])
    return result
