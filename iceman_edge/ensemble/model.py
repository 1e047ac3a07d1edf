"""The one integer model that is verified, scored and turned into C."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.tables import HIGHEST, Ints, as_rows, ints, require, stored, stored_pair
from iceman_edge.jit import kernel

LEAF = -1
MAX_FEATURES = 4096
MAX_NODES = 1 << 22

# A tree written out: a leaf's value, or (feature, threshold, left, right).
Tree = int | tuple[int, int, "Tree", "Tree"]

_COLUMNS = ("feature", "threshold", "left", "right", "value", "roots")


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees over int32 features. A row is an attack when `bias` plus its leaves is above zero.

    A row goes left when `row[feature] <= threshold`. At a leaf `feature`, `left` and `right` are
    -1; elsewhere `value` is 0. Tree i holds the nodes from `roots[i]` up to the next root, and
    children follow their parent. No partial sum overflows int32. Construction checks all this.
    """

    feature: Ints
    threshold: Ints
    left: Ints
    right: Ints
    value: Ints
    roots: Ints
    bias: int
    n_features: int

    def __post_init__(self) -> None:
        for name in _COLUMNS:
            object.__setattr__(self, name, ints(getattr(self, name)))
        count, roots = len(self.feature), self.roots
        require(0 < self.n_features <= MAX_FEATURES, f"a model has 1 to {MAX_FEATURES} features")
        require(count <= MAX_NODES, f"a model has at most {MAX_NODES:,} nodes")
        for name in _COLUMNS[:-1]:
            require(getattr(self, name).shape == (count,), "node arrays differ in shape")
        known = (self.feature >= LEAF) & (self.feature < self.n_features)
        require(known.all(), "a split names an unknown feature")
        edges = np.append(roots.astype(np.int64), count)
        require(edges[0] == 0 and (np.diff(edges) > 0).all(), "tree roots are out of order")
        leaf = self.feature == LEAF
        splits, end = np.flatnonzero(~leaf), edges[1:][self.tree[~leaf]]
        for child in (self.left, self.right):
            require((child[leaf] == LEAF).all(), "a leaf has a child")
            inside = (child[splits] > splits) & (child[splits] < end)
            require(inside.all(), "a child lies before its parent or outside its tree")
        reached = np.concatenate([roots, self.left[splits], self.right[splits]])
        require((np.bincount(reached, minlength=count) == 1).all(), "the nodes do not form trees")
        require(not self.value[splits].any(), "a split has a value")
        sizes = np.maximum.reduceat(np.abs(self.value.astype(np.int64)), roots)
        # Stated so that it holds for `negated()` exactly when it holds here.
        reach = int(sizes.sum()) + max(self.bias, 1 - self.bias)
        require(reach < HIGHEST, "a sum of leaves can overflow 32 bits")

    @classmethod
    def from_trees(cls, trees: Sequence[Tree], bias: int, n_features: int) -> "Ensemble":
        nodes: list[list[int]] = []
        roots = []
        for root in trees:
            roots.append(len(nodes))
            pending = [(root, [0], 0)]
            while pending:
                tree, parent, link = pending.pop()
                parent[link] = len(nodes)
                if isinstance(tree, tuple):
                    nodes.append([tree[0], tree[1], 0, 0, 0])
                    pending += [(tree[3], nodes[-1], 3), (tree[2], nodes[-1], 2)]
                else:
                    nodes.append([LEAF, 0, LEAF, LEAF, tree])
        feature, threshold, left, right, value = ints(nodes).reshape(-1, 5).T
        return cls(feature, threshold, left, right, value, ints(roots), bias, n_features)

    @cached_property
    def tree(self) -> Ints:
        """Per node, the index of its tree."""
        sizes = np.diff(self.roots, append=len(self.feature))
        return np.repeat(np.arange(len(self.roots), dtype=np.int32), sizes)

    @cached_property
    def nodes(self) -> Ints:
        """Per node: feature, threshold (at a leaf, the value), left, right."""
        number = np.where(self.feature == LEAF, self.value, self.threshold)
        return np.column_stack([self.feature, number, self.left, self.right])

    def remaining(self) -> tuple[Ints, Ints]:
        """The least and the most that trees i and later can add, for i up to the tree count.

        The vote is settled before tree i once `sum + least[i] > 0` or `sum + most[i] <= 0`.
        """
        leaf = self.feature == LEAF
        least = np.minimum.reduceat(np.where(leaf, self.value, HIGHEST), self.roots)
        most = np.maximum.reduceat(np.where(leaf, self.value, -HIGHEST), self.roots)
        sums = np.cumsum(np.pad([least, most], ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]
        return ints(sums[0]), ints(sums[1])

    def negated(self) -> "Ensemble":
        """The ensemble that gives the other verdict on every row."""
        return replace(self, value=-self.value, bias=1 - self.bias)

    def margin(self, rows: ArrayLike) -> Ints:
        return _margins(self.nodes, self.roots, int(self.bias), as_rows(rows, self.n_features))

    def predict(self, rows: ArrayLike) -> NDArray[np.bool_]:
        return self.margin(rows) > 0

    def arrays(self) -> dict[str, np.ndarray]:
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return {**columns, "header": ints([self.bias, self.n_features])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Ensemble":
        bias, n_features = stored_pair(arrays, "header")
        columns = {name: stored(arrays, name, 1) for name in _COLUMNS}
        return cls(**columns, bias=bias, n_features=n_features)


@kernel
def _margins(nodes: Ints, roots: Ints, bias: int, rows: Ints) -> Ints:
    margins = np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        total = bias
        for root in roots:
            at = np.uint32(root)
            while nodes[at, 0] != LEAF:
                goes_right = rows[i, np.uint32(nodes[at, 0])] > nodes[at, 1]
                at = np.uint32(nodes[at, 3] if goes_right else nodes[at, 2])
            total += nodes[at, 1]
        margins[i] = total
    return margins
