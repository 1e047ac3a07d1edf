"""Sorts a message's frames into streams in which each bit keeps one meaning."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.dbc.database import Signal
from iceman_edge.signals.fields import mask_of

MOST_PERIOD = 1_100_000

_LEAST_FRAMES = 64
_LOST_PERIODS = 2.5  # after a longer gap, frames were lost
_SAMPLE = 4096


class Track(NamedTuple):
    """Frames of a message, or of one page: those where `page_mask` leaves `page`.

    `strides` has, for each frame, how many later the next one here came; 0 after a loss. It is
    above 1 only in a sample, which also has `hidden` bits: a mask for each of its frames, which
    are the first.
    """

    page: int
    page_mask: int
    period: int
    described: NDArray[np.uint8]  # the bits that a DBC explains, or that belong to another page
    clock: NDArray[np.int64]
    stretch: np.ndarray
    strides: np.ndarray
    payloads: NDArray[np.uint8]
    hidden: NDArray[np.uint8]

    @property
    def adjacent(self) -> NDArray[np.bool_]:
        """Of all frames but the last: whether the next one here followed at once."""
        return np.asarray(self.strides[:-1] == 1)

    @property
    def running(self) -> NDArray[np.bool_]:
        """The same, for whether no frame was lost until then."""
        return self.strides[:-1] > 0

    @property
    def flips(self) -> NDArray[np.uint8]:
        """The bits that are seen to differ from each frame to the next one here."""
        flips, count = self.payloads[:-1] ^ self.payloads[1:], len(self.hidden)
        flips[:count] &= ~self.hidden[: len(flips)]
        flips[: max(count - 1, 0)] &= ~self.hidden[1:]
        return flips

    @property
    def weights(self) -> np.ndarray:
        """How many frames each stands for."""
        return np.maximum(self.strides, 1)

    def at(self, rows: np.ndarray) -> "Track":
        """Some of its frames, with a loss in place of the others."""
        return self._replace(
            clock=self.clock[rows],
            stretch=self.stretch[rows],
            strides=self.strides[rows] * (np.diff(rows, append=-1) == 1),
            payloads=self.payloads[rows],
            hidden=self.hidden[rows[rows < len(self.hidden)]],
        )


class Traffic(NamedTuple):
    """The clean frames of one message, and what else is known about it.

    `clock` runs on through all captures, and `stretch` numbers their unbroken stretches. Both count
    on from the sample of `earlier` traffic. `reserved` has a mask for each byte, of the bits of a
    counter or a checksum. `multiplexer` is a byte and a mask, and `declared` holds the signals of
    a DBC.
    """

    message: int
    clock: NDArray[np.int64]
    stretch: np.ndarray
    payloads: NDArray[np.uint8]
    reserved: NDArray[np.uint8]
    multiplexer: tuple[int, int] = (0, 0)
    declared: tuple[Signal, ...] = ()
    earlier: tuple[Track, ...] = ()


class Stream(NamedTuple):
    message: int
    track: Track
    reserved: NDArray[np.uint8]
    declared: tuple[Signal, ...]


def streams_of(traffic: Traffic) -> Iterator[Stream]:
    (byte, mask), width = traffic.multiplexer, len(traffic.reserved)
    earlier = {(t.page, t.page_mask): t for t in traffic.earlier if len(t.described) == width}
    if not width or not (earlier or len(traffic.clock) >= _LEAST_FRAMES):
        return
    described = mask_of([bit for signal in traffic.declared for bit in signal.bits], width)
    described[byte] |= mask
    selector, paged = traffic.payloads[:, byte] & mask, np.zeros(width, np.uint8)
    if mask and len(selector) >= _LEAST_FRAMES:
        paged = _paged_bytes(traffic.payloads[:_SAMPLE] & ~described, selector[:_SAMPLE])
    known = [page for page, page_mask in earlier if page_mask == mask > 0]
    for page in known:
        paged |= ~earlier[page, mask].described
    common = tuple(signal for signal in traffic.declared if not signal.mux_values)
    parts: list[tuple[int, int, np.ndarray, tuple[Signal, ...]]]
    parts = [(0, 0, described | paged, common)]
    for page in sorted({*np.unique(selector).tolist(), *known}) if mask else ():
        own = tuple(s for s in traffic.declared if page // (mask & -mask) in s.mux_values)
        if own or paged.any():
            parts.append((page, mask, described | ~paged, own))
    for page, page_mask, others, declared in parts:
        rows = selector == page if page_mask else slice(None)
        if track := _track(traffic, rows, earlier.get((page, page_mask))):
            track = track._replace(page=page, page_mask=page_mask, described=others)
            yield Stream(traffic.message, track, traffic.reserved, declared)


def _paged_bytes(payloads: np.ndarray, selector: np.ndarray) -> NDArray[np.uint8]:
    """A full mask for each byte that is much steadier within a page than from frame to frame."""
    order = np.argsort(selector, kind="stable")
    across = (payloads[1:] != payloads[:-1]).mean(axis=0)
    within = (payloads[order[1:]] != payloads[order[:-1]]).mean(axis=0)
    paged = across > 1.25 * within + 0.02
    # The low byte of a number may change in every frame of its page too.
    beside = np.convolve(paged, [1, 1, 1])[1:-1] > 0
    return (paged | beside & (across > 0.9)).astype(np.uint8) * np.uint8(0xFF)


def _track(traffic: Traffic, rows: slice | np.ndarray, earlier: Track | None) -> Track | None:
    clock, stretch, payloads = traffic.clock[rows], traffic.stretch[rows], traffic.payloads[rows]
    gaps, unbroken = np.diff(clock), np.diff(stretch) == 0
    if (count := int(unbroken.sum())) >= _LEAST_FRAMES:
        # A mean, since some loggers deliver frames in bursts; but not of the times when it was off.
        usual = gaps[unbroken][:: len(gaps) // _SAMPLE + 1]
        longest = int(np.quantile(usual, 0.99))
        period = max(int(np.minimum(usual, longest).mean()), 100)
    if count < _LEAST_FRAMES or period > MOST_PERIOD:
        if not earlier:
            return None
        period = longest = earlier.period
    strides = np.zeros(len(clock), np.uint8)
    strides[:-1] = unbroken & (gaps <= max(_LOST_PERIODS * period, longest))
    if earlier:
        before = int(earlier.weights.sum())
        return earlier._replace(
            period=(before * earlier.period + count * period) // (before + count),
            clock=np.concatenate([earlier.clock, clock]),
            stretch=np.concatenate([earlier.stretch, stretch]),
            strides=np.concatenate([earlier.strides, strides]),
            payloads=np.concatenate([earlier.payloads, payloads]),
        )
    return Track(0, 0, period, traffic.reserved, clock, stretch, strides, payloads, payloads[:0])
