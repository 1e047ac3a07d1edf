"""Which signals the sample must hide. A detector is passed on to others, and must not tell them
where the vehicle went.
"""

from collections.abc import Sequence

import numpy as np

from iceman_edge.frames import SECOND
from iceman_edge.signals.learning import Found, related_rows
from iceman_edge.signals.series import Series
from iceman_edge.signals.streams import Stream

# A position keeps its direction for so many seconds. A speed mostly does not, and has a witness.
_HEADING, _WITNESSED_HEADING = 4, 20
_SIDEWAYS = 1  # Of two coordinates, the one across the course only wavers.
_STEADY = 0.4
_LEAST_ROUTE = 8  # seconds
_TURNS_SAMPLE, _MOST_PIECES = 1024, 40
_TURNING_BYTES, _RETURNING = 3, 0.8


def are_secret(found: Sequence[Found]) -> list[bool]:
    """Those that may be a position, a distance or a time, or bytes of a longer message."""
    related, signals = set(related_rows(found)), [signal.series for signal in found]
    streams = {id(series.stream): series.stream for series in signals if series.cycles}
    pieces = {key for key, stream in streams.items() if _takes_turns(stream)}
    travels = [
        _keeps_direction(series, _WITNESSED_HEADING if row in related else _HEADING)
        for row, series in enumerate(signals)
    ]
    travelling = {id(series.stream) for series, own in zip(signals, travels, strict=True) if own}

    def is_secret(row: int, series: Series) -> bool:
        if travels[row] or (series.cycles and id(series.stream) in pieces):
            return True
        beside = id(series.stream) in travelling and row not in related
        return beside and _keeps_direction(series, _SIDEWAYS)

    return [is_secret(row, series) for row, series in enumerate(signals)]


def _takes_turns(stream: Stream) -> bool:
    """Whether its new frames may be pieces of a longer message: several bytes keep coming back."""
    track = stream.track
    payloads = track.payloads[len(track.hidden) :][:_TURNS_SAMPLE] & ~stream.reserved
    lags = range(1, min(_MOST_PIECES, len(payloads) // 2) + 1)
    if len(lags) < _MOST_PIECES and track.hidden.all(axis=0).sum() >= _TURNING_BYTES:
        return True
    changed = np.array([(payloads[lag:] != payloads[:-lag]).mean(axis=0) for lag in lags])
    return any((own < _RETURNING * changed[0]).sum() >= _TURNING_BYTES for own in changed)


def _keeps_direction(series: Series, seconds: int) -> bool:
    """Steps are taken the short way round, since these may be the low bits of a number."""
    if series.is_state:
        return False
    track, size = series.track, series.size
    steps = np.mod(np.diff(series.readings.astype(np.int32)) + size // 2, size) - size // 2
    course = np.append(0, np.cumsum(steps * track.running))
    times = np.arange(track.clock[0], track.clock[-1], SECOND)
    moves = np.diff(course[np.searchsorted(track.clock[1:], times, "right")])
    # Roots outweigh a few leaps. The moves themselves outweigh the jitter of a long halt, but so
    # does one hard acceleration, which is over sooner.
    roots = np.sign(moves) * np.sqrt(np.abs(moves))
    return _recur(roots, seconds) or all(_recur(1.0 * moves, n * seconds) for n in (1, 2))


def _recur(moves: np.ndarray, lag: int) -> bool:
    before, after = moves[:-lag], moves[lag:]
    steady = before @ after > _STEADY * np.sqrt((before @ before) * (after @ after))
    return bool(steady and np.count_nonzero(before * after) >= _LEAST_ROUTE)
