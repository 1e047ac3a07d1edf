"""Address claims (J1939-81). A node is an address that training saw; all others share one."""

import numpy as np

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import Frame, Payload
from iceman_edge.checks.j1939.groups import NULL_ADDRESS
from iceman_edge.frames import CLASSIC_BYTES
from iceman_edge.jit import inner, wide

CLAIM_TICKS = 1280  # in which a request for claims, or a rival claim, is answered
SETTLED_TICKS = 1024  # of sending, after which an address is in use
ABSENT_TICKS = 2560
PAUSE_MARGIN = 64
NAME_MASK, NAME_FACTOR = 0x3FFFFFFF, 0x01000193


@inner
def name_of(payload: Payload) -> int:
    """A digest of the 64-bit NAME that is never 0."""
    digest = 0
    for b in range(CLASSIC_BYTES):
        digest = (digest ^ wide(payload[b])) * NAME_FACTOR & NAME_MASK
    return digest + 1


@inner
def hear(node: np.record, ticks: int) -> bool:
    """Note a frame. Whether the address is in use: an ECU that restarts has paused for longer."""
    in_use = node.tenure >= SETTLED_TICKS and ticks <= 2 * node.pause + PAUSE_MARGIN
    if ticks > ABSENT_TICKS:
        node.tenure = node.pause = 0
    else:
        node.tenure = min(node.tenure + ticks, SETTLED_TICKS)
        node.pause = max(node.pause - (ticks >> 2), ticks)
    return in_use


@inner
def judge_claim(
    bus: np.record, node: np.record, frame: Frame, payload: Payload, learned: int, in_use: bool
) -> int:
    source, name = frame.id & 0xFF, name_of(payload)
    holder = node.identity if node.identity else learned
    frame.service = bus.contested if bus.contest else NULL_ADDRESS
    moved = bus.contest and source != bus.contested and name == bus.holder
    if source == NULL_ADDRESS or moved:
        return s.FORCED_OFF
    if frame.role != s.TRUSTED:
        return s.READING
    # A NAME of zeros is nobody's, and beats every other.
    if name == 1 or (in_use and name != holder and (holder or not bus.solicited)):
        bus.contested, bus.holder, bus.contest = source, holder, CLAIM_TICKS
        frame.service = source
        return s.CONTESTED
    node.identity = name
    return s.READING if holder and name != holder else 0
