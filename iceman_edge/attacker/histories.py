"""Which of the attacker's tries are worth carrying on from.

A pool has one row for each kind of tracker state that the tries left, holding the best of them.
"""

from typing import NamedTuple

import numpy as np

from iceman_edge.attacker.moves import draw
from iceman_edge.checks.check import Frame, State, Tables
from iceman_edge.checks.history import MAX_BACKLOG
from iceman_edge.checks.payload import of_page
from iceman_edge.checks.words import is_same
from iceman_edge.jit import inline, inner

CAUGHT_WORTH = 1 << 24  # Keeping a missed frame unnoticed is worth 1, and only breaks ties.
WIDTH = 16  # histories
_BY_GAIN, _BY_CLASS = 5, 9  # the other places are drawn by lot
POOL = 256
_CLASSES = 128  # A kind of state, modulo this, says roughly what the tracker made of the frame.
TRY = np.dtype([(name, "i8") for name in ("kind", "gain", "promise", "parent", "shift")])
LOWEST = -(1 << 62)


class Weights(NamedTuple):
    """What a state promises for the frames to come, and how much of that is worth one `evasion`."""

    accepted: int
    discount: int
    crowding: int
    spare_time: int
    evasion: int


# Each pass draws one weight of each. The first pass takes the first.
OUTLOOK_WEIGHTS = (
    (16, 64, 0, -16),
    (1, 0, 4, 8),
    (4, 0, 1, 16),
    (1, 0, 4, -1, -4),
    (256, 16, 64, 1024),
)


@inner
def outlook(
    tables: Tables, state: State, frame: Frame, shift: int, payload: np.ndarray, weights: Weights
) -> tuple[int, int]:
    """A hash of the kind of state that a frame left, and how well it suits the frames to come."""
    message, past = tables.messages[frame.message], state.messages[frame.message]
    accepted, lead = (
        is_same(payload, of_page(tables, state.rules, frame.page)),
        past.slack - MAX_BACKLOG,
    )
    due, sent = (shift + lead) >> message.unit_shift, shift >> message.unit_shift
    kind = (np.int64(accepted) * 1_000_003 + due) * 1_000_003 + sent
    for part in (
        past.crowd,
        past.odd_frames,
        past.count,
        past.overdue,
        state.pages[frame.page].held,
    ):
        kind = kind * 1_000_003 + part
    kind = (kind * 32 + (past.discount >> 3)) * 4 + (payload[0] >> 2 & 3)
    kind = (
        kind * 8 + 4 * frame.takes_slot + 2 * frame.packed + (8 * past.pause >= 3 * message.burst)
    )
    backlog = min(max(due >> 3, -8), 7) + 8
    kind = kind * _CLASSES + 8 * backlog + 4 * accepted + 2 * (past.discount > 0) + frame.takes_slot
    calm = weights.accepted * accepted + weights.discount * past.discount
    calm -= weights.crowding * (past.crowd + past.odd_frames)
    return kind, 16 * calm - weights.spare_time * ((16 * (2 * shift + lead)) >> message.unit_shift)


@inline
def offer(pool: np.ndarray, size: int, kind: int, gain: int, promise: int) -> int:
    """The place in the pool for a try, or -1 if a better one has it."""
    at = 0
    while at < size and pool[at].kind != kind:
        at += 1
    if at == size < POOL:
        return at
    if at == size:
        at = draw(0, size - 1)
    return at if (gain, promise) > (pool[at].gain, pool[at].promise) else -1


@inline
def pick(pool: np.ndarray, size: int, taken: np.ndarray, inherited: int, rate: int) -> int:
    """The try that gets the next place among the histories, after the kinds that are `taken`."""
    if len(taken) == 1:
        for at in range(size):
            if pool[at].kind == inherited:
                return at
    if len(taken) >= _BY_GAIN + _BY_CLASS:
        return draw(0, size - 1)
    best, most = 0, (LOWEST, LOWEST)
    for at in range(size):
        rank = gain, promise = pool[at].gain, pool[at].promise
        if len(taken) >= _BY_GAIN:
            alike = 0
            for kind in taken:
                alike += (kind ^ pool[at].kind) & (_CLASSES - 1) == 0
            rank = (-alike, gain // CAUGHT_WORTH * rate + promise)
        if rank > most:
            best, most = at, rank
    return best
