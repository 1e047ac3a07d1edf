"""Which checks had something against a frame, and the codes by which firmware names them."""

import zlib

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks.registry import CHECKS, FEATURES
from iceman_edge.jit import kernel

MEASURING = tuple(check for check in CHECKS if check.features)
UNKNOWN_ID = 1  # the bit of the identity check, which comes first
# For each feature, the place in `MEASURING` of its check.
OWNERS = np.array([at for at, check in enumerate(MEASURING) for _ in check.features], np.int64)
# A code depends on nothing but the name, so no other check can change it. 0 stands for no check.
CODES = {check.name: zlib.crc32(check.name.encode()) & 0xFFFF for check in CHECKS}
assert len({0, *CODES.values()}) == len(CODES) + 1, "two checks have one code; rename the new one"

_CROWDING = FEATURES.index("crowding")


def fired(rows: np.ndarray) -> NDArray[np.int64]:
    """For rows that begin with the features, a bit for each of `MEASURING` with one above zero.

    Unknown IDs crowd their channel together, which says nothing about any one of them.
    """
    return _fired(rows, OWNERS, _CROWDING)


@kernel
def _fired(rows: np.ndarray, owners: np.ndarray, crowding: int) -> NDArray[np.int64]:
    bits = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        found = 0
        for feature in range(len(owners)):
            if rows[row, feature] > 0 and not (feature == crowding and found & UNKNOWN_ID):
                found |= 1 << owners[feature]
        bits[row] = found
    return bits
