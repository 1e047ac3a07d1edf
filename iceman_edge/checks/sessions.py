"""What the diagnostics and J1939 checks share: findings, timers and the transfers under way.

A timer counts ticks down to 0. A load is a timer that frames add to, so it measures a rate.
"""

import numpy as np

from iceman_edge.checks.check import (
    NEVER,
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
from iceman_edge.checks.traffic import Draft, Traffic, firsts
from iceman_edge.frames import CLASSIC_BYTES, REMOTE
from iceman_edge.jit import inner, wide

# Values of `role`: how far a protocol's frame is trusted, by its ID alone. A GUESSED one stays an
# unknown ID, so it is an alarm unless it is found to be reading.
GUESSED, UNTRUSTED, ANSWERS_ONLY, TRUSTED = range(1, 5)

# Values of `finding`. A workshop does those up to DATA_SWEEP.
READING, COMMAND, ID_SWEEP, SERVICE_SWEEP, OPTION_SWEEP, DATA_SWEEP = range(1, 7)
KEY_GUESSING, FLOODING, MALFORMED, STRAY, OUT_OF_ORDER, HELD_OPEN = range(7, 13)
BROKEN_TERMS, CONTESTED, FORCED_OFF = range(13, 16)
FINDING_BITS = 4

# Values of a transfer's `rank`, which is 0 once it has ended. It gives way only to a higher one.
QUESTION_RANK, STRANGER_RANK, TRUSTED_RANK = 1, 2, 3

TICK_SHIFT = 10  # a tick is 1,024 microseconds
TICK_MASK = 0xFFFFFFFF >> TICK_SHIFT
LONGEST_TIMER, MOST_UNSPENT = 0xFFFF, 1 << 20
UNTIMED_TICKS = 50  # that a protocol's frame counts for where there is no clock: never a flood
REORDERED_TICKS = 1024  # further back, the clock has started anew
TRANSFER_TICKS = 2048  # longer than any time-out of ISO 15765-2 or J1939-21
NOISE_TICKS = 256
FEWEST_TRANSFERS, MOST_TRANSFERS = 4, 24
LONGEST_WORKSHOP, TICKS_A_SECOND = 86_400, 977
FINDING_DETAIL = 0x100  # plus a finding, in a firmware event

TIMER = Slot(LONGEST_TIMER)


def learn(tables: Draft, traffic: Traffic) -> None:
    set_transfers(tables.channels, FEWEST_TRANSFERS)


def set_transfers(channels: np.ndarray, counts: int | np.ndarray) -> None:
    channels["transfers"] = counts
    channels["first_transfer"] = firsts(channels["transfers"])


@inner
def carried(frame: Frame) -> int:
    return 0 if frame.flags & REMOTE else frame.length


@inner
def byte_at(payload: Payload, at: int) -> int:
    """Every header fits the first eight bytes, which is all that the C may have."""
    return wide(payload[at]) if at < CLASSIC_BYTES else 0


@inner
def ticks_since(clock: np.record, frame: Frame) -> int:
    """Since the last call with this record."""
    if not frame.timed:
        return UNTIMED_TICKS
    now = frame.time >> TICK_SHIFT & TICK_MASK
    ticks = (now - clock.ticks) & TICK_MASK
    if ticks > TICK_MASK - REORDERED_TICKS:
        return 0
    clock.ticks = now
    return min(ticks, LONGEST_TIMER)


@inner
def pass_time(bus: np.record, transfers: np.ndarray, frame: Frame) -> int:
    ticks = ticks_since(bus, frame)
    bus.unspent = min(bus.unspent + ticks, MOST_UNSPENT)
    bus.excuse, bus.garble = max(bus.excuse - ticks, 0), max(bus.garble - ticks, 0)
    for at in range(len(transfers)):
        transfers[at].timer = max(transfers[at].timer - ticks, 0)
    return ticks


@inner
def find_transfer(transfers: np.ndarray, key: int) -> int:
    """Its place, or -1. One that has timed out stays until its place is needed."""
    for at in range(len(transfers)):
        if transfers[at].key == key:
            return at
    return -1


@inner
def open_transfer(bus: np.record, transfers: np.ndarray, key: int, rank: int) -> int:
    """Its place, or -1 if there is no room. Frames of a transfer that is given up are excused."""
    place, lowest = -1, rank << 16
    for at in range(len(transfers)):
        transfer = transfers[at]
        worth = (transfer.rank << 16 | transfer.timer) if transfer.timer else 0
        if transfer.key == key:
            place, lowest = at, 0
            break
        if worth < lowest:
            place, lowest = at, worth
    if lowest >> 16 > QUESTION_RANK:
        bus.excuse = TRANSFER_TICKS
    if place >= 0:
        transfer = transfers[place]
        transfer.key, transfer.rank, transfer.timer = key, rank, TRANSFER_TICKS
    return place


@inner
def report(bus: np.record, frame: Frame, finding: int) -> None:
    frame.finding = finding
    if not finding:
        return
    recorded = finding <= (DATA_SWEEP if bus.workshop else READING)
    frame.tester = recorded
    frame.command = not recorded and finding == COMMAND
    frame.misuse = not recorded and finding != COMMAND
    # One incident is one visit, one kind of breach, one service, or one address.
    named = finding in (COMMAND, OPTION_SWEEP) or finding >= CONTESTED
    frame.subject = frame.service * named << FINDING_BITS | finding
    if recorded or frame.lasting or ID_SWEEP <= finding <= KEY_GUESSING:
        frame.subject |= VISIT


@inner
def judge(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    """A capture can begin in the middle of a transfer, and so can what follows a loss."""
    bus = state.channels[frame.channel]
    if not bus.listening:
        bus.listening, bus.excuse = 1, TRANSFER_TICKS
        bus.ticks = frame.time >> TICK_SHIFT & TICK_MASK


def is_used(tables: Tables) -> bool:
    return bool(tables.channels["transfers"].any())


CHECK = Check(
    "sessions",
    version=1,
    features={
        "tester": "diagnostics that are only recorded: a new tester that reads, or a workshop",
        "command": "a diagnostic request that changes or unlocks an ECU",
        "misuse": "a sweep, a flood, or a breach of a protocol's rules",
    },
    levels={"tester": 3, "command": 1, "misuse": 1},
    columns={"channels": {"first_transfer": Column(NEVER), "transfers": Column(MOST_TRANSFERS)}},
    runs={"transfers": Run("channels", "first_transfer", "transfers")},
    state={
        "channels": {
            "ticks": Slot(TICK_MASK),
            "unspent": Slot(MOST_UNSPENT),  # ticks that other timers have yet to count
            "listening": Slot(1, reset=True),
            "excuse": TIMER,  # while frames may belong to a transfer whose start is not known
            "garble": TIMER,  # while unknown IDs carry what no protocol explains, as in fuzzing
            "service": Slot(0x3FFFF),  # where the C keeps that note, to spare its stack
            "workshop": Slot(0xFFFFFFFF),  # on if above 0; the C counts it down as ticks
            "workshop_time": Slot(0xFFFFFFFF),
        },
        "transfers": {
            "key": Slot(0xFFFFFFFF),
            "timer": TIMER,
            "rank": Slot(TRUSTED_RANK),
            "left": Slot(0xFFFF),
            "sequence": Slot(),  # of its last frame
            "verdict": Slot(),  # the finding of its first frame
        },
    },
    # `duty` is that of a J1939 frame, and 0 for ISO-TP.
    # `service` is a service ID, a PGN or a claim's address, and `detail` is for the sentence.
    notes=("role", "duty", "finding", "service", "detail"),
    small_notes=("role",),
    flags=("lasting",),
    learn=learn,
    judge=judge,
    bound=fixed,
    is_used=is_used,
    c_bytes=750,
)
