"""The trees and regions in C give Python's level, on and beside every threshold and edge."""

import numpy as np
import pytest

from benchmarks.reference import reference_ensemble, spark_rows
from iceman_edge.checks.check import MOST
from iceman_edge.checks.registry import FEATURES
from iceman_edge.codegen.library import Library
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.shortcuts import with_shortcuts
from iceman_edge.regions.table import Regions
from tests.firmware.parts import (
    FRAME_LIMITS,
    Probe,
    edge_rows,
    random_grader,
    random_regions,
    vehicle_detector,
)

WIDE_LIMITS = [64, 0x1FFFFFFF, *[255] * 8]


def agreed_levels(grader, limits, folder, features=None, real_time=False):
    probe = Probe(Detector(features or FrameFeatures(), grader), folder, real_time)
    rows = edge_rows(np.random.default_rng(1), grader, limits)
    np.testing.assert_array_equal(probe.grade(rows), grader.levels(rows))
    assert probe.call("iceman_self_test") & 1
    return set(grader.levels(rows).tolist())


def is_packed(grader):
    return Library(Detector(FrameFeatures(), grader)).grading.packed is not None


@pytest.mark.parametrize(
    ("limits", "shape", "packed"),
    [
        (FRAME_LIMITS, {"trees": 13, "depth": 5}, False),
        (FRAME_LIMITS, {"boxes": 70, "scored": False}, False),
        (FRAME_LIMITS, {"boxes": 0}, False),
        (FRAME_LIMITS, {"trees": 40, "depth": 7, "leaves": [0, 1 << 24]}, True),
        (FRAME_LIMITS, {"trees": 9, "depth": 11}, True),
        (WIDE_LIMITS, {"trees": 14, "depth": 4}, False),
        (WIDE_LIMITS, {"trees": 6, "depth": 9}, False),
    ],
    ids=["small", "70 boxes", "no box", "votes", "over 32767 nodes", "29-bit", "many 29-bit"],
)
def test_random_graders(tmp_path, limits, shape, packed):
    grader = random_grader(np.random.default_rng(0), limits, **shape)
    assert is_packed(grader) == packed
    assert agreed_levels(grader, limits, tmp_path) == {0, 1, 2, 3}


def test_real_time_has_neither_packed_trees_nor_shortcuts(tmp_path):
    random = np.random.default_rng(0)
    grader = random_grader(random, FRAME_LIMITS, trees=13, depth=7)
    grader = with_shortcuts(grader, random.integers(0, 9, (20, 10)), max_splits=40)
    detector = Detector(FrameFeatures(), grader)
    usual, fast = (Library(detector, real_time).grading for real_time in (False, True))
    assert None not in (usual.packed, usual.shortcut)
    assert (fast.packed, fast.shortcut) == (None, None)
    assert agreed_levels(grader, FRAME_LIMITS, tmp_path, real_time=True) == {0, 1, 2, 3}


def test_a_feature_that_decides_alone_is_asked_once(tmp_path):
    random = np.random.default_rng(0)
    trees = [(2, 0, (3, 50, 0, (4, 9, 1, 4)), 9), (3, 200, (2, 7, (5, 99, 0, 3), 1), 9)]
    regions = (random_regions(random, FRAME_LIMITS, 20, scored=True) for _ in range(2))
    grader = Grader(Ensemble.from_trees(trees, -5, 10), *regions)
    grader = with_shortcuts(grader, random.integers(0, 3, (50, 10)), max_splits=20)
    assert Library(Detector(FrameFeatures(), grader)).grading.decisive == {"byte0": 0, "byte1": 200}
    assert agreed_levels(grader, FRAME_LIMITS, tmp_path) == {0, 1, 2, 3}
    assert (tmp_path / "iceman.c").read_text().count("x[X_BYTE0]") == 2  # and once to set it


def test_bus_features_with_shortcuts(tmp_path):
    random, limits = np.random.default_rng(2), [MOST] * len(FEATURES)
    grader = random_grader(random, limits, boxes=40)
    grader = with_shortcuts(grader, random.integers(0, 3, (300, len(FEATURES))), max_splits=40)
    assert len(grader.shortcuts.feature) > 1
    assert agreed_levels(grader, limits, tmp_path, vehicle_detector().features) == {0, 1, 2, 3}


def test_reference_forest_on_its_captures(tmp_path, shared):
    rows, _ = spark_rows(shared)
    grader = Grader(reference_ensemble(shared))
    assert is_packed(grader)
    probe = Probe(Detector(FrameFeatures(), grader), tmp_path)
    rows = np.concatenate([rows, edge_rows(np.random.default_rng(0), grader, FRAME_LIMITS)])
    np.testing.assert_array_equal(probe.grade(rows), grader.levels(rows))


@pytest.mark.parametrize("copies", [3, 60])
def test_a_repeated_tree_is_stored_once(tmp_path, copies):
    def tree(depth, low=0, high=256):
        middle = (low + high) // 2
        return (
            (2, middle - 1, tree(depth - 1, low, middle), tree(depth - 1, middle, high))
            if depth
            else low * 37 % 101
        )

    def grader(count):
        trees = [(3 + n % 7, 100 + n, tree(6), 50) for n in range(count)]
        return Grader(Ensemble.from_trees(trees, -50 * count, 10))

    def flash(count):
        return Library(Detector(FrameFeatures(), grader(count))).footprint().flash_bytes

    assert flash(copies) < flash(1) + 40 * copies + 1000 * is_packed(grader(copies))
    assert agreed_levels(grader(copies), FRAME_LIMITS, tmp_path) == {0, 1}


def test_a_tree_deeper_than_compilers_nest(tmp_path):
    tree = 1
    for step in range(600):
        tree = (1, step, tree, step % 2)
    assert agreed_levels(Grader(Ensemble.from_trees([tree], 0, 10)), FRAME_LIMITS, tmp_path) == {
        0,
        1,
    }


@pytest.mark.parametrize(
    ("trees", "level"),
    [([1], 1), ([(2, 5, -1, 0)], 0), ([(2, -1, -9, (2, 255, 1, -9))], 1)],
    ids=["one leaf", "never enough", "outside a byte"],
)
def test_a_constant_verdict(tmp_path, trees, level):
    assert agreed_levels(Grader(Ensemble.from_trees(trees, 0, 10)), FRAME_LIMITS, tmp_path) == {
        level
    }


def test_a_box_around_everything(tmp_path):
    low, high = np.zeros((1, 10), np.int32), np.array([WIDE_LIMITS], np.int32)
    grader = Grader(
        Ensemble.from_trees([(2, 9, 0, 1)], 0, 10), Regions.of_boxes(low, high, low, [1])
    )
    assert agreed_levels(grader, WIDE_LIMITS, tmp_path) == {1, 2}
