"""Text from columns, a whole batch at a time.

A cell is a matrix of bytes with one row per frame. Zero bytes are padding, and are left out.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from iceman_edge.frames import REMOTE, SECOND, Frames

Cell = NDArray[np.uint8]

_PAIRS = np.array([b"%02X" % byte for byte in range(256)])
_SPACED_PAIRS = np.array([b" %02X" % byte for byte in range(256)])
_TRIPLES = np.array([b"%03d" % number for number in range(1000)])


def _cell(words: NDArray[np.bytes_], index: np.ndarray) -> Cell:
    width = words.itemsize * math.prod(index.shape[1:])
    return words.take(index).view(np.uint8).reshape(len(index), width)


def lines(*parts: str | Cell) -> bytes:
    """Join cells and fixed text, side by side."""
    count = next(len(part) for part in parts if not isinstance(part, str))
    cells = [
        np.broadcast_to(np.frombuffer(part.encode(), np.uint8), (count, len(part)))
        if isinstance(part, str)
        else part
        for part in (*parts, "\n")
    ]
    return np.hstack(cells).tobytes().translate(None, b"\0")


def choice(words: Sequence[str], index: np.ndarray) -> Cell:
    return _cell(np.array([word.encode() for word in words], np.bytes_), index.astype(np.intp))


def seconds(time: NDArray[np.int64]) -> Cell:
    whole, fraction = np.divmod(np.abs(time), SECOND)
    # A second lasts many frames, so there are few to spell. The lowest bit keeps the sign.
    distinct, index = np.unique(whole * 2 + (time < 0), return_inverse=True)
    spelled = [f"{'-' * (value & 1)}{value >> 1}." for value in distinct.tolist()]
    thousands = (_cell(_TRIPLES, part) for part in np.divmod(fraction, 1000))
    return np.hstack([choice(spelled, index), *thousands])


def identifiers(ids: NDArray[np.uint32], long: NDArray[np.bool_]) -> Cell:
    """Eight hexadecimal digits where `long` or needed, and otherwise three."""
    digits = _cell(_PAIRS, ids.astype(">u4").view(np.uint8).reshape(-1, 4))
    digits[~long & (ids <= 0xFFF), :5] = 0
    return digits


def payloads(frames: Frames, spaced: bool) -> Cell:
    pairs = _SPACED_PAIRS if spaced else _PAIRS
    digits = _cell(pairs, frames.data)
    sizes = np.where(frames.flags & REMOTE, 0, frames.length) * pairs.itemsize
    digits *= np.arange(digits.shape[1], dtype=np.uint8) < sizes[:, None]
    return digits[:, 1:] if spaced else digits
