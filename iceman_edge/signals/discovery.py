"""Finds the numbers in a message's payloads, without a DBC.

A bit of a number changes by a carry from the bit below it, so that one changes too. The lowest bit
of the next number changes without the highest bit of this one.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from iceman_edge.signals.fields import Field, read_bits
from iceman_edge.signals.streams import Track

MAX_BITS = 16
SPARE_BITS = 3  # more would often be flags that the captures never set

_SAMPLE = 4096
_LEAST_CARRIES = 0.36  # of a bit's changes; in the noisy end of a number, chance gives a half
_FEW_CHANGES = 4
# Evidence for a byte order, where a sure carry across a border gives about 1.
_NOISY_CARRY, _USUAL_ORDER = 0.3, 0.25
_MOST_RISE, _MOST_RISE_IF_WIDE = 1.6, 1.1  # in how often a bit changes, over the bit below
_SAME_TRAVEL = 1.02
_WIDEST = 32
_LEAST_PART = 5  # bits
_LEAST_APART = 32  # changes


class Changes(NamedTuple):
    """Pairs of successive payloads that differ, and how often each two bits changed together."""

    before: np.ndarray
    after: np.ndarray
    together: np.ndarray
    reserved: np.ndarray


def changes_of(track: Track, reserved: np.ndarray) -> Changes:
    """`reserved` has a mask for each byte, of the bits that are no part of any number."""
    flips = track.flips & ~reserved
    rows = np.flatnonzero(any_bit(flips) & track.adjacent)
    if len(rows) > _SAMPLE:
        # An even sample would miss the few changes of a number's highest bits.
        seen = np.bitwise_or.reduce(flips[rows[:: len(rows) // 64]])
        rare = rows[any_bit(flips[rows] & ~seen)]
        rows = np.concatenate([_thinned(rows), _thinned(rare)])
    bits = np.unpackbits(flips[rows], axis=1, bitorder="little").astype(np.float32)
    taken = np.unpackbits(reserved, bitorder="little").astype(bool)
    before = track.payloads[rows]
    return Changes(before, before ^ flips[rows], bits.T @ bits, taken)


def any_bit(rows: np.ndarray) -> np.ndarray:
    """As `rows.any(axis=1)`, which is slow along so short an axis."""
    return reduce(np.bitwise_or, rows.T) > 0


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _SAMPLE + 1]


def _chain(width: int, big_endian: bool) -> np.ndarray:
    """Every bit of a payload, least significant first."""
    bits = np.arange(8 * width).reshape(width, 8)
    return (bits[::-1] if big_endian else bits).ravel()


def _carries(changes: Changes, chain: np.ndarray) -> np.ndarray:
    """For each bit but the lowest, the share of its changes that the bit below took part in."""
    together = changes.together
    return together[chain[:-1], chain[1:]] / np.maximum(together.diagonal()[chain[1:]], 1)


def big_endian_evidence(changes: Changes) -> float:
    """How much better carries cross the bytes' borders in big-endian order than in the other."""
    counts, evidence = changes.together.diagonal(), 0.0
    for big_endian in (False, True):
        chain = _chain(changes.before.shape[1], big_endian)
        shares = _carries(changes, chain)[7::8]
        lower, upper = counts[chain[7:-1:8]], counts[chain[8::8]]
        beyond_chance = np.maximum(shares - lower / max(len(changes.before), 1), 0)
        weight = (shares >= _LEAST_CARRIES) * upper / (upper + _FEW_CHANGES)
        evidence += (2 * big_endian - 1) * float(weight @ (_NOISY_CARRY + beyond_chance**2))
    return evidence


def find_fields(messages: Sequence[Changes]) -> list[list[Field]]:
    """The fields of each message of a bus. One that shows no byte order takes that of the bus."""
    evidence = np.array([big_endian_evidence(changes) for changes in messages])
    usual = _USUAL_ORDER * np.sign(evidence.sum())
    return [
        list(_fields(changes, bool(own + usual > 0)))
        for changes, own in zip(messages, evidence, strict=True)
    ]


