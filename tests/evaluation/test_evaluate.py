"""`evaluate`, and both commands as they are typed."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2

from iceman_edge import Budget, read_capture, read_flows
from iceman_edge.alerts.faults import BUS_OFF, RESTARTED
from iceman_edge.captures import write_capture
from iceman_edge.evaluation.attack import attack, plain
from iceman_edge.evaluation.evaluate import evaluate
from iceman_edge.evaluation.incidents import false_incidents
from iceman_edge.evaluation.metrics import metrics
from iceman_edge.flows.table import write_flows
from iceman_edge.frames import SECOND, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.regions.certificate import PROVED
from iceman_edge.simulation import vehicle
from tests.evaluation.attacked import bus_detector, drive, flow_detector, flows
from tests.vehicles import during, with_errors

QUICK = ("--effort", 0.05)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    bus_detector().save(folder / "car.iceman")
    flow_detector().save(folder / "net.iceman")
    write_capture(drive(), folder / "drive.csv")
    write_capture(vehicle.simulate(3, seed=4), folder / "clean.log")
    write_flows(flows(1), folder / "flows.csv")
    return folder


def test_attack_reports_what_a_scan_of_its_file_finds(iceman, files, tmp_path):
    words = ("attack", files / "car.iceman", files / "drive.csv", "-o", tmp_path / "out.csv")
    result = json.loads(iceman(*words, *QUICK, "--plain", "--json").out)
    counts, written = result["evasion"], read_capture(tmp_path / "out.csv")
    before, after, hardened = (
        int(is_urgent(detector.score(frames))[frames.attack].sum())
        for detector, frames in zip(
            (plain(bus_detector()), plain(bus_detector()), bus_detector()),
            (drive(), written, written),
            strict=True,
        )
    )
    assert (counts["attacks"], counts["caught"]) == (drive().attack.sum(), before)
    assert after == before - counts["evaded"] + counts["exposed"]
    assert counts["proved"] + counts["evaded"] + counts["open"] == before
    assert 0 < result["stopped_by_regions"] <= hardened - after
    assert iceman("scan", files / "car.iceman", tmp_path / "out.csv").status == 0
    assert "neither evaded nor proved" in iceman(*words, *QUICK).out


def test_attack_writes_a_flow_table(iceman, files, tmp_path):
    words = ("attack", files / "net.iceman", files / "flows.csv", "-o", tmp_path / "out.csv")
    counts = json.loads(iceman(*words, "--plain", "--json").out)["evasion"]
    written = read_flows(tmp_path / "out.csv")
    missed = ~is_urgent(plain(flow_detector()).score(written))[written.attack]
    assert 0 < counts["evaded"] == missed.sum() - (counts["attacks"] - counts["caught"])


@pytest.mark.parametrize(
    ("detector", "data", "output", "more", "cause"),
    [
        ("car.iceman", "clean.log", "out.csv", (), "clean.log: nothing is labelled"),
        ("car.iceman", "flows.csv", "out.csv", (), "flows.csv: is a flow table"),
        ("net.iceman", "drive.csv", "out.csv", (), "drive.csv"),
        ("net.iceman", "flows.csv", "out.csv", ("--budget", 4), "--epsilon"),
        ("car.iceman", "drive.csv", "out.log", (), "keeps the labels"),
        ("car.iceman", "drive.csv", "drive.csv", (), "also an input"),
        ("car.iceman", "drive.csv", "out.csv", ("--effort", "nan"), "effort"),
        ("car.iceman", "drive.csv", "out.csv", ("--seed", -1), "seed"),
    ],
)
def test_attack_refuses_bad_input_and_writes_nothing(
    iceman, files, detector, data, output, more, cause
):
    before = sorted(files.iterdir())
    run = iceman("attack", files / detector, files / data, "-o", files / output, *more)
    assert (run.status, run.out, sorted(files.iterdir())) == (2, "", before)
    assert cause in run.err


def test_evaluate_on_a_capture(iceman, files, tmp_path):
    words = ("evaluate", files / "car.iceman", files / "drive.csv", *QUICK)
    result = json.loads(iceman(*words, "--json", "--html", tmp_path / "report.html").out)
    assert result["metrics"] == metrics(drive().attack, bus_detector().score(drive()))
    curve, evasion = result["curve"], result["evasion"]
    assert [point["budget"] for point in curve] == [0, 1, 2, 4, 8, 16, 32]
    assert (curve[0]["plain"], curve[0]["hardened"]) == tuple(
        result[name]["tpr"] for name in ("plain_metrics", "metrics")
    )
    assert all(point["proved"] <= point["hardened"] for point in curve)
    assert curve[3]["plain"] <= curve[3]["hardened"] < curve[0]["hardened"]
    assert curve[3]["proved"] == evasion["proved"] / evasion["attacks"]
    assert result["certificate"]["proved"] == evasion["proved"]
    assert result["attacked_metrics"]["tpr"] < result["metrics"]["tpr"]
    assert bus_detector().hash[:16] in (tmp_path / "report.html").read_text()


def test_evaluate_on_flow_tables_adds_them_up(iceman, files):
    once, twice = (evaluate(flow_detector(), [flows(1)] * times) for times in (1, 2))
    assert twice["certificate"] == {key: 2 * count for key, count in once["certificate"].items()}
    assert twice["curve"] == once["curve"]
    assert once["false_incidents"] is None
    assert evaluate(flow_detector(), [flows(1)], Budget(epsilon=1))["evasion"]["proved"] == 0
    lines = iceman("evaluate", files / "net.iceman", files / "flows.csv").out.splitlines()
    assert f"600 flows, {flows(1).attack.sum()} labelled attack" in lines[0]
    assert lines[-4].split()[:3] == ["Recall", "epsilon", "0"]


def test_a_log_without_labels_counts_as_clean_and_says_so(iceman, files, caplog):
    run = iceman("evaluate", files / "car.iceman", files / "clean.log")
    assert "0 incidents in 0.05 minutes" in run.out
    assert "Certificate" not in run.out
    assert "clean.log: has no labels" in caplog.text
    assert (
        iceman("evaluate", files / "car.iceman", files / "clean.log", files / "no.log").status == 2
    )


def test_error_frames_act_as_in_a_scan(iceman, files, tmp_path):
    frames = vehicle.simulate(6, seed=4)
    frames = frames[~during(frames, 2, 2.015)]
    frames.time[during(frames, 2, 7)] -= 15_000  # Every schedule starts anew.
    frames = with_errors(frames, [2], BUS_OFF)
    write_capture(frames, log := tmp_path / "lossy.log")
    scanned, result = (
        json.loads(iceman(command, files / "car.iceman", log, "--json").out)
        for command in ("scan", "evaluate")
    )
    assert bus_detector().score(frames.without_errors()).any()
    assert (result["rows"], result["levels"]["clean"]) == (scanned["frames"], scanned["levels"])
    assert result["false_incidents"]["count"] == len(scanned["incidents"]) == 1


def test_nothing_is_proved_after_lost_frames():
    frames = with_errors(drive(), np.arange(5, 10, 0.003), RESTARTED)
    labels = np.zeros(len(frames), bool)
    labels[frames.flags == 0] = drive().attack
    frames = replace(frames, attack=labels)
    evasion = attack(bus_detector(), frames, effort=0.05)
    counts, late = evasion.counts, during(frames, 5, 11)[labels]
    assert counts["caught"] == is_urgent(bus_detector().score(frames))[labels].sum()
    assert counts["caught"] == counts["proved"] + counts["evaded"] + counts["open"]
    proved = evasion.certificate.status == PROVED
    assert (proved[~late].any(), proved[late].any()) == (True, False)


def test_the_map_that_the_error_asks_for_is_taken(iceman, files, tmp_path):
    other = replace(drive()[:50], channels=("body",))
    write_capture(Frames.concatenate([drive(), other]), both := tmp_path / "both.csv")
    words = ("attack", files / "car.iceman", both, "-o", tmp_path / "out.csv", *QUICK)
    assert "--map body=" in iceman(*words).err
    assert iceman(*words, "--map", "body=").status == 0
    assert len(read_capture(tmp_path / "out.csv")) == len(drive())
    write_capture(replace(read_capture(both), attack=None), both)
    run = iceman("evaluate", files / "car.iceman", both, "--map", "can0=", "--json")
    assert json.loads(run.out)["rows"] == 50


def test_only_incidents_that_no_attack_explains_are_false():
    frames = vehicle.simulate(20, seed=6)
    for identifier, second in ((vehicle.WHEELS, 2), (vehicle.ENGINE, 2), (vehicle.WHEELS, 12)):
        times = frames.time[0] + second * SECOND + 1000 * np.arange(50)
        frames = vehicle.inject(frames, identifier, times, np.full(8, 255))
    assert false_incidents(bus_detector(), frames) == []
    early = frames.time < frames.time[0] + 5 * SECOND
    frames = replace(frames, attack=frames.attack & early & (frames.id == vehicle.WHEELS))
    found = false_incidents(bus_detector(), frames)
    seconds = {(incident.id, (incident.start - frames.time[0]) // SECOND) for incident in found}
    assert seconds == {(vehicle.ENGINE, 2), (vehicle.WHEELS, 12)}
    rate = evaluate(bus_detector(), [frames], effort=0.05)["false_incidents"]
    assert rate["urgent"] == sum(incident.level < 3 for incident in found)
    assert (rate["count"], rate["seconds"]) == (len(found), pytest.approx(20, abs=0.02))
    bound = chi2.ppf(0.95, 2 * len(found) + 2) / 2 * 3600 / rate["seconds"]
    assert rate["bound_per_hour"] == pytest.approx(bound)
