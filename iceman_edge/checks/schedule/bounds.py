"""The schedule on intervals. Due times, and the state's `slack`, count from logged times."""

import numpy as np

from iceman_edge.checks import comparisons as c
from iceman_edge.checks.check import NEVER, Pair, Payloads, Readings, States, Tables
from iceman_edge.checks.history import MAX_BACKLOG, is_overdue, is_spaced
from iceman_edge.checks.multiplexer import may_be_of
from iceman_edge.checks.payload import of_page, previous_of
from iceman_edge.checks.schedule import rules as r
from iceman_edge.jit import inner


@inner
def _last_two_pauses(message: np.record, past: Readings, frames: Readings) -> Pair:
    """In units. They add up to a span that does not depend on the frame between them."""
    low, high, unit = frames[0], frames[1], message.unit_shift
    logged = low.logged_gap + past[0].logged_gap
    shortest = min((logged + low.shift - high.earlier_shift >> unit) - 1, 254)
    least = max(min(low.gap >> unit, 255) + past[0].pause, shortest)
    most = min(high.gap >> unit, 255) + past[1].pause
    if high.gap < NEVER and past[1].pause < 255:
        most = min(most, logged + high.shift - low.earlier_shift >> unit)
    return least, most


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    low, high = frames
    message = tables.messages[low.message]
    past = (states[0].messages[low.message], states[1].messages[low.message])
    previous = (previous_of(message, states[0]), previous_of(message, states[1]))
    repeats = reverts = (True, False)
    for page in range(low.page, high.page + 1):
        if may_be_of(frames, page):
            kept = (of_page(tables, states[0].rules, page), of_page(tables, states[1].rules, page))
            alike = c.may_resemble(of_page(tables, tables.rules, page), payloads, previous)
            back = c.may_revert(payloads, previous, kept)
            held = (states[0].pages[page].held > 0, states[1].pages[page].held > 0)
            repeats = (repeats[0] and alike[0], repeats[1] or alike[1])
            reverts = (reverts[0] and back[0] and held[0], reverts[1] or (back[1] and held[1]))

    pauses = _last_two_pauses(message, past, frames)
    for side in range(2):
        frame, own, other = frames[side], past[side], frames[1 - side]
        gap = other.gap  # A shorter pause is the more suspect.
        frame.due = -NEVER if gap == NEVER else own.slack - MAX_BACKLOG - frame.logged_gap
        frame.due *= frame.timed
        crowd = r.drained(message, own.crowd, gap)
        frame.trails = (
            r.trailing_lead(message, 0, gap, own.marks, crowd) - other.blur > message.tolerance
        )
        lead = max(frame.due - other.shift, -MAX_BACKLOG)
        lead = r.trailing_lead(message, lead, gap, own.marks, crowd) - other.blur
        frame.too_soon = lead > message.tolerance
        longest = pauses[1 - side] + (other.blur >> message.unit_shift)
        frame.packed = frame.timed > 0 and longest < message.burst
        frame.hurried = r.is_hurried(message, frame.too_soon, frame.packed, past[1 - side].overdue)
        crammed = r.is_crammed(message, gap, other.blur, own.marks)
        surplus = r.is_surplus(message, frame.hurried, crammed, own.odd_frames)
        frame.early, frame.ahead = r.early(message, lead, surplus, crowd), r.ahead(message, lead)
        frame.crowding = r.crowding(message, crowd, pauses[1 - side])
        if frame.crowding and frame.packed and own.marks & r.PACKED:
            frame.repeat = repeats[side]
        frame.reverts = own.marks & r.TOO_SOON > 0 and reverts[side]
        own.crowd = r.next_crowd(message, crowd, surplus or frame.repeat > 0)
        own.pause, own.logged_gap = min(frame.gap >> message.unit_shift, 255), frame.logged_gap


@inner
def _may_be_in_rhythm(message: np.record, frames: Readings, blur: int) -> bool:
    return not is_overdue(message, frames[0].gap - blur) and is_spaced(message, frames[1].gap)


@inner
def _next_due(message: np.record, frames: Readings) -> Pair:
    low, high = frames
    soonest = max(low.due, low.shift - MAX_BACKLOG)
    latest = max(high.due, high.shift - MAX_BACKLOG)
    if not high.takes_slot:
        return soonest, latest
    always = is_spaced(message, low.gap) and r.in_rhythm(message, high.gap, low.blur)
    ever = _may_be_in_rhythm(message, frames, high.blur)
    allowed = message.tolerance + high.blur
    first = max(low.shift, soonest - allowed)
    least = first + r.next_lead(message, max(soonest - first, -MAX_BACKLOG), always, high.blur)
    most = high.shift + r.next_lead(message, min(latest - high.shift, allowed), ever, low.blur)
    if high.rejected or high.trails:
        return min(least, soonest), max(most, latest)
    if latest - low.shift > message.tolerance + low.blur:
        # The slot stays open only if the frame was early, and so the due time still lies ahead.
        return min(least, max(soonest, low.shift + message.tolerance + 1)), max(most, latest)
    return least, most


@inner
def bound_update(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    low, high = frames
    message = tables.messages[low.message]
    past = (states[0].messages[low.message], states[1].messages[low.message])
    previous = (previous_of(message, states[0]), previous_of(message, states[1]))
    same = c.may_be_same(payloads, previous)
    due = _next_due(message, frames)
    for side in range(2):
        frame, own = frames[side], past[side]
        if message.odd_limit:
            odd = r.is_odd(message, frame.unseen_bytes, same[side], own.marks)
            if_hurried = r.next_odd_frames(message, own.odd_frames, True, odd)
            if_not = r.next_odd_frames(message, own.odd_frames, False, frame.reverts > 0)
            either = max(if_hurried, if_not) if side else min(if_hurried, if_not)
            own.odd_frames = if_hurried if low.hurried else either if high.hurried else if_not
        own.slack = due[side] + MAX_BACKLOG
        own.marks = r.marks_of(frame, same[side] and message.odd_limit > 0)
    # No frame is overdue after a pause in rhythm, and more are towards both ends.
    least, most = past[0].overdue, past[1].overdue
    past[0].overdue = r.next_overdue(message, least, low.gap) * (
        not _may_be_in_rhythm(message, frames, 0)
    )
    past[1].overdue = max(
        r.next_overdue(message, most, low.gap), r.next_overdue(message, most, high.gap)
    )
