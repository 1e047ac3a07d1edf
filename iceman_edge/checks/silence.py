"""Notices a cyclic message that is missing while the rest of its bus runs.

A message's absence counts only while enough others run, its quorum. So a bus that sleeps, a flood
or a gap in the log raises nothing, and yet excuses no message that stays away afterwards.

Messages that training saw off while their bus ran are switched. When half of them stop together,
the key has been turned, and whatever stops with them is at level 3. So is what stops with most of
its bus while a few go on, unless training saw that: it may be sleep, or the loss of one large ECU.
So is a slow message under a logger that is losing frames in great numbers. Each rests, and turns
urgent if it does not come back with the others.
"""

import numpy as np

from iceman_edge.checks.check import (
    NEVER,
    NO_MESSAGE,
    Check,
    Column,
    Frame,
    Slot,
    State,
    Tables,
    observed,
)
from iceman_edge.checks.circumstances import BATCHED_PERIOD
from iceman_edge.checks.history import LEAST_CYCLES, LOG_GAP, elapsed
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Bus, duration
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
UNHEARD, HEARD, JUST_HEARD, SILENT, FILTERED, RESTING = range(6)
STOPPED, RETURNED, CLOCK_JUMPED, SWITCHED_OFF, DESERTED, OVERLOOKED = range(6)
LOSSY = 500_000  # the lag of a logger that may lose several frames of one ID in a row
KEY_OFF_SPREAD = 5 * SECOND  # Other ECUs follow the switched messages within this, either way.
KEY_ON = 0xFFFF  # `key` while they run. It then counts down, in the units of absence.
AWAKE = KEY_OFF_SPREAD >> ABSENCE_SHIFT  # `awake` counts up to this while two messages run

_SHORTEST_LIMIT, _LONGEST_EXTENSION, _MAX_LIMIT = 2 * SECOND, 20 * SECOND, 300 * SECOND
_LEAST_BEATS, _BEAT_LIMIT = 32, 2_500_000
_LEAST_SWITCHED, _LONG_RUN = 4, 300 * SECOND
_EIGHTHS = (4, 6, 7)  # Quorums to choose from, of the messages that usually run.
_FEW = 1  # eighth of them


def learn(tables: Draft, traffic: Traffic) -> None:
    """Each capture is laid on a grid of checks, with its gaps closed."""
    messages, frames = tables.messages, traffic.frames
    steps = np.minimum(np.abs(np.diff(frames.time, prepend=frames.time[0])), LOG_GAP)
    cells = np.cumsum(steps) // CHECK_EVERY
    for channel in range(len(tables.channels)):
        stretches = np.flatnonzero(traffic.timed & (frames.channel[traffic.starts[:-1]] == channel))
        own = np.flatnonzero((messages["channel"] == channel) & (messages["gaps"] >= LEAST_CYCLES))
        if not len(stretches):
            continue
        firsts, lasts = cells[traffic.starts[stretches]], cells[traffic.starts[stretches + 1] - 1]
        sizes = lasts - firsts + 1
        offsets = np.zeros(len(traffic.timed), np.int64)
        offsets[stretches] = np.cumsum(sizes) - sizes - firsts
        begins = np.repeat(np.cumsum(sizes) - sizes, sizes)  # of each cell's stretch
        heard = {m: _cells_of(traffic, int(m), cells, offsets) for m in own}
        running = np.zeros(len(begins), np.int64)
        for m in own[messages["cyclic"][own] > 0]:
            last = _last_heard(heard[m], len(begins))
            away = (np.arange(len(begins)) - last) * CHECK_EVERY
            running += (last >= begins) & (away <= RUNNING_MARGIN + messages["period"][m])
        usual = int(np.quantile(running, 0.75, method="higher"))
        usual = max(usual, int(messages["usually_running"][own].max(initial=0)))  # in an update
        for m in own:
            messages["usually_running"][m] = usual
            last = _last_heard(heard[m], len(begins))
            for eighths in (_FEW, *_EIGHTHS):
                counted = np.append(0, np.cumsum(running > _quorum(usual, eighths)))
                absence = (counted[1:] - counted[np.maximum(last + 1, begins)]) * CHECK_EVERY
                messages[f"absence_{eighths}"][m] = _longest(absence[last >= begins])
                if eighths != _FEW:
                    messages[f"delay_{eighths}"][m] = _longest(absence[last < begins])


def _longest(absences: np.ndarray) -> int:
    return int(min(absences.max(initial=0), NEVER))


