"""Sorts a message's frames into streams in which each bit keeps one meaning."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.dbc.database import Signal

_LEAST_FRAMES = 64
_MOST_PERIOD = 1_100_000
_LOST_PERIODS = 2.5  # after a longer gap, frames were lost
_SAMPLE = 4096


class Traffic(NamedTuple):
    """The clean frames of one message, and what else is known about it.

    `clock` runs on through all captures, and `stretch` numbers their unbroken stretches. `reserved`
    has a mask for each byte, of the bits of a counter or a checksum. `multiplexer` is a byte and a
    mask, and `declared` holds the signals of a DBC.
    """

    message: int
    clock: NDArray[np.int64]
    stretch: np.ndarray
    payloads: NDArray[np.uint8]
    reserved: NDArray[np.uint8]
    multiplexer: tuple[int, int] = (0, 0)
    declared: tuple[Signal, ...] = ()


class Stream(NamedTuple):
    """All frames of a message, or those of one page: where `page_mask` leaves `page`.

    `described` masks the bits that a DBC explains, or that belong to another stream. `adjacent`
    marks the frames whose successor followed without a loss.
    """

    message: int
    page: int
    page_mask: int
    clock: NDArray[np.int64]
    stretch: np.ndarray
    payloads: NDArray[np.uint8]
    reserved: NDArray[np.uint8]
    described: NDArray[np.uint8]
    declared: tuple[Signal, ...]
    adjacent: NDArray[np.bool_]
    period: int


def streams_of(traffic: Traffic) -> Iterator[Stream]:
    if len(traffic.clock) < _LEAST_FRAMES or not len(traffic.reserved):
        return
    (byte, mask), width = traffic.multiplexer, len(traffic.reserved)
    bits = [bit for signal in traffic.declared for bit in signal.bits]
    described = np.packbits(np.isin(np.arange(8 * width), bits), bitorder="little")
    described[byte] |= mask
    selector, paged = traffic.payloads[:, byte] & mask, np.zeros(width, np.uint8)
    if mask:
        paged = _paged_bytes(traffic.payloads[:_SAMPLE] & ~described, selector[:_SAMPLE])
    common = tuple(signal for signal in traffic.declared if not signal.mux_values)
    yield from _stream(traffic, slice(None), (0, 0), described | paged, common)
    for page in np.unique(selector).tolist() if mask else ():
        own = tuple(s for s in traffic.declared if page // (mask & -mask) in s.mux_values)
        if own or paged.any():
            yield from _stream(traffic, selector == page, (page, mask), described | ~paged, own)


def _paged_bytes(payloads: np.ndarray, selector: np.ndarray) -> NDArray[np.uint8]:
    """A full mask for each byte that is much steadier within a page than from frame to frame."""
    order = np.argsort(selector, kind="stable")
    across = (payloads[1:] != payloads[:-1]).mean(axis=0)
    within = (payloads[order[1:]] != payloads[order[:-1]]).mean(axis=0)
    paged = across > 1.25 * within + 0.02
    # The low byte of a number may change in every frame of its page too.
    beside = np.convolve(paged, [1, 1, 1])[1:-1] > 0
    return (paged | beside & (across > 0.9)).astype(np.uint8) * np.uint8(0xFF)


def _stream(
    traffic: Traffic,
    rows: slice | np.ndarray,
    page: tuple[int, int],
    described: np.ndarray,
    declared: tuple[Signal, ...],
) -> Iterator[Stream]:
    clock, stretch, payloads = traffic.clock[rows], traffic.stretch[rows], traffic.payloads[rows]
    gaps, unbroken = np.diff(clock), np.diff(stretch) == 0
    if unbroken.sum() < _LEAST_FRAMES:
        return
    # A mean, since some loggers deliver frames in bursts; but not of the times when it was off.
    usual = gaps[unbroken][:: len(gaps) // _SAMPLE + 1]
    longest = int(np.quantile(usual, 0.99))
    period = max(int(np.minimum(usual, longest).mean()), 100)
    if period <= _MOST_PERIOD:
        adjacent = unbroken & (gaps <= max(_LOST_PERIODS * period, longest))
        yield Stream(
            traffic.message,
            *page,
            clock,
            stretch,
            payloads,
            traffic.reserved,
            described,
            declared,
            adjacent,
            period,
        )
