"""Chooses the sample of clean traffic from which an update learns signals, beside its own captures.

The sample has a bounded size, and holds what learning reads: each signal on the grid of times,
some pairs of successive frames, and the frames that set a record.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from iceman_edge.signals.discovery import any_bit
from iceman_edge.signals.fields import mask_of
from iceman_edge.signals.grid import STEP, movement
from iceman_edge.signals.learning import Found, related_rows
from iceman_edge.signals.series import Series
from iceman_edge.signals.streams import Stream, Track

MOST_FRAMES = 300_000  # on the grid; there are no more pairs than that either
MOST_BLOCKS, BLOCK = 1500, 50  # A block's times of the grid are kept or left out together.

_PROBES = 5  # in a block
_RELATED_WEIGHT = 4
_PAIRS, _LEAST_FLIPS = 512, 16  # of each stream, and of each bit
_LAPSES = 16  # beginnings and ends, of each signal


class _Part(NamedTuple):
    """A stream's signals, each with whether it is secret; and a mask of the bits that may show."""

    track: Track
    signals: list[tuple[Series, bool]]
    shown: np.ndarray


def sample_of(
    streams: Sequence[Stream], found: Sequence[Found], secret: Sequence[bool]
) -> Iterator[tuple[int, Track]]:
    """Each track comes with its message. Of a `secret` signal, only the records show."""
    if not streams:
        return
    own: dict[int, list[tuple[Series, bool]]] = {id(stream): [] for stream in streams}
    for signal, hidden in zip(found, secret, strict=True):
        own[id(signal.series.stream)].append((signal.series, hidden))
    parts = [_Part(s.track, own[id(s)], _shown_bits(s.track, own[id(s)])) for s in streams]
    moves = list(map(_moves, parts))
    kept = _kept_blocks(parts, moves, found)
    for stream, part, rows in zip(streams, parts, moves, strict=True):
        pairs = _some(_telling_pairs(part), MOST_FRAMES // len(streams))
        if len((track := _thinned(part, rows, pairs, kept)).clock):
            yield stream.message, track


def _shown_bits(track: Track, signals: Sequence[tuple[Series, bool]]) -> np.ndarray:
    """Those of signals that are no secret, and those that never changed."""
    ones, zeros = (_ever(side, track.hidden) for side in (track.payloads, ~track.payloads))
    shown, secret = (
        mask_of([bit for s, hidden in signals if hidden == own for bit in s.field.bits], len(ones))
        for own in (False, True)
    )
    return (shown | (ones ^ zeros) & ~track.described) & ~secret


def _ever(bits: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """The bits that are set in some frame that shows them."""
    columns = bits.T.copy()
    columns[:, : len(hidden)] &= ~hidden.T
    return np.bitwise_or.reduce(columns, axis=1)


def _ticks(clock: np.ndarray) -> np.ndarray:
    """The first time of the grid that sees each frame."""
    return -(-clock // STEP)


def _moves(part: _Part) -> np.ndarray:
    """The frames that change what the grid sees, and one to begin each block with."""
    track, ticks = part.track, _ticks(part.track.clock)
    rows = np.flatnonzero(np.diff(ticks, append=-1))
    seen, begins = track.payloads[rows] & part.shown, np.diff(ticks[rows] // BLOCK) > 0
    rows = rows[np.append(True, any_bit(seen[1:] ^ seen[:-1]) | begins)]
    return np.union1d(rows, _ends(track.running))


def _ends(runs_on: np.ndarray) -> np.ndarray:
    """The first and the last frame of each run."""
    return np.flatnonzero(np.diff(runs_on, prepend=False, append=False))


def _kept_blocks(
    parts: Sequence[_Part], moves: Sequence[np.ndarray], found: Sequence[Found]
) -> np.ndarray:
    """First those in which a relation did worst, and then those in which most moved."""
    times = np.concatenate([p.track.clock[rows] for p, rows in zip(parts, moves, strict=True)])
    count = _ticks(max(part.track.clock[-1] for part in parts)) // BLOCK + 1
    costs = np.bincount(_ticks(times) // BLOCK, minlength=count)
    if costs.sum() <= MOST_FRAMES and count <= MOST_BLOCKS:
        return np.ones(count, bool)
    probes = STEP * (BLOCK * np.arange(count)[:, None] + np.arange(0, BLOCK + 1, BLOCK // _PROBES))
    worth = movement([s for part in parts for s, secret in part.signals if not secret], probes)
    worth += _RELATED_WEIGHT * movement([found[row].series for row in related_rows(found)], probes)
    worst = np.array([t for f in found for r in f.relations for t in r.course.worst], int)
    for lead in (0, BLOCK // 2):  # An error must last, and a lag needs what went before.
        worth[np.maximum(worst - lead, 0) // BLOCK] = np.inf
    order, kept = np.argsort(-worth, kind="stable")[:MOST_BLOCKS], np.zeros(count, bool)
    kept[order] = np.cumsum(costs[order]) <= MOST_FRAMES
    return kept


def _thinned(part: _Part, moves: np.ndarray, pairs: np.ndarray, kept: np.ndarray) -> Track:
    """Blocks that are left out shrink to one, in which the grid sees no value."""
    track, ticks = part.track, _ticks(part.track.clock)
    blocks, places = ticks // BLOCK, np.cumsum(kept | np.append(True, kept[:-1])) - 1
    inside, parted = kept[blocks], np.diff(np.append(0, np.cumsum(~kept))[blocks]) > 0
    runs_on = track.running & inside[:-1] & ~parted
    records = [_records(series) for series, _ in part.signals]
    rows = np.concatenate([moves[inside[moves]], _ends(runs_on), pairs, pairs + 1, *records])
    # The grid reads the last frame before each of its times.
    rows = np.union1d(rows, np.searchsorted(ticks, ticks[rows[inside[rows]]], "right") - 1)

    strides = np.diff(np.append(0, np.cumsum(track.weights))[rows])
    unbroken = np.diff(np.append(0, np.cumsum(~runs_on))[rows]) == 0
    lone = (strides == 1) & track.running[rows[:-1]] & (inside[rows[:-1]] | ~inside[rows[1:]])
    hidden = np.tile(~part.shown, (len(rows), 1))
    for (series, _), own in zip(part.signals, records, strict=True):
        hidden[np.searchsorted(rows, own)] &= ~mask_of(series.field.bits, len(part.shown))
    earlier = rows[rows < len(track.hidden)]
    hidden[: len(earlier)] |= track.hidden[earlier]
    return track._replace(
        clock=(places[blocks[rows]] * BLOCK + ticks[rows] % BLOCK * inside[rows]) * STEP,
        stretch=track.stretch[rows],
        strides=np.append(strides * (unbroken | lone), 0),
        payloads=track.payloads[rows] & ~hidden,
        hidden=hidden,
    )


def _telling_pairs(part: _Part) -> np.ndarray:
    """Frames whose successor differs: spread over time, and more where a bit seldom changes."""
    track, flips = part.track, part.track.flips & part.shown
    rows = np.flatnonzero(any_bit(flips) & track.adjacent)
    if len(rows) <= _PAIRS:
        return rows
    spread = _some(rows[np.diff(_ticks(track.clock[rows]), prepend=-1) > 0], _PAIRS)
    rare = np.unpackbits(flips[spread], axis=1).sum(axis=0) < _LEAST_FLIPS
    rows = rows[any_bit(flips[rows] & np.packbits(rare))]
    bits = np.unpackbits(flips[rows], axis=1).T[rare] > 0
    return np.concatenate([spread, *(_some(rows[flipped], _LEAST_FLIPS) for flipped in bits)])


def _some(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows)), dtype=int)]


def _records(series: Series) -> np.ndarray:
    """The frames of its extremes and largest steps, as rows of its stream."""
    if not series.changes:
        return np.zeros(0, int)
    return series.rows[np.fromiter(_record_rows(series), int)]


def _record_rows(series: Series) -> Iterator[int]:
    readings, adjacent = series.readings.astype(np.int32), series.track.adjacent
    valid = readings != series.unavailable
    yield from (int((readings == end).argmax()) for end in (series.low, series.high))
    steps = np.abs(np.diff(readings)) * (adjacent & valid[:-1] & valid[1:])
    # The second is the largest if the number proves to have a sign, or more bits.
    firsts = [steps.argmax(), np.minimum(steps, series.size - steps).argmax()]
    for first in (*firsts, *_some(np.flatnonzero(np.diff(valid)), _LAPSES)):
        yield from (first, first + 1)
