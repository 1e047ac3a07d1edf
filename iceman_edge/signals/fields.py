"""Where a number lies in a payload."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Field(NamedTuple):
    """`bits` holds each bit's position (8 * byte + bit), least significant first.

    `spare` lists the bits above them that never changed, and into which the number may grow.
    """

    bits: tuple[int, ...]
    signed: bool = False
    spare: tuple[int, ...] = ()

    @property
    def big_endian(self) -> bool:
        return (self.bits + self.spare)[-1] >> 3 < self.bits[0] >> 3

    def read(self, payloads: np.ndarray) -> NDArray[np.int64]:
        values = read_bits(payloads, self.bits)
        width = len(self.bits)
        return values - (values >> (width - 1) << width) if self.signed else values


def chain_from(lowest: int, count: int, big_endian: bool) -> tuple[int, ...]:
    """The bits of a number, from the position of its least significant one."""
    places = range(lowest & 7, (lowest & 7) + count)
    return tuple((lowest & ~7) + (k & 7) + (-1 if big_endian else 1) * (k & ~7) for k in places)


def _by_byte(bits: tuple[int, ...]) -> list[tuple[int, int, int, int]]:
    """For each byte of a field: the byte, its lowest bit, a mask, and the place in the number."""
    parts = []
    for byte in dict.fromkeys(bit >> 3 for bit in bits):
        own = [bit for bit in bits if bit >> 3 == byte]
        parts.append((byte, own[0] & 7, (1 << len(own)) - 1, bits.index(own[0])))
    return parts


def mask_of(bits: Sequence[int], width: int) -> NDArray[np.uint8]:
    """For each of so many bytes."""
    return np.packbits(np.isin(np.arange(8 * width), bits), bitorder="little")


def read_bits(payloads: np.ndarray, bits: tuple[int, ...]) -> NDArray[np.int64]:
    values = np.zeros(len(payloads), np.int64)
    for byte, lowest, mask, place in _by_byte(bits):
        values |= (payloads[:, byte] >> lowest & mask).astype(np.int64) << place
    return values


def write_bits(payloads: np.ndarray, bits: tuple[int, ...], values: np.ndarray) -> None:
    for byte, lowest, mask, place in _by_byte(bits):
        others = payloads[:, byte] & (0xFF ^ mask << lowest)
        payloads[:, byte] = others | ((values >> place & mask) << lowest).astype(np.uint8)
