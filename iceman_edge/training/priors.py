"""What training takes for an alarm where it has no evidence, spelled out as rows of features."""

from functools import cache
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks import acceptance as a
from iceman_edge.checks.check import MOST
from iceman_edge.checks.counter import LASTING_MISCOUNTS
from iceman_edge.checks.registry import FEATURES

# How many values of each feature a change of the vehicle's state can give.
_HARMLESS_VALUES = {
    "ahead": a.UNEXCUSED + 1,
    "crowding": MOST + 1,
    "jumps": MOST + 1,
    "unseen_bytes": a.MANY_SURPRISES,
    "far_bytes": a.MANY_FAR_BYTES,
    "wrong_counter": 2,
    "miscounts": LASTING_MISCOUNTS,
    "out_of_bounds": MOST + 1,
}


def are_suspect(rows: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Whether each row is more than a change of state."""
    x = SimpleNamespace(**dict(zip(FEATURES, rows.T, strict=True)))
    lasting = x.miscounts >= LASTING_MISCOUNTS
    plain = x.unknown_id + x.wrong_length + x.early + x.doubling + x.filled + x.noise > 0
    return plain | lasting | a.is_rejected.py_func(x)  # type: ignore[attr-defined]


@cache
def changes_of_state() -> NDArray[np.int32]:
    """Every row that is put down to a change of the vehicle's state."""
    grid = np.indices([_HARMLESS_VALUES.get(name, 1) for name in FEATURES], np.int32)
    rows = np.ascontiguousarray(grid.reshape(len(FEATURES), -1).T)
    return rows[~are_suspect(rows)]


@cache
def least_suspect() -> NDArray[np.int32]:
    """The suspect rows in which no feature could be lower. Every other lies above one of these."""
    steps = np.eye(len(FEATURES), dtype=np.int32)
    rows = (changes_of_state()[:, None] + steps).reshape(-1, len(FEATURES))
    rows = rows[are_suspect(rows) & (rows[:, FEATURES.index("ahead")] <= a.UNEXCUSED)]
    for feature, step in enumerate(steps):
        rows = rows[(rows[:, feature] == 0) | ~are_suspect(rows - step)]
    return np.unique(rows, axis=0)
