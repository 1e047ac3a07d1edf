"""The schedule's rules. Each is monotone, or piecewise so, and serves values and intervals.

A `lead` is how long before its due time a frame came.
"""

import numpy as np

from iceman_edge.checks.acceptance import EXCUSED, SURPLUS, UNEXCUSED
from iceman_edge.checks.check import MOST
from iceman_edge.checks.history import SLOW_PERIOD, is_overdue, is_spaced
from iceman_edge.jit import inline

MAX_ALLOWANCE = MAX_ODD_LIMIT = 255 - MOST
# Marks of a frame: beyond the tolerance; the third within one cycle; it moved the schedule on;
# it changed nothing, which is noted only for messages that may be sent on change.
TOO_SOON, PACKED, TOOK_SLOT, UNCHANGED = 1, 2, 4, 8
ODD_BYTES = 2  # A button that was never pressed in training gives one unseen byte.


@inline
def trailing_lead(message: np.record, lead: int, gap: int, marks: int, crowd: int) -> int:
    """Under attack, a late frame leaves no slack for another one that comes on its heels."""
    trails = marks & TOOK_SLOT and crowd > message.allowance and not is_spaced(message, gap)
    return max(lead, message.period - gap) if trails else lead


@inline
def is_hurried(message: np.record, too_soon: int, packed: int, overdue: int) -> bool:
    """A third frame in one cycle is too many whatever the schedule, unless it is catching up."""
    return too_soon > 0 or (packed > 0 and message.cyclic > 0 and overdue == 0)


@inline
def next_overdue(message: np.record, overdue: int, gap: int) -> int:
    if is_overdue(message, gap):
        return max(overdue, min(gap >> (message.unit_shift + 4), 255))
    return 0 if is_spaced(message, gap) else max(overdue - 1, 0)


@inline
def is_crammed(message: np.record, gap: int, blur: int, marks: int) -> bool:
    """Whether a frame is closer to the last than any sender's. Blur explains only one in a row."""
    return gap + (0 if marks & TOO_SOON else blur) < message.spacing


@inline
def is_surplus(message: np.record, hurried: int, crammed: bool, odd_frames: int) -> bool:
    return hurried > 0 and (crammed or odd_frames >= message.odd_limit)


@inline
def early(message: np.record, lead: int, surplus: bool, crowd: int) -> int:
    if not surplus or lead <= message.tolerance or crowd < message.allowance:
        return 0
    return min(((lead - message.tolerance) >> message.unit_shift) + 1, MOST)


@inline
def ahead(message: np.record, lead: int) -> int:
    if lead <= message.jitter:
        return 0
    return EXCUSED if message.odd_limit or message.allowance else UNEXCUSED


@inline
def crowding(message: np.record, crowd: int, pauses: int) -> int:
    """`pauses` is the last two, in units. A frame that had its cycle to itself is in no crowd."""
    alone = message.cyclic and pauses >= 3 * message.period >> (message.unit_shift + 1)
    return 0 if alone else max(crowd - message.allowance, 0)


@inline
def drained(message: np.record, crowd: int, gap: int) -> int:
    """About every period takes 1 away."""
    return max(crowd - (gap >> (message.unit_shift + 4)), 0)


@inline
def next_crowd(message: np.record, crowd: int, surplus: bool) -> int:
    return min(crowd + SURPLUS, message.allowance + MOST) if surplus else crowd


@inline
def is_odd(message: np.record, unseen_bytes: int, unchanged: bool, marks: int) -> bool:
    """Of an extra frame. A slow message's cyclic one repeats the last change, and is not odd."""
    if message.period < SLOW_PERIOD:
        return unseen_bytes > 0 or unchanged
    return unseen_bytes >= ODD_BYTES or (unchanged and marks & UNCHANGED > 0)


@inline
def next_odd_frames(message: np.record, odd_frames: int, hurried: bool, odd: bool) -> int:
    """Counts frames that sending on change does not explain, less the cycles without one."""
    if odd:
        return min(odd_frames + 1, message.odd_limit + MOST)
    return odd_frames if hurried else max(odd_frames - 1, 0)


@inline
def in_rhythm(message: np.record, gap: int, blur: int) -> bool:
    """Whether the pause before a frame was about one period."""
    return is_spaced(message, gap) and not is_overdue(message, gap - blur)


@inline
def next_lead(message: np.record, lead: int, rhythmic: bool, blur: int) -> int:
    """How long after a frame that took its slot the next one is due.

    Arbitration only ever delays a frame, so the schedule follows early frames faster than late
    ones. A backlog is kept for the burst that may follow, until a usual pause shows there is none.
    What only the clock's blur explains does not move the schedule, so that the rate still shows.
    """
    if not message.cyclic:
        return message.period + max(lead - message.tolerance, 0)
    if lead >= 0:
        return message.period + lead - (min(lead, message.tolerance) >> 2)
    if not rhythmic:
        return message.period + lead
    return message.period - min(-lead - (max(-lead - blur, 0) >> 3), (message.period >> 1) + blur)


@inline
def marks_of(frame: np.record, unchanged: bool) -> int:
    marks = TOO_SOON * frame.too_soon | PACKED * frame.packed | TOOK_SLOT * frame.takes_slot
    return marks | UNCHANGED * unchanged
