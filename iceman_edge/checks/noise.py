"""Payloads that no sender makes: one byte repeated, and random bits.

No pause or lost frame widens what either allows.
"""

import numpy as np

from iceman_edge.checks import comparisons as c
from iceman_edge.checks.check import (
    MOST,
    Check,
    Column,
    Frame,
    Payload,
    Slot,
    State,
    Tables,
    observed,
)
from iceman_edge.checks.payload import of_page, previous_of
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Sighting
from iceman_edge.checks.words import first_of, is_filled, is_same
from iceman_edge.jit import inner, wide

# Kinds of filling, as values of `filled`. Bit n of `fillings` is set where kind n is ordinary.
ZEROS, ONES, OTHER_BYTE = 1, 2, 3
LEAST_EVIDENCE = 5  # in bytes and new bits, for another byte: a few can be equal by chance
LEAST_CALM_BITS = 6
CARRY = 1  # A byte that moves by this much may flip all its bits.
# Two bytes with calm bits do not come to rest in the same frame, nor three that may hold counts.
CALM_WEIGHT, OTHER_WEIGHT, CLEARED = 3, 2, 6
HOVERING = 32  # A restless byte this near to zero may be the noise of a signal at rest.

_ALL_FILLINGS = 1 << ZEROS | 1 << ONES | 1 << OTHER_BYTE
_LEAST_FRAMES = 8
_SETTLING, _MOST_SETTLING_FRAMES = 400_000, 24  # what a change of state may take
_LONG_ENOUGH = 60_000_000  # to have shown that a message's last flag is never cleared
_BLOCK = 64
_BITS = np.bitwise_count(np.arange(256))


def learn(tables: Draft, traffic: Traffic) -> None:
    for message, sent in zip(tables.messages, traffic.messages, strict=True):
        if not sent.data.size:
            continue
        columns = np.ascontiguousarray(sent.data.T)
        values = np.unique(columns[0][(columns == columns[0]).all(axis=0)]).tolist()
        message["fillings_seen"] = sum(
            {1 << {0: ZEROS, 255: ONES}.get(v, OTHER_BYTE) for v in values}
        )
        flips = (columns[:, 1:] ^ columns[:, :-1]) * (np.diff(sent.stretch) == 0)
        own = tables.bytes[message["first_byte"] :][: message["width"]]
        own["restless_bits"] = _restless_bits(flips)


def _restless_bits(flips: np.ndarray) -> np.ndarray:
    """Per byte, the bits that flip often in some block of frames, if only in one."""
    starts, restless = np.arange(0, flips.shape[1], _BLOCK), np.zeros(len(flips), np.int32)
    for bit in range(8 * bool(len(starts))):
        counts = np.add.reduceat(flips >> bit & 1, starts, axis=1, dtype=np.uint8)
        restless |= (4 * counts.max(axis=1).astype(int) > min(flips.shape[1], _BLOCK)) << bit
    return restless


def refine(tables: Draft, traffic: Traffic) -> None:
    if traffic.timed.any():
        tables.messages["most_noisy"] = tables.peaks(traffic, again=False)["noisy"]


