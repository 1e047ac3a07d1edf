"""Where an attacker's changes can reach the features of J1939's frames."""

import numpy as np

from iceman_edge.checks.check import Tables
from iceman_edge.checks.diagnostics.bounds import amid_garble
from iceman_edge.checks.diagnostics.learning import is_standard
from iceman_edge.checks.j1939 import groups as g
from iceman_edge.checks.widening import Bounds
from iceman_edge.frames import EXTENDED


def widen(tables: Tables, bounds: Bounds) -> None:
    frames = bounds.frames
    mine = (frames.flags & EXTENDED > 0) & (tables.channels["nodes"][frames.channel] > 0)
    if not mine.any():
        return
    pgns = g.pgns_of(frames.id)
    duties = g.duties_of(pgns) * mine
    known = tables.senders["node"][frames.channel.astype(np.intp) << 8 | frames.id & 0xFF] > 0
    new = mine & (duties == 0) & (bounds.low["unknown_id"] > 0) & ~is_standard(frames.id, mine)
    answers = np.zeros_like(mine)
    asks = duties == g.REQUESTS
    for ends in np.unique(
        np.hstack([bounds.reach.low[asks, :2], bounds.reach.high[asks, :2]]), axis=0
    ):
        rows = np.flatnonzero(new & known)
        wanted = np.column_stack([pgns[rows] & 0xFF, pgns[rows] >> 8 & 0xFF])
        answers[rows] |= ((ends[:2] <= wanted) & (wanted <= ends[2:])).all(axis=1)
    heard = (duties > 0) & (known | ~amid_garble(bounds, new & ~known))
    bounds.open("tester", heard | answers)
    bounds.open("command", heard)
    bounds.open("misuse", heard)
    for name in ("unknown_id", "crowding"):
        bounds.low[name][answers] = 0
