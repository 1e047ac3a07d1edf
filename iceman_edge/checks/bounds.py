"""How far an attacker can move each sign: the tracker, run on intervals.

The state is a pair, the least and the most that each field can be. Where a frame may or may not be
believed, both outcomes are kept. So the bounds hold whatever was done to earlier frames too.
"""

import numpy as np

from iceman_edge.checks import byte_bounds as ranged
from iceman_edge.checks import signs as s
from iceman_edge.checks.byte_bounds import Ranges
from iceman_edge.checks.tracker import CLOCK_MASK, State, fails_checksum, page_of, screen
from iceman_edge.jit import inline, kernel, wide
from iceman_edge.profile.tables import Tables

Pair = tuple[int, int]
States = tuple[State, State]
_PAGE_SIGNS = (s.JUMPS, s.STRANGE_BYTES, s.WILD_BYTES, s.WRONG_CHECKSUM, s.OUT_OF_BOUNDS)


@inline
def _gaps(nominal: int, shift: Pair, last_shift: Pair) -> Pair:
    """The pause before a frame. Frames of one ID keep their order."""
    least, most = nominal + shift[0] - last_shift[1], nominal + shift[1] - last_shift[0]
    if nominal <= CLOCK_MASK >> 1:
        return max(least, 0), max(most, 0)
    return (0, CLOCK_MASK) if most > CLOCK_MASK else (least, most)


@inline
def _forget(message: np.record, state: State, index: int) -> None:
    state.tracks[index].oddness = state.tracks[index].unrest = 0
    for page in range(message.first_page, message.first_page + message.pages):
        state.held[page] = 0


@inline
def _pages_in_reach(message: np.record, pages: np.ndarray, payload: Ranges) -> int:
    """A bit for each of the message's pages."""
    reach = 0
    for selector in range(wide(payload[0][message.mux_byte]), payload[1][message.mux_byte] + 1):
        reach |= 1 << page_of(message, pages, selector) - message.first_page
    return reach


@inline
def _measure_pages(
    tables: Tables,
    states: States,
    index: int,
    reach: int,
    payload: Ranges,
    signs: np.ndarray,
    counts: np.ndarray,
) -> tuple[tuple[bool, bool], tuple[bool, bool]]:
    """Bound the payload's signs before any discount; and whether it repeats, and reverts."""
    message = tables.messages[index]
    previous = (states[0].tracks[index].previous[:], states[1].tracks[index].previous[:])
    exact = ranged.is_same(message.width, payload, payload)[0]
    repeats = reverts = (True, False)
    for sign in _PAGE_SIGNS:
        signs[0, sign] = 255
    for page in range(message.first_page, message.first_page + message.pages):
        if not reach >> (page - message.first_page) & 1:
            continue
        entry = tables.pages[page]
        rules = tables.rules[entry.first_rule : entry.first_rule + message.width]
        reference = (
            states[0].reference[entry.first_rule :],
            states[1].reference[entry.first_rule :],
        )
        held = (states[0].held[page] > 0, states[1].held[page] > 0)
        checked = not ranged.departures(rules, payload, reference, counts) and message.checksum > 0
        fails = checked and exact and fails_checksum(message, payload[0])
        limits = tables.limits[entry.first_limit : entry.first_limit + entry.limits]
        broken = ranged.broken_limits(limits, payload)
        for side in range(2):
            jumps, strange, wild = counts[side]
            wrong = wide(fails or (side == 1 and checked and not exact))
            found = (
                jumps * held[side],
                strange * held[side],
                wild * held[side],
                wrong,
                broken[side],
            )
            for k, sign in enumerate(_PAGE_SIGNS):
                old = signs[side, sign]
                signs[side, sign] = max(old, found[k]) if side else min(old, found[k])
        alike = ranged.resembles(rules, payload, previous)
        back = ranged.reverts(message.width, payload, previous, reference)
        repeats = (repeats[0] and alike[0], repeats[1] or alike[1])
        reverts = (reverts[0] and back[0] and held[0], reverts[1] or (back[1] and held[1]))
    return repeats, reverts


@inline
def _believe(
    tables: Tables,
    states: States,
    index: int,
    reach: int,
    payload: Ranges,
    signs: np.ndarray,
    may_ignore: bool,
) -> None:
    """Update the references for a frame that may be on time."""
    message, least, most = tables.messages[index], states[0], states[1]
    may_ignore = may_ignore or reach & (reach - 1) != 0
    counts = ranged.counts_in(message, payload)
    for page in range(message.first_page, message.first_page + message.pages):
        if not reach >> (page - message.first_page) & 1:
            continue
        held = (wide(least.held[page]), wide(most.held[page]))
        limit = (s.refusals(message, signs[0]), s.refusals(message, signs[1]))
        may_refuse = s.is_doubted(signs[1]) and held[1] > 0 and held[0] <= limit[1]
        may_believe = not s.is_doubted(signs[0]) or held[0] == 0 or held[1] > limit[0]
        fewest = 1 if may_believe else held[0] + 1
        greatest = min(held[1], limit[1]) + 1 if may_refuse else 1
        least.held[page] = min(fewest, held[0]) if may_ignore else fewest
        most.held[page] = max(greatest, held[1]) if may_ignore else greatest
        if not may_believe:
            continue
        may_keep = may_ignore or may_refuse
        low, high, first = least.tracks[index], most.tracks[index], tables.pages[page].first_rule
        low.count = min(low.count, counts[0]) if may_keep else counts[0]
        high.count = max(high.count, counts[1]) if may_keep else counts[1]
        for b in range(message.width):
            smallest, largest = payload[0][b], payload[1][b]
            if may_keep and held[1] > 0:
                smallest = min(smallest, least.reference[first + b])
                largest = max(largest, most.reference[first + b])
            least.reference[first + b], most.reference[first + b] = smallest, largest


