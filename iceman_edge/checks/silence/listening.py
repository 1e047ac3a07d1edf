"""Counts each message's absence as frames come, and notes when one stops or returns."""

import numpy as np

from iceman_edge.checks.check import NEVER, NO_MESSAGE, Frame, State, Tables
from iceman_edge.checks.circumstances.steps import BATCHED_PERIOD
from iceman_edge.checks.history import LOG_GAP, elapsed
from iceman_edge.frames import SECOND
from iceman_edge.jit import inline, inner

ABSENCE_SHIFT = 13  # absence counts in units of about 8 ms
CHECK_EVERY = 12 << ABSENCE_SHIFT
HALF_CHECK = 6  # On average, a message that was just heard has been away for so long.
RUNNING_MARGIN = 500_000  # a message runs until it is this much overdue
BUS_PAUSE = 2 * SECOND  # a channel that carries nothing for longer does not run at all
# A check is spread over the frames that follow, so that no tick of the firmware is long. One slice
# takes so many messages, or a quarter of them all, and a report counts as so many more.
SLICE, REPORT_WORK = 48, 2
# One that is RESTING stopped with others, and may wait for them. One that is LOST may not.
UNHEARD, HEARD, JUST_HEARD, SILENT, FILTERED, RESTING, LOST = range(7)
STOPPED, RETURNED, CLOCK_JUMPED, SWITCHED_OFF, DESERTED, OVERLOOKED = range(6)
LOSSY = 500_000  # the lag of a logger that may lose several frames of one ID in a row
KEY_OFF_SPREAD = 5 * SECOND  # Other ECUs follow the switched messages within this, either way.
KEY_ON = 0xFFFF  # `key` while they run. It then counts down, in the units of absence.
AWAKE = KEY_OFF_SPREAD >> ABSENCE_SHIFT  # `awake` counts up to this while two messages run


@inline
def _note(events: np.ndarray, noted: int, kind: int, row: int, index: int, time: int) -> int:
    events[noted, 0], events[noted, 1], events[noted, 2], events[noted, 3] = kind, row, index, time
    return noted + 1


@inline
def _is_key_off(bus: np.record, message: np.record, watch: int, away: int) -> bool:
    """Whether a message stopped when the switched ones did. A log may also begin without them."""
    if watch == UNHEARD:
        return message.switched > 0 and bus.key < KEY_ON
    return (
        0 < bus.key < KEY_ON and abs(away - (KEY_ON - bus.key << ABSENCE_SHIFT)) <= KEY_OFF_SPREAD
    )


@inline
def _count_absence(channel: np.record, bus: np.record, message: np.record, past: np.record) -> bool:
    """Whether it has been away for too long. One at level 3 has longer to come back."""
    key_is_off = past.watch == RESTING and channel.switched_on > 0 and bus.key < KEY_ON
    if bus.passed > BUS_PAUSE or bus.running <= message.quorum or key_is_off:
        past.absence = max(past.absence - (bus.passed >> ABSENCE_SHIFT), 0)
        return False
    past.absence += min(bus.passed, LOG_GAP) >> ABSENCE_SHIFT
    return past.absence << ABSENCE_SHIFT > message.silence + KEY_OFF_SPREAD * (
        past.watch >= RESTING
    )


@inline
def _is_deserter(bus: np.record, message: np.record, away: int) -> bool:
    """Whether it has long been away from a bus on which a few others have run all the while."""
    few = message.quorum >> 2 < bus.running <= message.quorum
    awake = bus.awake == AWAKE and bus.passed <= BUS_PAUSE
    return message.outlasts > 0 and few and awake and away > message.silence + KEY_OFF_SPREAD


