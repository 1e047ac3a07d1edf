"""One small tree that gives most rows their level at once, each leaf proved by the verifier.

The tree is grown over typical rows, heaviest group first. Where the box around a group has one
level throughout, it is widened as far as the proof holds and fenced in by the sides that remain.
Otherwise the group is halved. The tree is then pruned to the size asked for.
"""

import heapq
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from iceman_edge.ensemble.model import Ensemble, Tree
from iceman_edge.ensemble.tables import HIGHEST, LOWEST, Ints, as_rows, distinct, ints, require
from iceman_edge.regions.grader import UNPROVED, Grader
from iceman_edge.regions.search import FIRST, ROBUST, goal, search

_SAMPLED_ROWS = 200_000
_ROWS_PER_CHOICE = 1500
_WORK = 50_000  # A proof that needs more is not worth waiting for.
_MAX_PROOFS = 30_000
_LEAST_SHARE = 1e-4  # of the rows, for a group to be worth a proof
_OVERGROWTH = 4
_MAX_DEPTH = 200
_LOW, _HIGH = 0, 1


@dataclass(eq=False)
class _Node:
    box: np.ndarray  # the lowest and the highest cell of each feature
    rows: np.ndarray
    depth: int = 0
    level: int = UNPROVED
    split: "tuple[int, int, _Node, _Node] | None" = None  # feature, last cell on the left


def with_shortcuts(grader: Grader, typical_rows: ArrayLike, max_splits: int = 1024) -> Grader:
    """The same grader, made faster on rows like these by a tree of at most `max_splits` splits."""
    require(max_splits >= 0, "max_splits cannot be negative")
    rows = as_rows(typical_rows, grader.n_features)
    if len(rows) > _SAMPLED_ROWS:
        rows = rows[np.random.default_rng(0).integers(len(rows), size=_SAMPLED_ROWS)]
    plain = Grader(grader.ensemble, grader.evasions, grader.false_alarms)
    grower = _Grower(plain, rows)
    tree = grower.pruned(grower.grow(_OVERGROWTH * max_splits), max_splits)
    shortcuts = Ensemble.from_trees([tree], 0, grader.n_features)
    return Grader(grader.ensemble, grader.evasions, grader.false_alarms, shortcuts)


