"""Exact answers about boxes of rows: robustness, counterexample regions and evasions.

Equal boxes are searched once, on all cores, and the answers do not depend on the core count.
`work` caps the leaves visited for one box. By default the boxes of a call share a few seconds'
worth. A box whose search runs out is UNDECIDED, never ROBUST.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import Ints, as_rows, distinct, ints, require
from iceman_edge.levels import BENIGN, LIKELY_FALSE_ALARM
from iceman_edge.progress import progress
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.search import (
    EVERY,
    FIRST,
    FOUND,
    HULL,
    PROJECTION,
    ROBUST,
    UNDECIDED,
    Goal,
    goal,
    search,
)

Outcomes = NDArray[np.uint8]

_SHARED_WORK = 500_000_000
_LEAST_WORK, _MOST_WORK = 10_000, 100_000_000
_LEAST_CHUNK, _MOST_CHUNKS = 256, 64


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Per row, ROBUST, FOUND or UNDECIDED. Unless FOUND, the box is the row's whole budget."""

    status: Outcomes
    low: Ints
    high: Ints

    def nearest(self, rows: ArrayLike) -> Ints:
        """The point of each box that changes its row least: the row itself if none was found."""
        return np.clip(ints(rows), self.low, self.high)


@dataclass(frozen=True, eq=False)
class Counterexamples:
    """Disjoint regions, each with the row in whose budget it lies. UNDECIDED rows may lack some."""

    status: Outcomes
    row: Ints
    low: Ints
    high: Ints

    def counts(self) -> list[int]:
        """Per row, the number of points in its regions."""
        sides = self.high.astype(object) - self.low.astype(object) + 1
        counts = np.zeros(len(self.status), object)
        np.add.at(counts, self.row, sides.prod(axis=1))
        return list(counts)


def robustness(
    ensemble: Ensemble, attack: ArrayLike, low: ArrayLike, high: ArrayLike, work: int | None = None
) -> Witnesses:
    """Does every point of each box get the class in `attack`? If not, a region that does not."""
    return _opposite(ensemble, attack, low, high, FIRST, work)


def counterexample_hulls(
    ensemble: Ensemble, attack: ArrayLike, low: ArrayLike, high: ArrayLike, work: int | None = None
) -> Witnesses:
    """Per box, the smallest box around all its points that do not get the class in `attack`."""
    return _opposite(ensemble, attack, low, high, HULL, work)


def find_evasions(
    detector: Grader | Ensemble,
    low: ArrayLike,
    high: ArrayLike,
    levels: tuple[int, ...] = (BENIGN, LIKELY_FALSE_ALARM),
    work: int | None = None,
) -> Witnesses:
    """Per box, a region all at one of `levels`, which are tried in order.

    A plain ensemble gives only levels 0 and 1.
    """
    grader = detector if isinstance(detector, Grader) else Grader(detector)
    lows, highs = _boxes(low, high, grader.n_features)
    answer = Witnesses(np.full(len(lows), ROBUST, np.uint8), lows.copy(), highs.copy())
    for level in levels:
        attack, near = bool(level % 2), level >= 2
        target = goal((grader.ensemble, attack), (grader.votes[1 + attack], near))
        _settle(target, answer, np.flatnonzero(answer.status != FOUND), FIRST, work)
    return answer


def counterexample_regions(
    ensemble: Ensemble, attack: bool, low: ArrayLike, high: ArrayLike, work: int = _MOST_WORK
) -> Counterexamples:
    """Every region of the boxes in which the ensemble does not give the class `attack`."""
    lows, highs = _boxes(low, high, ensemble.n_features)
    groups = distinct(lows, highs)
    target = goal((ensemble, not attack))
    status, regions = _regions(target, lows[groups.first], highs[groups.first], EVERY, work)
    sizes = np.bincount(regions[:, 0], minlength=len(status))
    repeats = sizes[groups.group]
    row = np.repeat(np.arange(len(lows), dtype=np.int32), repeats)
    shift = np.cumsum(sizes)[groups.group] - np.cumsum(repeats)
    region_low, region_high = np.hsplit(regions[np.arange(len(row)) + shift[row], 1:], 2)
    return Counterexamples(status[groups.group], row, region_low, region_high)


def interval_table(
    ensemble: Ensemble, attack: bool, low: ArrayLike, high: ArrayLike, work: int | None = None
) -> tuple[Ints, NDArray[np.bool_]]:
    """The paper's Algorithm 1: the values that each feature takes in `counterexample_regions`.

    Returns (feature, low, high) for each interval, and which boxes were left undecided.
    """
    lows, highs = _boxes(low, high, ensemble.n_features)
    groups = distinct(lows, highs)
    lows, highs = lows[groups.first], highs[groups.first]
    target = goal((ensemble, not attack))
    parts, undecided = [np.zeros((0, 3), np.int32)], np.ones(len(lows), bool)
    for rows, limit in _rounds(undecided, work):
        for chunk, (status, _, known, sizes) in _run(
            target, lows[rows], highs[rows], PROJECTION, limit
        ):
            undecided[rows[chunk]] = status == UNDECIDED
            parts += [np.insert(known[f, :size], 0, f, axis=1) for f, size in enumerate(sizes)]
    return union(np.concatenate(parts)), undecided[groups.group]


