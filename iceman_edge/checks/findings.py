"""Which checks had something against a frame, and the codes by which firmware names them."""

import zlib

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks.check import DISPUTE, EXCUSED, Tables
from iceman_edge.checks.registry import CHECKS, EXCUSES, FEATURES, FRAME
from iceman_edge.checks.signals.catalogue import owners_of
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
_CROWDING, _DISAGREEMENT = FEATURES.index("crowding"), FEATURES.index("signal_duration")
_RELATION = FRAME.fields["signal_relation"][1] // 4  # type: ignore[index]


def disputes(tables: Tables) -> NDArray[np.int64]:
    """For each relation, the subject of a frame that breaks it."""
    witnesses = tables.terms["first"][tables.relations["first_term"]]
    messages = tables.messages[owners_of(tables)[0][witnesses]]
    return DISPUTE | messages["extended"].astype(np.int64) << 31 | messages["id"]


def found(
    rows: np.ndarray, subjects: np.ndarray, levels: np.ndarray, disputed: np.ndarray
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For flagged frames' records, as words: the checks that fired, and the subjects.

    Each of `MEASURING` has a bit. Unknown IDs crowd their channel together, which says nothing
    about any one of them. What a circumstance excuses has that for its subject. `disputed` is what
    `disputes` gives.
    """
    return _found(rows, subjects.copy(), levels, disputed, _ACCUSERS, len(EXCUSES))


@kernel
def _found(
    rows: np.ndarray,
    subjects: np.ndarray,
    levels: np.ndarray,
    disputed: np.ndarray,
    owners: np.ndarray,
    excuses: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    bits = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        fired = 0
        for feature in range(len(owners)):
            if rows[row, feature] > 0 and not (feature == _CROWDING and fired & UNKNOWN_ID):
                fired |= 1 << owners[feature]
        for excuse in range(excuses * (levels[row] == LIKELY_FALSE_ALARM and not subjects[row])):
            if rows[row, len(owners) + excuse]:
                fired, subjects[row] = 0, EXCUSED + excuse
        if fired == 1 << owners[_DISAGREEMENT] and rows[row, _DISAGREEMENT] and not subjects[row]:
            relation = rows[row, _RELATION]
            subjects[row] = disputed[relation] if relation >= 0 else 0
        bits[row] = fired
    return bits, subjects
