"""Where an attacker's changes can reach the features of diagnostic frames."""

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import Tables
from iceman_edge.checks.diagnostics import addresses as a
from iceman_edge.checks.diagnostics.learning import is_standard
from iceman_edge.checks.diagnostics.transport import FIRST_FRAME
from iceman_edge.checks.widening import Bounds
from iceman_edge.frames import CLASSIC_BYTES, EXTENDED


def widen(tables: Tables, bounds: Bounds) -> None:
    """Which frames can pass for a tester's is what matters, since that lowers their level."""
    frames, low, high = bounds.frames, bounds.reach.low, bounds.reach.high
    extended, unknown = frames.flags & EXTENDED > 0, bounds.indices < 0
    standard = unknown & is_standard(frames.id, extended)
    makers = unknown & ~extended & ~standard & (frames.id >= a.FIRST_MAKER_ID)
    mine = standard | makers | (~unknown & (tables.messages["role"][bounds.indices] > 0))
    # A payload's type is surely in its first byte, unless that can be an address.
    ends = (high[:, 0], np.clip(a.TESTER_ADDRESS, low[:, 0], high[:, 0]))
    plain = makers & (bounds.low["unknown_id"] > 0)
    for first_byte in ends:
        plain &= ~a.is_addressed.py_func(frames.id, first_byte)  # type: ignore[attr-defined]
    garbled = plain & (low[:, 0] >= a.FIRST_UNUSED_TYPE)
    padded = (frames.length == CLASSIC_BYTES) & (low[:, 0] >> 4 <= FIRST_FRAME)
    padded &= (low[:, 6] <= high[:, 7]) & (low[:, 7] <= high[:, 6])
    bounds.open("tester", mine & ~garbled & ~(plain & ~padded & amid_garble(bounds, garbled)))
    bounds.open("command", mine)
    bounds.open("misuse", mine)


def amid_garble(bounds: Bounds, garbled: np.ndarray) -> np.ndarray:
    """The frames that surely come while one of the `garbled` keeps the timer running."""
    frames, reach = bounds.frames, bounds.reach
    amid, places = np.zeros(len(frames), np.bool_), np.arange(len(frames))
    play = int(reach.latest.max(initial=0) - reach.earliest.min(initial=0)) * frames.timed
    steps = np.diff(frames.time, prepend=frames.time[:1])
    way = np.cumsum(np.abs(steps)) if frames.timed else places * s.UNTIMED_TICKS << s.TICK_SHIFT
    clock = np.cumsum(np.maximum(steps, 0))
    for channel in np.unique(frames.channel[garbled]):
        own = np.flatnonzero(garbled & (frames.channel == channel))
        before = np.searchsorted(clock[own], clock - play) if play else np.searchsorted(own, places)
        near = way - way[own[before - 1]] + play < s.NOISE_TICKS - 2 << s.TICK_SHIFT
        amid |= (frames.channel == channel) & (before > 0) & near
    return amid
