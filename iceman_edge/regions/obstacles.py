"""Rows or boxes that a region must not touch, indexed so that a touch is found quickly."""

from typing import NamedTuple

import numpy as np

from iceman_edge.ensemble.tables import HIGHEST, LOWEST, Ints, ints
from iceman_edge.jit import inline, kernel

_BLOCK = 16


class Obstacles(NamedTuple):
    """Boxes in k-d order under a binary heap of bounding boxes, whose leaves each span a block."""

    low: Ints
    high: Ints
    heap_low: Ints
    heap_high: Ints
    source: Ints  # where each box stood in the input

    @classmethod
    def of(cls, low: Ints, high: Ints) -> "Obstacles":
        blocks = 1 << max(-(-len(low) // _BLOCK) - 1, 0).bit_length()
        order = _kd_order(low, blocks * _BLOCK)
        low, high = low[order], high[order]
        heaps = []
        for side, reduce, empty in ((low, np.minimum, HIGHEST), (high, np.maximum, LOWEST)):
            heap = np.full((2 * blocks, side.shape[1]), empty, np.int32)
            starts = np.arange(0, len(side), _BLOCK)
            heap[blocks : blocks + len(starts)] = reduce.reduceat(side, starts)
            width = blocks
            while width > 1:
                layer = heap[width : 2 * width]
                heap[width // 2 : width] = reduce(layer[::2], layer[1::2])
                width //= 2
            heaps.append(heap)
        return cls(low, high, heaps[0], heaps[1], ints(order))

    def touched(self, low: Ints, high: Ints) -> Ints:
        """Per box, an obstacle that it touches (by its place in the input), or -1."""
        return _back_off(self, low, low.copy(), high.copy(), False)

    def back_off(self, rows: Ints, low: Ints, high: Ints) -> tuple[Ints, Ints, Ints]:
        """`touched`, and the boxes shrunk towards their rows until they touch nothing.

        A box keeps less than half of the way to each obstacle that it meets, on every feature that
        tells the obstacle from the row. It still touches an obstacle that holds the row itself.
        """
        low, high = low.copy(), high.copy()
        return _back_off(self, rows, low, high, True), low, high


def _kd_order(points: Ints, span: int) -> np.ndarray:
    """Halve again and again along the feature that varies most, for its range, in a sample."""
    order = np.arange(len(points))
    if not len(points):
        return order
    scale = 1 / (points.max(axis=0).astype(float) - points.min(axis=0) + 1)
    while span > _BLOCK:
        starts = np.arange(0, len(points), span)
        sample = np.minimum(starts[:, None] + np.arange(0, span, span // 16), len(points) - 1)
        features = (points[order[sample]].std(axis=1) * scale).argmax(axis=1)
        part = np.arange(len(points)) // span
        order = order[np.argsort((part << 33) + points[order, features[part]], kind="stable")]
        span //= 2
    return order


@inline
def _meets(lows: Ints, highs: Ints, at: int, low: Ints, high: Ints) -> bool:
    apart = False
    for f in range(len(low)):
        apart |= (lows[at, f] > high[f]) | (highs[at, f] < low[f])
    return not apart


@inline
def next_touched(obstacles: Obstacles, low: Ints, high: Ints, start: int) -> int:
    """The first obstacle from `start` on that the box touches, in k-d order, or -1."""
    blocks = len(obstacles.heap_low) // 2
    node = blocks + start // _BLOCK if start else 1
    while start < len(obstacles.low):
        if _meets(obstacles.heap_low, obstacles.heap_high, node, low, high):
            if node < blocks:
                node *= 2
                continue
            first = (node - blocks) * _BLOCK
            for at in range(max(first, start), min(first + _BLOCK, len(obstacles.low))):
                if _meets(obstacles.low, obstacles.high, at, low, high):
                    return at
        while node & 1:
            node >>= 1
        if node == 0:
            break
        node += 1
    return -1


@kernel
def _back_off(obstacles: Obstacles, rows: Ints, lows: Ints, highs: Ints, shrink: bool) -> Ints:
    first = np.full(len(rows), -1, np.int32)
    for i in range(len(rows)):
        low, high = lows[i], highs[i]
        at = next_touched(obstacles, low, high, 0)
        if at >= 0:
            first[i] = obstacles.source[at]
        while shrink and at >= 0:
            for f in range(len(low)):
                row = rows[i, f]
                if obstacles.low[at, f] > row:
                    high[f] = min(high[f], row + (obstacles.low[at, f] - row - 1) // 2)
                elif obstacles.high[at, f] < row:
                    low[f] = max(low[f], row - (row - obstacles.high[at, f] - 1) // 2)
            at = next_touched(obstacles, low, high, at + 1)
    return first
