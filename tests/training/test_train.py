import json
from dataclasses import replace

import numpy as np
import pytest

import iceman_edge
from iceman_edge import InputError
from iceman_edge.captures import write_capture
from iceman_edge.checks.registry import FEATURES
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.flows.table import FlowTable, write_flows
from iceman_edge.frames import SECOND, Frames
from iceman_edge.simulation import vehicle
from iceman_edge.training.calibration import calibrate
from iceman_edge.training.false_alarms import hourly_bound
from iceman_edge.training.sets import QuietTraffic
from tests.vehicles import detector, during


def spoofed(seed):
    drive = vehicle.simulate(20, seed)
    times = drive.time[0] + np.arange(2 * SECOND, 18 * SECOND, 20_000)
    return vehicle.inject(drive, vehicle.ENGINE, times, np.full(8, 0xEE, np.uint8))


def test_the_same_inputs_and_seed_give_the_same_file():
    again = iceman_edge.train(vehicle.simulate(80), dbc=vehicle.DBC)
    other = iceman_edge.train(vehicle.simulate(80), dbc=vehicle.DBC, seed=1)
    assert again.hash == detector().hash != other.hash


@pytest.mark.parametrize("model", ["xgboost", "forest"])
@pytest.mark.parametrize("features", ["bus", "frame"])
@pytest.mark.parametrize("rule", ["certified", "paper"])
def test_every_combination_learns_a_labelled_attack(model, features, rule):
    trained = iceman_edge.train(spoofed(0), model=model, features=features, rule=rule, budget=1)
    frames = spoofed(1)
    verdicts = np.isin(trained.score(frames), (1, 3))
    assert (verdicts == frames.attack).mean() > 0.995
    assert trained.report["hardening"]["rule"] == rule


