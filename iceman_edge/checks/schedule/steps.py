"""The schedule, frame by frame."""

from iceman_edge.checks import comparisons as c
from iceman_edge.checks.check import Frame, Payload, State, Tables
from iceman_edge.checks.history import MAX_BACKLOG
from iceman_edge.checks.payload import of_page, previous_of
from iceman_edge.checks.schedule import rules as r
from iceman_edge.checks.words import is_same
from iceman_edge.jit import inner


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message, past, gap = tables.messages[frame.message], state.messages[frame.message], frame.gap
    crowd, pause = r.drained(message, past.crowd, gap), min(gap >> message.unit_shift, 255)
    past.slack = max(past.slack - gap, 0) if frame.timed else MAX_BACKLOG
    lead = r.trailing_lead(message, past.slack - MAX_BACKLOG, gap, past.marks, crowd)
    lead -= frame.blur
    frame.too_soon = lead > message.tolerance
    frame.usual_lead = 0 if frame.too_soon else lead
    longest = pause + past.pause + (frame.blur >> message.unit_shift)
    frame.packed = frame.timed > 0 and longest < message.burst
    frame.hurried = r.is_hurried(message, frame.too_soon, frame.packed, past.overdue)
    crammed = r.is_crammed(message, gap, frame.blur, past.marks)
    surplus = r.is_surplus(message, frame.hurried, crammed, past.odd_frames)
    frame.early, frame.ahead = r.early(message, lead, surplus, crowd), r.ahead(message, lead)
    frame.crowding = r.crowding(message, crowd, pause + past.pause)
    if frame.crowding and frame.packed and past.marks & r.PACKED:
        rules = of_page(tables, tables.rules, frame.page)
        frame.repeat = c.resembles(rules, payload, previous_of(message, state))
    frame.pauses, past.pause = pause + past.pause, pause
    past.crowd = frame.crowd = r.next_crowd(message, crowd, surplus or frame.repeat > 0)


@inner
def update(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message, past = tables.messages[frame.message], state.messages[frame.message]
    unchanged = False
    if message.odd_limit:
        previous, odd = previous_of(message, state), False
        unchanged = is_same(payload, previous)
        if frame.hurried:
            odd = r.is_odd(message, frame.unseen_bytes, unchanged, past.marks)
        elif past.marks & r.TOO_SOON and state.pages[frame.page].held:
            odd = c.reverts(payload, previous, of_page(tables, state.rules, frame.page))
        past.odd_frames = r.next_odd_frames(message, past.odd_frames, frame.hurried > 0, odd)
        frame.odd_frames = past.odd_frames
    if frame.takes_slot:
        lead, rhythmic = past.slack - MAX_BACKLOG, r.in_rhythm(message, frame.gap, frame.blur)
        past.slack = r.next_lead(message, lead, rhythmic, frame.blur) + MAX_BACKLOG
    past.overdue = r.next_overdue(message, past.overdue, frame.gap)
    past.marks = r.marks_of(frame, unchanged)
