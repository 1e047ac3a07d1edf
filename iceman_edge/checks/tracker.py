"""Follows each known message, and measures every frame against what should have come.

The state has a fixed size. A frame that looks injected moves neither the schedule nor the reference
payload, so the next real frame is measured against the last real one.
"""

from typing import NamedTuple

import numpy as np

from iceman_edge.checks import checksums
from iceman_edge.checks import signs as s
from iceman_edge.checks.loops import keep_scalar
from iceman_edge.frames import EXTENDED, FD_BYTES, MAX_CHANNELS, REMOTE
from iceman_edge.jit import inline, kernel, wide
from iceman_edge.profile.tables import NO_MESSAGE, REMOTE_FORM, Tables, length_code

CLOCK_MASK = 0xFFFFFFFF  # times are compared as on a 32-bit clock: a step back is a long pause

TRACK = np.dtype(
    [
        ("seen", "i8"),
        ("time", "i8"),  # of the last frame
        ("lead", "i8"),  # how long after that the next is due
        ("pause", "i8"),  # before that frame, in the message's units, at most 255
        ("early", "i8"),  # whether that frame was beyond the tolerance
        ("took_slot", "i8"),  # whether it moved the schedule on
        ("packed", "i8"),  # whether it was the third within one cycle
        ("grace", "i8"),
        ("crowd", "i8"),
        ("oddness", "i8"),
        ("unrest", "i8"),
        ("count", "i8"),  # of the last frame that was believed
        ("previous", "u1", (FD_BYTES,)),  # the last payload, believed or not
    ]
)

# A frame's time, channel, flags, ID and length.
Header = tuple[int, int, int, int, int]


class State(NamedTuple):
    tracks: np.ndarray  # per message
    held: np.ndarray  # per page: 0 without a reference, else 1 + the doubted frames refused since
    reference: np.ndarray  # per rule: the byte's last believed value
    unknown: np.ndarray  # per channel: the time of the last unknown ID, and their crowding


def new_state(tables: Tables) -> State:
    return State(
        np.zeros(len(tables.messages), TRACK),
        np.zeros(len(tables.pages), np.int32),
        np.zeros(len(tables.rules), np.uint8),
        np.zeros((MAX_CHANNELS, 2), np.int64),
    )


@inline
def page_of(message: np.record, pages: np.ndarray, selector: int) -> int:
    """The page for a value of the multiplexer's byte."""
    for page in range(message.first_page + 1, message.first_page + message.pages):
        if pages[page].mux_value == selector & message.mux_mask:
            return page
    return message.first_page


@inline
def screen(
    tables: Tables, unknown: np.ndarray, index: int, timed: bool, frame: Header, signs: np.ndarray
) -> bool:
    """Whether a frame is one to track: it has a known ID, and data of a normal length."""
    time, channel, flags, identifier, length = frame
    if index != NO_MESSAGE:
        form = REMOTE_FORM if flags & REMOTE else length_code(length)
        signs[s.WRONG_LENGTH] = ~tables.messages[index].forms >> form & 1
        return form != REMOTE_FORM and signs[s.WRONG_LENGTH] == 0
    kin = flags & EXTENDED and tables.senders[channel, identifier & 0xFF]
    signs[s.UNKNOWN_ID] = s.KNOWN_SENDER if kin else s.STRANGER
    if timed:
        gap = (time - unknown[channel, 0]) & CLOCK_MASK
        crowd = max(unknown[channel, 1] - (gap >> s.UNKNOWN_DRAIN_SHIFT), 0)
        signs[s.CROWDING] = max(crowd - s.UNKNOWN_ALLOWANCE, 0)
        unknown[channel, 0] = time
        unknown[channel, 1] = s.next_crowd(s.UNKNOWN_ALLOWANCE, crowd, True)
    return False


@inline
def fails_checksum(message: np.record, payload: np.ndarray) -> bool:
    return message.checksum_residue != checksums.residue(
        message.checksum, message.checksum_byte, message.checksum_shift, payload, message.width
    )


@inline
def _measure_payload(
    tables: Tables, state: State, index: int, page: int, payload: np.ndarray, signs: np.ndarray
) -> int:
    """Returns the number of strange bytes before any discount."""
    message, first = tables.messages[index], tables.pages[page].first_rule
    jumps = strange = wild = broken = 0
    novel_bits = False
    for b in range(message.width):
        keep_scalar()
        rule, value = tables.rules[first + b], wide(payload[b])
        novel_bits |= s.breaks_constant(rule, value)
        if s.distance(value, state.reference[first + b]) > rule.step and state.held[page]:
            jumps += 1
            strange += s.breaks_constant(rule, value) or s.outside(rule, value) > 0
            wild += s.outside(rule, value) > rule.leap
    signs[s.JUMPS] = s.discounted(jumps, state.tracks[index].unrest)
    signs[s.STRANGE_BYTES] = s.discounted(strange, state.tracks[index].unrest)
    signs[s.WILD_BYTES] = min(wild, s.MOST)
    for k in range(tables.pages[page].limits):
        limit = tables.limits[tables.pages[page].first_limit + k]
        broken += s.breaks_limit(limit, payload[limit.byte])
    signs[s.OUT_OF_BOUNDS] = min(broken, s.MOST)
    # Training cannot show whether the checksum covers a bit that never changed.
    if message.checksum and not novel_bits:
        signs[s.WRONG_CHECKSUM] = fails_checksum(message, payload)
    return strange


