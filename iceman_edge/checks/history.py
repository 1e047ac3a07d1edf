"""How often each message comes, and how long ago it last did. Times are in microseconds."""

import numpy as np

from iceman_edge.checks.check import (
    NEVER,
    Check,
    Column,
    Frame,
    Payload,
    Payloads,
    Readings,
    Slot,
    State,
    States,
    Tables,
    observed,
)
from iceman_edge.checks.traffic import Draft, Sent, Traffic
from iceman_edge.jit import inline, inner

LOG_GAP = 500_000  # a longer pause of a whole channel
TIE = 40  # No bus carries two frames within this time.
COARSE_STEP = 3000  # A clock with shorter steps is fine enough.
MAX_PERIOD = 60_000_000
LEAST_CYCLES = 8  # that it takes to learn a period
# A frame stamped up to this much before the last one counts as simultaneous with it. Further back,
# or as far ahead as LONGEST_GAP, the clock has started anew.
REORDERING = 5000
LONGEST_GAP = 1 << 30
ON_CHANGE_SPACING = 5000  # Senders keep a least pause, commonly 10 ms or more.
MAX_BACKLOG = 2_000_000  # how far behind its schedule a sender, or a logger, can catch up from
SLOW_PERIOD = 400_000  # Within one such, a person can press a button and let it go.
_BURST_SPACING = 2000
_LEAST_BURSTS, _BURST_PAUSE = 4, 0.65  # The pause after each takes this share of its cycle.
_BURSTING_SHARE = 0.2  # of the cycles; the schedule forgets fewer extra frames as they come
_BURST_MARGIN = 1.25
_LONGEST_BATCH = 250_000  # A logger that batches can make bursts of any shorter cycle.
_SAME_CYCLE, _USUAL_SHARE = 0.1, 0.7
_MILLISECOND = 1000
_LEAST_RESTING_PERIOD, _LATE_SHARE = 80_000, 0.05


def learn(tables: Draft, traffic: Traffic) -> None:
    """What was observed comes before the DBC's cycle time."""
    timed_channels = set(traffic.frames.channel[traffic.starts[:-1][traffic.timed]].tolist())
    for message, sent in zip(tables.messages, traffic.messages, strict=True):
        message["frames"] = len(sent.time)
        if message["channel"] not in timed_channels:
            continue
        unbroken = (np.diff(sent.stretch) == 0) & traffic.timed[sent.stretch[1:]]
        gaps = np.diff(sent.time)[unbroken]
        message["gaps"], enough = len(gaps), len(gaps) >= LEAST_CYCLES
        declared = sent.declared.period if sent.declared else 0
        tick = np.quantile(traffic.ticks[sent.stretch], 0.75) if enough else 0
        period = _cycle(_evened(gaps, 4 * tick)) if enough else _declared_cycle(gaps, declared)
        if enough and not period:
            period = _cycle_at_rest(sent, unbroken)
        misfit = enough and abs(period - gaps.mean()) > _SAME_CYCLE * period
        if spacing := misfit and _spacing_of_bursts(gaps, tick):
            period = spacing
        elif 0 < period <= 4 * tick:
            # Frames that a logger lost must not lengthen it, or the others would all be early.
            usual = 1.02 * np.quantile(_evened(gaps, 32 * tick), 0.2)
            period = round(np.clip(usual, 0.8 * period, period))
        message["cyclic"] = period > 0
        if not period:
            usual = np.quantile(gaps, 0.1) if enough else 0
            period = int(np.clip(usual / 2, _BURST_SPACING, ON_CHANGE_SPACING))
        message["period"] = period


