"""One signal's values over the clean traffic, and the habits that they show."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iceman_edge.dbc.database import Signal
from iceman_edge.signals.discovery import MAX_BITS, SPARE_BITS
from iceman_edge.signals.fields import Field, read_bits
from iceman_edge.signals.streams import Stream

NO_VALUE = 1 << MAX_BITS  # what no signal can read
MAX_STATES = 10

_MOVE_TIME = 500_000  # movement is measured over this long, which leaves the noise out
_DWELL = 2_000_000  # a state is kept for at least this long, on average
# Shares of a signal's range.
_RETURN = 0.05
_BRISK = 0.1
_NEAR = 0.15
_ISOLATED = 0.25
_LEAP = 0.6
# Shares of its frames.
_RARE = 0.001
_RESTLESS = 0.1
_MOVES_PER_LEAP = 10


@dataclass(frozen=True, eq=False)
class Series:
    """A signal is followed as its *reading*: (`bits` + `bias`) modulo their range.

    Readings are unsigned, in the order of the values, and have at most 16 bits. All but `readings`
    leaves out the one that is `unavailable`.
    """

    stream: Stream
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
    usual_span: int  # without the rarest values, which a spike may have put far out
    largest_step: int
    changes: int
    moves: float  # separate half seconds of movement, of which the large ones count most
    visits: int  # from near one extreme to near the other
    returns: bool  # whether it went both up and down; timers and odometers do not, and one day wrap
    cycles: bool  # whether it keeps leaping, as a counter or the low end of a number does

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
    def is_state(self) -> bool:
        return len(self.values) <= MAX_STATES


def capped(moves: np.ndarray, span: int) -> np.ndarray:
    """So that one leap, as at key-on, counts for no more than a brisk move."""
    return np.clip(moves, -_BRISK * span, _BRISK * span)


def effective_count(moves: np.ndarray) -> float:
    """How many of the moves matter: all if they are alike, and one if it dwarfs the rest."""
    squares = np.square(moves, dtype=np.float64)
    return float(squares.sum() ** 2 / max(squares @ squares, 1e-9))


def series_of(stream: Stream, field: Field, declared: Signal | None = None) -> Series:
    bits = _window(field, stream.payloads)
    raw, size = read_bits(stream.payloads, bits), 1 << len(bits)
    bias = size // 2 if field.signed else _bias(int(raw[0]), len(bits), len(field.spare))
    readings = ((raw + bias) & (size - 1)).astype(np.int32)
    counts = np.bincount(readings)
    unavailable = _unavailable(np.flatnonzero(counts), bias, size)
    counts[unavailable : unavailable + 1] = 0
    values, valid = np.flatnonzero(counts), readings != unavailable
    low, high = int(values[0]), int(values[-1])
    span, below = high - low, np.cumsum(counts)
    usual = np.searchsorted(below, below[-1] * np.array([_RARE, 1 - _RARE]))

    steps = np.diff(readings) * (stream.adjacent & valid[:-1] & valid[1:])
    sizes, every = np.abs(steps[steps != 0]), max(_MOVE_TIME // stream.period, 1)
    moves = steps[: len(steps) // every * every].reshape(-1, every).sum(axis=1)
    count, smooth = effective_count(capped(moves, span)), moves[np.abs(moves) <= _LEAP * span]
    if len(values) <= MAX_STATES:
        cycles = len(sizes) * _DWELL > len(steps) * stream.period
    else:
        cycles = (sizes >= _BRISK * span).sum() > _RESTLESS * len(steps)
        cycles |= (sizes > _LEAP * span).sum() > 2 + count / _MOVES_PER_LEAP
    ends = readings[valid & (np.abs(2 * readings - low - high) >= (1 - 2 * _NEAR) * span)]
    edges = np.flatnonzero(np.diff(valid, prepend=True, append=True))
    return Series(
        stream,
        field,
        declared,
        bits,
        bias,
        readings.astype(np.uint16),
        unavailable,
        longest_unavailable=int((edges[1::2] - edges[::2]).max(initial=0)),
        lapses=bool((valid[:-1] & ~valid[1:] & stream.adjacent).any()),
        values=values,
        # A signal with an offset is taken to rest at its commonest value.
        zero=bias if field.signed or abs(low - bias) <= span // 16 else int(counts.argmax()),
        usual_span=max(int(usual[1] - usual[0]), span // 4),
        largest_step=int(sizes.max(initial=0)),
        changes=len(sizes),
        moves=count,
        visits=int(np.count_nonzero(np.diff(2 * ends > low + high))),
        returns=bool(min(smooth[smooth > 0].sum(), -smooth[smooth < 0].sum()) >= _RETURN * span),
        cycles=bool(cycles),
    )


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