@inline
def _resembles(
    rules: np.ndarray, first: int, width: int, payload: np.ndarray, other: np.ndarray
) -> bool:
    apart = False
    for b in range(width):
        keep_scalar()
        apart |= s.distance(payload[b], other[b]) > rules[first + b].step + s.DITHER
    return not apart


@inline
def _is_same(width: int, payload: np.ndarray, other: np.ndarray) -> bool:
    same = True
    for b in range(width):
        keep_scalar()
        same &= payload[b] == other[b]
    return same


@inline
def _reverts(
    reference: np.ndarray, first: int, width: int, payload: np.ndarray, previous: np.ndarray
) -> bool:
    """Whether a frame takes back the previous frame's change, and keeps none of it."""
    undone = kept = False
    for b in range(width):
        keep_scalar()
        changed = previous[b] != reference[first + b]
        undone |= changed & (payload[b] == reference[first + b])
        kept |= changed & (payload[b] == previous[b])
    return undone and not kept


@inline
def track(
    tables: Tables,
    state: State,
    index: int,
    timed: bool,
    frame: Header,
    payload: np.ndarray,
    signs: np.ndarray,
) -> int:
    """Measure a frame of message `index` into `signs`, which are zero, and update the state.

    Returns how long before its due time the frame came.
    """
    if not screen(tables, state.unknown, index, timed, frame, signs):
        return 0
    message, past, time = tables.messages[index], state.tracks[index], frame[0]
    gap = CLOCK_MASK if not past.seen else (time - past.time) & CLOCK_MASK if timed else 0
    if gap > message.stale:
        past.seen, past.oddness, past.unrest = 1, 0, 0
        for page in range(message.first_page, message.first_page + message.pages):
            state.held[page] = 0

    page = page_of(message, tables.pages, payload[message.mux_byte])
    first, width = tables.pages[page].first_rule, message.width
    doubts = _measure_payload(tables, state, index, page, payload, signs)
    count = s.count_of(message, payload[message.counter_byte])
    if s.counts_apply(message, gap) and count != s.next_count(message, past.count):
        before = s.count_of(message, past.previous[message.counter_byte])
        miscounted = count != s.next_count(message, before)
        signs[s.WRONG_COUNTER] = s.discounted(miscounted, past.unrest)
        doubts += miscounted

    crowd, pause = s.drained(message, past.crowd, gap), min(gap >> message.shift, 255)
    past.lead = max(past.lead - gap, -s.MAX_BACKLOG) if timed else 0
    lead = s.trailing_lead(message, past.lead, gap, past.took_slot > 0, crowd)
    early, packed = lead > message.tolerance, timed and pause + past.pause < message.burst
    hurried = s.is_hurried(message, early, packed, past.grace)
    surplus = s.is_surplus(message, hurried, gap, past.oddness)
    signs[s.EARLY] = s.early_sign(message, lead, surplus, crowd)
    signs[s.AHEAD] = s.ahead_sign(message, lead)
    signs[s.CROWDING] = s.crowding_sign(message, crowd, pause + past.pause)
    if signs[s.CROWDING] and packed and past.packed:
        signs[s.REPEAT] = _resembles(tables.rules, first, width, payload, past.previous)

    if message.patience:
        if hurried:
            odd = signs[s.STRANGE_BYTES] > 0 or _is_same(width, payload, past.previous)
        else:
            odd = past.early and state.held[page] > 0
            odd = odd and _reverts(state.reference, first, width, payload, past.previous)
        past.oddness = s.next_oddness(message, past.oddness, hurried, odd)

    if s.taints_reference(signs[s.REPEAT], signs[s.JUMPS]):
        state.held[page] = 0
    doubted = s.is_doubted(signs)
    past.took_slot = not (early or doubted)
    if past.took_slot:
        past.unrest = s.next_unrest(past.unrest, doubts)
        past.lead = s.next_lead(message, past.lead, s.in_rhythm(message, gap))
    # A doubted frame that keeps coming on time is, in the end, the new normal.
    if past.took_slot or not (early or (timed and not s.is_spaced(message, gap))):
        if doubted and 0 < state.held[page] <= s.refusals(message, signs):
            state.held[page] += 1
        else:
            state.held[page], past.count = 1, count
            for b in range(width):
                keep_scalar()
                state.reference[first + b] = payload[b]
    past.time, past.pause, past.early, past.packed = time, pause, early, packed
    past.grace = s.next_grace(message, past.grace, gap)
    past.crowd = s.next_crowd(message.allowance, crowd, surplus or signs[s.REPEAT] > 0)
    for b in range(width):
        keep_scalar()
        past.previous[b] = payload[b]
    return lead


@kernel
def track_all(
    tables: Tables,
    state: State,
    indices: np.ndarray,
    timed: bool,
    time: np.ndarray,
    channel: np.ndarray,
    flags: np.ndarray,
    ids: np.ndarray,
    length: np.ndarray,
    data: np.ndarray,
) -> np.ndarray:
    """The signs of each frame. `data` is at least as wide as the widest message."""
    signs = np.zeros((len(ids), s.COUNT), np.int32)
    for i in range(len(ids)):
        frame = (time[i], channel[i], flags[i], ids[i], length[i])
        track(tables, state, indices[i], timed, frame, data[i], signs[i])
    return signs
