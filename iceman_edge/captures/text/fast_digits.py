"""Looks at eight bytes of text at once. The arithmetic is unsigned, because it may wrap."""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from iceman_edge.jit import inline, wide

Bytes = NDArray[np.uint8]

_ONES, _SIXES, _ZERO_DIGITS, _HIGH_BITS, _HIGH_HALVES = (
    uint64(byte * 0x0101010101010101) for byte in (1, 6, ord("0"), 0x80, 0xF0)
)
# Multiplying by this moves the lowest bit of each byte into the top byte, in reverse order.
_GATHER_BITS = uint64(0x8040201008040201)


@inline
def _load(text: Bytes, at: int) -> uint64:
    """The first byte is the lowest. The compiler makes this a single load."""
    eight = uint64(0)
    for index in range(8):
        eight |= uint64(text[uint64(at) + uint64(index)]) << uint64(8 * index)
    return eight


@inline
def holds_byte(text: Bytes, at: int, byte: int) -> bool:
    others = _load(text, at) ^ uint64(byte) * _ONES
    return bool((others - _ONES) & ~others & _HIGH_BITS)


@inline
def decimal_digits(text: Bytes, at: int, count: int) -> int:
    """The value of exactly `count` digits, or -1."""
    digits = (_load(text, at) ^ _ZERO_DIGITS) << uint64(64 - 8 * count)
    pairs = digits * uint64(10) + (digits >> uint64(8)) & uint64(0x00FF00FF00FF00FF)
    fours = pairs * uint64(100) + (pairs >> uint64(16)) & uint64(0x0000FFFF0000FFFF)
    value = fours * uint64(10_000) + (fours >> uint64(32)) & uint64(0xFFFFFFFF)
    return -1 if (digits | digits + _SIXES) & _HIGH_HALVES else wide(value)


@inline
def binary_digits(text: Bytes, at: int) -> int:
    """The value of exactly eight digits, or -1."""
    bits = _load(text, at) ^ _ZERO_DIGITS
    return -1 if bits & ~_ONES else wide(bits * _GATHER_BITS >> uint64(56))
