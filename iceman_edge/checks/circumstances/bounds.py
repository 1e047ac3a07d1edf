"""Which frames an attacker may bring under a circumstance."""

import numpy as np

from iceman_edge.checks.acceptance import MANY_SURPRISES
from iceman_edge.checks.check import Payloads, Readings, States, Tables
from iceman_edge.checks.circumstances.steps import (
    ASLEEP,
    BREAK,
    CHANGE_SPREAD,
    CHANGING,
    CHANGING_MESSAGES,
    DORMANT,
    SETTLED,
    WAKING,
    WAKING_MESSAGES,
    WAKING_PERIOD,
    may_stall,
)
from iceman_edge.checks.history import REORDERING
from iceman_edge.checks.reordering import steady_clock
from iceman_edge.checks.widening import Bounds
from iceman_edge.jit import inner


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    high = frames[1]
    high.stalled = high.backlog = high.blur > 0 and may_stall(tables.messages[high.message], high)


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