@inline
def _may_be_in_rhythm(message: np.record, gap: Pair) -> bool:
    return 2 * gap[0] <= 3 * message.period and s.is_spaced(message, gap[1])


@inline
def _next_due(
    message: np.record, due: Pair, shift: Pair, gap: Pair, may_take: bool, may_be_refused: bool
) -> Pair:
    """When the next frame is due. Like `due` and `shift`, it counts from this one's logged time."""
    soonest, latest = max(due[0], shift[0] - s.MAX_BACKLOG), max(due[1], shift[1] - s.MAX_BACKLOG)
    if not may_take:
        return soonest, latest
    always = s.in_rhythm(message, gap[0]) and s.in_rhythm(message, gap[1])
    ever = _may_be_in_rhythm(message, gap)
    first = max(shift[0], soonest - message.tolerance)
    least = first + s.next_lead(message, max(soonest - first, -s.MAX_BACKLOG), always)
    most = shift[1] + s.next_lead(message, min(latest - shift[1], message.tolerance), ever)
    if may_be_refused:
        return min(least, soonest), max(most, latest)
    if latest - shift[0] > message.tolerance:
        # The slot stays open only if the frame was early, and so the due time still lies ahead.
        return min(least, max(soonest, shift[0] + message.tolerance + 1)), max(most, latest)
    return least, most


