"""Which of the attacker's tries are worth carrying on from.

A pool has one row for each kind of tracker state that the tries left, holding the best of them.
"""

import numpy as np

from iceman_edge.attacker.moves import draw
from iceman_edge.checks.tracker import State, page_of
from iceman_edge.jit import inline
from iceman_edge.profile.tables import Tables

CAUGHT_WORTH = 1 << 24  # Keeping a missed frame unnoticed is worth 1, and only breaks ties.
WIDTH = 16  # histories
_BY_GAIN, _BY_BREED = 5, 9  # the other places are drawn by lot
POOL = 256
_BREEDS = 128  # A kind of state, modulo this, says roughly what the tracker made of the frame.
KIND, GAIN, PROMISE, PARENT, SHIFT = range(5)
LOWEST = -(1 << 62)
# A pass draws one of each: the weight of being believed, of unrest, of crowding, and of leaving
# time to spare; and how much promise is worth one evasion. The first pass takes the first of each.
TASTES = (
    (16, 64, 0, -16),
    (1, 0, 4, 8),
    (4, 0, 1, 16),
    (1, 0, 4, -1, -4),
    (256, 16, 64, 1024),
)


@inline
def outlook(
    tables: Tables, state: State, shift: int, payload: np.ndarray, taste: np.ndarray
) -> tuple[int, int]:
    """A hash of the kind of state that a frame left, and how well it suits the frames to come."""
    message, past = tables.messages[0], state.tracks[0]
    page = page_of(message, tables.pages, payload[message.mux_byte])
    first, believed = tables.pages[page].first_rule, True
    for b in range(message.width):
        believed &= state.reference[first + b] == payload[b]
    due, sent = (shift + past.lead) >> message.shift, shift >> message.shift
    kind = np.int64(believed)
    for part in (due, sent, past.crowd, past.oddness, past.unrest >> 3, past.count, past.grace):
        kind = kind * 1_000_003 + part
    kind = (kind * 1_000_003 + state.held[page]) * 4 + (payload[0] >> 2 & 3)
    kind = kind * 8 + 4 * past.took_slot + 2 * past.packed + (8 * past.pause >= 3 * message.burst)
    backlog = min(max(due >> 3, -8), 7) + 8
    breed = 8 * backlog + 4 * believed + 2 * (past.unrest > 0) + past.took_slot
    kind = kind * _BREEDS + breed
    calm = taste[0] * believed + taste[1] * past.unrest - taste[2] * (past.crowd + past.oddness)
    return kind, 16 * calm - taste[3] * ((16 * (2 * shift + past.lead)) >> message.shift)


@inline
def offer(pool: np.ndarray, size: int, kind: int, gain: int, promise: int) -> int:
    """The place in the pool for a try, or -1 if a better one has it."""
    at = 0
    while at < size and pool[at, KIND] != kind:
        at += 1
    if at == size < POOL:
        return at
    if at == size:
        at = draw(0, size - 1)
    return at if (gain, promise) > (pool[at, GAIN], pool[at, PROMISE]) else -1


@inline
def pick(pool: np.ndarray, size: int, taken: np.ndarray, inherited: int, rate: int) -> int:
    """The try that gets the next place among the histories, after the kinds that are `taken`."""
    if len(taken) == 1:
        for at in range(size):
            if pool[at, KIND] == inherited:
                return at
    if len(taken) >= _BY_GAIN + _BY_BREED:
        return draw(0, size - 1)
    best, most = 0, (LOWEST, LOWEST)
    for at in range(size):
        rank = gain, promise = pool[at, GAIN], pool[at, PROMISE]
        if len(taken) >= _BY_GAIN:
            alike = 0
            for kind in taken:
                alike += (kind ^ pool[at, KIND]) & (_BREEDS - 1) == 0
            rank = (-alike, gain // CAUGHT_WORTH * rate + promise)
        if rank > most:
            best, most = at, rank
    return best
