"""Learns when a message is sent: its period, its jitter and its bursts."""

from collections.abc import Sequence

import numpy as np

from iceman_edge.checks import signs as s
from iceman_edge.checks.tracker import State, new_state, track
from iceman_edge.frames import SECOND, Frames
from iceman_edge.jit import kernel
from iceman_edge.profile.tables import MAX_PERIOD, NEVER, Tables

_MILLISECOND = 1000
_LEAST_CYCLES = 8
# Slow messages are often also sent on change, which a short capture need not show. Senders then
# keep a least pause, commonly 10 ms or more.
_SLOW = 80 * _MILLISECOND
_ON_CHANGE_SPACING = 5 * _MILLISECOND
_LEAST_PATIENCE = 8
_BURST_SPACING = 2 * _MILLISECOND
_SHORTEST_SILENCE = 2 * SECOND
_HOLD = 60 * SECOND
_MOST_HELD = 6000


def learn_period(
    message: np.record, runs: Sequence[np.ndarray], spans: Sequence[int], declared: int
) -> None:
    """Fill in a message's timing, with the widest margins.

    `runs` holds its arrival times in each unbroken stretch of traffic, and `spans` their
    durations. `declared` is the DBC's cycle time, or 0; what was observed comes first.
    """
    message.stale, message.hold = NEVER, _MOST_HELD
    if not runs:
        return
    gaps = np.concatenate([np.diff(times) for times in runs])
    observed = len(gaps) >= _LEAST_CYCLES
    period = _cycle(gaps) if observed else _declared_cycle(gaps, declared)
    message.cyclic = period > 0
    if message.cyclic:
        message.tolerance = period // 2
        message.jitter = 0 if observed else period // 2
        message.stale = max(_SHORTEST_SILENCE, 8 * period)
        message.hold = min(_HOLD // period, _MOST_HELD)
        message.silence = _silence(period, gaps, runs, spans) if observed else 0
        message.spacing = min(_ON_CHANGE_SPACING, period // 2)
        message.patience = s.MAX_PATIENCE if period >= _SLOW or not observed else 0
    else:
        usual = np.quantile(gaps, 0.1) if observed else 0
        period = message.spacing = int(np.clip(usual / 2, _BURST_SPACING, _ON_CHANGE_SPACING))
        message.patience = s.MAX_PATIENCE
    message.period = period
    message.shift = period.bit_length() - 5
    message.allowance = s.MAX_ALLOWANCE


def _cycle(gaps: np.ndarray) -> int:
    """The period, if most pauses are about equally long; else 0."""
    median = np.median(gaps)
    usual = gaps[(2 * gaps > median) & (2 * gaps < 3 * median)]
    if len(usual) < 0.7 * len(gaps) or not _MILLISECOND // 2 <= median <= MAX_PERIOD:
        return 0
    return min(round(usual.mean()), MAX_PERIOD)


def _declared_cycle(gaps: np.ndarray, declared: int) -> int:
    plausible = _MILLISECOND <= declared <= MAX_PERIOD and (2 * gaps > declared).all()
    return declared if plausible else 0


def _silence(
    period: int, gaps: np.ndarray, runs: Sequence[np.ndarray], spans: Sequence[int]
) -> int:
    """How long a pause may last; 0 for a message that comes and goes."""
    limit = max(_SHORTEST_SILENCE, 5 * period)
    absences = [span - (np.ptp(t) if len(t) else 0) for t, span in zip(runs, spans, strict=True)]
    return limit if 2 * gaps.max() <= limit and max(absences) <= limit else 0


def learn_margins(tables: Tables, indices: np.ndarray, frames: Frames, starts: np.ndarray) -> None:
    """Narrow the margins to what the tracker meets in clean traffic, with room to spare.

    `starts` holds the first row of each unbroken stretch of `frames`, and the end of the last.
    """
    messages, period = tables.messages, tables.messages["period"]
    cyclic = messages["cyclic"] == 1

    def peaks() -> np.ndarray:
        data = frames.payload(messages["width"].max())
        return _peaks(tables, new_state(tables), starts, indices, *frames.headers, data)

    lead, crowd, _ = peaks()
    lead = np.maximum(lead, messages["jitter"])
    tolerance = np.clip(3 * lead // 2 + period // 8, period // 4, 5 * period // 8)
    messages["tolerance"] = np.where(cyclic, tolerance, 0)
    messages["jitter"] = np.minimum(lead + period // 32, messages["tolerance"])
    # A fast message with more than a stray surplus frame is sent on change after all.
    messages["patience"][crowd > 2 * s.SURPLUS] = s.MAX_PATIENCE
    messages["burst"] = np.where(cyclic, period - tolerance, 4 * period) >> messages["shift"]
    _, crowd, oddness = peaks()
    # Where even the widest margin is used up, as in diagnostic transfers, timing shows nothing.
    unruly = (crowd >= s.MAX_ALLOWANCE) | (oddness >= s.MAX_PATIENCE)
    messages["tolerance"][unruly] = messages["jitter"][unruly] = MAX_PERIOD
    messages["burst"][unruly] = 0
    stray = s.SURPLUS * (~cyclic & (period > 0))  # two events can coincide
    messages["allowance"] = np.clip(2 * crowd, stray, s.MAX_ALLOWANCE)
    messages["patience"] = np.minimum(2 * oddness + _LEAST_PATIENCE, messages["patience"])


@kernel
def _peaks(
    tables: Tables,
    state: State,
    starts: np.ndarray,
    indices: np.ndarray,
    time: np.ndarray,
    channel: np.ndarray,
    flags: np.ndarray,
    ids: np.ndarray,
    length: np.ndarray,
    data: np.ndarray,
) -> np.ndarray:
    """Per message: the largest lead within tolerance, the most crowding and the most oddness."""
    peaks = np.zeros((3, len(tables.messages)), np.int64)
    signs = np.zeros(s.COUNT, np.int32)
    for stretch in range(len(starts) - 1):
        for past in state.tracks:
            past.seen = 0
        for i in range(starts[stretch], starts[stretch + 1]):
            m, frame = indices[i], (time[i], channel[i], flags[i], ids[i], length[i])
            signs[:] = 0
            lead = track(tables, state, m, True, frame, data[i], signs)
            if lead <= tables.messages[m].tolerance:
                peaks[0, m] = max(peaks[0, m], lead)
            peaks[1, m] = max(peaks[1, m], state.tracks[m].crowd)
            peaks[2, m] = max(peaks[2, m], state.tracks[m].oddness)
    return peaks
