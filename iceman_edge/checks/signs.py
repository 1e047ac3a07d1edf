"""The bus features: signs that a frame does not belong, and the rules that they rest on.

Each is 0 for an ordinary frame and grows with suspicion. The rules are monotone in their arguments,
or piecewise so, which is what lets `bus.bounds` run the tracker on intervals.
"""

import numpy as np

from iceman_edge.jit import inline, kernel, wide

NAMES = (
    "unknown_id",
    "wrong_length",
    "early",
    "ahead",
    "crowding",
    "repeat",
    "jumps",
    "strange_bytes",
    "wild_bytes",
    "wrong_counter",
    "wrong_checksum",
    "out_of_bounds",
)
(
    UNKNOWN_ID,
    WRONG_LENGTH,
    EARLY,
    AHEAD,
    CROWDING,
    REPEAT,
    JUMPS,
    STRANGE_BYTES,
    WILD_BYTES,
    WRONG_COUNTER,
    WRONG_CHECKSUM,
    OUT_OF_BOUNDS,
) = range(len(NAMES))
COUNT = len(NAMES)

MOST = 15  # every feature saturates here

# Values of UNKNOWN_ID, and of AHEAD.
KNOWN_SENDER, STRANGER = 1, 2
EXCUSED, UNEXCUSED = 1, 2

# Crowding: a surplus frame adds this much, and about every period takes 1 away.
SURPLUS = 4
MAX_ALLOWANCE = 255 - MOST
# Unknown IDs crowd their channel together, and drain by 1 every 8 ms.
UNKNOWN_ALLOWANCE = 3 * SURPLUS
UNKNOWN_DRAIN_SHIFT = 13

MAX_PATIENCE = 255 - MOST
MAX_BACKLOG = 250_000  # how far behind its schedule a sender, or a logger, can catch up from
DITHER = 4  # a repeated frame may differ by this much more than a byte's usual step
UNREST_SHIFT = 4  # a believed frame's doubts are discounted in the next ones, each for 16 frames

# Vehicles change state in ways that no short capture shows. Below these, a change that comes on
# time is put down to that.
MANY_DOUBTS = 4
SEVERAL_DOUBTS = 3
MANY_WILD = 2
CROWDED_REFUSALS = 3  # more than the injected frames that can come on time before the real one


@inline
def distance(a: int, b: int) -> int:
    """Between two byte values, modulo 256: the low byte of a wide signal wraps."""
    apart = abs(wide(a) - wide(b))
    return min(apart, 256 - apart)


@inline
def outside(rule: np.record, value: int) -> int:
    """How far a value lies outside the byte's known range."""
    return max(rule.low - value, value - rule.high, 0)


@inline
def breaks_constant(rule: np.record, value: int) -> bool:
    return value & rule.constant_mask != rule.constant_bits


@inline
def breaks_limit(limit: np.record, value: int) -> bool:
    return (value - limit.low) & limit.mask > limit.span


@inline
def count_of(message: np.record, value: int) -> int:
    return value >> message.counter_shift & message.counter_mask


@inline
def next_count(message: np.record, count: int) -> int:
    following = count + message.counter_step
    return (
        following - message.counter_modulus if following >= message.counter_modulus else following
    )


@inline
def counts_apply(message: np.record, gap: int) -> bool:
    """After a longer pause, frames may have been lost, and their counts with them."""
    return message.counter_mask > 0 and 2 * gap <= 3 * message.period


@inline
def trailing_lead(message: np.record, lead: int, gap: int, took_slot: bool, crowd: int) -> int:
    """Under attack, a late frame leaves no slack for another one that comes on its heels."""
    trails = took_slot and crowd > message.allowance and not is_spaced(message, gap)
    return max(lead, message.period - gap) if trails else lead


@inline
def is_hurried(message: np.record, early: bool, packed: bool, grace: int) -> bool:
    """A third frame in one cycle is too many whatever the schedule, unless it is catching up."""
    return early or (packed and message.cyclic > 0 and grace == 0)


@inline
def next_grace(message: np.record, grace: int, gap: int) -> int:
    """How many frames may follow back to back, because about so many are overdue."""
    if 2 * gap > 3 * message.period:
        return max(grace, min(gap >> (message.shift + 4), 255))
    return 0 if is_spaced(message, gap) else max(grace - 1, 0)


@inline
def is_spaced(message: np.record, gap: int) -> bool:
    return 2 * gap >= message.period


@inline
def is_surplus(message: np.record, hurried: bool, gap: int, oddness: int) -> bool:
    return hurried and (gap < message.spacing or oddness >= message.patience)


