"""Which checks had something against a frame, and the codes by which firmware names them."""

import zlib

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks.check import EXCUSED
from iceman_edge.checks.registry import CHECKS, EXCUSES, FEATURES
from iceman_edge.jit import kernel
from iceman_edge.levels import LIKELY_FALSE_ALARM

MEASURING = tuple(check for check in CHECKS if check.features)
UNKNOWN_ID = 1  # the bit of the identity check, which comes first
# For each feature, the place in `MEASURING` of its check.
OWNERS = np.array([at for at, check in enumerate(MEASURING) for _ in check.features], np.int64)
# A code depends on nothing but the name, so no other check can change it. 0 stands for no check.
CODES = {check.name: zlib.crc32(check.name.encode()) & 0xFFFF for check in CHECKS}
assert len({0, *CODES.values()}) == len(CODES) + 1, "two checks have one code; rename the new one"

_ACCUSERS = OWNERS[: -len(EXCUSES)]
assert FEATURES[len(_ACCUSERS) :] == tuple(EXCUSES), "excuses come last"
_CROWDING = FEATURES.index("crowding")


def found(
    rows: np.ndarray, subjects: np.ndarray, levels: np.ndarray
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For flagged rows that begin with the features: the checks that fired, and the subjects.

    Each of `MEASURING` has a bit. Unknown IDs crowd their channel together, which says nothing
    about any one of them. What a circumstance excuses has that for its subject.
    """
    return _found(rows, subjects.copy(), levels, _ACCUSERS, _CROWDING, len(EXCUSES))


@kernel
def _found(
    rows: np.ndarray,
    subjects: np.ndarray,
    levels: np.ndarray,
    owners: np.ndarray,
    crowding: int,
    excuses: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    bits = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        fired = 0
        for feature in range(len(owners)):
            if rows[row, feature] > 0 and not (feature == crowding and fired & UNKNOWN_ID):
                fired |= 1 << owners[feature]
        for excuse in range(excuses * (levels[row] == LIKELY_FALSE_ALARM and not subjects[row])):
            if rows[row, len(owners) + excuse]:
                fired, subjects[row] = 0, EXCUSED + excuse
        bits[row] = fired
    return bits, subjects
