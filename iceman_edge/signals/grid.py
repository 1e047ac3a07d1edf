"""All signals side by side on one grid of times, where relations between them can be fitted."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.signals.series import Series, capped

STEP = 100_000  # microseconds

_BLOCK, _MOST_BLOCKS = 200, 80  # samples in a block, and blocks
_PROBES = 20  # in a block


class Grid(NamedTuple):
    """One row for each signal: its latest reading less its zero, and 0 where `known` is false."""

    values: NDArray[np.float32]
    known: NDArray[np.bool_]


def every_time(signals: Sequence[Series]) -> np.ndarray:
    return np.arange(0, max(STEP, *(series.track.clock[-1] for series in signals)) + 1, STEP)


def busiest_times(signals: Sequence[Series]) -> np.ndarray:
    """Of long traffic, the blocks in which most moved. A time before the start parts them."""
    times = every_time(signals)
    if len(times) <= _MOST_BLOCKS * _BLOCK:
        return times
    blocks = times[: len(times) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    moved = movement(signals, blocks[:, :: _BLOCK // _PROBES])
    blocks = blocks[np.sort(np.argsort(-moved, kind="stable")[:_MOST_BLOCKS])]
    blocks[:, 0] = -1
    return blocks.ravel()


def movement(signals: Sequence[Series], probes: np.ndarray) -> np.ndarray:
    """For each row of times, the shares of each signal's movement that fall to it, added up."""
    moved = np.zeros(len(probes))
    for series in signals:
        readings = series.readings[np.searchsorted(series.track.clock[1:], probes, "right")]
        moves = np.abs(capped(np.diff(readings.astype(float)), series.span)).sum(axis=1)
        moved += moves / max(moves.sum(), 1)
    return moved


def on_grid(
    signals: Sequence[Series], times: np.ndarray, wanted: Collection[int] | None = None
) -> Grid:
    """Only the rows that are `wanted` are filled."""
    values = np.zeros((len(signals), len(times)), np.float32)
    known, track = np.zeros(values.shape, bool), None
    for row in range(len(signals)) if wanted is None else sorted(wanted):
        series = signals[row]
        if series.track is not track:
            track = series.track
            latest = np.searchsorted(track.clock, times, "right") - 1
            running = track.strides[latest] > 0
        readings = series.readings[latest].astype(np.int32)
        known[row] = running & (readings != series.unavailable)
        values[row] = (readings - series.zero) * known[row]
    return Grid(values, known)


def sustained(excess: np.ndarray, samples: int) -> np.ndarray:
    """The least of each `samples` values in a row."""
    least = excess[samples - 1 :].copy()
    for back in range(1, samples):
        np.minimum(least, excess[samples - 1 - back : len(excess) - back], out=least)
    return least


def lagged(values: np.ndarray, known: np.ndarray, time_constant: int) -> np.ndarray:
    """Through a first-order filter, which starts afresh after samples that are not known."""
    taps = np.exp(-np.arange(1 + 4 * time_constant // STEP) * STEP / time_constant)
    weight = np.convolve(known, taps)[: len(known)]
    return np.convolve(values * known, taps)[: len(known)] / np.maximum(weight, 1e-9)
