"""What the bus as a whole is going through, which may explain a frame that is out of the ordinary.

These features accuse no frame, and the trees never see them. Each opens a false-alarm region for a
moment, and then stays shut for a while: so what lasts or comes back is urgent.
"""

import numpy as np

from iceman_edge.checks.acceptance import MANY_SURPRISES
from iceman_edge.checks.check import (
    MOST,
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
)
from iceman_edge.checks.history import REORDERING, elapsed
from iceman_edge.checks.noise import ZEROS
from iceman_edge.checks.reordering import steady_clock
from iceman_edge.checks.widening import Bounds
from iceman_edge.checks.wording import Sighting
from iceman_edge.jit import inline, inner

# A logger that batches shifts frames by whole periods only where those are this short.
BATCHED_PERIOD = 125_000
STALL = 600_000  # how long it takes to catch up
STALL_REST = 3_000_000  # without a frame too many, before the next stall is believed
# A logger under load falls behind again and again, and each time earns another stall. Its lag is
# the mean of the fast messages, less an eighth of the time that passes, which covers lost frames.
BEHIND, MAX_LAG, LAG_SHIFT = 50_000, 1_000_000, 8
BACKLOG_MESSAGES = 4  # A flood has one ID, whereas a backlog holds all that are fast.

# ECUs wake when so many cyclic messages begin within WAKING_SPREAD, on a bus that was running.
WAKING_MESSAGES, WAKING_SPREAD = 4, 1_000_000
WAKING_PERIOD, ASLEEP = 1_100_000, 5_000_000  # each comes this often, and was away this long
WAKING = 2_500_000  # how long they take to have their values, counters and checksums right
SETTLED, WAKING_REST = 3_000_000, 30_000_000  # after a break in the traffic; after a waking
BREAK = 1_000_000

# The vehicle changes state when so many messages have small surprises within CHANGE_SPREAD. So
# it does when the traffic begins, or returns after DORMANT.
CHANGING_MESSAGES, CHANGE_SPREAD, DORMANT = 4, 1_000_000, 300_000_000
CHANGING, CHANGE_REST = (
    1_500_000,
    3_500_000,
)  # how long that takes; then, before the next is believed
NO_TIME, RUNNING_DOWN, RUN_OUT = range(3)  # values of `timers`

_ANY, _NO_FLOOD = MOST, MOST - 1
_TIMING = {"early": _ANY, "ahead": _ANY, "repeat": _ANY, "crowding": _NO_FLOOD}
_HELD_UP = _TIMING | {"jumps": 2, "unseen_bytes": 1}  # as a frame may have that is on time
_MOST_NEW_BYTES = 6  # A random payload has more.
_NEW_STATE = {"unseen_bytes": _MOST_NEW_BYTES} | dict.fromkeys(
    ("jumps", "far_bytes", "signal_jump", "signal_range"), _ANY
)
_START_UP = ("unknown_id", "out_of_bounds", "wrong_counter", "miscounts", "wrong_checksum")


