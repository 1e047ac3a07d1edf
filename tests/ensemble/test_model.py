import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iceman_edge.ensemble import floats
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import HIGHEST, distinct
from iceman_edge.errors import InputError
from tests.ensemble.small import FEATURES, GRID, random_trees

TWO_TREES = Ensemble.from_trees([(0, 5, -1, (1, 2, 3, 4)), (1, 0, 7, 8)], -2, 2)


def walk(tree, row):
    while isinstance(tree, tuple):
        tree = tree[2] if row[tree[0]] <= tree[1] else tree[3]
    return tree


@pytest.mark.parametrize("seed", range(5))
def test_margin_is_the_sum_of_leaves(seed):
    trees = random_trees(np.random.default_rng(seed))
    ensemble = Ensemble.from_arrays(Ensemble.from_trees(trees, 1, FEATURES).arrays())
    expected = np.array([1 + sum(walk(tree, row) for tree in trees) for row in GRID])
    assert (ensemble.margin(GRID) == expected).all()
    assert (ensemble.predict(GRID) == (expected > 0)).all()
    assert (ensemble.negated().predict(GRID) == (expected <= 0)).all()


def test_remaining_bounds_the_later_trees():
    least, most = TWO_TREES.remaining()
    assert (least.tolist(), most.tolist()) == ([6, 7, 0], [12, 8, 0])


@pytest.mark.parametrize(
    ("name", "at", "value", "problem"),
    [
        ("feature", 0, 2, "unknown feature"),
        ("feature", 0, -2, "unknown feature"),
        ("left", 2, 0, "before its parent"),
        ("right", 0, 6, "outside its tree"),
        ("right", 2, 3, "do not form trees"),
        ("left", 1, 2, "leaf has a child"),
        ("value", 0, 1, "split has a value"),
        ("value", 1, -HIGHEST, "overflow"),
        ("roots", 1, 99, "out of order"),
        ("roots", 0, -1, "out of order"),
        ("header", 0, HIGHEST - 5, "overflow"),
        ("header", 1, 0, "features"),
    ],
)
def test_damaged_arrays_are_refused(name, at, value, problem):
    arrays = {name: array.copy() for name, array in TWO_TREES.arrays().items()}
    arrays[name][at] = value
    with pytest.raises(ValueError, match=problem):
        Ensemble.from_arrays(arrays)


@pytest.mark.parametrize("rows", [[[1]], [1, 2], [[0.5, 1]], [[2**31, 0]]])
def test_rows_of_the_wrong_form_never_reach_the_kernel(rows):
    with pytest.raises(ValueError, match=r"expected|32 bits"):
        TWO_TREES.margin(rows)


@given(st.floats(width=32, allow_nan=False), st.floats(width=32, allow_nan=False))
def test_float_keys_keep_order_and_value(a, b):
    keys = floats.encode([a, b])
    assert (keys[0] < keys[1], keys[0] == keys[1]) == (a < b, a == b)
    assert floats.decode(keys).tolist() == [a, b]


def test_neighbouring_floats_have_neighbouring_keys():
    values = np.float32([-1.5, -1e-45, 0, 7])
    above = np.nextafter(values, np.float32(np.inf))
    assert (floats.encode(above) - floats.encode(values) == 1).all()


def test_missing_values_are_refused_by_name():
    with pytest.raises(InputError, match="NaN"):
        floats.encode([1, np.nan])


def test_distinct_groups_as_numpy_does():
    a, b = np.random.default_rng(0).integers(-5, 5, (2, 30_000, 2))
    groups, both = distinct(a, b), np.hstack([a, b])
    assert groups.first.tolist() == sorted(np.unique(both, axis=0, return_index=True)[1])
    assert (both[groups.first][groups.group] == both).all()
