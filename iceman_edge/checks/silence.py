"""Notices a cyclic message that stops while the rest of its bus goes on.

A message is watched from its first frame, so start-up raises nothing. When a whole channel pauses,
or most of it falls quiet together, that is a gap in the log or a bus going to sleep, and those
messages are not watched again until they return.
"""

from typing import NamedTuple

import numpy as np

from iceman_edge.frames import MAX_CHANNELS
from iceman_edge.jit import inline
from iceman_edge.profile.tables import NO_MESSAGE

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


def forget(watch: Watch) -> None:
    """After a blind spell. A message that had stopped before it is still missed."""
    watch.status[watch.status == WATCHED] = UNWATCHED
    watch.clocks[:] = 0


@inline
def _note(events: np.ndarray, noted: int, kind: int, row: int, index: int, time: int) -> int:
    events[noted, 0], events[noted, 1], events[noted, 2], events[noted, 3] = kind, row, index, time
    return noted + 1


@inline
def _asleep(messages: np.ndarray, watch: Watch, channel: int, now: int) -> bool:
    watched = quiet = 0
    for m in range(len(messages)):
        if messages[m].channel == channel and watch.status[m] == WATCHED:
            watched += 1
            quiet += now - watch.heard[m] > messages[m].silence >> 2
    return 2 * quiet > watched and quiet > 1


@inline
def listen(
    messages: np.ndarray,
    watch: Watch,
    index: int,
    channel: int,
    now: int,
    row: int,
    events: np.ndarray,
    noted: int,
) -> int:
    """Take one frame. Events follow the first `noted` rows of `events`; the new count is returned.

    An event is its kind, this frame's `row`, the message, and when that was last heard.
    """
    last = watch.clocks[channel, 1]
    paused = abs(now - last) > LOG_GAP
    if paused and now < last and watch.clocks[channel, 0]:
        noted = _note(events, noted, CLOCK_JUMPED, row, NO_MESSAGE, last)
    if paused or now - watch.clocks[channel, 2] >= CHECK_EVERY:
        watch.clocks[channel, 2], asleep = now, _asleep(messages, watch, channel, now)
        for m in range(len(messages)):
            if messages[m].channel == channel and watch.status[m] == WATCHED:
                pause = now - watch.heard[m]
                if paused or (asleep and pause > messages[m].silence >> 2):
                    watch.status[m] = UNWATCHED
                elif pause > messages[m].silence:
                    watch.status[m] = SILENT
                    noted = _note(events, noted, STOPPED, row, m, watch.heard[m])
    watch.clocks[channel, 0], watch.clocks[channel, 1] = 1, now
    if index != NO_MESSAGE and messages[index].silence:
        if watch.status[index] == SILENT:
            noted = _note(events, noted, RETURNED, row, index, watch.heard[index])
        watch.status[index], watch.heard[index] = WATCHED, now
    return noted
