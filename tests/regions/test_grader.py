import numba
import numpy as np
import pytest

from benchmarks.reference import oracle_rows, reference_ensemble
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import HIGHEST, LOWEST
from iceman_edge.regions.grader import UNPROVED, Grader, level_of
from iceman_edge.regions.shortcuts import with_shortcuts
from iceman_edge.regions.table import Regions
from tests.ensemble.small import FEATURES, GRID, inside
from tests.regions.small import levels, near, random_grader, random_regions

# The grid reaches every threshold; the last rows go as far past them as a value can.
POINTS = np.concatenate([GRID, GRID * 2, np.where(GRID > 0, HIGHEST, LOWEST)], dtype=np.int32)


@numba.njit
def one_by_one(program, rows):
    return [level_of(program, row) for row in rows]


@pytest.mark.parametrize("seed", range(30))
def test_levels_follow_their_definition_with_and_without_shortcuts(seed):
    random = np.random.default_rng(seed)
    grader, cap = random_grader(random), int(random.choice([0, 5, 40, 1000]))
    quick = with_shortcuts(grader, GRID[random.integers(len(GRID), size=100)], cap)
    assert (quick.shortcuts.feature >= 0).sum() <= cap
    expected = levels(grader, POINTS).tolist()
    for each in (grader, Grader.from_arrays(quick.arrays())):
        assert each.levels(POINTS).tolist() == expected
        assert one_by_one(each.program, POINTS) == expected


@pytest.mark.parametrize("seed", range(20))
def test_masks_answer_as_the_regions_do(seed):
    regions = random_regions(np.random.default_rng(seed))
    tables = regions.masks()
    cells = [np.searchsorted(table.cuts, POINTS[:, f]) for f, table in enumerate(tables)]
    words = np.bitwise_and.reduce([t.boxes[c] for t, c in zip(tables, cells, strict=True)])
    score = regions.weights @ [t.hits[c] for t, c in zip(tables, cells, strict=True)]
    assert (score == regions.score(POINTS)).all()
    assert ((words.any(axis=1) | (score > regions.threshold)) == near(regions, POINTS)).all()
    assert (regions.near(POINTS) == near(regions, POINTS)).all()
    for k, box in enumerate(zip(regions.low, regions.high, strict=True)):
        assert (words[:, k // 32] >> k % 32 & 1 == inside(*box, POINTS)).all()


def test_boxes_and_splits_at_the_ends_of_int32():
    ensemble = Ensemble.from_trees([(0, HIGHEST, (0, LOWEST, 1, -1), 5)], 0, 1)
    edges = np.array([[LOWEST], [LOWEST + 1], [HIGHEST - 1], [HIGHEST]], np.int32)
    evasions = Regions.of_boxes(edges[3:], edges[3:], edges[3:], [1])
    grader = with_shortcuts(Grader(ensemble, evasions), edges)
    assert grader.levels(edges).tolist() == grader.shortcuts.margin(edges).tolist() == [1, 0, 0, 2]


def test_shortcuts_without_typical_rows():
    grader = with_shortcuts(random_grader(np.random.default_rng(0)), GRID[:0])
    assert grader.shortcuts.value.tolist() == [UNPROVED]
    assert len(grader.levels(GRID[:0])) == 0


def test_shortcuts_settle_real_frames_and_change_no_level(shared):
    forest, (rows, attack) = reference_ensemble(shared), oracle_rows(shared)
    grader = with_shortcuts(Grader(forest), rows[~attack], 300)
    assert (grader.shortcuts.margin(rows[~attack]) != UNPROVED).mean() > 0.9
    random = np.random.default_rng(0)
    probes = rows.repeat(50, axis=0)
    changed = random.random(probes.shape) < 0.25
    probes[changed] = random.integers(0, [9, 2048, *[256] * 8], probes.shape)[changed]
    assert (grader.levels(probes) == forest.predict(probes)).all()


def test_damaged_arrays_are_refused_or_still_mean_something():
    random = np.random.default_rng(5)
    saved = with_shortcuts(random_grader(random), GRID, 20).arrays()
    for name, array in saved.items():
        shapes = [array.astype(np.int64), array[None], np.repeat(array[:1], 999, axis=0)]
        for damaged in shapes[: 3 if array.size else 2]:
            with pytest.raises(ValueError, match=r"\w"):
                Grader.from_arrays({**saved, name: damaged})
        with pytest.raises(ValueError, match="missing"):
            Grader.from_arrays({n: a for n, a in saved.items() if n != name})
        for value in (LOWEST, -2, -1, 0, FEATURES, 10_000, HIGHEST) if array.size else ():
            damaged = array.copy()
            damaged.flat[random.integers(array.size)] = value
            try:
                grader = Grader.from_arrays({**saved, name: damaged})
            except ValueError:
                continue
            stored = grader.shortcuts.margin(GRID) - grader.shortcuts.bias
            assert (
                grader.levels(GRID) == np.where(stored == UNPROVED, levels(grader), stored)
            ).all()
