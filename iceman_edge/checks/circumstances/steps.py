"""Recognises each circumstance frame by frame, and runs down its timers."""

import numpy as np

from iceman_edge.checks.acceptance import MANY_SURPRISES
from iceman_edge.checks.check import Frame, Payload, State, Tables
from iceman_edge.checks.history import REORDERING, elapsed, is_overdue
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
CHANGING = 1_500_000  # how long that takes
CHANGE_REST = 3_500_000  # before the next change is believed

NO_TIME, RUNNING_DOWN, RUN_OUT = range(3)  # values of `timers`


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
def may_stall(message: np.record, frame: Frame) -> bool:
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
    # After lost frames, bytes jump without any change of state.
    in_turn = not frame.early and (not message.cyclic or not is_overdue(message, frame.gap))
    if 0 < frame.unseen_bytes < MANY_SURPRISES and in_turn:
        _note_surprise(bus, frame)
    if frame.gap > ASLEEP and not bus.unsettled and _may_wake(message):
        _wake(bus)
    if not frame.blur:
        bus.lag = 0
    elif message.cyclic and message.period <= BATCHED_PERIOD and frame.gap <= BREAK:
        _follow_lag(bus, tables.channels[frame.channel].lag_weight, message.period, frame.gap)
    if frame.blur and may_stall(message, frame):
        _stall(bus, frame)
