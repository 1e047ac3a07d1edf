"""Notices a cyclic message that stops while the rest of its bus goes on.

A message is watched from its first frame, so start-up raises nothing. When a whole channel pauses,
or most of it falls quiet together, that is a gap in the log or a bus going to sleep, and those
messages are not watched again until they return.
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
from iceman_edge.checks.history import LEAST_CYCLES, runs_of
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Bus, duration
from iceman_edge.frames import SECOND
from iceman_edge.jit import inline

LOG_GAP = 500_000
CHECK_EVERY = 100_000
UNWATCHED, WATCHED, SILENT = range(3)
STOPPED, RETURNED, CLOCK_JUMPED = range(3)
_SHORTEST_LIMIT = 2 * SECOND


def learn(tables: Draft, traffic: Traffic) -> None:
    time, firsts = traffic.frames.time, traffic.starts[:-1]
    spans = (np.maximum.reduceat(time, firsts) - np.minimum.reduceat(time, firsts)) * traffic.timed
    channels = traffic.frames.channel[firsts]
    for message, sent in zip(tables.messages, traffic.messages, strict=True):
        absences, longest = spans * (channels == message["channel"]), 0
        for stretch, times in runs_of(sent, traffic.timed).items():
            absences[stretch] -= np.ptp(times)
            longest = max(longest, 2 * np.diff(times).max(initial=0))
        message["absence"] = min(max(longest, absences.max()), NEVER)


def derive(tables: Tables) -> None:
    messages = tables.messages
    limit = np.maximum(_SHORTEST_LIMIT, 5 * messages["period"])
    steady = (messages["gaps"] >= LEAST_CYCLES) & (messages["absence"] <= limit)
    messages["silence"] = limit * messages["cyclic"] * steady


@inline
def _note(events: np.ndarray, noted: int, kind: int, row: int, index: int, time: int) -> int:
    events[noted, 0], events[noted, 1], events[noted, 2], events[noted, 3] = kind, row, index, time
    return noted + 1


@inline
def _asleep(messages: np.ndarray, pasts: np.ndarray, channel: int, now: int) -> bool:
    watched = quiet = 0
    for m in range(len(messages)):
        if messages[m].channel == channel and pasts[m].watch == WATCHED:
            watched += 1
            quiet += now - pasts[m].time > messages[m].silence >> 2
    return 2 * quiet > watched and quiet > 1


@inline
def listen(
    tables: Tables, state: State, frame: Frame, row: int, events: np.ndarray, noted: int
) -> int:
    """Take a timed frame. Events follow the first `noted` rows of `events`; returns the count.

    An event is its kind, this frame's `row`, the message, and when that was last heard.
    """
    messages, pasts, bus = tables.messages, state.messages, state.channels[frame.channel]
    now, index = frame.time, frame.message
    paused = abs(now - bus.last_time) > LOG_GAP
    if paused and now < bus.last_time:
        noted = _note(events, noted, CLOCK_JUMPED, row, NO_MESSAGE, bus.last_time)
    if paused or now - bus.checked_time >= CHECK_EVERY:
        bus.checked_time, asleep = now, _asleep(messages, pasts, frame.channel, now)
        for m in range(len(messages)):
            if messages[m].channel == frame.channel and pasts[m].watch == WATCHED:
                pause = now - pasts[m].time
                if paused or (asleep and pause > messages[m].silence >> 2):
                    pasts[m].watch = UNWATCHED
                elif pause > messages[m].silence:
                    pasts[m].watch = SILENT
                    noted = _note(events, noted, STOPPED, row, m, pasts[m].time)
    bus.last_time = now
    # Only data of a normal length counts as a sign of life.
    if frame.tracked and messages[index].silence:
        if pasts[index].watch == SILENT:
            noted = _note(events, noted, RETURNED, row, index, now)
        pasts[index].watch = WATCHED
    return noted


def reason(bus: Bus, index: int, pause: int) -> str:
    period = duration(bus.tables.messages["period"][index])
    return f"{bus.subject(index)} sent nothing for {duration(pause)}, expected every {period}"


def why_off(tables: Tables) -> np.ndarray:
    messages = tables.messages
    cases = [messages["silence"] > 0, messages["cyclic"] == 0, messages["gaps"] < LEAST_CYCLES]
    return np.select(cases, ["", "it is not cyclic", "too few frames"], "it comes and goes")


CHECK = Check(
    "silence",
    version=1,
    columns={
        "messages": {
            "absence": observed(np.maximum),  # from a stretch, or twice its longest pause
            "silence": Column(NEVER),  # a longer pause is an incident; 0 if the message may stop
        }
    },
    state={
        "messages": {"watch": Slot(SILENT)},
        "channels": {
            "last_time": Slot(0xFFFFFFFF, reset=True),
            "checked_time": Slot(0xFFFFFFFF),
            "active": Slot(1),
            "paused": Slot(1),
        },
    },
    learn=learn,
    derive=derive,
    why_off=why_off,
    c_bytes=700,
)
