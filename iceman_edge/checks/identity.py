"""Whether a frame's ID is known. Messages are sorted by channel, frame format and ID."""

import numpy as np

from iceman_edge.checks.check import (
    MOST,
    NO_MESSAGE,
    Check,
    Column,
    Frame,
    Payload,
    Slot,
    State,
    Tables,
    fixed,
)
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Sighting
from iceman_edge.frames import EXTENDED
from iceman_edge.jit import inner

KNOWN_SENDER, STRANGER = 1, 2  # values of `unknown_id`
# Unknown IDs keep no state of their own, and crowd their channel together.
UNKNOWN_WEIGHT = 4  # of each frame
UNKNOWN_ALLOWANCE = 3 * UNKNOWN_WEIGHT
UNKNOWN_DRAIN_SHIFT = 13  # 1 drains about every 8 ms


def learn(tables: Draft, _: Traffic | None) -> None:
    """In J1939 and its kin, an ID's low byte is its sender's address."""
    extended = tables.messages[tables.messages["extended"] == 1]
    senders = tables.create("senders", 256 * len(tables.channels))
    senders["known"][extended["channel"] << 8 | extended["id"] & 0xFF] = 1


@inner
def screen(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    frame.tracked = frame.message != NO_MESSAGE
    if frame.tracked:
        return
    kin = frame.flags & EXTENDED and tables.senders[frame.channel << 8 | frame.id & 0xFF].known
    frame.unknown_id = KNOWN_SENDER if kin else STRANGER
    if frame.timed:
        bus = state.channels[frame.channel]
        gap = (frame.time - bus.unknown_time) & 0xFFFFFFFF
        crowd = max(bus.unknown_crowd - (gap >> UNKNOWN_DRAIN_SHIFT), 0)
        frame.crowding = max(crowd - UNKNOWN_ALLOWANCE, 0)
        bus.unknown_time = frame.time
        bus.unknown_crowd = min(crowd + UNKNOWN_WEIGHT, UNKNOWN_ALLOWANCE + MOST)


def describe(seen: Sighting) -> list[str]:
    crowd = ", in a burst of unknown IDs" if seen.frame.crowding else ""
    unexplained = seen.frame.unknown_id and not seen.frame.finding
    return [f"is not an ID known on this bus{crowd}"] if unexplained else []


def is_valid(tables: Tables) -> bool:
    channels = len(tables.channels)
    return len(tables.senders) == 256 * channels and (tables.messages["channel"] < channels).all()


CHECK = Check(
    "identity",
    version=1,
    features={"unknown_id": "an ID that training never saw"},
    columns={
        "messages": {
            "channel": Column(),
            "extended": Column(1, in_c=False),
            "id": Column(0x1FFFFFFF, in_c=False),
        },
        "channels": {"number": Column(in_c=False)},
        "senders": {"known": Column(1, in_c=False)},
    },
    state={"channels": {"unknown_time": Slot(0xFFFFFFFF), "unknown_crowd": Slot()}},
    learn=learn,
    is_valid=is_valid,
    screen=screen,
    bound=fixed,
    describe=describe,
    c_bytes=300,
    c_arrays=lambda tables: {"senders": np.packbits(tables.senders["known"], bitorder="little")},
)
