"""The frames that break a counter or a checksum which a part of their message's frames keeps."""

import numpy as np

from iceman_edge.checks import counter
from iceman_edge.checks.checksum import kinds
from iceman_edge.checks.checksum import learning as checksums
from iceman_edge.jit import kernel

_PARTS = 3
_MOST_ROWS = 4096  # of each


def _parts(count: int) -> list[slice]:
    starts = (count * part // _PARTS for part in range(_PARTS))
    return [slice(start, start + min(count // _PARTS, _MOST_ROWS)) for start in starts]


def wrong_counters(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    for part in (slice(None), *_parts(len(before))):
        if (wrong := counter.miscounted(before, after, part)) is not None:
            return wrong
    return np.zeros(len(before), bool)


@kernel
def _residues(checksum: np.ndarray, payloads: np.ndarray) -> np.ndarray:
    """Each payload's data ID and residue, as one number."""
    found = np.empty(len(payloads), np.int64)
    for row in range(len(payloads)):
        key = kinds.data_id_of(checksum[0], payloads[row]) if checksum[0].data_ids else 0
        found[row] = key << 32 | kinds.residue(checksum[0], payloads[row])
    return found


def wrong_checksums(payloads: np.ndarray) -> np.ndarray:
    for part in _parts(len(payloads)):
        if len(found := checksums.find(payloads[part])):
            residues = _residues(found, payloads)
            return ~np.isin(residues, np.unique(residues[part]))
    return np.zeros(len(payloads), bool)
