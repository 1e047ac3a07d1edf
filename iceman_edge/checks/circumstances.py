"""What the bus as a whole is going through, which may explain a frame that is out of the ordinary.

These features accuse no frame, and the trees never see them. Each opens a false-alarm region for a
moment, and then stays shut for a while: so what lasts or comes back is urgent.
"""

import numpy as np

from iceman_edge.checks.check import (
    MOST,
    Check,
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
from iceman_edge.checks.reordering import steady_clock
from iceman_edge.checks.widening import Bounds
from iceman_edge.checks.wording import Sighting
from iceman_edge.jit import inline, inner

# A logger that batches shifts frames by whole periods only where those are this short.
BATCHED_PERIOD = 125_000
STALL = 600_000  # how long it takes to catch up
STALL_REST = 3_000_000  # without a frame too many, before the next stall is believed
BACKLOG_MESSAGES = 4  # A flood has one ID, whereas a backlog holds all that are fast.

# ECUs wake when so many cyclic messages begin within WAKING_SPREAD, on a bus that was running.
WAKING_MESSAGES, WAKING_SPREAD = 4, 1_000_000
WAKING_PERIOD, ASLEEP = 1_100_000, 5_000_000  # each comes this often, and was away this long
WAKING = 2_500_000  # how long they take to have their values, counters and checksums right
SETTLED, WAKING_REST = 3_000_000, 30_000_000  # after a break in the traffic; after a waking
BREAK = 1_000_000
# A bus that begins, or has been quiet for DORMANT, passes through start-up values for so long.
STARTING, DORMANT = 1_500_000, 300_000_000
NO_TIME, RUNNING_DOWN, RUN_OUT = range(3)  # values of `timers`

_ANY, _NO_FLOOD = MOST, MOST - 1
_TIMING = {"early": _ANY, "ahead": _ANY, "repeat": _ANY, "crowding": _NO_FLOOD}
_MOST_NEW_BYTES = 6  # A random payload has more.
_NEW_STATE = {"jumps": _ANY, "unseen_bytes": _MOST_NEW_BYTES, "far_bytes": _ANY}
_START_UP = (
    *("unknown_id", "out_of_bounds", "wrong_counter", "miscounts", "wrong_checksum"),
    *("signal_jump", "signal_range"),
)


@inner
def screen(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    bus = state.channels[frame.channel]
    if bus.waking_left and not bus.begun:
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
    bus.woken, bus.timers, bus.begun = bus.woken + 1, RUNNING_DOWN, 0
    if bus.woken == WAKING_MESSAGES:
        bus.waking_left, bus.unsettled, bus.spread_left = WAKING, WAKING_REST, 0


@inline
def _stall(bus: np.record, frame: Frame) -> None:
    if not bus.stall_rest:
        bus.stall_left, bus.held_up, bus.held_count = STALL, 0, 0
    bus.stall_rest, bus.timers, frame.stalled = STALL_REST, RUNNING_DOWN, bus.stall_left > 0
    bit = 1 << (frame.message & 31)
    bus.held_count, bus.held_up = bus.held_count + (bus.held_up & bit == 0), bus.held_up | bit
    frame.backlog = frame.stalled * (bus.held_count >= BACKLOG_MESSAGES)


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if not frame.timed:
        return
    message, bus = tables.messages[frame.message], state.channels[frame.channel]
    step = elapsed(bus.known_time, frame.time)
    if not (bus.timers != NO_TIME and -REORDERING <= step <= BREAK):
        bus.begun = bus.timers == NO_TIME or abs(step) > DORMANT
        bus.unsettled, bus.waking_left = max(bus.unsettled, SETTLED), STARTING * bus.begun
        bus.timers, bus.stall_left, bus.spread_left = RUNNING_DOWN, 0, 0
    elif step > 0 and bus.timers == RUNNING_DOWN:
        bus.unsettled, bus.stall_rest = max(bus.unsettled - step, 0), max(bus.stall_rest - step, 0)
        bus.waking_left, bus.stall_left = (
            max(bus.waking_left - step, 0),
            max(bus.stall_left - step, 0),
        )
        bus.spread_left = max(bus.spread_left - step, 0)
        if not bus.unsettled | bus.spread_left | bus.stall_rest:
            bus.timers = RUN_OUT
    bus.known_time = frame.time
    frame.starting = frame.jumps > 0 and bus.begun > 0 and bus.waking_left > 0
    if frame.gap > ASLEEP and not bus.unsettled and _may_wake(message):
        _wake(bus)
    if frame.blur and _may_stall(message, frame):
        _stall(bus, frame)


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    high = frames[1]
    high.stalled = high.backlog = high.blur > 0 and _may_stall(tables.messages[high.message], high)


def widen(tables: Tables, bounds: Bounds) -> None:
    """A frame may be in a waking near a message that may have slept, or in a start near one."""
    frames, reach = bounds.frames, bounds.reach
    known = bounds.tracked & frames.timed
    shift = np.maximum(reach.latest, -reach.earliest)
    near, early = np.zeros((2, len(frames)), bool)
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
        early[rows[places]] = _may_be_starting(frames.time[rows[places]], slack)
        if len(woken) >= WAKING_MESSAGES:
            forward = np.zeros(len(rows), np.int64)  # on the clock of the tracked frames alone
            forward[places] = steady_clock(frames.time[rows[places]])
            forward = np.maximum.accumulate(forward)
            begun = np.searchsorted(clock[woken], clock + slack, "right")
            near[rows] = (begun >= WAKING_MESSAGES) & (
                forward - forward[woken[begun - 1]] <= WAKING + slack
            )
    bounds.open("waking", near)
    bounds.open("starting", early)


def _may_be_starting(time: np.ndarray, slack: int) -> np.ndarray:
    """Of one channel's tracked frames."""
    begins, clock = np.abs(np.diff(time, prepend=time[0])) + slack > DORMANT, steady_clock(time)
    return np.asarray(
        clock - np.maximum.accumulate(np.where(begins, clock, clock[0])) <= STARTING + slack
    )


# Of those that hold, the last names the incident.
_EXCUSES = {
    "starting": _NEW_STATE,
    "backlog": _TIMING | {"crowding": _ANY},
    "stalled": _TIMING,
    "waking": _TIMING | _NEW_STATE | dict.fromkeys(_START_UP, _ANY),
}
_SENTENCES = {
    "waking": "came while other ECUs were starting up",
    "starting": "came just after the traffic began, and may hold start-up values",
    **dict.fromkeys(("stalled", "backlog"), "may have been held up by the logger"),
}


def describe(seen: Sighting) -> list[str]:
    """Only of an excuse that covers all that is wrong with the frame."""
    if not (seen.frame.waking or seen.frame.stalled or seen.frame.starting):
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
        "starting": "bytes jump on a bus that has only just begun",
        "backlog": "several IDs at once are early, under a logger that batches",
        "stalled": "a logger that batches may be catching up",
        "waking": "several ECUs are starting up",
    },
    excuses=_EXCUSES,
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
            "woken": Slot(WAKING_MESSAGES),
            "begun": Slot(1),  # `waking_left` is that of the bus's own start
            # The messages in this stall: a bit for each, modulo 32, and how many bits are set.
            "held_up": Slot(0xFFFFFFFF),
            "held_count": Slot(32),
        }
    },
    screen=screen,
    measure=measure,
    bound=bound,
    widen=widen,
    describe=describe,
    c_bytes=720,
)
