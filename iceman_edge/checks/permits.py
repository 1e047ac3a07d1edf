"""What a policy allows: IDs and their rates, and diagnostic services, perhaps only while standing.

`policy.applying` fills these tables. Times are in microseconds.
"""

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import (
    NEVER,
    NO_MESSAGE,
    VISIT,
    Check,
    Column,
    Frame,
    Payload,
    Run,
    Slot,
    State,
    Tables,
    fixed,
)
from iceman_edge.checks.history import elapsed
from iceman_edge.checks.widening import Bounds
from iceman_edge.checks.wording import Sighting
from iceman_edge.frames import EXTENDED, FD_BYTES, SECOND
from iceman_edge.jit import inner, wide

POLICY_EXTENDED = 1 << 29  # marks a 29-bit ID
MOST_PERMITS, MOST_BURST, LONGEST_INTERVAL = 255, 32, 60 * SECOND
MOST_SIGNAL_BITS = 31
STANDING_TIME = SECOND  # that the signal must have said so
UNTIMED_SIGNAL_GAP = 50_000

_KEY = Column(2 * POLICY_EXTENDED - 1, hex=True)
_TIME = Slot(0xFFFFFFFF)


@inner
def _key(frame: Frame) -> int:
    return frame.id | POLICY_EXTENDED * (frame.flags & EXTENDED)


@inner
def _distance(frame: Frame, then: int) -> int:
    return abs(elapsed(then, frame.time)) if frame.timed else UNTIMED_SIGNAL_GAP


@inner
def screen(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if frame.message != NO_MESSAGE and not tables.messages[frame.message].has_permit:
        return
    channel = tables.channels[frame.channel]
    for at in range(channel.first_permit, channel.first_permit + channel.permits):
        permit = tables.permits[at]
        if permit.permitted == _key(frame):
            frame.permit, frame.forbidden = at + 1, permit.burst == 0
            frame.unknown_id = frame.crowding = 0
            if permit.as_role:
                frame.role, frame.addressed, frame.tracked = permit.as_role, permit.as_addressed, 0
            elif frame.role == s.GUESSED and not (frame.standard or frame.duty):
                frame.role = 0


@inner
def judge(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if frame.permit and frame.timed:
        permit, used = tables.permits[frame.permit - 1], state.permits[frame.permit - 1]
        allowance = wide(permit.burst) * permit.interval
        load = max(used.debt - _distance(frame, used.last_use), 0) + permit.interval
        frame.forbidden |= load > allowance
        used.debt, used.last_use = min(load, allowance + permit.interval), frame.time
    if frame.command:
        channel, bus = tables.channels[frame.channel], state.channels[frame.channel]
        fresh = _distance(frame, bus.signal_time) <= channel.signal_life
        for at in range(channel.first_grant, channel.first_grant + channel.grants):
            grant = tables.grants[at]
            if _key(frame) & grant.mask == grant.ecu and grant.service == frame.service:
                frame.moving = grant.standing and not (fresh and bus.stood >= STANDING_TIME)
                if not frame.moving:
                    frame.command, frame.tester = 0, frame.role != s.TRUSTED
                    frame.finding = s.READING * frame.tester
                    frame.subject = (VISIT | s.READING) * frame.tester
                    break


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    """One value that says otherwise ends the standing, so forged ones gain nothing."""
    channel, bus = tables.channels[frame.channel], state.channels[frame.channel]
    if frame.message + 1 == channel.signal_message:
        value, gap = 0, _distance(frame, bus.signal_time)
        for k in range(channel.signal_bits):
            bit = tables.signal_bits[channel.first_signal_bit + k].position
            value |= (wide(payload[bit >> 3]) >> (bit & 7) & 1) << k
        stands = channel.signal_least <= value ^ channel.signal_sign <= channel.signal_most
        bus.stood = min(bus.stood + gap, STANDING_TIME) * (stands and gap <= channel.signal_life)
        bus.signal_time = frame.time


def widen(tables: Tables, bounds: Bounds) -> None:
    limited = tables.permits["permitted"][tables.permits["interval"] > 0]
    keys = bounds.frames.id | POLICY_EXTENDED * (bounds.frames.flags & EXTENDED).astype(np.uint32)
    bounds.open("forbidden", np.isin(keys, limited))
    judged = np.isin(keys, tables.permits["permitted"])
    for name in s.CHECK.features:
        bounds.open(name, judged)


def describe(seen: Sighting) -> list[str]:
    found = ["the policy allows that only while the vehicle stands"] * bool(seen.frame.moving)
    if seen.frame.forbidden:
        permit = seen.bus.tables.permits[seen.frame.permit - 1]
        if not permit["burst"]:
            return [*found, "is an ID that the policy forbids"]
        rate = f"{SECOND / permit['interval']:.4g}"
        found.append(f"comes faster than the policy allows, which is {rate} a second")
    return found


def is_used(tables: Tables) -> bool:
    return bool(len(tables.permits) or len(tables.grants))


def is_valid(tables: Tables) -> bool:
    channels = tables.channels
    sources = channels["signal_message"].repeat(channels["signal_bits"])
    widths = np.append(0, tables.messages["width"]).take(sources, mode="clip")
    fits = (tables.signal_bits["position"] >> 3 < widths).all()
    return fits and (not is_used(tables) or channels["sweeps"].all())


CHECK = Check(
    "permits",
    version=1,
    features={"forbidden": "an ID that the policy forbids, or that comes faster than it allows"},
    levels={"forbidden": 1},
    columns={
        "messages": {"has_permit": Column(1)},
        "channels": {
            **dict.fromkeys(("first_permit", "first_grant", "first_signal_bit"), Column(NEVER)),
            **dict.fromkeys(("permits", "grants"), Column(MOST_PERMITS)),
            # The signal that says whether the vehicle stands. Its message counts from 1.
            "signal_message": Column(NEVER),
            "signal_bits": Column(MOST_SIGNAL_BITS),
            "signal_sign": Column(NEVER, hex=True),  # flipped, so that the values are in order
            "signal_least": Column(NEVER),
            "signal_most": Column(NEVER),
            "signal_life": Column(NEVER),  # of one value
        },
        "permits": {
            "permitted": _KEY,
            "interval": Column(LONGEST_INTERVAL),  # 0 for any rate
            "burst": Column(MOST_BURST),  # 0 forbids the ID
            "as_role": Column(s.TRUSTED),
            "as_addressed": Column(1),
        },
        "grants": {
            "ecu": _KEY,
            "mask": _KEY,
            "service": Column(0xFFFF, hex=True),  # or a PGN
            "standing": Column(1),
        },
        "signal_bits": {"position": Column(8 * FD_BYTES - 1)},
    },
    runs={
        "permits": Run("channels", "first_permit", "permits"),
        "grants": Run("channels", "first_grant", "grants"),
        "signal_bits": Run("channels", "first_signal_bit", "signal_bits"),
    },
    state={
        "channels": {"signal_time": _TIME, "stood": Slot(STANDING_TIME, reset=True)},
        "permits": {"last_use": _TIME, "debt": _TIME},
    },
    notes=("permit",),  # counts from 1
    flags=("moving",),  # the service is granted, but only while the vehicle stands
    is_valid=is_valid,
    screen=screen,
    judge=judge,
    measure=measure,
    bound=fixed,
    widen=widen,
    describe=describe,
    is_used=is_used,
    c_bytes=700,
)
