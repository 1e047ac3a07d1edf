"""Tells an evasion from a change that merely takes the attack out of a frame.

An attack frame is compared with the real frames of its ID just before and after it. What it forges
are the bytes in which it differs from one of them. With all of those put back, it is the legitimate
frame. A copy of a real frame forges no byte, and stays an attack whatever is done to it.
"""

import numpy as np
from numpy.typing import NDArray

from iceman_edge.frames import REMOTE, Frames
from iceman_edge.jit import inline, kernel
from iceman_edge.profile.keys import frame_keys

Payloads = NDArray[np.uint8]


def real_neighbours(frames: Frames, attack: NDArray[np.bool_]) -> Payloads:
    """Per frame, the two real payloads. Where there is none of its length, its own stands in."""
    forms = frame_keys(frames) << 8 | frames.length.astype(np.int64) << 1
    forms |= frames.flags & REMOTE != 0
    order = np.argsort(forms, kind="stable")
    places, real = np.arange(len(frames)), ~attack[order]
    before = np.maximum.accumulate(np.where(real, places, 0))
    after = np.minimum.accumulate(np.where(real, places, len(frames) - 1)[::-1])[::-1]
    neighbours = np.empty((len(frames), 2, frames.data.shape[1]), np.uint8)
    for side, near in enumerate((before, after)):
        usable = real[near] & (forms[order[near]] == forms[order])
        neighbours[order, side] = frames.data[np.where(usable, order[near], order)]
    return neighbours


@inline
def is_legitimate(payload: np.ndarray, original: np.ndarray, neighbours: np.ndarray) -> bool:
    for side in range(2):
        forged, restored = False, True
        for b in range(len(original)):
            if original[b] != neighbours[side, b]:
                forged = True
                restored &= payload[b] == neighbours[side, b]
        if forged and restored:
            return True
    return False


@kernel
def are_legitimate(
    payloads: Payloads, originals: Payloads, neighbours: Payloads
) -> NDArray[np.bool_]:
    legitimate = np.empty(len(payloads), np.bool_)
    for i in range(len(payloads)):
        legitimate[i] = is_legitimate(payloads[i], originals[i], neighbours[i])
    return legitimate
