"""What the tracker takes a row of signs for, spelled out as rows that training can use."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks import signs as s


@cache
def changes_of_state() -> NDArray[np.int32]:
    """Every row that is put down to a change of the vehicle's state."""
    sizes = {
        s.AHEAD: s.UNEXCUSED + 1,
        s.CROWDING: s.MOST + 1,
        s.JUMPS: s.MOST + 1,
        s.STRANGE_BYTES: s.MANY_DOUBTS,
        s.WILD_BYTES: s.MANY_WILD,
        s.WRONG_COUNTER: 2,
        s.OUT_OF_BOUNDS: s.MOST + 1,
    }
    grid = np.indices([sizes.get(sign, 1) for sign in range(s.COUNT)], np.int32)
    rows = np.ascontiguousarray(grid.reshape(s.COUNT, -1).T)
    return rows[~s.are_suspect(rows)]


@cache
def least_suspect() -> NDArray[np.int32]:
    """The suspect rows in which no sign could be lower. Every other one lies above one of these."""
    steps = np.eye(s.COUNT, dtype=np.int32)
    rows = (changes_of_state()[:, None] + steps).reshape(-1, s.COUNT)
    rows = rows[s.are_suspect(rows) & (rows[:, s.AHEAD] <= s.UNEXCUSED)]
    for sign, step in enumerate(steps):
        rows = rows[(rows[:, sign] == 0) | ~s.are_suspect(rows - step)]
    return np.unique(rows, axis=0)
