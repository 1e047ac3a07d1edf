"""Counterexample regions: joint boxes, and the paper's weighted per-feature intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.model import MAX_FEATURES, Ensemble, Tree
from iceman_edge.ensemble.tables import HIGHEST, LOWEST, Ints, ints, require, stored

MAX_BOXES = 1024
MAX_INTERVALS = 1 << 19
TOTAL_WEIGHT = 2**15 - 1  # The weights add up to no more than this, so a score fits int16.

_DIMENSIONS = {"low": 2, "high": 2, "origin": 2, "support": 1, "intervals": 2, "weights": 1}


class FeatureMasks(NamedTuple):
    """One feature's look-up table. A value's cell is the number of cuts below it.

    So cell i holds the values with `cuts[i - 1] < value <= cuts[i]`.
    """

    cuts: Ints
    boxes: NDArray[np.uint32]  # per cell, words in which bit k % 32 of word k // 32 is box k
    hits: NDArray[np.bool_]  # per cell, whether the feature adds its weight to the score


@dataclass(frozen=True, eq=False)
class Regions:
    """A row is near when it lies in a box, or when its score is above `threshold`.

    Box k is `low[k] <= row <= high[k]`. It grew from the known row `origin[k]`, and stands for
    `support[k]` known rows. `intervals` holds (feature, low, high), closed, sorted and disjoint.
    The score is the sum of `weights` over the features whose value lies in one of their intervals.
    """

    low: Ints
    high: Ints
    origin: Ints
    support: Ints
    intervals: Ints
    weights: Ints
    threshold: int

    def __post_init__(self) -> None:
        for name in _DIMENSIONS:
            object.__setattr__(self, name, ints(getattr(self, name)))
        require(0 < self.n_features <= MAX_FEATURES, f"regions have 1 to {MAX_FEATURES} features")
        require(len(self.support) <= MAX_BOXES, f"there are at most {MAX_BOXES} boxes")
        shape = (len(self.support), self.n_features)
        require(self.low.shape == self.high.shape == self.origin.shape == shape, "ragged boxes")
        require((self.low <= self.high).all(), "a box is empty")
        require((self.support >= 0).all(), "a box has negative support")
        require(self.intervals.shape[1:] == (3,), "an interval is not (feature, low, high)")
        require(len(self.intervals) <= MAX_INTERVALS, f"more than {MAX_INTERVALS:,} intervals")
        feature, low, high = self.intervals.T
        require(((feature >= 0) & (feature < self.n_features)).all(), "unknown interval feature")
        follows = np.where(
            feature[1:] == feature[:-1], low[1:] > high[:-1], feature[1:] > feature[:-1]
        )
        require(follows.all() and (low <= high).all(), "intervals are out of order")
        total = self.weights.sum(dtype=np.int64)
        require((self.weights >= 0).all() and total <= TOTAL_WEIGHT, "weights are out of range")
        require(0 <= self.threshold <= TOTAL_WEIGHT, "the score threshold is out of range")

    @classmethod
    def empty(cls, n_features: int) -> "Regions":
        none = np.zeros((0, n_features), np.int32)
        intervals, weights = np.zeros((0, 3), np.int32), np.zeros(n_features, np.int32)
        return cls(none, none, none, ints([]), intervals, weights, 0)

    @classmethod
    def of_boxes(cls, low: Ints, high: Ints, origin: Ints, support: ArrayLike) -> "Regions":
        empty = cls.empty(low.shape[1])
        return replace(empty, low=low, high=high, origin=origin, support=ints(support))

    def with_score(self, intervals: ArrayLike, weights: ArrayLike, threshold: int) -> "Regions":
        table = ints(intervals).reshape(-1, 3)
        return replace(self, intervals=table, weights=ints(weights), threshold=int(threshold))

    def placed(self, places: Sequence[int], n_features: int) -> "Regions":
        """See `Grader.placed`. The other features are free."""

        def widened(columns: Ints, free: int) -> Ints:
            wide = np.full((*columns.shape[:-1], n_features), free, np.int32)
            wide[..., places] = columns
            return wide

        intervals = np.column_stack([np.take(places, self.intervals[:, 0]), self.intervals[:, 1:]])
        boxes = (widened(self.low, LOWEST), widened(self.high, HIGHEST), widened(self.origin, 0))
        intervals = intervals[np.argsort(intervals[:, 0], kind="stable")]
        return Regions(*boxes, self.support, intervals, widened(self.weights, 0), self.threshold)

    @property
    def n_features(self) -> int:
        return len(self.weights)

    def score(self, rows: ArrayLike) -> Ints:
        return Ensemble.from_trees(self._score_trees(), 0, self.n_features).margin(rows)

    def near(self, rows: ArrayLike) -> NDArray[np.bool_]:
        return self.as_ensemble().predict(rows)

    def as_ensemble(self) -> Ensemble:
        """Trees that vote "attack" exactly on the rows that are near."""
        trees = []
        for low, high in zip(self.low.tolist(), self.high.tolist(), strict=True):
            tree: Tree = self.threshold + 1
            for feature in reversed(range(self.n_features)):
                if high[feature] < HIGHEST:
                    tree = (feature, high[feature], tree, 0)
                if low[feature] > LOWEST:
                    tree = (feature, low[feature] - 1, 0, tree)
            trees.append(tree)
        return Ensemble.from_trees(trees + self._score_trees(), -self.threshold, self.n_features)

    def masks(self) -> list[FeatureMasks]:
        """Per feature, the table that answers both tests after one binary search.

        A row is in box k when bit k is set in the AND of its cells' `boxes`.
        """
        tables = []
        for feature in range(self.n_features):
            low, high = self.low[:, feature], self.high[:, feature]
            starts, ends = self._intervals_of(feature)
            cuts = _cuts(np.append(low, starts), np.append(high, ends))
            values = np.append(cuts, HIGHEST)[:, None]
            inside = np.pad((low <= values) & (values <= high), ((0, 0), (0, -len(low) % 32)))
            words = np.packbits(inside, axis=1, bitorder="little").view("<u4")
            tables.append(FeatureMasks(cuts, words, _within(values[:, 0], starts, ends)))
        return tables

    def _intervals_of(self, feature: int) -> tuple[Ints, Ints]:
        """A feature's intervals, if they count towards the score."""
        own = self.intervals[(self.intervals[:, 0] == feature) & (self.weights[feature] > 0)]
        return own[:, 1], own[:, 2]

    def _score_trees(self) -> list[Tree]:
        trees = []
        for feature in np.argsort(-self.weights, kind="stable").tolist():
            starts, ends = self._intervals_of(feature)
            if len(starts):
                cuts = _cuts(starts, ends)
                scores = _within(np.append(cuts, HIGHEST), starts, ends) * self.weights[feature]
                trees.append(_search_tree(feature, cuts.tolist(), scores.tolist()))
        return trees

    def arrays(self) -> dict[str, np.ndarray]:
        columns = {name: getattr(self, name) for name in _DIMENSIONS}
        return {**columns, "threshold": ints([self.threshold])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Regions":
        threshold = stored(arrays, "threshold", 1)
        require(len(threshold) == 1, "array threshold must hold one number")
        columns = {name: stored(arrays, name, ndim) for name, ndim in _DIMENSIONS.items()}
        return cls(**columns, threshold=int(threshold[0]))


def _cuts(starts: Ints, ends: Ints) -> Ints:
    return np.unique(np.append(starts[starts > LOWEST] - 1, ends[ends < HIGHEST]))


def _within(values: np.ndarray, starts: Ints, ends: Ints) -> NDArray[np.bool_]:
    return np.searchsorted(starts, values, "right") > np.searchsorted(ends, values, "left")


def _search_tree(feature: int, cuts: list[int], values: list[int]) -> Tree:
    if not cuts:
        return values[0]
    half = len(cuts) // 2
    left = _search_tree(feature, cuts[:half], values[: half + 1])
    return feature, cuts[half], left, _search_tree(feature, cuts[half + 1 :], values[half + 1 :])