def derive(tables: Tables) -> None:
    messages, habits = tables.messages, tables.bytes
    known = (messages["frames"] > _LEAST_FRAMES) & (messages["width"] > 0)
    messages["fillings"] = np.where(known, messages["fillings_seen"], _ALL_FILLINGS)
    # Each frame of an event-driven message may be another event, unlike the last.
    steady = known & ((messages["cyclic"] > 0) | (messages["period"] == 0))
    habits["calm"] = (~habits["restless_bits"] & 0xFF) * steady.repeat(messages["width"])
    sums = np.append(0, np.cumsum(np.bitwise_count(habits["calm"]), dtype=np.int64))
    counts = sums[messages["first_byte"] + messages["width"]] - sums[messages["first_byte"]]
    # Random bits flip every other time, and a signal that starts to move flips only its lowest.
    messages["noisy_flips"] = np.where(counts >= LEAST_CALM_BITS, counts // 3 + 1, 0)
    cycles = _SETTLING // np.maximum(messages["period"], 1)
    cycles = np.clip(cycles, 1, _MOST_SETTLING_FRAMES) + 2 * messages["most_noisy"]
    messages["settling"] = np.minimum(cycles, 255 - MOST) * known
    watched = messages["cyclic"] * messages["frames"].astype(np.int64) * messages["period"]
    messages["zeroed_bytes"] = np.where(watched >= _LONG_ENOUGH, 1, 2)


@inner
def _filling(tables: Tables, reference: np.ndarray, frame: Frame, value: int) -> int:
    """The kind of a payload that repeats one byte; 0 if that is ordinary."""
    message = tables.messages[frame.message]
    kind = ZEROS if value == 0 else ONES if value == 255 else OTHER_BYTE
    ordinary = message.fillings >> kind & 1
    if kind == ONES or (ordinary and kind == ZEROS):
        return 0 if ordinary else kind
    bits = fallen = cleared = 0
    for b, rule in enumerate(of_page(tables, tables.rules, frame.page)):
        bits += _BITS[c.new_bits(rule, value)]
        old = wide(reference[b].byte)
        fallen += old & rule.constant_bits > 0 or c.distance(old, 0) > rule.step
        if old & tables.bytes[message.first_byte + b].calm:
            cleared += CALM_WEIGHT * (c.distance(old, 0) > CARRY)
        else:
            cleared += OTHER_WEIGHT * (c.distance(old, 0) > HOVERING)
    # Signals come to rest at zero and the last flag is cleared, so only the fall to zeros counts.
    if kind == ZEROS:
        return kind if fallen >= message.zeroed_bytes or cleared >= CLEARED else 0
    return kind if bits + (0 if ordinary else message.width) >= LEAST_EVIDENCE else 0


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message, past = tables.messages[frame.message], state.messages[frame.message]
    if not message.settling:
        return
    reference, flips, filling = of_page(tables, state.rules, frame.page), 0, 0
    left = frame.changed
    while left:
        b, left = first_of(left)
        flipped = (wide(payload[b]) ^ reference[b].byte) & tables.bytes[message.first_byte + b].calm
        flips += _BITS[flipped] * wide(c.distance(payload[b], reference[b].byte) > CARRY)
    if is_filled(payload, message.width):
        filling = _filling(tables, reference, frame, wide(payload[0]))
    # An ECU that starts up often sends ones until it has something to say.
    if past.started or filling == OTHER_BYTE:
        frame.filled = filling
    if frame.too_soon:
        pass  # The schedule judges it.
    elif 0 < message.noisy_flips <= flips and not is_same(payload, previous_of(message, state)):
        past.noisy = frame.noisy = min(past.noisy + 1, message.settling + MOST)
        frame.noise = max(past.noisy - message.settling, 0)
    else:
        past.noisy = max(past.noisy - 1, 0)
    past.started |= filling == 0


def describe(seen: Sighting) -> list[str]:
    if seen.frame.filled:
        return [f"has every byte {seen.payload[0]:02X}, which it never had"]
    return ["carries what look like random bits"] * (seen.frame.noise > 0)


def why_off(tables: Tables) -> np.ndarray:
    cases = [tables.messages["settling"] > 0, tables.messages["width"] == 0]
    return np.select(cases, ["", "it has no bytes"], "too few frames")


CHECK = Check(
    "noise",
    version=2,
    features={
        "filled": "one byte repeated, as its ID never sent",
        "noise": "frames on end in which calm bits flip as if at random",
    },
    columns={
        "messages": {
            "fillings_seen": observed(np.bitwise_or, _ALL_FILLINGS),
            "most_noisy": observed(np.maximum, 255),
            "zeroed_bytes": Column(2),  # that must jump, or lose a constant bit, for zeros to count
            "settling": Column(255 - MOST),  # noisy frames that pass; 0 if this is off
            "fillings": Column(_ALL_FILLINGS, hex=True),
            "noisy_flips": Column(),  # of calm bits, against the reference; 0 if too few are
        },
        "bytes": {"restless_bits": observed(np.bitwise_or, 255), "calm": Column(hex=True)},
    },
    state={"messages": {"started": Slot(1), "noisy": Slot()}},
    notes=("noisy",),
    learn=learn,
    refine=refine,
    derive=derive,
    is_valid=lambda tables: tables.messages["width"][tables.messages["settling"] > 0].all(),
    measure=measure,
    describe=describe,
    why_off=why_off,
    optional=True,
    c_bytes=550,
    c_arrays=lambda tables: {"bits_in": _BITS},
)