def union(intervals: Ints) -> Ints:
    """Sort (feature, low, high) intervals, and join those that touch."""
    if not len(intervals):
        return intervals
    ordered = intervals[np.lexsort((intervals[:, 1], intervals[:, 0]))].astype(np.int64)
    apart = ordered[:, 0] << 33  # Lays the features end to end on one line, with gaps.
    reached = np.maximum.accumulate(ordered[:, 2] + apart)
    starts = np.flatnonzero(np.append(True, (ordered[:, 1] + apart)[1:] > reached[:-1] + 1))
    return ints(np.column_stack([ordered[starts, :2], np.maximum.reduceat(ordered[:, 2], starts)]))


def _boxes(low: ArrayLike, high: ArrayLike, n_features: int) -> tuple[Ints, Ints]:
    lows, highs = as_rows(low, n_features), as_rows(high, n_features)
    require(len(lows) == len(highs) and (lows <= highs).all(), "a box has low above high")
    return lows, highs


def _opposite(
    ensemble: Ensemble,
    attack: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    report: int,
    work: int | None,
) -> Witnesses:
    lows, highs = _boxes(low, high, ensemble.n_features)
    classes = np.broadcast_to(np.asarray(attack, bool), len(lows))
    answer = Witnesses(np.full(len(lows), ROBUST, np.uint8), lows.copy(), highs.copy())
    for verdict in (False, True):
        if len(rows := np.flatnonzero(classes != verdict)):
            _settle(goal((ensemble, verdict)), answer, rows, report, work)
    return answer


def _settle(
    target: Goal, answer: Witnesses, rows: NDArray[np.intp], report: int, work: int | None
) -> None:
    """Search the boxes of some rows of `answer`, and write what was learnt into it."""
    lows, highs = answer.low[rows], answer.high[rows]
    groups = distinct(lows, highs)
    lows, highs = lows[groups.first], highs[groups.first]
    status, undecided = np.zeros(len(lows), np.uint8), np.ones(len(lows), bool)
    for left, limit in _rounds(undecided, work):
        status[left], regions = _regions(target, lows[left], highs[left], report, limit)
        lows[left[regions[:, 0]]], highs[left[regions[:, 0]]] = np.hsplit(regions[:, 1:], 2)
        undecided[:] = status == UNDECIDED
    learnt = status[groups.group] != ROBUST
    rows, group = rows[learnt], groups.group[learnt]
    answer.status[rows] = status[group]
    answer.low[rows], answer.high[rows] = lows[group], highs[group]


def _share(boxes: int) -> int:
    return min(max(_SHARED_WORK // max(boxes, 1), _LEAST_WORK), _MOST_WORK)


def _rounds(
    undecided: NDArray[np.bool_], work: int | None
) -> Iterator[tuple[NDArray[np.intp], int]]:
    """All boxes and their limit; then, if it gains much, those that the caller left undecided."""
    limit = _share(len(undecided)) if work is None else work
    yield np.flatnonzero(undecided), limit
    if work is None and len(left := np.flatnonzero(undecided)) and _share(len(left)) > 2 * limit:
        yield left, _share(len(left))


def _regions(target: Goal, low: Ints, high: Ints, report: int, work: int) -> tuple[Outcomes, Ints]:
    status, parts = np.empty(len(low), np.uint8), [np.zeros((0, 1 + 2 * low.shape[1]), np.int32)]
    for chunk, (outcome, found, _, _) in _run(target, low, high, report, work):
        status[chunk] = outcome
        found[:, 0] += chunk.start
        parts.append(found)
    return status, np.concatenate(parts)


def _run(
    target: Goal, low: Ints, high: Ints, report: int, work: int
) -> Iterator[tuple[slice, tuple[Outcomes, Ints, Ints, Ints]]]:
    size = max(_LEAST_CHUNK, -(-len(low) // _MOST_CHUNKS))
    chunks = [slice(first, first + size) for first in range(0, len(low), size)]

    def run(chunk: slice) -> tuple[Outcomes, Ints, Ints, Ints]:
        return search(*target, low[chunk], high[chunk], report, work)

    with ThreadPoolExecutor(os.cpu_count()) as pool, progress("Verifying", len(low)) as advance:
        results = (pool.map if len(chunks) > 1 else map)(run, chunks)
        for chunk, result in zip(chunks, results, strict=True):
            advance(len(result[0]))
            yield chunk, result