class _Grower:
    """Works on cells: the runs of a feature's values that no split of the grader tells apart."""

    def __init__(self, grader: Grader, rows: Ints) -> None:
        feature = np.concatenate([vote.feature for vote in grader.votes])
        threshold = np.concatenate([vote.threshold for vote in grader.votes])
        self.cuts, cells, passed = [], np.empty_like(rows), []
        for f in range(grader.n_features):
            splits = np.sort(threshold[(feature == f) & (threshold < HIGHEST)])
            self.cuts.append(np.unique(splits))
            cells[:, f] = np.searchsorted(self.cuts[f], rows[:, f])
            passed.append(np.searchsorted(splits, np.append(self.cuts[f], HIGHEST)))
        groups = distinct(cells)
        self.cells, self.weights = cells[groups.first], groups.counts
        self.levels = grader.levels(rows[groups.first])

        # Per cell, all features end to end: its values, and how many splits send them right.
        self.last_cells = np.array([len(cuts) for cuts in self.cuts])
        self.first_cell = np.cumsum(self.last_cells + 1) - self.last_cells - 1
        self.starts = ints(np.concatenate([np.append(LOWEST, cuts + 1) for cuts in self.cuts]))
        self.ends = ints(np.concatenate([np.append(cuts, HIGHEST) for cuts in self.cuts]))
        self.passed = ints(np.concatenate(passed))
        self.proofs = 0
        # Per level, the two ways of leaving it.
        self.exits = [
            (goal((grader.votes[1 + attack], not near)), goal((grader.ensemble, not attack)))
            for near in (False, True)
            for attack in (False, True)
        ]

    def proves(self, box: np.ndarray, level: int) -> bool:
        self.proofs += 1
        at = box + self.first_cell
        low, high = self.starts[at[:1]], self.ends[at[1:]]
        return all(
            search(*way, low, high, FIRST, _WORK)[0][0] == ROBUST for way in self.exits[level]
        )

    def grow(self, splits: int) -> _Node:
        root = _Node(np.array([0 * self.last_cells, self.last_cells]), np.arange(len(self.cells)))
        ticket = count()
        waiting = [(0, next(ticket), root)]
        least = _LEAST_SHARE * self.weights.sum()
        while waiting and splits > 0 and self.proofs < _MAX_PROOFS:
            node = heapq.heappop(waiting)[2]
            if self.weights[node.rows].sum() <= least or node.depth > _MAX_DEPTH:
                continue
            opened = self.refine(node)
            splits -= len(opened)
            for child in opened:
                heapq.heappush(waiting, (-self.weights[child.rows].sum(), next(ticket), child))
        return root

    def refine(self, node: _Node) -> list[_Node]:
        """Prove the node's commonest level around its rows, or halve it. Gives what stays open."""
        levels = self.levels[node.rows]
        level = int(np.bincount(levels, self.weights[node.rows]).argmax())
        rows = node.rows[levels == level]
        box = np.array([self.cells[rows].min(axis=0), self.cells[rows].max(axis=0)])
        if not self.proves(box, level):
            return list(self.halve(node, *self.best_split(rows))) if len(rows) > 1 else []
        opened = []
        for side, feature in self.widen(box, node.box, level):
            halves = self.halve(node, feature, box[side, feature] - (side == _LOW))
            opened.append(halves[side])
            node = halves[1 - side]
        node.level = level
        return opened

    def widen(self, box: np.ndarray, limits: np.ndarray, level: int) -> list[tuple[int, int]]:
        """Push the sides of a proved box out towards `limits`; list those that stop short."""
        fences = []
        # The sides that pass the fewest splits on their way out go first.
        passed = np.abs(self.passed[box + self.first_cell] - self.passed[limits + self.first_cell])
        movable = [(side, feature) for side, feature in np.argwhere(box != limits).tolist()]
        groups = [sorted(movable, key=lambda side: -passed[side])]
        while groups:
            sides, wider = groups.pop(), box.copy()
            for side in sides:
                wider[side] = limits[side]
            if self.proves(wider, level):
                box[:] = wider
            elif len(sides) > 1:
                groups += [sides[: len(sides) // 2], sides[len(sides) // 2 :]]
            else:
                fences += sides
        for side in fences:
            good, bad = box[side], limits[side]
            while abs(good - bad) > 1:
                box[side] = middle = (good + bad) // 2
                good, bad = (middle, bad) if self.proves(box, level) else (good, middle)
            box[side] = good
        return fences

    def best_split(self, rows: np.ndarray) -> tuple[int, int]:
        """The split after which the boxes around the two halves straddle the fewest splits."""
        if len(rows) > _ROWS_PER_CHOICE:
            heaviest = np.argsort(-self.weights[rows], kind="stable")
            rows = rows[heaviest[:_ROWS_PER_CHOICE]]
        cells, weights = self.cells[rows], self.weights[rows]
        passed = self.passed[cells + self.first_cell]
        best = (np.inf, 0, 0)
        for feature in np.flatnonzero(np.ptp(cells, axis=0)).tolist():
            order = np.argsort(cells[:, feature], kind="stable")
            left, right = (_straddled(passed[run], weights[run]) for run in (order, order[::-1]))
            values = cells[order, feature]
            cost = np.where(values[1:] > values[:-1], left[:-1] + right[-2::-1], np.inf)
            at = cost.argmin()
            # Tight against the left half, the split also serves as one of that half's fences.
            best = min(best, (cost[at], feature, values[at]))
        return best[1:]

    def halve(self, node: _Node, feature: int, cell: int) -> tuple[_Node, _Node]:
        goes_left = self.cells[node.rows, feature] <= cell
        left = _Node(node.box.copy(), node.rows[goes_left], node.depth + 1)
        right = _Node(node.box.copy(), node.rows[~goes_left], node.depth + 1)
        left.box[_HIGH, feature], right.box[_LOW, feature] = cell, cell + 1
        node.split = feature, cell, left, right
        return left, right

    def pruned(self, root: _Node, max_splits: int) -> Tree:
        """The subtree of at most `max_splits` splits that settles the most rows."""

        def best(node: _Node, price: float) -> tuple[float, int, Tree]:
            if node.split is None:
                return self.weights[node.rows].sum() * (node.level != UNPROVED), 0, node.level
            feature, cell, *children = node.split
            left, right = (best(child, price) for child in children)
            if left[0] + right[0] <= price:
                return 0, 0, UNPROVED
            tree = feature, int(self.cuts[feature][cell]), left[2], right[2]
            return left[0] + right[0] - price, left[1] + right[1] + 1, tree

        # Bisect on the number of rows that a split must settle to be worth its place.
        cheap, dear = 0.01, float(self.weights.sum() + 1)
        while dear > 1.02 * cheap:
            price = (cheap * dear) ** 0.5
            cheap, dear = (cheap, price) if best(root, price)[1] <= max_splits else (price, dear)
        return best(root, dear)[2]


def _straddled(passed: Ints, weights: np.ndarray) -> np.ndarray:
    """For each prefix of the rows: its weight, times the splits that cut the box around it."""
    spread = np.maximum.accumulate(passed) - np.minimum.accumulate(passed)
    return weights.cumsum() * spread.sum(axis=1)
