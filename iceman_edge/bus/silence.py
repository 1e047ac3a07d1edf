"""Notices a cyclic message that stops while the rest of its bus goes on.

A message is watched from its first frame, so start-up raises nothing. When a whole channel pauses,
or most of it falls quiet together, that is a gap in the log or a bus going to sleep, and those
messages are not watched again until they return.
"""

from typing import NamedTuple

import numpy as np

from iceman_edge.bus.tables import NO_MESSAGE
from iceman_edge.frames import MAX_CHANNELS
from iceman_edge.jit import inline, kernel

LOG_GAP = 500_000
CHECK_EVERY = 100_000
UNWATCHED, WATCHED, SILENT = range(3)
STOPPED, RETURNED, CLOCK_JUMPED = range(3)


class Watch(NamedTuple):
    status: np.ndarray  # per message
    heard: np.ndarray  # per message: the time of its last frame
    clocks: np.ndarray  # per channel: whether it has begun, its last frame and its last check


def new_watch(messages: np.ndarray) -> Watch:
    status, heard = np.zeros((2, len(messages)), np.int64)
    return Watch(status, heard, np.zeros((MAX_CHANNELS, 3), np.int64))


@inline
def _check(
    messages: np.ndarray, watch: Watch, channel: int, now: int, paused: bool, row: int, events: list
) -> None:
    watched = quiet = 0
    for m in range(len(messages)):
        if messages[m].channel == channel and watch.status[m] == WATCHED:
            watched += 1
            quiet += now - watch.heard[m] > messages[m].silence >> 2
    asleep = 2 * quiet > watched and quiet > 1
    for m in range(len(messages)):
        if messages[m].channel == channel and watch.status[m] == WATCHED:
            pause = now - watch.heard[m]
            if paused or (asleep and pause > messages[m].silence >> 2):
                watch.status[m] = UNWATCHED
            elif pause > messages[m].silence:
                watch.status[m] = SILENT
                events.append((STOPPED, row, m, watch.heard[m]))


@kernel
def listen(
    messages: np.ndarray, watch: Watch, indices: np.ndarray, channel: np.ndarray, time: np.ndarray
) -> list[tuple[int, int, int, int]]:
    """Events as (kind, the frame that showed it, the message, when it was last heard)."""
    events = [(0, 0, 0, 0) for _ in range(0)]
    for i in range(len(indices)):
        now, c, m = time[i], channel[i], np.int64(indices[i])
        begun, last, checked = watch.clocks[c, 0], watch.clocks[c, 1], watch.clocks[c, 2]
        paused = abs(now - last) > LOG_GAP
        if begun and paused and now < last:
            events.append((CLOCK_JUMPED, i, NO_MESSAGE, last))
        if paused or now - checked >= CHECK_EVERY:
            _check(messages, watch, c, now, paused, i, events)
            watch.clocks[c, 2] = now
        watch.clocks[c, 0], watch.clocks[c, 1] = 1, now
        if m != NO_MESSAGE and messages[m].silence:
            if watch.status[m] == SILENT:
                events.append((RETURNED, i, m, watch.heard[m]))
            watch.status[m], watch.heard[m] = WATCHED, now
    return events