def _fields(changes: Changes, big_endian: bool) -> Iterator[Field]:
    chain = _chain(changes.before.shape[1], big_endian)
    moving = changes.together.diagonal()[chain] > 0
    cuts = np.flatnonzero(_carries(changes, chain) < _LEAST_CARRIES) + 1
    runs = [run for run in pairwise([0, *cuts.tolist(), len(chain)]) if moving[run[0]]]
    numbers: list[tuple[int, int]] = []
    for start, stop in reversed([part for run in runs for part in _numbers(changes, chain, *run)]):
        if numbers and numbers[-1][0] == stop and _carries_on(changes, chain, start, *numbers[-1]):
            stop = numbers.pop()[1]
        numbers.append((start, stop))
    for start, stop in reversed(numbers):
        bits, end = tuple(chain[start:stop].tolist()), min(stop + SPARE_BITS, start + MAX_BITS)
        taken = np.append((moving | changes.reserved[chain])[stop:end], True)
        signed = looks_signed(changes, bits)
        spare = () if signed else tuple(chain[stop : stop + int(taken.argmax())].tolist())
        yield Field(bits, signed, spare)


def _steps(changes: Changes, bits: np.ndarray) -> np.ndarray:
    """Modulo the range of the bits, and so whatever their sign."""
    size, own = 1 << len(bits), tuple(bits.tolist())
    steps = (read_bits(changes.after, own) - read_bits(changes.before, own)) % size
    return np.minimum(steps, size - steps)


def _carries_on(changes: Changes, chain: np.ndarray, start: int, cut: int, stop: int) -> bool:
    """Whether the bits below `cut` are the fraction of those above.

    In a fast and steady number they change unevenly. They then wrap often, and yet add nothing to
    how far the whole travels.
    """
    counts = changes.together.diagonal()[chain[cut - 1 : cut + 1]]
    if stop - start > MAX_BITS or counts[0] < max(counts[1] / 2, _LEAST_APART):
        return False
    whole, upper = (_steps(changes, chain[first:stop]).sum() for first in (start, cut))
    return bool(whole <= _SAME_TRAVEL * upper * 2.0 ** (cut - start))


def _numbers(
    changes: Changes, chain: np.ndarray, start: int, stop: int
) -> Iterator[tuple[int, int]]:
    """Cut a run of bits where it holds two numbers that often change at once.

    Within a number each bit changes less often than the one below, or about as often.
    """
    counts = changes.together.diagonal()[chain[start:stop]]
    rises = counts[1:] / (counts[:-1] + _FEW_CHANGES)
    most = _MOST_RISE_IF_WIDE if stop - start > MAX_BITS else _MOST_RISE
    if len(rises) and (rises.max() > most or stop - start > _WIDEST):
        cut = start + 1 + int(rises.argmax())
    else:
        borders = range(start + _LEAST_PART + 7 & ~7, stop, 8)
        cut = next((at for at in borders if _are_apart(changes, chain, start, at, stop)), start)
    if cut == start:
        yield start, stop
    else:
        yield from _numbers(changes, chain, start, cut)
        yield from _numbers(changes, chain, cut, stop)


def _are_apart(changes: Changes, chain: np.ndarray, start: int, cut: int, stop: int) -> bool:
    """Whether the bits above `cut` mostly change while those below barely move, and not by a carry.

    This parts signed numbers that hover about zero, where all of their bits change at once.
    """
    width = min(cut - start, MAX_BITS)
    bits = tuple(chain[cut - width : min(stop, cut + 8)].tolist())
    before, after = read_bits(changes.before, bits), read_bits(changes.after, bits)
    steps = (after - before)[after >> width != before >> width]

    def is_small(modulus: int) -> np.ndarray:
        return np.minimum(steps % modulus, -steps % modulus) <= 1 << width - _LEAST_PART

    apart = int((is_small(1 << width) & ~is_small(1 << len(bits))).sum())
    return apart >= _LEAST_APART and 2 * apart > len(steps)


def looks_signed(changes: Changes, bits: tuple[int, ...]) -> bool:
    """Whether the number passes from all zeros to all ones more often than through its middle."""
    if len(bits) < 4:
        return False
    leaps = []
    for field in (Field(bits, False), Field(bits, True)):
        steps = np.abs(field.read(changes.after) - field.read(changes.before))
        leaps.append((steps > 1 << len(bits) - 1).sum())
    return bool(leaps[1] < leaps[0])
