import json

import numpy as np
import pytest

from benchmarks.reference import byte_budget, frame_rows
from iceman_edge.ensemble import floats
from iceman_edge.ensemble.fit import fit
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.regions.certificate import Status, certify
from iceman_edge.regions.obstacles import Obstacles
from iceman_edge.regions.rules import RULES, Examples, harden
from iceman_edge.regions.search import FOUND
from iceman_edge.regions.shortcuts import with_shortcuts
from iceman_edge.regions.verifier import find_evasions
from tests.ensemble.small import GRID, inside, random_boxes, random_ensemble
from tests.regions.small import levels, random_grader


def random_examples(random, ensemble, count):
    rows, low, high = random_boxes(random, count, reach=2)
    return Examples(rows, ensemble.predict(rows) ^ (random.random(count) < 0.15), low, high)


def joined(*parts):
    columns = zip(*((p.rows, p.attack, p.low, p.high) for p in parts), strict=True)
    return Examples(*map(np.concatenate, columns))


def written(attacks, clean):
    """From (row, low) pairs of attacks, which can only be lowered, and clean rows."""
    rows, low = [row for row, _ in attacks] + clean, [low for _, low in attacks] + clean
    return Examples(
        np.array(rows), np.arange(len(rows)) < len(attacks), np.array(low), np.array(rows)
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_certificate_matches_brute_force(seed):
    random = np.random.default_rng(seed)
    grader = random_grader(random)
    examples = random_examples(random, grader.ensemble, 200)
    clean, escapes = examples.rows[~examples.attack][:10], np.isin(levels(grader), (0, 3))
    known = np.any([inside(row, row) for row in clean], axis=0)
    expected = []
    for i in np.flatnonzero(examples.attack):
        ways = escapes & inside(examples.low[i], examples.high[i])
        if ways[inside(examples.rows[i], examples.rows[i])].any():
            expected.append(Status.MISSED)
        elif ways.any():
            expected.append(Status.CONFLICT if known[ways].any() else Status.EVADABLE)
        else:
            expected.append(Status.PROVED)
    certificate = certify(grader, examples, clean)
    assert certificate.status.tolist() == expected
    assert certificate.counts["proved"] == expected.count(Status.PROVED)
    hurried = certify(grader, examples, clean, work=0).status
    assert ((hurried == expected) | (hurried == Status.UNDECIDED)).all()


@pytest.mark.parametrize("cap", [0, 4, 200])
@pytest.mark.parametrize("seed", range(15))
def test_what_the_certified_rule_promises(seed, cap):
    random = np.random.default_rng(seed)
    ensemble = random_ensemble(random)
    training, held_out = (random_examples(random, ensemble, count) for count in (40, 20))
    grader, report = harden(ensemble, training, held_out, max_regions=cap)
    both, truth = joined(training, held_out), levels(grader)
    clean = both.rows[~both.attack]
    assert len(grader.evasions.low) <= cap
    assert 2 not in levels(grader, clean)
    for i in np.flatnonzero(both.attack):
        assert 3 not in truth[inside(both.low[i], both.high[i])]
    for conflict in json.loads(json.dumps(report))["conflicts"]:
        attack, row = conflict["attack"], conflict["clean"]
        assert (both.attack[attack], both.attack[row]) == (True, False)
        assert inside(both.low[attack], both.high[attack], both.rows)[row]
    status = certify(grader, both, clean).status[ensemble.predict(both.rows[both.attack])]
    assert (status == Status.CONFLICT).sum() == report["conflict_rows"]
    assert Status.EVADABLE not in status or cap < 200


SUM_ABOVE_11 = Ensemble.from_trees(
    [(f, value, 0, 1) for f in range(2) for value in range(20)], -11, 2
)


def test_boxes_do_not_merge_across_the_space_towards_clean_traffic():
    examples = written([([12, 0], [8, 0]), ([1, 12], [1, 8])], [[0, 0]])
    grader, _ = harden(SUM_ABOVE_11, examples, examples)
    assert grader.levels([[8, 0], [1, 8], [1, 0], [4, 4], [7, 0]]).tolist() == [2, 2, 0, 0, 0]


def test_a_budget_that_reaches_a_held_out_clean_row_keeps_under_half_the_way():
    training, held_out = written([([14, 0], [0, 0])], []), written([], [[2, 0]])
    grader, report = harden(SUM_ABOVE_11, training, held_out)
    assert report["conflicts"] == [{"attack": 0, "clean": 1, "rows": 1}]
    assert grader.levels([[x, 0] for x in range(13)]).tolist() == [0] * 9 + [2] * 3 + [1]


def test_a_false_alarm_is_demoted_only_where_no_attack_reaches():
    examples = written([([16, 0], [13, 0])], [[14, 0], [0, 14], [0, 0]])
    grader, _ = harden(SUM_ABOVE_11, examples, examples)
    assert grader.levels([[14, 0], [0, 14]]).tolist() == [1, 3]


@pytest.mark.parametrize(("unseen", "level"), [([0, 0], 2), ([8, 1], 0)])
def test_the_papers_score_is_added_only_where_it_costs_no_false_alarm(unseen, level):
    attacks = [([12, 0], [8, 0]), ([1, 12], [1, 8])] * 5000
    held_out = written(attacks, [[0, 0]] * 100_000 + [[9, 8], unseen])
    if level == 0:
        held_out = joined(held_out, written([], [[1, 0]]))
    grader, _ = harden(SUM_ABOVE_11, written(attacks, [[0, 0]]), held_out, max_regions=0)
    assert grader.levels([[8, 0], [0, 0], unseen]).tolist() == [level, 0, 0]


@pytest.mark.parametrize("rule", RULES)
def test_nothing_held_out_and_one_class_only(rule):
    ensemble = random_ensemble(np.random.default_rng(0))
    nothing = Examples(GRID[:0], np.zeros(0, bool), GRID[:0], GRID[:0])
    for attack in (True, False):
        examples = Examples(GRID, np.full(len(GRID), attack), GRID, GRID)
        grader, _ = harden(ensemble, examples, nothing, rule=rule)
        assert (grader.levels(GRID) % 2 == ensemble.predict(GRID)).all()


def test_obstacles_match_brute_force():
    random = np.random.default_rng(0)
    for count in (0, 1, 16, 17, 700):
        low, rows = random.integers(0, 60, (count, 3)), random.integers(0, 60, (200, 3))
        low, rows = low.astype(np.int32), rows.astype(np.int32)
        high = low + random.integers(0, 3, low.shape, np.int32)

        def touches(lows, highs, low=low, high=high):
            return ((low <= highs[:, None]) & (lows[:, None] <= high)).all(axis=2)

        met, *shrunk = Obstacles.of(low, high).back_off(rows, rows - 5, rows + 5)
        before = touches(rows - 5, rows + 5)
        assert ((met >= 0) == before.any(axis=1)).all()
        assert before[met >= 0, met[met >= 0]].all()
        assert (touches(*shrunk) == touches(rows, rows)).all()


def frames(rows, attack, budget=5):
    return Examples(rows, attack, *byte_budget(rows, budget))


def hardened(rows, attack, rule):
    fitted = np.random.default_rng(0).random(len(rows)) < 2 / 3
    forest = fit(rows[fitted], attack[fitted], model="forest", trees=25, depth=10)
    parts = (frames(rows[part], attack[part]) for part in (fitted, ~fitted))
    return harden(forest, *parts, rule=rule)[0]


@pytest.fixture(scope="module")
def road(shared):
    folder = shared / "data" / "road"
    return (
        frame_rows(folder / "fuzzing_attack_1.csv", folder / "correlated_signal_attack_2.csv"),
        frame_rows(folder / "fuzzing_attack_2.csv", folder / "correlated_signal_attack_3.csv"),
    )


def test_unseen_road_captures(road):
    grader, (rows, attack) = hardened(*road[0], "certified"), road[1]
    # The fuzzer's last frame, eight bytes of FF like all the others, is labelled clean.
    flagged = rows[~attack][grader.levels(rows[~attack]) > 0]
    assert flagged.tolist() == [[8, 0x153, *[0xFF] * 8]]
    assert grader.ensemble.predict(flagged).all()
    counts = certify(grader, frames(rows, attack), rows[~attack]).counts
    assert counts["proved"] >= 0.95 * counts["attacks"]


def test_ciciov2024(shared):
    rows, attack = frame_rows(*sorted((shared / "data" / "ciciov2024").glob("*.gz")))
    known = np.random.default_rng(0).random(len(rows)) < 0.9
    grader = hardened(rows[known], attack[known], "certified")
    rows, attack = rows[~known], attack[~known]
    assert not grader.levels(rows[~attack]).any()
    assert (certify(grader, frames(rows, attack), rows[~attack]).status == Status.PROVED).all()


def test_the_papers_rule_catches_evasions_of_the_plain_forest(road):
    grader, (rows, attack) = hardened(*road[0], "paper"), road[1]
    witnesses = find_evasions(grader.ensemble, *byte_budget(rows[attack], 5))
    evasions = witnesses.nearest(rows[attack])[witnesses.status == FOUND]
    assert len(evasions) > 500
    assert (grader.levels(evasions) == 2).mean() > 0.9
    assert (grader.levels(rows[~attack]) == 0).mean() > 0.98


@pytest.mark.parametrize("rule", RULES)
def test_no_attack_beats_a_certified_row(shared, rule):
    rows, attack = frame_rows(shared / "data" / "survival" / "spark_fuzzy.csv")
    half = len(rows) // 2
    grader = hardened(rows[:half], attack[:half], rule)
    unseen = frames(rows[half:][attack[half:]], attack[half:][attack[half:]], budget=12)
    status = certify(grader, unseen, rows[~attack]).status

    random, beaten = np.random.default_rng(0), np.zeros(len(unseen), bool)
    tries = [find_evasions(grader, unseen.low, unseen.high, (aim,)).low for aim in (0, 3)]
    tries.append(find_evasions(grader.ensemble, unseen.low, unseen.high).high)
    for _ in range(100):
        tries.append(random.integers(unseen.low, unseen.high + 1))
        tries.append(np.where(random.random(unseen.low.shape) < 0.5, unseen.low, unseen.high))
    for changed in tries:
        beaten |= np.isin(grader.levels(changed), (0, 3))
    assert {Status.PROVED, Status.EVADABLE} <= set(status)
    assert (beaten == (status != Status.PROVED)).all()


@pytest.mark.parametrize("rule", RULES)
def test_float_features_give_the_same_detector_on_any_number_of_cores(rule, monkeypatch):
    values = np.random.default_rng(0).normal(size=(3000, 6))
    attack = values[:, 0] + values[:, 1] * values[:, 2] > 0.5
    rows, low, high = (floats.encode(values + step) for step in (0, -0.05, 0.05))
    ensemble = fit(rows, attack, trees=10, depth=4, floats=True)
    parts = [Examples(rows[k::2], attack[k::2], low[k::2], high[k::2]) for k in (0, 1)]
    saved = []
    for cores in (1, 5):
        monkeypatch.setattr("os.cpu_count", lambda cores=cores: cores)
        grader, report = harden(ensemble, *parts, rule=rule)
        assert report["evasion_boxes"] + report["intervals"] > 0
        arrays = with_shortcuts(grader, rows, 20).arrays()
        saved.append({name: array.tobytes() for name, array in arrays.items()})
    assert saved[0] == saved[1]
