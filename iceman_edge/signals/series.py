"""One signal's values over the clean traffic, and the habits that they show."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iceman_edge.dbc.database import Signal
from iceman_edge.signals.discovery import MAX_BITS, SPARE_BITS, any_bit
from iceman_edge.signals.fields import Field, mask_of, read_bits
from iceman_edge.signals.streams import Stream, Track

NO_VALUE = 1 << MAX_BITS  # what no signal can read
MAX_STATES = 10

_MOVE_TIME = 500_000  # movement is measured over this long, which leaves the noise out
_MOST_MOVES = 1 << 22  # which only a forged sample has
_DWELL = 2_000_000  # a state is kept for at least this long, on average
# Shares of a signal's range.
_RETURN = 0.05
_BRISK = 0.1
_NEAR = 0.15
_ISOLATED = 0.25
_LEAP = 0.6
# Shares of its frames.
_RARE = 0.001
_RESTING = 0.02
_RESTLESS = 0.1
_MOVES_PER_LEAP = 10
_TELLING_BITS = 8


@dataclass(frozen=True, eq=False)
class Series:
    """A signal is followed as its *reading*: (`bits` + `bias`) modulo their range.

    Readings are unsigned, in the order of the values, and have at most 16 bits. All but `readings`
    leaves out the one that is `unavailable`. `track` has the frames of its stream that show it.
    """

    stream: Stream
    track: Track
    field: Field
    declared: Signal | None
    bits: tuple[int, ...]
    bias: int
    readings: NDArray[np.uint16]
    unavailable: int  # the reading that stands for "no value", or NO_VALUE
    longest_unavailable: int  # frames in a row
    lapses: bool  # whether it became unavailable while its message ran
    values: np.ndarray  # the distinct readings
    zero: int  # what magnitudes and products count from
    true_zero: bool  # if not, it has an offset and was never seen to rest
    usual_span: int  # without the rarest values, which a spike may have put far out
    largest_step: int
    changes: int
    moves: float  # separate half seconds of movement, of which the large ones count most
    visits: int  # from near one extreme to near the other
    returns: bool  # whether it went both up and down; timers and odometers do not, and one day wrap
    cycles: bool  # whether it keeps leaping, as a counter or the low end of a number does

    @property
    def rows(self) -> np.ndarray:
        """Those of `track` in its stream."""
        return _showing(self.stream.track, self.field)

    @property
    def low(self) -> int:
        return int(self.values[0])

    @property
    def high(self) -> int:
        return int(self.values[-1])

    @property
    def span(self) -> int:
        return self.high - self.low

    @property
    def is_whole(self) -> bool:
        return self.track is self.stream.track

    @property
    def size(self) -> int:
        """How many readings its bits can tell apart, without the spare ones."""
        return 1 << len(set(self.bits) - set(self.field.spare))

    @property
    def is_state(self) -> bool:
        return len(self.values) <= MAX_STATES


def capped(moves: np.ndarray, span: int) -> np.ndarray:
    """So that one leap, as at key-on, counts for no more than a brisk move."""
    return np.clip(moves, -_BRISK * span, _BRISK * span)


def effective_count(moves: np.ndarray) -> float:
    """How many of the moves matter: all if they are alike, and one if it dwarfs the rest."""
    squares = np.square(moves, dtype=np.float64)
    return float(squares.sum() ** 2 / max(squares @ squares, 1e-9))


def series_of(stream: Stream, field: Field, declared: Signal | None = None) -> Series | None:
    """None if a sample hides it in every frame."""
    track = stream.track
    if len(track.hidden) and len(rows := _showing(track, field)) < len(track.clock):
        track = track.at(rows)
    if not len(track.clock):
        return None
    bits = _window(field, track.payloads)
    raw, size = read_bits(track.payloads, bits), 1 << len(bits)
    bias = size // 2 if field.signed else _bias(int(raw[0]), len(bits), len(field.spare))
    readings = ((raw + bias) & (size - 1)).astype(np.int32)
    weights = track.weights
    counts = np.bincount(readings, weights if len(track.hidden) else None)
    unavailable = _unavailable(np.flatnonzero(counts), bias, size)
    counts[unavailable : unavailable + 1] = 0
    values, valid = np.flatnonzero(counts), readings != unavailable
    low, high = int(values[0]), int(values[-1])
    span, below = high - low, np.cumsum(counts)
    usual = np.searchsorted(below, below[-1] * np.array([_RARE, 1 - _RARE]))

    steps = np.diff(readings) * (track.running & valid[:-1] & valid[1:])
    sizes, single = np.abs(steps[steps != 0]), np.abs(steps[(steps != 0) & track.adjacent])
    counted = np.append(0, np.cumsum(weights[:-1], dtype=np.int32))
    frames = int(counted[-1])
    every = max(_MOVE_TIME // track.period, 1 + frames // _MOST_MOVES)
    marks = np.searchsorted(counted, np.arange(0, frames + 1, every, dtype=np.int32), "right") - 1
    moves = np.diff(np.append(0, np.cumsum(steps, dtype=np.int32))[marks])
    count, smooth = effective_count(capped(moves, span)), moves[np.abs(moves) <= _LEAP * span]
    if len(values) <= MAX_STATES:
        cycles = len(sizes) * _DWELL > frames * track.period
    else:
        cycles = (single >= _BRISK * span).sum() > _RESTLESS * frames
        cycles |= (sizes > _LEAP * span).sum() > 2 + count / _MOVES_PER_LEAP
    ends = readings[valid & (np.abs(2 * readings - low - high) >= (1 - 2 * _NEAR) * span)]
    edges = np.append(counted, frames + 1)[np.diff(valid, prepend=True, append=True)]
    # A signal with an offset is taken to rest at its commonest value.
    offset = not field.signed and abs(low - bias) > span // 16
    return Series(
        stream,
        track,
        field,
        declared,
        bits,
        bias,
        readings.astype(np.uint16),
        unavailable,
        longest_unavailable=int((edges[1::2] - edges[::2]).max(initial=0)),
        lapses=bool((valid[:-1] & ~valid[1:] & track.running).any()),
        values=values,
        zero=int(counts.argmax()) if offset else bias,
        true_zero=bool(not offset or counts.max() >= _RESTING * below[-1]),
        usual_span=max(int(usual[1] - usual[0]), span // 4),
        largest_step=int(single.max(initial=0)),
        changes=len(sizes),
        moves=count,
        visits=int(np.count_nonzero(np.diff(2 * ends > low + high))),
        returns=bool(min(smooth[smooth > 0].sum(), -smooth[smooth < 0].sum()) >= _RETURN * span),
        cycles=bool(cycles),
    )


def _showing(track: Track, field: Field) -> np.ndarray:
    """The frames in which its highest bits are not hidden. Any lower ones then read as zeros."""
    shown, mask = (
        np.ones(len(track.clock), bool),
        mask_of(field.bits[-_TELLING_BITS:], len(track.described)),
    )
    shown[: len(track.hidden)] = ~any_bit(track.hidden & mask)
    return np.flatnonzero(shown)


def _window(field: Field, payloads: np.ndarray) -> tuple[int, ...]:
    """Of a wide field, the highest bits that are in use, and a few above them."""
    bits = field.bits + field.spare
    if len(bits) > MAX_BITS:
        used = int(np.abs(field.read(payloads)).max()).bit_length() + field.signed
        bits = bits[: max(used + SPARE_BITS, MAX_BITS)]
    return bits[-MAX_BITS:]


def _bias(first: int, bits: int, spare: int) -> int:
    """Leave room on both sides of what was seen; under a floor at zero, only for a little noise."""
    if not spare:
        return 0
    seen, size = 1 << bits - spare, 1 << bits
    floor = first & -seen
    return ((size - seen) // 2 - floor) % size if floor else seen >> 6


def _unavailable(values: np.ndarray, bias: int, size: int) -> int:
    """An extreme far from all other values, at or just under a power of two."""
    if len(values) > MAX_STATES:
        gap = _ISOLATED * (values[-1] - values[0])
        for end, neighbour in ((values[-1], values[-2]), (values[0], values[1])):
            raw = int(end - bias) % size
            if abs(end - neighbour) > gap and any((raw + k).bit_count() <= 1 for k in range(3)):
                return int(end)
    return NO_VALUE
