"""Deals clean captures into folds, so that each can be measured by a profile that never saw it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

FOLDS = 5

_LARGEST = 1.5  # times a fold's share: a longer capture is cut into blocks of time


class Piece(NamedTuple):
    """A share of a capture, from 0 to 1."""

    capture: int
    start: float
    stop: float

    def rows(self, length: int) -> slice:
        return slice(round(length * self.start), round(length * self.stop))


def deal(sizes: Sequence[int]) -> list[list[Piece]]:
    """Captures stay whole where they can: another drive surprises more than another minute does."""
    share = sum(sizes) / FOLDS
    counts = [round(size / share) if size > _LARGEST * share else 1 for size in sizes]
    while np.dot(counts, np.sign(sizes)) < FOLDS:
        counts[int(np.argmax(np.divide(sizes, counts)))] += 1
    pieces = [
        Piece(capture, start, stop)
        for capture, count in enumerate(counts)
        for start, stop in pairwise(np.linspace(0, 1, count + 1).tolist())
    ]
    folds: list[list[Piece]] = [[] for _ in range(FOLDS)]
    loads = np.zeros(FOLDS)
    for piece in sorted(pieces, key=lambda p: -sizes[p.capture] / counts[p.capture]):
        folds[loads.argmin()].append(piece)
        loads[loads.argmin()] += sizes[piece.capture] / counts[piece.capture]
    return [sorted(fold) for fold in folds]


def joined(pieces: Sequence[Piece]) -> list[Piece]:
    """With neighbours in one capture made one."""
    whole: list[Piece] = []
    for piece in sorted(pieces):
        if whole and (whole[-1].capture, whole[-1].stop) == (piece.capture, piece.start):
            whole[-1] = whole[-1]._replace(stop=piece.stop)
        else:
            whole.append(piece)
    return whole
