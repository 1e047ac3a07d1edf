from itertools import combinations
from math import comb

import numpy as np
import pytest

from iceman_edge.ensemble.fit import fit
from iceman_edge.ensemble.model import LEAF, Ensemble
from iceman_edge.evaluation.shapley import shap_values


def random_tree(random, depth, count):
    """Features repeat along a path, and some branches cannot be reached."""
    if depth == 0 or random.random() < 0.1:
        return int(random.integers(-50, 50))
    children = (random_tree(random, depth - 1, count) for _ in range(2))
    return int(random.integers(count)), int(random.integers(4)), *children


def by_definition(ensemble, row, background):
    count = len(row)

    def worth(coalition):
        return ensemble.margin(np.where(np.isin(range(count), coalition), row, background)).mean()

    return [
        sum(
            (worth((*others, feature)) - worth(others)) / (count * comb(count - 1, size))
            for size in range(count)
            for others in combinations(set(range(count)) - {feature}, size)
        )
        for feature in range(count)
    ]


@pytest.mark.parametrize("count", [1, 2, 3, 5, 6])
def test_values_are_those_of_the_definition(count):
    random = np.random.default_rng(count)
    trees = [random_tree(random, depth, count) for depth in (0, 1, 4, 7, 7)]
    ensemble = Ensemble.from_trees(trees, 17, count)
    rows, background = random.integers(5, size=(2, 6, count))
    # Repeated rows are computed once, and must keep their place and their weight.
    rows, background = rows[[0, 1, 0, 2, 3]], background[[0, 1, 1, 1, 2, 3, 4, 5]]
    values, base = shap_values(ensemble, rows, background)
    assert values == pytest.approx(np.array([by_definition(ensemble, r, background) for r in rows]))
    assert base == pytest.approx(ensemble.margin(background).mean())


def for_the_library(ensemble):
    ends = [*ensemble.roots[1:], len(ensemble.feature)]
    trees = []
    for start, end in zip(ensemble.roots, ends, strict=True):
        leaf = ensemble.feature[start:end] == LEAF
        left, right = (
            np.where(leaf, -1, c[start:end] - start) for c in (ensemble.left, ensemble.right)
        )
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": left,
                "features": ensemble.feature[start:end],
                "thresholds": ensemble.threshold[start:end] + 0.5,
                "values": ensemble.value[start:end, None].astype(float),
                "node_sample_weight": np.ones(end - start),
            }
        )
    return {"trees": trees, "base_offset": ensemble.bias}


@pytest.mark.parametrize(("model", "depth"), [("xgboost", 6), ("forest", 10)])
def test_values_are_those_of_the_shap_library(model, depth):
    import shap

    random = np.random.default_rng(0)
    rows = random.integers(256, size=(2000, 10))
    attack = (rows[:, 0] > 100) ^ (rows[:, 3] + rows[:, 7] > 300) ^ (random.random(2000) < 0.1)
    ensemble = fit(rows, attack, model=model, trees=20, depth=depth, seed=0)
    explained, background = rows[:70], rows[-50:]
    library = shap.TreeExplainer(
        for_the_library(ensemble), background.astype(float), feature_perturbation="interventional"
    )
    values, base = shap_values(ensemble, explained, background)
    # The library sums in float32.
    expected = library.shap_values(explained.astype(float))
    assert values == pytest.approx(expected, abs=1e-5 * np.abs(expected).max())
    assert base == pytest.approx(library.expected_value)
    assert base + values.sum(axis=1) == pytest.approx(ensemble.margin(explained), abs=1e-6)


def test_a_path_through_hundreds_of_features_shares_its_leaf_evenly():
    tree = 600
    for feature in range(300):
        tree = (feature, 0, 0, tree)
    values, _ = shap_values(Ensemble.from_trees([tree], 0, 300), [[1] * 300], [[0] * 300])
    assert values == pytest.approx(np.full((1, 300), 2))


def test_an_empty_background_is_refused():
    with pytest.raises(ValueError, match="background"):
        shap_values(Ensemble.from_trees([1], 0, 2), [[0, 0]], np.zeros((0, 2), int))
