"""What an attack in a training capture looks like: seconds that are unlike all the others.

Each test is about one thing that the attack would teach the profile. It allows for any behaviour
that recurs, since that is the vehicle's own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from iceman_edge.checks.multiplexer import steps
from iceman_edge.frames import REMOTE
from iceman_edge.training.screening.misfits import wrong_checksums, wrong_counters
from iceman_edge.training.screening.timeline import LONGEST, Timeline, Track, is_on_demand

_LEAST_SECONDS = 12  # that it takes to know what is usual
_MOST_SECONDS, _MOST_SHARE = 15, 1 / 3  # that may be unlike the rest
_MOST_EPISODES = 3

_CYCLIC, _FAST = 5, 10  # frames a second; slower messages are often also sent on change
_LEAST_SURPLUS, _LEAST_SLOW_SURPLUS = 10, 50
_FLOOD = 500  # frames a second, which no tester keeps up
_LEAST_STRANGERS, _MOST_WAKING = 12, 100  # IDs
_MOST_STRANGERS, _LEAST_STRANGE_FRAMES = 2, 40
_STRANGE = "appeared out of nowhere"
_LEAP_MARGIN, _CALM = 8, 48  # steps of a byte
_LEAST_FORGED = 8  # frames
_LEAST_MOVES = 8  # seconds in which a byte moves, if it is a measurement
_MANY_BYTES = 4
_LEAST_FAULTS = 4


class Oddity(NamedTuple):
    first: int  # second
    last: int
    keys: tuple[int, ...]
    reason: str


def oddities(timeline: Timeline) -> Iterator[Oddity]:
    if timeline.seconds < _LEAST_SECONDS:
        return
    brief = [t for t in timeline.tracks if len(t.seconds) <= _most_odd(timeline.seconds)]
    yield from _fuzzing(timeline, brief)
    yield from _strangers(brief)
    for track in timeline.tracks:
        if len(track.seconds) >= _LEAST_SECONDS:
            yield from _surplus(timeline, track)
            if not is_on_demand(track.key) or len(track.seconds) > timeline.seconds / 2:
                yield from _payloads(timeline, track)


def _most_odd(seconds: int) -> int:
    return min(_MOST_SECONDS, int(seconds * _MOST_SHARE))


def _episodes(seconds: np.ndarray, apart: int = 2) -> list[np.ndarray]:
    """Sorted seconds in groups, if those are few and short. A second may be listed repeatedly."""
    groups = np.split(seconds, np.flatnonzero(np.diff(seconds) > apart) + 1) if len(seconds) else []
    rare = len(groups) <= _MOST_EPISODES and all(np.ptp(group) <= LONGEST for group in groups)
    return groups if rare else []


def _ceilings(values: np.ndarray, factor: float, margin: int) -> np.ndarray:
    """Per column, the most but for a few seconds that exceed it by a factor and a margin."""
    top = -np.sort(-values.astype(np.int64), axis=0)[: _most_odd(len(values)) + 1]
    gaps = top[:-1] > factor * top[1:] + margin
    odd = np.where(gaps.any(axis=0), len(gaps) - gaps[::-1].argmax(axis=0), 0)
    return top[odd, np.arange(top.shape[1])]


def _fuzzing(timeline: Timeline, brief: list[Track]) -> Iterator[Oddity]:
    """An ECU that wakes for a moment brings new IDs too, but fewer, and each again and again."""
    tracks = [track for track in brief if not is_on_demand(track.key)]
    heard = np.concatenate([np.zeros(0, np.int32), *(track.seconds for track in tracks)])
    seconds, strangers = np.unique(heard, return_counts=True)
    for episode in _episodes(seconds[strangers >= _LEAST_STRANGERS]):
        own = [track for track in brief if np.isin(track.seconds, episode).any()]
        data, length = timeline.frames.data, timeline.frames.length
        erratic = [len(t.rows) <= 2 or is_noise(data[t.rows], length[t.rows]) for t in own]
        if len(own) >= _MOST_WAKING or np.mean(erratic) > 0.5:
            yield Oddity(episode[0], episode[-1], tuple(track.key for track in own), _STRANGE)


def is_noise(payloads: np.ndarray, lengths: np.ndarray | int) -> bool:
    """Of a random byte, four bits flip."""
    flips = np.bitwise_count(payloads[1:] ^ payloads[:-1]).sum(axis=1)
    return bool(flips.mean() > 3 * np.mean(lengths))


def _strangers(brief: list[Track]) -> Iterator[Oddity]:
    """IDs that come fast, and without the companions that a waking ECU would send."""
    lasting = [track for track in brief if len(track.rows) >= _LEAST_FORGED]
    seconds = np.concatenate([np.zeros(0, np.int32), *(track.seconds for track in lasting)])
    company = np.bincount(seconds)
    for track in lasting:
        alone = company[track.seconds].max() <= _MOST_STRANGERS and not is_on_demand(track.key)
        if track.counts.max() >= (_FAST if alone else _FLOOD):
            for episode in _episodes(track.seconds):
                if track.counts[np.isin(track.seconds, episode)].sum() >= _LEAST_STRANGE_FRAMES:
                    yield Oddity(episode[0], episode[-1], (track.key,), _STRANGE)


def _surplus(timeline: Timeline, track: Track) -> Iterator[Oddity]:
    """A logger that stalls also delivers too many frames, but no more than it held back."""
    (most,), usual = _ceilings(track.counts[:, None], 1.05, 2), np.median(track.counts)
    slow = _FLOOD if is_on_demand(track.key) else _LEAST_SLOW_SURPLUS
    for episode in _episodes(track.seconds[track.counts > most]):
        first, last = episode[0], episode[-1]
        counts = track.counts[(first - 2 <= track.seconds) & (track.seconds <= last + 1)]
        held_back = usual * (last - first + 4) - np.minimum(counts, usual).sum()
        surplus = np.maximum(counts - most, 0).sum() - held_back
        timed = timeline.timed[timeline.capture[timeline.between(first, last).start]]
        if timed and surplus >= (_LEAST_SURPLUS if usual >= _CYCLIC else slow):
            yield Oddity(first, last, (track.key,), "came far more often than elsewhere")


def _payloads(timeline: Timeline, track: Track) -> Iterator[Oddity]:
    rows = track.rows[timeline.frames.flags[track.rows] & REMOTE == 0]
    if len(rows) < _LEAST_SECONDS:
        return
    width = int(np.bincount(timeline.frames.length[rows]).argmax())
    data, seconds = np.ascontiguousarray(timeline.frames.data[rows, :width]), timeline.second[rows]
    gaps = np.diff(timeline.time[rows])
    adjacent = np.flatnonzero(2 * gaps <= 3 * max(np.quantile(gaps, 0.75), 1))
    before, after, moments = data[adjacent], data[adjacent + 1], seconds[adjacent + 1]
    miscounts = moments[wrong_counters(before, after)]
    faults = {
        "had another length": seconds[timeline.frames.length[rows] != width],
        "had a wrong checksum": seconds[wrong_checksums(data)],
        "had a wrong counter": miscounts,
    }
    for reason, when in faults.items():
        for episode in _episodes(when):
            # A logger that loses frames breaks a counter too, but only here and there.
            second = np.bincount(episode).argmax()
            dense = 4 * np.sum(episode == second) >= np.sum(seconds == second)
            if len(episode) >= _LEAST_FAULTS and (dense or when is not miscounts):
                yield Oddity(episode[0], episode[-1], (track.key,), reason)
    for episode, reason in _leaps(data, adjacent, moments):
        yield Oddity(episode[0], episode[-1], (track.key,), reason)


def _leaps(
    data: np.ndarray, adjacent: np.ndarray, seconds: np.ndarray
) -> Iterator[tuple[np.ndarray, str]]:
    """Payloads that leave their course and return to it. Real signals leap too, but one by one."""
    starts = np.flatnonzero(np.diff(seconds, prepend=-1))
    if len(starts) < _LEAST_SECONDS or not data.size:
        return
    moves = steps(data[adjacent], data[adjacent + 1])
    largest = np.maximum.reduceat(moves, starts)
    usual = _ceilings(largest, 2, _LEAP_MARGIN)
    limit = np.minimum(2 * usual + _LEAP_MARGIN, 255).astype(np.uint8)
    if (largest <= limit).all():
        return
    smooth = ((largest > 0) & (largest <= usual)).sum(axis=0) >= _LEAST_MOVES
    leaps, calm = moves > limit, limit < _CALM
    hits = np.flatnonzero(leaps[:, smooth].any(axis=1) | (leaps.sum(axis=1) >= 2))
    for episode in _episodes(seconds[hits], LONGEST):
        own = hits[np.isin(seconds[hits], episode)]
        if len(own) < 2:
            continue
        away = slice(adjacent[own[0]] + 1, adjacent[own[-1]] + 1)
        rest, forged = np.delete(data, away, axis=0), data[away]
        first = forged[0].astype(int)
        outside = np.maximum(rest.min(axis=0) - first, first - rest.max(axis=0))
        both, lasting = leaps[own[0]] & leaps[own[-1]], len(forged) >= _LEAST_FORGED
        frozen = both & smooth & (outside > limit) & (forged == forged[0]).all(axis=0)
        unseen = (both & (outside > 0)).sum() >= _MANY_BYTES and len(own) == 2
        if lasting and calm.sum() >= 2 and is_noise(forged[:, calm], calm.sum()):
            yield episode, "had random payloads"
        elif (both & smooth).sum() >= 2 or unseen or (lasting and frozen.any()):
            yield episode, "leapt to other values and back"
