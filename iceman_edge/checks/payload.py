"""How far each byte jumped from the reference, which is its page's last accepted payload."""

import numpy as np

from iceman_edge.checks import comparisons as c
from iceman_edge.checks.acceptance import MANY_FAR_BYTES
from iceman_edge.checks.check import (
    MOST,
    NEVER,
    Check,
    Column,
    Frame,
    Payload,
    Payloads,
    Readings,
    Run,
    Slot,
    State,
    States,
    Tables,
    observed,
)
from iceman_edge.checks.comparisons import STEP_MARGIN
from iceman_edge.checks.multiplexer import may_be_of, paged, steps
from iceman_edge.checks.traffic import Draft, Traffic, firsts
from iceman_edge.checks.wording import Sighting
from iceman_edge.checks.words import changed_bytes, first_of, keep
from iceman_edge.frames import FD_BYTES, SECOND
from iceman_edge.jit import inline, inner, wide

DISCOUNT_SHIFT = 4  # an accepted frame's surprises are discounted in the next, each for 16 frames
CROWDED_REJECTIONS = 3  # more than the injected frames that can come on time before the real one
LEEWAY_SHIFT = 19  # about each half second that a message is overdue adds a step
MAX_LEEWAY = 16
DITHER = c.DITHER

_LEAST_FRAMES = 8
_NO_HABIT = 255
_FAR_MARGIN = 16
_HOLD, _MOST_HELD = 60 * SECOND, 6000


def learn(tables: Draft, traffic: Traffic) -> None:
    messages, pages = tables.messages, tables.pages
    messages["first_byte"] = firsts(messages["width"])
    pages["rules"] = np.repeat(messages["width"], messages["pages"])
    pages["first_rule"] = firsts(pages["rules"])
    places = tables.create("bytes", messages["width"].sum())
    places["place"] = np.arange(len(places)) - messages["first_byte"].repeat(messages["width"])
    tables.create("rules", pages["rules"].sum())
    for page, sent, rows in paged(tables, traffic):
        rules = tables.rules[page["first_rule"] :][: page["rules"]]
        columns, unbroken = (
            np.ascontiguousarray(sent.data[rows].T),
            np.diff(sent.stretch[rows]) == 0,
        )
        page["payloads"] = columns.shape[1]
        rules["lowest"] = columns.min(axis=1, initial=255)
        rules["highest"] = columns.max(axis=1, initial=0)
        rules["ones"], rules["zeros"] = (np.bitwise_or.reduce(x, 1) for x in (columns, ~columns))
        moves = steps(columns[:, :-1], columns[:, 1:]) * unbroken
        rules["largest_step"] = moves.max(axis=1, initial=0)


