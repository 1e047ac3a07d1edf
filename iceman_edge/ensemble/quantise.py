"""From a library's float trees to the integer model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.ensemble.model import LEAF, Ensemble
from iceman_edge.ensemble.tables import HIGHEST, LOWEST, ints
from iceman_edge.errors import InputError

Floats = NDArray[np.float64]

NO_CATEGORIES = "categorical splits are not supported; encode categories as numbers"

# Treelite's codes.
_CATEGORICAL_TEST = 2
_LESS, _LESS_OR_EQUAL = 2, 3


@dataclass(frozen=True, eq=False)
class FloatTree:
    """A tree whose root is node 0. A row goes left when `x <= threshold`; a leaf's `left` is -1."""

    feature: NDArray[np.integer]
    threshold: Floats
    left: NDArray[np.integer]
    right: NDArray[np.integer]
    value: Floats


def from_treelite(model: Any) -> tuple[list[FloatTree], float]:
    """The trees and bias of a binary classifier, whose sum is above zero for the second class."""
    header = model.get_header_accessor()
    trees = []
    for index in range(model.num_tree):
        field = model.get_tree_accessor(index).get_field
        left, operator = field("cleft").copy(), field("cmp")
        if (field("node_type") == _CATEGORICAL_TEST).any():
            raise InputError(NO_CATEGORIES)
        if not np.isin(operator[left != LEAF], (_LESS, _LESS_OR_EQUAL)).all():
            raise InputError("only splits that test < or <= are supported")
        threshold = field("threshold").astype(np.float64)
        threshold = np.where(operator == _LESS, np.nextafter(threshold, -np.inf), threshold)
        value = field("leaf_value").astype(np.float64)
        if len(shares := field("leaf_vector")):
            value[left == LEAF] = shares[field("leaf_vector_begin")[left == LEAF] + 1]
        feature, right = field("split_index").copy(), field("cright").copy()
        trees.append(FloatTree(feature, threshold, left, right, value))
    if header.get_field("average_tree_output")[0] and header.get_field("num_class")[0] == 2:
        return trees, -len(trees) / 2
    return trees, float(header.get_field("base_scores")[0])


def quantise(
    trees: Sequence[FloatTree],
    bias: float,
    n_features: int,
    seen_as: Callable[[NDArray[np.integer], NDArray[np.int64]], Floats],
    largest_leaf: int = HIGHEST,
) -> Ensemble:
    """The integer model that takes every branch as the float trees do.

    `seen_as(features, keys)` gives the numbers that the library compares for those integer
    feature values, and must not decrease as a key grows. A sum within rounding of zero is a tie,
    and a tie is benign.
    """
    trees = [_top_down(tree) for tree in trees]
    if not trees:
        raise InputError("the model has no trees")
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, left, right, value = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "threshold", "left", "right", "value")
    )
    leaf = left == LEAF
    value = np.where(leaf, value, 0)
    if not np.isfinite(value).all() or not np.isfinite(bias):
        raise InputError("the model has a leaf that is not a finite number")

    # Bisection finds the last key that goes left, whatever the library rounds on the way.
    last, beyond = np.full(len(leaf), LOWEST - 1), np.full(len(leaf), HIGHEST + 1)
    for _ in range(33):
        middle = (last + beyond) // 2
        goes_left = seen_as(feature, middle) <= threshold
        last, beyond = np.where(goes_left, middle, last), np.where(goes_left, beyond, middle)
    # A split that sends every key right is stored as one that sends every key left, mirrored.
    never = ~leaf & (last < LOWEST)
    left, right = np.where(never, right, left), np.where(never, left, right)
    last = np.where(never, HIGHEST, last)

    largest = np.maximum.reduceat(np.abs(value), roots)
    room = min(2**30 / (largest.sum() + abs(bias) + 1e-9), largest_leaf / (largest.max() + 1e-9))
    scale = 2.0 ** np.floor(np.log2(room))
    fixed = np.rint(value * scale)
    rounding = np.maximum.reduceat(np.abs(fixed - value * scale), roots).sum()
    offset = np.repeat(roots, sizes)
    return Ensemble(
        ints(np.where(leaf, LEAF, feature)),
        ints(np.where(leaf, 0, last)),
        ints(np.where(leaf, LEAF, left + offset)),
        ints(np.where(leaf, LEAF, right + offset)),
        ints(fixed.astype(np.int64)),
        ints(roots),
        int(np.ceil(bias * scale - rounding)),
        n_features,
    )


def _top_down(tree: FloatTree) -> FloatTree:
    """Renumber so that children follow parents, and drop the nodes that pruning left behind."""
    left, right = tree.left.tolist(), tree.right.tolist()
    order, pending = [], [0]
    while pending:
        order.append(node := pending.pop())
        if left[node] != LEAF:
            if len(order) > len(left) or not 0 < min(left[node], right[node]) <= max(
                left[node], right[node]
            ) < len(left):
                raise InputError("the model is damaged: its nodes do not form trees")
            pending += [right[node], left[node]]
    number = np.full(len(left) + 1, LEAF)  # The extra entry maps -1 to itself.
    number[order] = np.arange(len(order))
    children = number[tree.left[order]], number[tree.right[order]]
    return FloatTree(tree.feature[order], tree.threshold[order], *children, tree.value[order])