@inner
def _check(
    tables: Tables, state: State, channel: int, row: int, events: np.ndarray, noted: int
) -> int:
    """The next slice of a check, or the first."""
    bus, count = state.channels[channel], len(tables.messages)
    if not bus.cursor:
        bus.passed = abs(elapsed(bus.checked_time, bus.last_time))
        bus.checked_time, bus.counted, bus.switched = bus.last_time, 0, 0
    passed, running, end = bus.passed, bus.counted, bus.cursor + max(SLICE, count >> 2)
    switched = bus.switched
    while bus.cursor < min(end, count):
        m, bus.cursor = bus.cursor, bus.cursor + 1
        message, past = tables.messages[m], state.messages[m]
        if message.channel != channel or not (message.cyclic or message.silence):
            continue
        if past.watch == FILTERED or past.watch == JUST_HEARD:
            running, switched = running + message.cyclic, switched + message.switched
            if past.watch == JUST_HEARD:
                past.watch, past.absence = HEARD, HALF_CHECK
            continue
        away = abs(elapsed(past.time, bus.last_time)) if past.seen else NEVER
        if away <= min(passed, BUS_PAUSE) + RUNNING_MARGIN + message.period:
            running, switched = running + message.cyclic, switched + message.switched
        started = past.watch == HEARD or past.watch == LOST
        if past.watch == SILENT or not (started or message.starts_with_bus):
            continue
        if _count_absence(tables.channels[channel], bus, message, past):
            kind = SWITCHED_OFF if _is_key_off(bus, message, past.watch, away) else STOPPED
            slow = message.period > BATCHED_PERIOD or not message.cyclic
            if kind == STOPPED and past.watch == HEARD and slow and bus.lag >= LOSSY:
                kind = OVERLOOKED
        elif past.watch == HEARD and _is_deserter(bus, message, away):
            kind = DESERTED
        else:
            continue
        heard = bus.last_time - (away if away < 1 << 30 else past.absence << ABSENCE_SHIFT)
        excused = LOST if kind == OVERLOOKED else RESTING
        past.watch, past.absence = (SILENT, past.absence) if kind == STOPPED else (excused, 0)
        noted, end = _note(events, noted, kind, row, m, heard), end - REPORT_WORK
    bus.counted, bus.switched, bus.sliced_time = running, switched, bus.last_time
    if bus.cursor == count:
        is_on = 0 < tables.channels[channel].switched_on <= switched
        bus.key = KEY_ON if is_on else max(bus.key - (passed >> ABSENCE_SHIFT), 0)
        awake = running > 1 and passed <= BUS_PAUSE
        bus.awake = min(bus.awake + (passed >> ABSENCE_SHIFT), AWAKE) * awake
        bus.cursor, bus.running = 0, running
    return noted


@inner
def listen(
    tables: Tables, state: State, frame: Frame, row: int, events: np.ndarray, noted: int
) -> int:
    """Take a timed frame that was screened, but not yet followed.

    Events follow the first `noted` rows of `events`, and their new count is returned. An event is
    its kind, this frame's `row`, the message, and when that was last heard.
    """
    bus = state.channels[frame.channel]
    due = bus.cursor > 0 or abs(elapsed(bus.checked_time, bus.last_time)) >= CHECK_EVERY
    if due and elapsed(bus.sliced_time, bus.last_time):
        noted = _check(tables, state, frame.channel, row, events, noted)
    if frame.time < bus.last_time - LOG_GAP:
        noted = _note(events, noted, CLOCK_JUMPED, row, NO_MESSAGE, bus.last_time)
    bus.last_time = frame.time
    # Only data of a normal length counts as a sign of life.
    if frame.tracked and tables.messages[frame.message].silence:
        past = state.messages[frame.message]
        if past.watch == SILENT or past.watch >= RESTING:
            noted = _note(events, noted, RETURNED, row, frame.message, frame.time)
        past.watch = JUST_HEARD
    return noted


def rearm(state: State) -> None:
    """Have each message that is still silent reported again."""
    state.messages["watch"][np.isin(state.messages["watch"], (SILENT, RESTING, LOST))] = HEARD
