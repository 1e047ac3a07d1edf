"""Training: XGBoost or a random forest, straight into the integer model."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.floats import decode
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.quantise import Floats, FloatTree, from_treelite, quantise
from iceman_edge.ensemble.tables import Ints, distinct, ints, require
from iceman_edge.errors import InputError

MODELS = ("xgboost", "forest")

_LARGEST_LEAF = 2**15 - 1  # Leaves of our own models fit int16, which halves their table in C.
_EXACT_IN_FLOAT32 = 2**24
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def fit(
    rows: ArrayLike,
    attack: ArrayLike,
    *,
    model: str = "xgboost",
    trees: int = 50,
    depth: int = 6,
    seed: int = 0,
    weights: ArrayLike | None = None,
    monotone: Sequence[int] | None = None,
    floats: bool = False,
    least_gain: float = 0,
) -> Ensemble:
    """Fit an ensemble. The result depends on the seed, and not on the number of cores.

    `monotone` holds, per feature, 1 if a larger value may only make an attack likelier, -1 for
    the reverse, or 0. With `floats`, the rows are keys made by `floats.encode`. Boosting makes no
    split that lowers the weighted loss by less than `least_gain`.
    """
    require(model in MODELS, f"the model is one of {', '.join(MODELS)}, not {model}")
    require(trees > 0 and depth > 0, "trees and depth must be positive")
    table, labels = ints(rows), np.asarray(attack, bool)
    if labels.all() or not labels.any():
        raise InputError("training needs both attack and clean rows")
    groups = distinct(table, labels)
    counts = groups.counts
    totals = counts if weights is None else np.bincount(groups.group, np.asarray(weights, float))
    table, labels = table[groups.first], labels[groups.first]
    directions = [0] * table.shape[1] if monotone is None else [int(sign) for sign in monotone]

    ranked = {} if floats else _wide_columns(table)

    def seen_as(features: NDArray[np.integer], keys: NDArray[np.integer]) -> Floats:
        if floats:
            return np.clip(decode(keys), -_FLOAT32_MAX, _FLOAT32_MAX).astype(np.float64)
        seen = keys.astype(np.float64)
        for column, values in ranked.items():
            chosen = features == column
            seen[chosen] = np.interp(seen[chosen], values, np.arange(len(values)))
        return seen

    columns = np.broadcast_to(np.arange(table.shape[1]), table.shape)
    inputs = seen_as(columns, table).astype(np.float32)
    if model == "xgboost":
        fitted, bias = _boost(inputs, labels, totals, directions, trees, depth, seed, least_gain)
    else:
        fitted, bias = _bag(inputs, labels, counts, totals, directions, trees, depth, seed)
    return quantise(fitted, bias, table.shape[1], seen_as, _LARGEST_LEAF)


def _wide_columns(table: Ints) -> dict[int, Ints]:
    """The values of columns that float32 would round, such as 29-bit IDs: these train as ranks."""
    wide = (table.max(axis=0) > _EXACT_IN_FLOAT32) | (table.min(axis=0) < -_EXACT_IN_FLOAT32)
    return {int(column): np.unique(table[:, column]) for column in np.flatnonzero(wide)}


def _boost(
    inputs: NDArray[np.float32],
    labels: NDArray[np.bool_],
    totals: np.ndarray,
    directions: list[int],
    trees: int,
    depth: int,
    seed: int,
    least_gain: float,
) -> tuple[list[FloatTree], float]:
    import treelite
    import xgboost

    settings = {
        "objective": "binary:logistic",
        "max_depth": depth,
        "max_bin": 4096,  # Room for every 11-bit ID to have a bin of its own.
        "monotone_constraints": tuple(directions),
        "min_split_loss": least_gain,
        "seed": seed,
        "nthread": 1,  # Float sums depend on how the rows are shared between threads.
    }
    data = xgboost.DMatrix(inputs, labels, weight=totals, nthread=1)
    return from_treelite(treelite.frontend.from_xgboost(xgboost.train(settings, data, trees)))


def _bag(
    inputs: NDArray[np.float32],
    labels: NDArray[np.bool_],
    counts: NDArray[np.int64],
    totals: np.ndarray,
    directions: list[int],
    trees: int,
    depth: int,
    seed: int,
) -> tuple[list[FloatTree], float]:
    """A random forest. A bootstrap sample of all rows is drawn as counts of the distinct ones."""
    from sklearn.tree import DecisionTreeClassifier

    def grow(random: np.random.Generator) -> FloatTree:
        drawn = random.multinomial(counts.sum(), counts / counts.sum())
        learner = DecisionTreeClassifier(
            max_depth=depth,
            max_features="sqrt",
            monotonic_cst=directions if any(directions) else None,
            random_state=int(random.integers(2**31)),
        )
        tree = learner.fit(inputs, labels, sample_weight=drawn * totals / counts).tree_
        share = tree.value[:, 0, 1]
        return FloatTree(
            tree.feature, tree.threshold, tree.children_left, tree.children_right, share
        )

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(grow, np.random.default_rng(seed).spawn(trees))), -trees / 2