def derive(tables: Tables) -> None:
    messages, pages, rules = tables.messages, tables.pages, tables.rules
    known = np.repeat(pages["payloads"] >= _LEAST_FRAMES, pages["rules"])
    largest, span = rules["largest_step"], rules["highest"] - rules["lowest"]
    rules["low"], rules["high"] = rules["lowest"] * known, np.where(known, rules["highest"], 255)
    rules["step"] = np.where(known, np.minimum(2 * largest + STEP_MARGIN, 128), 128)
    rules["constant_mask"] = (rules["ones"] ^ rules["zeros"]) * known
    rules["constant_bits"] = rules["ones"] & rules["constant_mask"]
    # A byte that has crossed its range in small steps measures something, and will leave that
    # range in small steps; so does one that takes the carry from a neighbour. One that never
    # moved, or moves in leaps, shows nothing of the kind.
    wraps, page = span >= 192, np.repeat(np.arange(len(pages)), pages["rules"])
    beside = np.zeros(len(rules), bool)
    beside[1:] |= wraps[:-1] & (np.diff(page) == 0)
    beside[:-1] |= wraps[1:] & (np.diff(page) == 0)
    smooth = known & ((largest > 0) & (span >= 4 * largest) | (largest == 1) & beside)
    rules["far"] = np.where(smooth, rules["step"] + _FAR_MARGIN, _NO_HABIT)
    cycles = np.minimum(_HOLD // np.maximum(messages["period"], 1), _MOST_HELD)
    messages["far_rejections"] = np.where(messages["cyclic"], cycles, _MOST_HELD)


@inline
def of_page(tables: Tables, records: np.ndarray, page: int) -> np.ndarray:
    """A page's rules, or their state."""
    first = tables.pages[page].first_rule
    return records[first : first + tables.pages[page].rules]


@inner
def previous_of(message: np.record, state: State) -> np.ndarray:
    """The message's last payload, accepted or not."""
    return state.bytes[message.first_byte : message.first_byte + message.width]


@inline
def discounted(count: int, discount: int) -> int:
    """A message in a state that is new to the profile gives the same surprises in every frame."""
    return min(max(count - ((discount + (1 << DISCOUNT_SHIFT) - 1) >> DISCOUNT_SHIFT), 0), MOST)


@inline
def _next_discount(discount: int, surprises: int) -> int:
    return max(discount - 1, min(surprises, MOST) << DISCOUNT_SHIFT)


@inner
def _add_leeway(message: np.record, state: State, gap: int) -> None:
    more = (gap - message.period) >> LEEWAY_SHIFT
    if more > 0 and message.cyclic:
        for page in range(message.first_page, message.first_page + message.pages):
            state.pages[page].leeway = min(state.pages[page].leeway + more, MAX_LEEWAY)


@inline
def _most_rejections(message: np.record, frame: Frame) -> int:
    """How many frames in a row are rejected before one becomes the reference all the same."""
    if frame.far_bytes >= MANY_FAR_BYTES:
        return max(message.far_rejections, CROWDED_REJECTIONS)
    return CROWDED_REJECTIONS if frame.crowding else 1


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    _add_leeway(tables.messages[frame.message], state, frame.gap)
    page, discount = state.pages[frame.page], state.messages[frame.message].discount
    rules, reference = (
        of_page(tables, tables.rules, frame.page),
        of_page(tables, state.rules, frame.page),
    )
    jumps = unseen = far = 0
    left = frame.changed = changed_bytes(payload, reference) if page.held else 0
    while left:
        b, left = first_of(left)
        rule, value = rules[b], wide(payload[b])
        apart = c.distance(value, reference[b].byte)
        if apart > rule.step and apart > c.plausible_step(rule, page.leeway):
            jumps += 1
            unseen += c.new_bits(rule, value) > 0 or c.outside(rule, value) > 0
            far += c.outside(rule, value) > rule.far
    frame.jumps, frame.unseen_bytes = discounted(jumps, discount), discounted(unseen, discount)
    frame.far_bytes, frame.surprises = min(far, MOST), unseen


@inner
def update(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message, past = tables.messages[frame.message], state.messages[frame.message]
    page = state.pages[frame.page]
    # A flood that looks like the reference may have become it, and lock the real frames out.
    if frame.repeat and not frame.jumps:
        page.held = 0
    if frame.takes_slot:
        past.discount = _next_discount(past.discount, frame.surprises)
    if frame.in_turn and frame.rejected and 0 < page.held <= _most_rejections(message, frame):
        page.held += 1
    elif frame.in_turn:
        page.held, page.leeway, frame.accepted = 1, 0, 1
    keep(payload, previous_of(message, state))
    if frame.accepted:
        keep(payload, of_page(tables, state.rules, frame.page))


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    low, high = frames
    for side in range(2):
        _add_leeway(tables.messages[low.message], states[side], frames[side].gap)
    low.jumps = low.surprises = low.far_bytes = FD_BYTES
    for page in range(low.page, high.page + 1):
        if not may_be_of(frames, page):
            continue
        least, most = states[0].pages[page], states[1].pages[page]
        lowest, highest = (
            of_page(tables, states[0].rules, page),
            of_page(tables, states[1].rules, page),
        )
        sure_jumps = sure_unseen = sure_far = jumps = unseen = far = 0
        for b, rule in enumerate(of_page(tables, tables.rules, page)):
            surely, maybe = 7 * (least.held > 0), 0
            for value in range(wide(payloads[0][b]), payloads[1][b] + 1):
                nearest, furthest = c.distances(value, value, lowest[b].byte, highest[b].byte)
                outside = c.outside(rule, value)
                found = 1 | (c.new_bits(rule, value) + outside > 0) << 1 | (outside > rule.far) << 2
                surely &= found * (nearest > c.plausible_step(rule, most.leeway))
                maybe |= found * (furthest > c.plausible_step(rule, least.leeway) and most.held > 0)
            sure_jumps, jumps = sure_jumps + (surely & 1), jumps + (maybe & 1)
            sure_unseen, unseen = sure_unseen + (surely >> 1 & 1), unseen + (maybe >> 1 & 1)
            sure_far, far = sure_far + (surely >> 2), far + (maybe >> 2)
        low.jumps, high.jumps = min(low.jumps, sure_jumps), max(high.jumps, jumps)
        low.surprises, high.surprises = min(low.surprises, sure_unseen), max(high.surprises, unseen)
        low.far_bytes, high.far_bytes = min(low.far_bytes, sure_far), max(high.far_bytes, far)
    for side in range(2):
        frame, discount = frames[side], states[1 - side].messages[low.message].discount
        frame.jumps, frame.far_bytes = discounted(frame.jumps, discount), min(frame.far_bytes, MOST)
        frame.unseen_bytes = discounted(frame.surprises, discount)


@inner
def bound_update(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    low, high = frames
    message, one_page = tables.messages[low.message], low.page == high.page
    may_ignore = not (low.in_turn and one_page)
    limit = (_most_rejections(message, low), _most_rejections(message, high))
    for page in range(low.page, high.page + 1):
        if not may_be_of(frames, page):
            continue
        least, most = states[0].pages[page], states[1].pages[page]
        least.held *= not (high.repeat and not low.jumps)
        most.held *= not (low.repeat and not high.jumps and one_page)
        if not high.in_turn:
            continue
        held = (least.held, most.held)
        may_reject = high.rejected > 0 and held[1] > 0 and held[0] <= limit[1]
        may_accept = not low.rejected or held[0] == 0 or held[1] > limit[0]
        fewest = 1 if may_accept else held[0] + 1
        greatest = min(held[1], limit[1]) + 1 if may_reject else 1
        least.held = min(fewest, held[0]) if may_ignore else fewest
        most.held = max(greatest, held[1]) if may_ignore else greatest
        if not may_accept:
            continue
        may_keep = may_ignore or may_reject
        low.accepted, high.accepted = not may_keep, 1
        least.leeway, most.leeway = 0, most.leeway * may_keep
        lowest, highest = (
            of_page(tables, states[0].rules, page),
            of_page(tables, states[1].rules, page),
        )
        for b in range(message.width):
            joins = may_keep and held[1] > 0
            lowest[b].byte = min(payloads[0][b], lowest[b].byte) if joins else payloads[0][b]
            highest[b].byte = max(payloads[1][b], highest[b].byte) if joins else payloads[1][b]
    for side in range(2):
        past, previous = states[side].messages[low.message], previous_of(message, states[side])
        taken = _next_discount(past.discount, frames[side].surprises)
        either = max(taken, past.discount) if side else min(taken, past.discount)
        past.discount = taken if low.takes_slot else either if high.takes_slot else past.discount
        for b in range(message.width):
            previous[b].byte = payloads[side][b]


def describe(seen: Sighting) -> list[str]:
    frame, tables = seen.frame, seen.bus.tables
    if not (frame.unseen_bytes or frame.far_bytes):
        return ["changed more at once than it ever did"] if frame.jumps else []
    rules = tables.rules[tables.pages["first_rule"][frame.page] :][: seen.message.width]
    ranges = rules[["low", "high", "constant_mask", "constant_bits"]].tolist()
    unseen = [
        b
        for b, (low, high, mask, bits) in enumerate(ranges)
        if not low <= seen.payload[b] <= high or seen.payload[b] & mask != bits
    ]
    return [f"jumped to values never seen in {seen.places(unseen)}"]


def why_off(tables: Tables) -> np.ndarray:
    ruled = np.append(
        0, np.cumsum((tables.rules["step"] < 128) | (tables.rules["constant_mask"] > 0))
    )
    messages = tables.messages
    first = tables.pages["first_rule"][messages["first_page"]]
    return np.select(
        [
            ruled[first + messages["width"] * messages["pages"]] > ruled[first],
            messages["width"] == 0,
            messages["frames"] < _LEAST_FRAMES,
        ],
        ["", "it has no bytes", "too few frames"],
        "every bit changes freely",
    )


CHECK = Check(
    "payload",
    version=2,
    features={
        "jumps": "bytes that moved further at once than in training",
        "unseen_bytes": "bytes that jumped to unseen values",
        "far_bytes": "bytes that jumped far outside their range",
    },
    columns={
        "messages": {"first_byte": Column(NEVER), "far_rejections": Column(0xFFFE)},
        "pages": {
            "payloads": observed(np.add),
            "first_rule": Column(NEVER),
            "rules": Column(FD_BYTES, in_c=False),  # one for each byte
        },
        "rules": {
            "lowest": observed(np.minimum, 255, 255),
            "highest": observed(np.maximum, 255),
            "ones": observed(np.bitwise_or, 255),
            "zeros": observed(np.bitwise_or, 255),
            "largest_step": observed(np.maximum, 128),
            "low": Column(hex=True),
            "high": Column(hex=True),
            "constant_mask": Column(hex=True),
            "constant_bits": Column(hex=True),
            "step": Column(),  # a larger move, modulo 256, is a jump
            "far": Column(),  # a jump to further than this outside low..high is far
        },
        "bytes": {"place": Column(FD_BYTES - 1, in_c=False)},  # a row for each byte of a message
    },
    runs={
        "rules": Run("pages", "first_rule", "rules"),
        "bytes": Run("messages", "first_byte", "width"),
    },
    state={
        "messages": {"discount": Slot()},
        # `held` is 0 without a reference, else 1 + the frames that were rejected since.
        "pages": {"held": Slot(0xFFFF), "leeway": Slot(MAX_LEEWAY)},
        "rules": {"byte": Slot()},  # of the reference
        "bytes": {"byte": Slot()},  # of the previous payload
    },
    notes=("surprises", "changed"),  # before any discount; the bytes that differ from the reference
    small_notes=("surprises",),
    flags=("accepted", "in_step"),  # as the reference; the latter for the C
    learn=learn,
    derive=derive,
    is_valid=lambda t: np.array_equal(
        t.pages["rules"], t.messages["width"].repeat(t.messages["pages"])
    ),
    measure=measure,
    update=update,
    bound=bound,
    bound_update=bound_update,
    describe=describe,
    why_off=why_off,
    c_bytes=1200,
)