@inline
def early_sign(message: np.record, lead: int, surplus: bool, crowd: int) -> int:
    """`lead` is how long before its due time the frame came."""
    if not surplus or lead <= message.tolerance or crowd < message.allowance:
        return 0
    return min(((lead - message.tolerance) >> message.shift) + 1, MOST)


@inline
def ahead_sign(message: np.record, lead: int) -> int:
    if lead <= message.jitter:
        return 0
    return EXCUSED if message.patience or message.allowance else UNEXCUSED


@inline
def crowding_sign(message: np.record, crowd: int, pauses: int) -> int:
    """`pauses` is the last two, in units. A frame that had its cycle to itself is in no crowd."""
    alone = message.cyclic and pauses >= 3 * message.period >> (message.shift + 1)
    return 0 if alone else max(crowd - message.allowance, 0)


@inline
def drained(message: np.record, crowd: int, gap: int) -> int:
    return max(crowd - (gap >> (message.shift + 4)), 0)


@inline
def next_crowd(allowance: int, crowd: int, surplus: bool) -> int:
    return min(crowd + SURPLUS, allowance + MOST) if surplus else crowd


@inline
def next_oddness(message: np.record, oddness: int, hurried: bool, odd: bool) -> int:
    """Counts frames that sending on change does not explain, less the cycles without one."""
    if odd:
        return min(oddness + 1, message.patience + MOST)
    return oddness if hurried else max(oddness - 1, 0)


@inline
def discounted(count: int, unrest: int) -> int:
    """A message in a state new to the profile raises the same doubts frame after frame."""
    return min(max(count - ((unrest + (1 << UNREST_SHIFT) - 1) >> UNREST_SHIFT), 0), MOST)


@inline
def next_unrest(unrest: int, doubts: int) -> int:
    return max(unrest - 1, min(doubts, MOST) << UNREST_SHIFT)


@inline
def in_rhythm(message: np.record, gap: int) -> bool:
    """Whether the pause before a frame was about one period."""
    return message.period <= 2 * gap <= 3 * message.period


@inline
def next_lead(message: np.record, lead: int, rhythmic: bool) -> int:
    """How long after a frame that took its slot the next one is due.

    Arbitration only ever delays a frame, so the schedule follows early frames faster than late
    ones. A backlog is kept for the burst that may follow, until a usual pause shows there is none.
    """
    if not message.cyclic:
        return message.period
    if lead >= 0:
        return message.period + lead - (lead >> 2)
    if not rhythmic:
        return message.period + lead
    return message.period - min(-lead - (-lead >> 3), message.period >> 1)


@inline
def _doubts(signs: np.ndarray) -> int:
    return signs[STRANGE_BYTES] + signs[WILD_BYTES] + signs[WRONG_COUNTER]


@inline
def _is_intruder(signs: np.ndarray) -> bool:
    """Whether a frame looks like one sent beside the real ones."""
    doubts = _doubts(signs) + signs[WRONG_CHECKSUM]
    return (
        signs[EARLY] + signs[REPEAT] > 0
        or (signs[CROWDING] > 0 and doubts + signs[OUT_OF_BOUNDS] > 0)
        or (signs[CROWDING] > SURPLUS and signs[JUMPS] > 0)
        or (signs[AHEAD] >= UNEXCUSED and doubts > 0)
        or (signs[AHEAD] >= EXCUSED and doubts >= SEVERAL_DOUBTS)
    )


@inline
def _is_foreign(signs: np.ndarray) -> bool:
    """Whether a payload alone is beyond a change of state."""
    return (
        _doubts(signs) >= MANY_DOUBTS or signs[WILD_BYTES] >= MANY_WILD or signs[WRONG_CHECKSUM] > 0
    )


@inline
def is_doubted(signs: np.ndarray) -> bool:
    return _is_intruder(signs) or _is_foreign(signs)


@inline
def taints_reference(repeat: int, jumps: int) -> bool:
    """A flood that looks like the reference may have become it, and lock the real frames out."""
    return repeat > 0 and jumps == 0


@inline
def refusals(message: np.record, signs: np.ndarray) -> int:
    """How many doubted frames in a row are refused before one becomes the reference."""
    if signs[WILD_BYTES] >= MANY_WILD:
        return max(message.hold, CROWDED_REFUSALS)
    return CROWDED_REFUSALS if signs[CROWDING] else 1


@kernel
def are_suspect(rows: np.ndarray) -> np.ndarray:
    """Whether each row is more than the tracker puts down to a change of state."""
    suspect = np.empty(len(rows), np.bool_)
    for i, signs in enumerate(rows):
        unknown = signs[UNKNOWN_ID] + signs[WRONG_LENGTH] > 0
        suspect[i] = unknown or is_doubted(signs)
    return suspect