def test_labels_teach_an_attack_that_would_pass_for_a_change_of_state():
    def out_of_range(seed):
        drive = vehicle.simulate(40, seed)
        forged = during(drive, 5, 38, vehicle.GEARBOX) & (drive.time // SECOND % 2 == 0)
        drive.data[forged, 0] = 7
        return replace(drive, attack=forged)

    frames = out_of_range(1)
    taught = iceman_edge.train([vehicle.simulate(40), out_of_range(2)], dbc=vehicle.DBC)
    assert (detector().score(frames)[frames.attack] > 0).mean() < 0.1
    assert np.array_equal(taught.score(frames) > 0, frames.attack)


def levels_of(trained, rows):
    return trained.grader.levels([[row.get(name, 0) for name in FEATURES] for row in rows]).tolist()


ATTACKS = [
    {"unknown_id": 2},
    {"wrong_length": 1},
    {"wrong_checksum": 1},
    {"early": 1, "ahead": 2},
    {"early": 8, "ahead": 1},
    {"doubling": 3},
    {"filled": 2},
    {"filled": 3},
    {"noise": 3},
    {"frozen": 1},
    {"wrong_counter": 1, "miscounts": 8},
    {"jumps": 6, "unseen_bytes": 6},
    {"jumps": 2, "unseen_bytes": 2, "far_bytes": 2},
]
CHANGES_OF_STATE = [
    {"jumps": 7, "unseen_bytes": 3},
    {"jumps": 4, "unseen_bytes": 2, "far_bytes": 1},
    {"ahead": 1, "jumps": 4, "unseen_bytes": 2},
    {"ahead": 1, "wrong_counter": 1, "miscounts": 2},
    {"ahead": 2, "jumps": 4},
    {"miscounts": 5},
]


@pytest.mark.parametrize(
    ("seconds", "shape"),
    [(3, {}), (30, {}), (3, {"trees": 2, "depth": 3}), (3, {"model": "forest"})],
)
def test_without_labels_the_trees_tell_attacks_from_changes_of_state(seconds, shape):
    trained = iceman_edge.train(vehicle.simulate(seconds), **shape)
    assert set(levels_of(trained, ATTACKS)) <= {1, 2}
    assert set(levels_of(trained, CHANGES_OF_STATE)) == {0}


def test_captures_without_timestamps_train_and_scan(iceman, tmp_path):
    for name, frames in (("clean", vehicle.simulate(30)), ("attacked", spoofed(1))):
        write_capture(replace(frames, time=frames.time * 0, timed=False), tmp_path / f"{name}.csv")
    trained = iceman("train", tmp_path / "clean.csv", "-o", tmp_path / "car.iceman")
    scanned = iceman("scan", tmp_path / "car.iceman", tmp_path / "attacked.csv")
    assert "timing is not checked" in trained.out
    assert "timing is not checked" in scanned.out
    assert "0x0A0 jumped to values never seen" in scanned.out


def test_train_says_what_it_measured_and_inspect_repeats_it(iceman, tmp_path):
    write_capture(vehicle.simulate(30), tmp_path / "drive.log")
    trained = iceman("train", tmp_path / "drive.log", "-o", tmp_path / "car.iceman")
    assert "held-out clean frames (30 s)" in trained.out
    assert "fewer than 360 an hour" in trained.out
    summary, table = iceman("inspect", tmp_path / "car.iceman").out.split("\nMessage ")
    assert summary == trained.out
    assert "0x0A0" in table
    certificate = json.loads(iceman("inspect", tmp_path / "car.iceman", "--json").out)[
        "certificate"
    ]
    assert certificate.pop("attacks") == sum(certificate.values())


def test_two_channels_get_a_profile_each():
    first, second = vehicle.simulate(20), vehicle.simulate(20, seed=1)
    second = replace(second, id=second.id + 1, channels=("can1",))
    trained = iceman_edge.train([first, Frames.concatenate([second, first])])
    assert trained.channels == ("can0", "can1")
    assert not trained.score(second).any()
    assert trained.score(replace(second, channels=("can0",))).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["short.log", "-o", "car.iceman"], "at least 500 clean frames"),
        (["drive.log", "-o", "drive.log"], "would be overwritten"),
        (["drive.log", "-o", "nowhere/car.iceman"], "no folder nowhere"),
        (["missing.log", "-o", "car.iceman"], "missing.log: No such file"),
        (["drive.log", "--dbc", "drive.log", "-o", "car.iceman"], "not a DBC file"),
        (["drive.log", "--trees", "0", "-o", "car.iceman"], "trees are 1 to"),
        (["drive.log", "--max-ram", "100", "-o", "car.iceman"], "fits --max-ram"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(iceman, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    write_capture(vehicle.simulate(5), "drive.log")
    write_capture(vehicle.simulate(1), "short.log")
    run = iceman("train", *words)
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert message in run.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["drive.log", "short.log"]


def test_a_flow_table_trains_and_scans(iceman, tmp_path):
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        values = random.normal(size=(2000, 3)).astype(np.float32)
        write_flows(
            FlowTable(("rate", "size", "gap"), values, values[:, 0] > 1), tmp_path / f"{name}.csv"
        )
    assert iceman("train", tmp_path / "train.csv", "-o", tmp_path / "d.iceman").status == 0
    iceman(
        "scan", tmp_path / "d.iceman", tmp_path / "test.csv", "--levels", tmp_path / "levels.csv"
    )
    levels = np.loadtxt(tmp_path / "levels.csv", int, delimiter=",", skiprows=1)[:, 1]
    assert ((levels > 0) == (values[:, 0] > 1)).mean() > 0.99
    with pytest.raises(InputError, match="for flow tables"):
        iceman_edge.Detector.load(tmp_path / "d.iceman").score(vehicle.simulate(1))


def quiet_hour(values):
    rows = np.array(values, np.int32)[:, None]
    times = np.arange(len(rows)) * 10 * SECOND
    return QuietTraffic(
        rows, np.arange(len(rows)), times * 0, times, np.zeros(len(rows), bool), 3600
    )


STAIRS = Ensemble.from_trees([(0, step, 0, 1) for step in range(9)], 0, 1)


@pytest.mark.parametrize(("budget", "threshold"), [(5, 0), (2, 1), (1, 2), (0, 3)])
def test_the_threshold_rises_just_enough_for_the_budget(budget, threshold):
    attacks = np.full((100, 1), 9, np.int32)
    assert calibrate(STAIRS, quiet_hour([0, 1, 1, 2, 3]), [attacks], budget).bias == -threshold


def test_the_budget_is_given_up_before_the_attacks_are():
    assert calibrate(STAIRS, quiet_hour([1, 8]), [np.full((100, 1), 5, np.int32)], 0).bias == -1


def test_the_estimate_counts_what_a_scan_of_each_drive_left_out_would_raise():
    drives = [vehicle.simulate(12, seed) for seed in range(5)]
    drives[0] = drives[0][~during(drives[0], 6, 12, vehicle.BRAKE)]
    drives[3].id[during(drives[3], 4, 5, vehicle.LIGHTS)] += 1
    measured = iceman_edge.train(drives, keep_all=True).report["calibration"]
    assert (measured["false_incidents"], measured["budget_met"]) == (2, False)
    assert measured["frames"] == sum(map(len, drives))
    assert measured["bound_per_hour"] == hourly_bound(2, measured["seconds"])
    assert hourly_bound(4, 3600) == pytest.approx(9.154, abs=0.001)
    assert [advice.split()[0] for advice in measured["advice"]] == ["IDs", "Messages", "To"]


def test_the_false_alarms_of_regions_are_counted():
    drive = vehicle.simulate(6)
    trained = iceman_edge.train(drive, rule="paper", trees=8)
    measured = trained.report["calibration"]
    assert (trained.score(drive) == 2).mean() > 0.5
    assert measured["false_frames"] > measured["frames"] / 2


def test_captures_too_short_to_cut_into_blocks_are_refused():
    drive = vehicle.simulate(2)
    with pytest.raises(InputError, match="too short"):
        iceman_edge.train([drive[at : at + 3] for at in range(0, 600, 3)])


def test_a_capture_sorted_newest_first_is_refused():
    with pytest.raises(InputError, match="newest first"):
        iceman_edge.train(vehicle.simulate(2)[::-1])
    with pytest.raises(InputError, match="newest first"):
        detector().features.rows(vehicle.simulate(2)[::-1])


def test_a_short_stretch_whose_clock_steps_back_does_no_harm():
    drive = vehicle.simulate(3)
    assert not iceman_edge.train([drive, drive[:20][::-1]], trees=8).score(drive).any()


def test_what_may_be_a_mix_up_is_warned_of(caplog):
    drive = vehicle.simulate(3)
    iceman_edge.train([drive, drive], dbc=vehicle.DBC, trees=8)
    assert not caplog.text
    other = replace(drive, id=drive.id + 1)
    iceman_edge.train([other, replace(other, channels=("can1",))], dbc=vehicle.DBC, trees=8)
    assert "'can0', 'can1' are taken to be one bus" in caplog.text
    assert "no message of the DBC is in the captures" in caplog.text


def test_a_report_with_impossible_numbers_is_named(iceman, tmp_path):
    data = detector().report["data"] | {"seconds": 10**400}
    replace(detector(), report=detector().report | {"data": data}).save(tmp_path / "d.iceman")
    assert "report is not valid" in iceman("inspect", tmp_path / "d.iceman").err


def test_numpy_numbers_give_the_same_file():
    drive = vehicle.simulate(3)
    given = iceman_edge.train(drive, trees=8, seed=np.int64(0), false_alarms=np.float32(1))
    assert given.hash == iceman_edge.train(drive, trees=8).hash


def test_a_surprise_in_one_fold_teaches_no_check_away():
    drives = [vehicle.simulate(12, seed) for seed in range(5)]
    late = drives[1].time > drives[1].time[-1] - 3_000_000
    drives[1].data[late & (drives[1].id == vehicle.ENGINE), 7] ^= 1
    drives[2].time[np.flatnonzero(drives[2].id == vehicle.WHEELS)[50::100]] -= 4500
    drives[2] = drives[2][np.argsort(drives[2].time, kind="stable")]
    trained = iceman_edge.train(drives, trees=10, keep_all=True)
    assert set(levels_of(trained, ATTACKS)) <= {1, 2}