def _cells_of(traffic: Traffic, message: int, cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    sent = traffic.messages[message]
    heard = (cells[sent.rows] + offsets[sent.stretch])[traffic.timed[sent.stretch]]
    return heard[np.diff(heard, prepend=-1) != 0]


def _last_heard(heard: np.ndarray, count: int) -> np.ndarray:
    last = np.full(count, -1)
    last[heard] = heard
    return np.maximum.accumulate(last)


def _quorum(usually_running: np.ndarray | int, eighths: np.ndarray | int) -> np.ndarray:
    """Of the others: a message that is missing does not run."""
    return np.maximum(np.subtract(usually_running, 1), 0) * eighths // 8


def derive(tables: Tables) -> None:
    """The lowest quorum under which a message never came near its limit; else a longer limit."""
    messages = tables.messages
    limit = np.maximum(_SHORTEST_LIMIT, 5 * messages["period"].astype(np.int64))
    absences, delays = (
        2 * np.array([messages[f"{name}_{eighths}"] for eighths in _EIGHTHS], np.int64)
        for name in ("absence", "delay")
    )
    rung = np.minimum((absences > limit).sum(axis=0), len(_EIGHTHS) - 1)
    off = np.maximum(absences[0], delays[0])
    absence, delay = np.choose(rung, absences), np.choose(rung, delays)
    # One that may start late is missed once it has started, if it was seen to keep going.
    lasted = messages["gaps"].astype(np.int64) * messages["period"] > _LONG_RUN
    lasted &= absence <= limit
    steady = np.maximum(absence, delay * ~lasted) <= np.maximum(limit, _LONGEST_EXTENSION)
    _find_switched(tables, off > 2 * limit)
    # One without a period is watched if it has a heartbeat beside what it sends on change.
    beats = (messages["gaps"] >= _LEAST_BEATS) & (off <= _BEAT_LIMIT)
    steady &= np.where(messages["cyclic"], messages["gaps"] >= LEAST_CYCLES, beats)
    messages["silence"] = limit = np.maximum(limit, absence) * steady
    messages["quorum"] = _quorum(messages["usually_running"], np.take(_EIGHTHS, rung))
    messages["starts_with_bus"] = (limit > 0) & (delay <= limit)
    messages["outlasts"] = (limit > 0) & (rung == 0) & (messages[f"absence_{_FEW}"] <= limit // 2)


def _find_switched(tables: Tables, were_off: np.ndarray) -> None:
    """The cyclic messages that were off while most of their bus ran, if there are several."""
    messages = tables.messages
    were_off &= (messages["cyclic"] > 0) & (messages["gaps"] >= LEAST_CYCLES)
    counts = np.bincount(messages["channel"][were_off], minlength=len(tables.channels))
    counts *= counts >= _LEAST_SWITCHED
    messages["switched"] = were_off & (counts[messages["channel"]] > 0)
    tables.channels["switched_on"] = np.maximum(
        counts - np.maximum(counts // 2, _LEAST_SWITCHED), 0
    ) + (counts > 0)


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
    """Whether it has been away for too long. One that rests has longer to come back."""
    resting = past.watch == RESTING
    key_is_off = resting and channel.switched_on > 0 and bus.key < KEY_ON
    if bus.passed > BUS_PAUSE or bus.running <= message.quorum or key_is_off:
        past.absence = max(past.absence - (bus.passed >> ABSENCE_SHIFT), 0)
        return False
    past.absence += min(bus.passed, LOG_GAP) >> ABSENCE_SHIFT
    return past.absence << ABSENCE_SHIFT > message.silence + KEY_OFF_SPREAD * resting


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
        if past.watch == SILENT or (past.watch != HEARD and not message.starts_with_bus):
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
        past.watch, past.absence = (SILENT, past.absence) if kind == STOPPED else (RESTING, 0)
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
        if past.watch == SILENT or past.watch == RESTING:
            noted = _note(events, noted, RETURNED, row, frame.message, frame.time)
        past.watch = JUST_HEARD
    return noted


def rearm(state: State) -> None:
    """Have each message that is still silent reported again."""
    state.messages["watch"][np.isin(state.messages["watch"], (SILENT, RESTING))] = HEARD


def reason(bus: Bus, index: int, pause: int) -> str:
    message = bus.tables.messages[index]
    usual = (
        f"expected every {duration(message['period'])}"
        if message["cyclic"]
        else "which is unlike it"
    )
    return f"{bus.subject(index)} sent nothing for {duration(pause)}, {usual}"


def why_off(tables: Tables) -> np.ndarray:
    messages = tables.messages
    cases = [messages["silence"] > 0, messages["cyclic"] == 0, messages["gaps"] < LEAST_CYCLES]
    return np.select(cases, ["", "it is not cyclic", "too few frames"], "it comes and goes")


CHECK = Check(
    "silence",
    version=2,
    columns={
        "messages": {
            "usually_running": observed(np.maximum),  # cyclic messages of its channel
            # Under each quorum: the longest that it was away, and that it took to start.
            **{
                f"{n}_{eighths}": observed(np.maximum)
                for n in ("absence", "delay")
                for eighths in _EIGHTHS
            },
            f"absence_{_FEW}": observed(np.maximum),
            "silence": Column(_MAX_LIMIT),  # a longer absence is an incident; 0 if it may stop
            "quorum": Column(0xFFFF),  # absence counts while more messages than this run
            "starts_with_bus": Column(1),  # if not, it is missed only once it has been heard
            "outlasts": Column(1),  # it is missed even while only a few others run
            "switched": Column(1, rare=True),  # it goes off with the key
        },
        "channels": {"switched_on": Column(0xFFFF, rare=True)},  # so many run while the key is on
    },
    state={
        "messages": {"watch": Slot(RESTING), "absence": Slot(0xFFFF)},
        "channels": {
            "last_time": Slot(0xFFFFFFFF),
            "checked_time": Slot(0xFFFFFFFF),
            "running": Slot(0xFFFF),
            "key": Slot(KEY_ON),
            "awake": Slot(AWAKE),
            # Of the check under way: its next message, and how many before that one run.
            "cursor": Slot(0xFFFF),
            "counted": Slot(0xFFFF),
            "switched": Slot(0xFFFF),
            "passed": Slot(0xFFFFFFFF),
            "sliced_time": Slot(0xFFFFFFFF),
        },
    },
    learn=learn,
    derive=derive,
    is_valid=lambda tables: tables.messages["starts_with_bus"] <= tables.messages["silence"],
    why_off=why_off,
    c_bytes=1050,
)