def _evened(gaps: np.ndarray, span: float) -> np.ndarray:
    """For a coarse clock: the means of as many pauses in a row as last about `span`."""
    short = gaps[(gaps >= 0) & (gaps <= max(span, 4 * np.median(gaps)))]
    count = min(int(np.ceil(span / max(short.mean(), 1))), len(gaps) // 2) if len(short) else 0
    if count <= 1:
        return gaps
    sums = np.append(0, np.cumsum(gaps))
    return (sums[count:] - sums[:-count]) / count


def _cycle(gaps: np.ndarray) -> int:
    """The period, if most pauses are about equally long, or if such pauses fill most of the time.

    The latter is a message that is sent on change too. 0 if there is no period.
    """
    ordered = np.sort(gaps[gaps > 0])
    time = np.cumsum(ordered)
    middle = ordered[np.searchsorted(time, time[-1] / 2)] if len(time) else 0
    for centre, spread, weights in (
        (np.median(gaps), 0.5, gaps * 0 + 1),
        (middle, _SAME_CYCLE, gaps),
    ):
        usual = np.abs(gaps - centre) < spread * centre
        enough = weights is not gaps or usual.sum() >= LEAST_CYCLES
        if (
            enough
            and weights[usual].sum() >= _USUAL_SHARE * weights.sum()
            and _MILLISECOND // 2 <= centre <= MAX_PERIOD
        ):
            return min(round(gaps[usual].mean()), MAX_PERIOD)
    return 0


def _spacing_of_bursts(gaps: np.ndarray, tick: float) -> int:
    """The period of a message that often sends several frames in a cycle; else 0.

    It is a little under their mean spacing, so that each burst catches up with the pause before
    it; and short enough that the longest backlog holds a burst.
    """
    ends = np.flatnonzero(gaps > np.minimum(gaps, MAX_PERIOD).mean())
    if len(ends) <= _LEAST_BURSTS:
        return 0
    cycles, pauses = np.diff(np.cumsum(gaps)[ends]), gaps[ends[1:]]
    cycle = np.median(cycles)
    usual = (np.abs(cycles - cycle) < _SAME_CYCLE * cycle) & (pauses > _BURST_PAUSE * cycle)
    sizes = np.diff(ends)[usual]
    by_logger = tick and cycle <= max(4 * tick, _LONGEST_BATCH)
    if by_logger or usual.mean() < _USUAL_SHARE or (sizes > 1).mean() < _BURSTING_SHARE:
        return 0
    spacing = min(cycle, MAX_BACKLOG) / (_BURST_MARGIN * sizes.mean() + sizes.std())
    return max(round(spacing), _MILLISECOND // 2)


def _cycle_at_rest(sent: Sent, unbroken: np.ndarray) -> int:
    """The period of a message that is also sent on change, from the times when nothing changed."""
    pauses, same = np.diff(sent.time), (sent.data[1:] == sent.data[:-1]).all(axis=1) & unbroken
    resting = pauses[1:][same[1:] & same[:-1]]
    period = _cycle(resting) if len(resting) >= 2 * LEAST_CYCLES else 0
    # Changes only add frames, so no pause is longer.
    steady = period and (2 * pauses[unbroken] > 3 * period).mean() < _LATE_SHARE
    return period if steady and period >= _LEAST_RESTING_PERIOD else 0


def _declared_cycle(gaps: np.ndarray, declared: int) -> int:
    plausible = _MILLISECOND <= declared <= MAX_PERIOD and (2 * gaps > declared).all()
    return declared if plausible else 0


@inline
def is_spaced(message: np.record, gap: int) -> bool:
    return 2 * gap >= message.period


@inline
def is_overdue(message: np.record, gap: int) -> bool:
    """Whether a frame may have been lost in this pause."""
    return 2 * gap > 3 * message.period


@inline
def elapsed(then: int, now: int) -> int:
    """As on the 32-bit clock of the C."""
    return ((now - then + 0x80000000) & 0xFFFFFFFF) - 0x80000000


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    past = state.messages[frame.message]
    gap = elapsed(past.time, frame.time) if frame.timed else 0
    frame.gap = max(gap, 0) if past.seen and -REORDERING <= gap < LONGEST_GAP else NEVER
    if frame.timed and frame.gap:
        past.time = frame.time
    past.seen = 1


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    """The state's time is the logged one. `shift` becomes that of the time that `measure` keeps."""
    past = (states[0].messages[frames[0].message], states[1].messages[frames[0].message])
    logged = elapsed(past[0].time, frames[0].time) if frames[0].timed else 0
    least = logged + frames[0].shift - past[1].shift
    most = logged + frames[1].shift - past[0].shift
    # No frame is moved before one of its ID that it followed in the log.
    back = (logged < 0 and most < -REORDERING, logged < 0 and least < -REORDERING)
    restarts = (back[0] or least >= LONGEST_GAP, back[1] or most >= LONGEST_GAP)
    for side in range(2):
        frame, restarted = frames[side], restarts[side] or not past[side].seen
        frame.gap = NEVER if restarted else max(most if side else least, 0)
        frame.logged_gap, frame.earlier_shift = logged, past[side].earlier_shift
        if past[side].seen and not restarts[1 - side]:
            frame.shift = max(frame.shift, past[side].shift - logged)
    for side in range(2):
        past[side].earlier_shift, past[side].shift = past[side].shift, frames[side].shift
        past[side].time, past[side].seen = frames[side].time, 1


CHECK = Check(
    "history",
    version=2,
    columns={
        "messages": {
            "frames": observed(np.add),
            "gaps": observed(np.add),  # between timed frames: the weight of `period`
            "cyclic": Column(1),
            # Of an event-driven message, the shortest usual spacing; 0 without timestamps.
            "period": Column(MAX_PERIOD),
        }
    },
    state={"messages": {"time": Slot(0xFFFFFFFF), "seen": Slot(1)}},
    notes=("gap",),  # since the message's last frame; NEVER if there is none on this clock
    learn=learn,
    measure=measure,
    bound=bound,
    bound_state={"messages": ("shift", "earlier_shift")},
    bound_notes=("logged_gap", "earlier_shift"),  # the shift is that of the frame before the last
    c_bytes=200,
)
