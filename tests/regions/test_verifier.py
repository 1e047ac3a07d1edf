import json

import numpy as np
import pytest

from benchmarks.reference import FEATURES, byte_budget, oracle_rows, reference_ensemble
from iceman_edge.ensemble import floats
from iceman_edge.ensemble.imports import convert, load_model
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.regions import verifier
from iceman_edge.regions.search import FOUND, ROBUST, UNDECIDED
from tests.ensemble.small import GRID, inside, random_boxes, random_ensemble
from tests.regions.small import levels, random_grader


@pytest.mark.parametrize("budget", [1, 2, 4])
@pytest.mark.parametrize("model", ["forest", "boosted"])
def test_every_count_and_interval_of_the_oracle(shared, model, budget):
    rows, attack = oracle_rows(shared)
    if model == "forest":
        ensemble = reference_ensemble(shared)
    else:
        ensemble = convert(load_model(shared / "oracle" / "boosted.xgboost.json"), rows)
    expected = json.loads((shared / "oracle" / "expected.json").read_text())[model][str(budget)]
    counts, (low, high) = np.array(expected["counterexamples"]), byte_budget(rows, budget)
    status = verifier.robustness(ensemble, attack, low, high).status
    assert (status == np.where(counts, FOUND, ROBUST)).all()
    for label, key in ((True, "from_attack_rows"), (False, "from_benign_rows")):
        boxes = ensemble, label, low[attack == label], high[attack == label]
        assert verifier.counterexample_regions(*boxes).counts() == counts[attack == label].tolist()
        table, undecided = verifier.interval_table(*boxes)
        assert not undecided.any()
        found = {name: table[table[:, 0] == f, 1:].tolist() for f, name in enumerate(FEATURES)}
        assert found == expected[key]


@pytest.mark.parametrize("seed", range(40))
def test_regions_hulls_and_tables_match_brute_force(seed):
    random = np.random.default_rng(seed)
    ensemble, attack = random_ensemble(random), bool(seed % 2)
    _, low, high = random_boxes(random, 12)
    low, high = np.concatenate([low, low[:3]]), np.concatenate([high, high[:3]])
    wrong = [
        inside(*box) & (ensemble.predict(GRID) != attack) for box in zip(low, high, strict=True)
    ]

    regions = verifier.counterexample_regions(ensemble, attack, low, high)
    first = verifier.robustness(ensemble, attack, low, high)
    hulls = verifier.counterexample_hulls(ensemble, attack, low, high)
    for i, points in enumerate(wrong):
        own = zip(regions.low[regions.row == i], regions.high[regions.row == i], strict=True)
        assert (sum(inside(*box).astype(int) for box in own) == points).all()
        status = FOUND if points.any() else ROBUST
        assert regions.status[i] == first.status[i] == hulls.status[i] == status
        if points.any():
            assert points[inside(first.low[i], first.high[i])].all()
            assert (hulls.low[i] == GRID[points].min(axis=0)).all()
            assert (hulls.high[i] == GRID[points].max(axis=0)).all()

    table, _ = verifier.interval_table(ensemble, attack, low, high)
    values = [(f, value) for f, start, end in table for value in range(start, end + 1)]
    assert values == sorted(
        {pair for row in GRID[np.any(wrong, axis=0)] for pair in enumerate(row)}
    )


@pytest.mark.parametrize("aims", [(0,), (3,), (0, 3), (2, 1)])
@pytest.mark.parametrize("seed", range(15))
def test_evasions_of_a_whole_detector_match_brute_force(seed, aims):
    random = np.random.default_rng(seed)
    grader, (rows, low, high) = random_grader(random), random_boxes(random, 300)
    witnesses, truth = verifier.find_evasions(grader, low, high, aims), levels(grader)
    nearest = witnesses.nearest(rows)
    assert ((low <= nearest) & (nearest <= high)).all()
    for i, status in enumerate(witnesses.status):
        reached = [level for level in aims if level in truth[inside(low[i], high[i])]]
        assert status == (FOUND if reached else ROBUST)
        if reached:
            assert set(truth[inside(witnesses.low[i], witnesses.high[i])]) == {reached[0]}


@pytest.mark.parametrize("work", [0, 300, 3000])
def test_a_search_that_runs_out_is_undecided_and_never_wrong(shared, work):
    forest, (rows, attack) = reference_ensemble(shared), oracle_rows(shared)
    low, high = byte_budget(rows, 4)
    exact = verifier.robustness(forest, attack, low, high).status
    hurried = verifier.robustness(forest, attack, low, high, work).status
    assert (hurried == UNDECIDED).any()
    assert ((hurried == exact) | (hurried == UNDECIDED)).all()
    assert verifier.interval_table(forest, False, low[~attack], high[~attack], work)[1].any()


def test_a_counterexample_one_float_wide_is_found():
    key = int(floats.encode([0.3])[0])
    ensemble = Ensemble.from_trees([(0, key - 1, 1, (0, key, -1, 1))], 0, 1)
    low, high = floats.encode([[-1e9], [0.31]]), floats.encode([[np.inf], [1e9]])
    witnesses = verifier.find_evasions(ensemble, low, high)
    assert witnesses.status.tolist() == [FOUND, ROBUST]
    assert floats.decode(witnesses.nearest(low))[0, 0] == np.float32(0.3)


def test_a_box_turned_inside_out_is_refused():
    with pytest.raises(ValueError, match="low above high"):
        verifier.find_evasions(Ensemble.from_trees([1], 0, 1), [[1]], [[0]])
