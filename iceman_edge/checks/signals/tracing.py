"""What one signal said over a capture, beside what its witnesses implied."""

from typing import NamedTuple

import numpy as np

from iceman_edge.checks import registry
from iceman_edge.checks.check import State, Tables
from iceman_edge.checks.passing import borrowed
from iceman_edge.checks.signals import following
from iceman_edge.checks.signals.bounds import reads
from iceman_edge.checks.signals.catalogue import Followed
from iceman_edge.checks.tracker import Tracker
from iceman_edge.frames import Frames
from iceman_edge.jit import kernel


class Trace(NamedTuple):
    """For each frame that carried the signal. `relation` is -1 where no witness was heard.

    `said` is the reading as the relation compares it, and `slack` how far the band was widened.
    """

    rows: np.ndarray
    readings: np.ndarray
    relation: np.ndarray
    said: np.ndarray
    implied: np.ndarray
    slack: np.ndarray


def trace(signal: Followed, frames: Frames, indices: np.ndarray) -> Trace:
    """`frames` are fitted to the profile, and `indices` are their messages."""
    tables, pairs = signal.bus.tables, reads(signal.bus.tables)
    rows = np.flatnonzero(np.isin(indices, pairs[pairs[:, 0] == signal.message, 1]))
    records = Tracker(tables).records(frames[rows], indices[rows])
    found = np.zeros((len(rows), len(Trace._fields) - 1), np.int64)
    _trace(tables, registry.new_state(tables), signal.row, records, frames.data[rows], found)
    own = (indices[rows] == signal.message) & (records["tracked"] > 0)
    own &= signal.carried(frames.data[rows])
    return Trace(rows[own], *found[own].T)


@kernel
def _trace(
    tables: Tables, state: State, row: int, records: np.ndarray, data: np.ndarray, found: np.ndarray
) -> None:
    own_tables, own_state, payloads = borrowed((tables, state, data))
    signal, past = tables.signals[row], state.signals[row]
    for i, frame in enumerate(records):
        message = tables.messages[frame.message]
        for each in range(message.first_signal, message.first_signal + message.signals):
            index = following.open_relation(own_tables, own_state, signal)
            followed, before = past.followed, past.implied >> 8
            if frame.tracked:
                following.follow(own_tables, own_state, frame, payloads[i], each)
            if each == row:
                found[i, 0], found[i, 1] = past.latest, index if past.followed else -1
            if each == row and past.followed and index >= 0:
                relation, implied = tables.relations[index], past.implied >> 8
                moved = abs(implied - before) * followed
                found[i, 2] = following.compared(signal, relation, past.latest)
                found[i, 3], found[i, 4] = implied, following.widening(relation, implied) + moved