@inline
def _follow(
    tables: Tables,
    states: States,
    shifts: np.ndarray,
    index: int,
    timed: bool,
    time: int,
    shift: Pair,
    payload: Ranges,
    signs: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`tracker.track` for a frame that passed the screen. Side 0 is the least, and 1 the most.

    In `states`, times are those logged, and `pause` is the pause as logged, in microseconds.
    """
    message, past = tables.messages[index], (states[0].tracks[index], states[1].tracks[index])
    nominal = CLOCK_MASK if not past[0].seen else (time - past[0].time) & CLOCK_MASK if timed else 0
    last_shift = (shifts[index, 0], shifts[index, 1])
    gap = _gaps(nominal, shift, last_shift) if past[0].seen else (nominal, nominal)
    for side in range(2):
        if gap[1 - side] > message.stale:
            _forget(message, states[side], index)

    reach = _pages_in_reach(message, tables.pages, payload)
    repeats, reverts = _measure_pages(tables, states, index, reach, payload, signs, scratch)
    previous = (past[0].previous[:], past[1].previous[:])
    counts = ranged.counts_in(message, payload)
    after_believed = ranged.follows(message, counts, (past[0].count, past[1].count))
    after_previous = ranged.follows(message, counts, ranged.counts_in(message, previous))
    same = ranged.is_same(message.width, payload, previous)

    due = (past[0].lead - nominal, past[1].lead - nominal) if timed else (0, 0)
    if gap[0] == 0 and gap[1] == CLOCK_MASK:
        due = (due[0], due[1] + CLOCK_MASK + 1)
    lead = (max(due[0] - shift[1], -s.MAX_BACKLOG), max(due[1] - shift[0], -s.MAX_BACKLOG))
    crowds = (s.drained(message, past[0].crowd, gap[1]), s.drained(message, past[1].crowd, gap[0]))
    took = (past[0].took_slot > 0, past[1].took_slot > 0)
    may_trail = s.trailing_lead(message, 0, gap[0], took[1], crowds[1]) > message.tolerance
    lead = (
        s.trailing_lead(message, lead[0], gap[1], took[0], crowds[0]),
        s.trailing_lead(message, lead[1], gap[0], took[1], crowds[1]),
    )
    early = (lead[0] > message.tolerance, lead[1] > message.tolerance)
    # The last two pauses add up to a span that does not depend on the frame between them.
    span = _gaps(
        min(nominal + past[0].pause, CLOCK_MASK), shift, (shifts[index, 2], shifts[index, 3])
    )
    pauses = (span[1] >> message.shift, (span[0] >> message.shift) - 1)
    packed = (timed and pauses[0] < message.burst, timed and pauses[1] < message.burst)
    hurried = (
        s.is_hurried(message, early[0], packed[0], past[1].grace),
        s.is_hurried(message, early[1], packed[1], past[0].grace),
    )
    for side in range(2):
        row, own, other = signs[side], past[side], 1 - side
        follows = after_believed[other] or after_previous[other]
        miscounted = s.counts_apply(message, gap[other]) and not follows
        scratch[side, 0] = row[s.STRANGE_BYTES] + miscounted
        row[s.JUMPS] = s.discounted(row[s.JUMPS], past[other].unrest)
        row[s.STRANGE_BYTES] = s.discounted(row[s.STRANGE_BYTES], past[other].unrest)
        row[s.WILD_BYTES] = min(row[s.WILD_BYTES], s.MOST)
        row[s.WRONG_COUNTER] = s.discounted(miscounted, past[other].unrest)

        surplus = s.is_surplus(message, hurried[side], gap[other], own.oddness)
        crowd = crowds[side]
        row[s.EARLY] = s.early_sign(message, lead[side], surplus, crowd)
        row[s.AHEAD] = s.ahead_sign(message, lead[side])
        row[s.CROWDING] = s.crowding_sign(message, crowd, pauses[side])
        row[s.REPEAT] = row[s.CROWDING] > 0 and packed[side] and own.packed and repeats[side]
        own.crowd = s.next_crowd(message.allowance, crowd, surplus or row[s.REPEAT] > 0)

        if message.patience:
            if_hurried = s.next_oddness(
                message, own.oddness, True, row[s.STRANGE_BYTES] > 0 or same[side]
            )
            if_not = s.next_oddness(message, own.oddness, False, own.early > 0 and reverts[side])
            either = max(if_hurried, if_not) if side else min(if_hurried, if_not)
            own.oddness = if_hurried if hurried[0] else either if hurried[1] else if_not
        own.early, own.packed = early[side], packed[side]

    close = (timed and not s.is_spaced(message, gap[1]), timed and not s.is_spaced(message, gap[0]))
    doubted = (s.is_doubted(signs[0]), s.is_doubted(signs[1]))
    may_pass = not (early[0] or (close[0] and doubted[0]))
    may_ignore = early[1] or (close[1] and doubted[1])
    may_take = not (early[0] or doubted[0])
    may_be_refused = _doubted_on_time(signs[1]) or may_trail
    for page in range(message.first_page, message.first_page + message.pages):
        if reach >> (page - message.first_page) & 1:
            if s.taints_reference(signs[1, s.REPEAT], signs[0, s.JUMPS]):
                states[0].held[page] = 0
            if s.taints_reference(signs[0, s.REPEAT], signs[1, s.JUMPS]) and not reach & reach - 1:
                states[1].held[page] = 0
    if may_pass:
        _believe(tables, states, index, reach, payload, signs, may_ignore)
    if may_take:
        least = s.next_unrest(past[0].unrest, scratch[0, 0])
        most = s.next_unrest(past[1].unrest, scratch[1, 0])
        may_skip = may_ignore or may_be_refused
        past[0].unrest = min(least, past[0].unrest) if may_skip else least
        past[1].unrest = max(most, past[1].unrest) if may_skip else most
    past[0].lead, past[1].lead = _next_due(message, due, shift, gap, may_take, may_be_refused)
    past[0].took_slot, past[1].took_slot = not (may_ignore or may_be_refused), may_take
    # Grace is 0 after a pause in rhythm, and grows towards both ends.
    least = 0 if _may_be_in_rhythm(message, gap) else s.next_grace(message, past[0].grace, gap[0])
    most = max(
        s.next_grace(message, past[1].grace, gap[0]), s.next_grace(message, past[1].grace, gap[1])
    )
    past[0].grace, past[1].grace = least, most
    past[0].seen, past[0].time, past[0].pause = 1, time, nominal
    shifts[index, 0], shifts[index, 1] = shift
    shifts[index, 2], shifts[index, 3] = last_shift
    for b in range(message.width):
        previous[0][b], previous[1][b] = payload[0][b], payload[1][b]


@inline
def _doubted_on_time(signs: np.ndarray) -> bool:
    early, signs[s.EARLY] = signs[s.EARLY], 0
    doubted = s.is_doubted(signs)
    signs[s.EARLY] = early
    return doubted


@kernel
def bound_all(
    tables: Tables,
    states: States,
    indices: np.ndarray,
    timed: bool,
    headers: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    payloads: Ranges,
    shift: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """Per frame, the least and the most of each sign. `states` are two new ones."""
    time, channel, flags, ids, length = headers
    signs = np.zeros((len(ids), 2, s.COUNT), np.int32)
    shifts = np.zeros((len(tables.messages), 4), np.int64)  # of the last frame, and the one before
    scratch = np.zeros((2, 3), np.int64)
    for i, index in enumerate(indices):
        frame = (time[i], channel[i], flags[i], ids[i], length[i])
        if screen(tables, states[0].unknown, index, timed, frame, signs[i, 0]):
            payload, moved = (payloads[0][i], payloads[1][i]), (shift[0][i], shift[1][i])
            _follow(
                tables, states, shifts, index, timed, time[i], moved, payload, signs[i], scratch
            )
        else:
            for sign in range(s.COUNT):
                signs[i, 1, sign] = signs[i, 0, sign]
    return signs