def derive(tables: Tables) -> None:
    messages = tables.messages
    fast = messages["channel"][(messages["cyclic"] > 0) & (messages["period"] <= BATCHED_PERIOD)]
    counts = np.bincount(fast, minlength=len(tables.channels))
    weights = -(-(1 << LAG_SHIFT) // np.maximum(counts, 1))
    tables.channels["lag_weight"] = weights * (counts >= BACKLOG_MESSAGES)


@inner
def screen(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    bus = state.channels[frame.channel]
    if bus.waking_left:
        frame.waking = frame.timed and abs(elapsed(bus.known_time, frame.time)) < bus.waking_left


@inline
def _may_stall(message: np.record, frame: Frame) -> bool:
    return frame.early + frame.crowding > 0 and message.period <= BATCHED_PERIOD


@inline
def _may_wake(message: np.record) -> bool:
    return message.cyclic > 0 and message.period <= WAKING_PERIOD


@inline
def _wake(bus: np.record) -> None:
    if not bus.spread_left:
        bus.woken, bus.spread_left = 0, WAKING_SPREAD
    bus.woken, bus.timers = bus.woken + 1, RUNNING_DOWN
    if bus.woken == WAKING_MESSAGES:
        bus.waking_left, bus.unsettled, bus.spread_left = WAKING, WAKING_REST, 0


@inline
def _follow_lag(bus: np.record, weight: int, period: int, gap: int) -> None:
    due = period + (period >> 3)
    moved = abs(gap - due) * weight >> LAG_SHIFT
    bus.lag = min(bus.lag + moved, MAX_LAG) if gap > due else max(bus.lag - moved, 0)
    bus.fell_behind |= bus.lag > BEHIND


@inline
def _stall(bus: np.record, frame: Frame) -> None:
    if not bus.stall_rest or (bus.fell_behind and not bus.stall_left):
        bus.stall_left, bus.fell_behind, bus.held_up, bus.held_count = STALL, 0, 0, 0
    bus.stall_rest, bus.timers, frame.stalled = STALL_REST, RUNNING_DOWN, bus.stall_left > 0
    bit = 1 << (frame.message & 31)
    bus.held_count, bus.held_up = bus.held_count + (bus.held_up & bit == 0), bus.held_up | bit
    frame.backlog = frame.stalled * (bus.held_count >= BACKLOG_MESSAGES)


@inline
def _note_surprise(bus: np.record, frame: Frame) -> None:
    if not bus.change_left:
        bus.change_left, bus.surprised, bus.surprised_count = CHANGE_SPREAD, 0, 0
    bit, bus.timers = 1 << (frame.message & 31), RUNNING_DOWN
    if bus.surprised_count < CHANGING_MESSAGES and not bus.surprised & bit:
        bus.surprised, bus.surprised_count = bus.surprised | bit, bus.surprised_count + 1
        if bus.surprised_count == CHANGING_MESSAGES:
            bus.change_left = CHANGING + CHANGE_REST


@inline
def _run_down(bus: np.record, step: int) -> None:
    if not (bus.timers != NO_TIME and -REORDERING <= step <= BREAK):
        begins = bus.timers == NO_TIME or abs(step) > DORMANT
        bus.change_left, bus.surprised_count = (CHANGING + CHANGE_REST) * begins, CHANGING_MESSAGES
        bus.unsettled, bus.waking_left, bus.spread_left = max(bus.unsettled, SETTLED), 0, 0
        bus.timers, bus.stall_left = RUNNING_DOWN, 0
    elif step > 0 and bus.timers == RUNNING_DOWN:
        bus.unsettled, bus.stall_rest = max(bus.unsettled - step, 0), max(bus.stall_rest - step, 0)
        bus.waking_left = max(bus.waking_left - step, 0)
        bus.stall_left = max(bus.stall_left - step, 0)
        bus.spread_left = max(bus.spread_left - step, 0)
        bus.change_left = max(bus.change_left - step, 0)
        if not bus.unsettled | bus.spread_left | bus.stall_rest | bus.change_left:
            bus.timers = RUN_OUT


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if not frame.timed:
        return
    message, bus = tables.messages[frame.message], state.channels[frame.channel]
    _run_down(bus, elapsed(bus.known_time, frame.time))
    bus.known_time = frame.time
    if bus.change_left > CHANGE_REST:
        jumps = frame.jumps + frame.far_bytes + frame.filled
        frame.new_state = jumps + frame.signal_jump + frame.signal_range > 0
    if 0 < frame.unseen_bytes < MANY_SURPRISES and not frame.early:
        _note_surprise(bus, frame)
    if frame.gap > ASLEEP and not bus.unsettled and _may_wake(message):
        _wake(bus)
    if not frame.blur:
        bus.lag = 0
    elif message.cyclic and message.period <= BATCHED_PERIOD and frame.gap <= BREAK:
        _follow_lag(bus, tables.channels[frame.channel].lag_weight, message.period, frame.gap)
    if frame.blur and _may_stall(message, frame):
        _stall(bus, frame)


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    high = frames[1]
    high.stalled = high.backlog = high.blur > 0 and _may_stall(tables.messages[high.message], high)


def widen(tables: Tables, bounds: Bounds) -> None:
    """A frame may be in a waking near a message that may have slept, and likewise a change."""
    frames, reach = bounds.frames, bounds.reach
    known = bounds.tracked & frames.timed
    shift = np.maximum(reach.latest, -reach.earliest)
    near, changing = np.zeros((2, len(frames)), bool)
    for channel in np.unique(frames.channel[known]):
        rows = np.flatnonzero(frames.channel == channel)
        clock, own = steady_clock(frames.time[rows]), bounds.indices[rows]
        messages, places = tables.messages[own], np.flatnonzero(bounds.tracked[rows])
        order = places[np.argsort(own[places], kind="stable")]
        gap = np.diff(frames.time[rows[order]], prepend=0)
        play = shift[rows[order]] + np.roll(shift[rows[order]], 1)
        slept = (np.diff(own[order], prepend=-1) != 0) | (gap < 0) | (gap + play > ASLEEP)
        slept &= (messages["cyclic"] * (messages["period"] <= WAKING_PERIOD) > 0)[order]
        # The first frames are the furthest that the start of the traffic can be moved by.
        lead = -(clock - shift[rows]).min() + BREAK // 2
        woken = np.sort(order[slept & (clock[order] + shift[rows[order]] + lead >= SETTLED)])
        slack = 2 * shift[rows].max() + REORDERING
        changing[rows[places]] = _may_change(bounds, rows[places], slack)
        if len(woken) >= WAKING_MESSAGES:
            forward = np.zeros(len(rows), np.int64)  # on the clock of the tracked frames alone
            forward[places] = steady_clock(frames.time[rows[places]])
            forward = np.maximum.accumulate(forward)
            begun = np.searchsorted(clock[woken], clock + slack, "right")
            near[rows] = (begun >= WAKING_MESSAGES) & (
                forward - forward[woken[begun - 1]] <= WAKING + slack
            )
    bounds.open("waking", near)
    bounds.open("new_state", changing)


def _may_change(bounds: Bounds, rows: np.ndarray, slack: int) -> np.ndarray:
    """Of one channel's tracked frames: whether each is near a start, or near enough surprises."""
    time, low, high = bounds.frames.time[rows], bounds.low[rows], bounds.high[rows]
    begins, clock = np.abs(np.diff(time, prepend=time[0])) + slack > DORMANT, steady_clock(time)
    begun = clock - np.maximum.accumulate(clock * begins) <= CHANGING + slack
    small = (
        (high["unseen_bytes"] > 0) & (low["unseen_bytes"] < MANY_SURPRISES) & (low["early"] == 0)
    )
    messages, witnesses = bounds.indices[rows], np.zeros(len(rows) + 1, np.int64)
    for message in np.unique(messages[small]):
        own = clock[small & (messages == message)]
        ends = own + CHANGE_SPREAD + CHANGING + slack + 1
        starts = np.maximum(own - slack, np.append(-slack, ends[:-1]))
        np.add.at(witnesses, np.searchsorted(clock, starts), 1)
        np.add.at(witnesses, np.searchsorted(clock, ends), -1)
    return np.asarray(begun | (np.cumsum(witnesses)[:-1] >= CHANGING_MESSAGES))


# Of those that hold, the last names the incident.
_EXCUSES = {
    "new_state": _NEW_STATE | {"filled": ZEROS},
    "backlog": _HELD_UP | {"crowding": _ANY},
    "stalled": _HELD_UP,
    "waking": _TIMING | _NEW_STATE | dict.fromkeys(_START_UP, _ANY),
}
_SENTENCES = {
    "waking": "came while other ECUs were starting up",
    "new_state": "came as the vehicle started up or changed its state",
    **dict.fromkeys(("stalled", "backlog"), "may have been held up by the logger"),
}


def describe(seen: Sighting) -> list[str]:
    """Only of an excuse that covers all that is wrong with the frame."""
    if not (seen.frame.waking or seen.frame.stalled or seen.frame.new_state):
        return []
    from iceman_edge.checks.registry import FEATURES

    values = {name: getattr(seen.frame, name) for name in FEATURES if name not in _EXCUSES}
    return [
        sentence
        for excuse, sentence in _SENTENCES.items()
        if getattr(seen.frame, excuse)
        and all(value <= _EXCUSES[excuse].get(name, 0) for name, value in values.items())
    ][:1]


CHECK = Check(
    "circumstances",
    version=1,
    features={
        "new_state": "values jump just after the traffic began, or as those of other IDs do",
        "backlog": "several IDs at once are early, under a logger that batches",
        "stalled": "a logger that batches may be catching up",
        "waking": "several ECUs are starting up",
    },
    excuses=_EXCUSES,
    columns={"channels": {"lag_weight": Column(1 << LAG_SHIFT)}},  # of each fast message
    state={
        "channels": {
            "known_time": Slot(0xFFFFFFFF),  # of the last tracked frame
            "timers": Slot(RUN_OUT),
            # These count down, in microseconds.
            "unsettled": Slot(WAKING_REST),
            "spread_left": Slot(WAKING_SPREAD),
            "waking_left": Slot(WAKING),
            "stall_left": Slot(STALL),
            "stall_rest": Slot(STALL_REST),
            "change_left": Slot(CHANGING + CHANGE_REST),  # or of CHANGE_SPREAD, before the change
            "woken": Slot(WAKING_MESSAGES),
            # The messages in this stall: a bit for each, modulo 32, and how many bits are set.
            "held_up": Slot(0xFFFFFFFF),
            "held_count": Slot(32),
            "surprised": Slot(0xFFFFFFFF),  # the same, of a change
            "surprised_count": Slot(CHANGING_MESSAGES),
            "lag": Slot(MAX_LAG),
            "fell_behind": Slot(1),  # since the last stall began
        }
    },
    derive=derive,
    screen=screen,
    measure=measure,
    bound=bound,
    widen=widen,
    describe=describe,
    c_bytes=980,
)
