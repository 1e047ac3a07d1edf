"""The reference forest, and the frames that it is measured on.

Fifty trees of depth 10 over DLC, ID and eight bytes, fitted on both Chevrolet Spark captures.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.common import SHARED
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.quantise import FloatTree, quantise
from iceman_edge.ensemble.tables import Ints, ints

FEATURES = ("dlc", "id", *(f"byte{index}" for index in range(8)))


def _trees(shared: Path) -> list[FloatTree]:
    saved = json.loads((shared / "oracle" / "forest.json").read_text())
    names = ("feature", "threshold", "left", "right", "p_attack")
    return [FloatTree(*(np.array(tree[name]) for name in names)) for tree in saved["trees"]]


def reference_ensemble(shared: Path = SHARED) -> Ensemble:
    trees = _trees(shared)
    return quantise(trees, -len(trees) / 2, len(FEATURES), lambda _, keys: keys.astype(float))


def reference_forest(shared: Path = SHARED) -> Any:
    """The same trees as a fitted `RandomForestClassifier`, for the peers that start from one."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.tree._tree import NODE_DTYPE, Tree

    trees = _trees(shared)
    forest = RandomForestClassifier(len(trees), max_depth=10, bootstrap=False, random_state=0)
    forest.fit(np.eye(2, len(FEATURES)), [0, 1])
    for estimator, tree in zip(forest.estimators_, trees, strict=True):
        # Only a new Tree makes room for the nodes that it is given.
        estimator.tree_ = Tree(len(FEATURES), np.array([2], np.intp), 1)
        nodes = np.zeros(len(tree.left), NODE_DTYPE)
        nodes["left_child"], nodes["right_child"] = tree.left, tree.right
        nodes["feature"], nodes["threshold"] = tree.feature, tree.threshold
        nodes["n_node_samples"] = nodes["weighted_n_node_samples"] = 1
        values = np.column_stack([1 - tree.value, tree.value])[:, None, :].copy()
        estimator.tree_.__setstate__(
            {"max_depth": 10, "node_count": len(nodes), "nodes": nodes, "values": values}
        )
    return forest


def oracle_rows(shared: Path = SHARED) -> tuple[Ints, np.ndarray]:
    """The 3,000 rows for which an independent verifier's answers are known, and their labels."""
    table = pl.read_csv(shared / "oracle" / "rows.csv")
    return ints(table.select(FEATURES).to_numpy()), table["attack"].to_numpy() == 1


def byte_budget(rows: Ints, budget: int) -> tuple[Ints, Ints]:
    """The boxes in which each of the last eight columns moves by up to `budget`."""
    low, high = rows.copy(), rows.copy()
    low[:, -8:] = np.maximum(rows[:, -8:] - budget, 0)
    high[:, -8:] = np.minimum(rows[:, -8:] + budget, 255)
    return low, high


def frame_rows(*paths: Path) -> tuple[Ints, np.ndarray]:
    """DLC, ID and eight bytes of every frame of labelled captures, and the labels."""
    from iceman_edge.captures import read_capture
    from iceman_edge.frames import Frames

    frames = Frames.concatenate([read_capture(path) for path in paths])
    assert frames.attack is not None
    return ints(np.column_stack([frames.length, frames.id, frames.data[:, :8]])), frames.attack


def spark_rows(shared: Path = SHARED) -> tuple[Ints, np.ndarray]:
    return frame_rows(*sorted((shared / "data" / "survival").glob("spark_*.csv")))
