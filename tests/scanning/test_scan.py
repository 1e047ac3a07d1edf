import csv
import io
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from iceman_edge.captures import write_capture
from iceman_edge.frames import ERROR
from iceman_edge.scanning.fleet import scan_files
from iceman_edge.scanning.scan import Scanner
from iceman_edge.simulation import vehicle
from tests.vehicles import detector, fabricated

ICEMAN = (sys.executable, "-m", "iceman_edge")


@pytest.fixture(autouse=True)
def attacked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = replace(fabricated(vehicle.simulate(8, seed=1), vehicle.WHEELS, 300), attack=None)
    frames.flags[5], frames.id[5], frames.length[5] = ERROR, 4, 8
    detector().save("car.iceman")
    write_capture(frames, "attacked.log")
    write_capture(vehicle.simulate(4, seed=2), "clean.log")
    Path("cut.log").write_bytes(Path("clean.log").read_bytes() + b"(1700000004.1) can0 0A0#123\n")
    return frames


def rows_of(path):
    with Path(path).open() as stream:
        return list(csv.DictReader(stream))


def test_a_flood_is_one_line_and_each_frame_has_a_row(iceman, attacked):
    run = iceman("scan", "car.iceman", "attacked.log", "--levels", "levels.csv")
    assert (run.status, run.out.count("0x0B4 Wheels")) == (0, 1)
    assert "400 frames. Attack, investigate now." in run.out
    levels = [int(row["level"]) for row in rows_of("levels.csv")]
    assert levels == detector().score(attacked.without_errors()).tolist()
    [incident] = json.loads(iceman("scan", "car.iceman", "attacked.log", "--json").out)["incidents"]
    assert incident["position"] == np.flatnonzero(levels)[0] + 1


def test_fail_on_alert(iceman):
    assert iceman("scan", "car.iceman", "clean.log", "--fail-on-alert").status == 0
    assert iceman("scan", "car.iceman", "clean.log", "attacked.log", "--fail-on-alert").status == 1


def test_a_log_read_in_part_is_never_called_clean(iceman):
    run = iceman("scan", "car.iceman", "cut.log", "--levels", "levels.csv")
    lines = Path("cut.log").read_text().count("\n")
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert str(lines) in run.err.replace(",", "")
    assert "NOT scanned" in run.out
    assert "0 incidents" not in run.out
    assert not Path("levels.csv").exists()


def test_skipped_damage_is_counted_and_the_log_is_not_complete(iceman):
    first, rest = Path("clean.log").read_bytes().split(b"\n", 1)
    Path("holes.log").write_bytes(first + b"\njunk\nmore junk\n" + rest)
    files = ("holes.log", "clean.log", "--skip-damaged")
    run = iceman("scan", "car.iceman", *files, "--json", "--levels", "levels.csv")
    holes, clean = json.loads(run.out)["captures"]
    assert (run.status, holes["complete"], holes["damaged"]) == (0, False, 2)
    assert (clean["complete"], clean["frames"]) == (True, holes["frames"])
    assert len(rows_of("levels.csv")) == 2 * clean["frames"]
    out = iceman("scan", "car.iceman", "holes.log", "--skip-damaged").out
    assert ("0 incidents" in out, "2 damaged records NOT scanned" in out) == (False, True)
    assert "starting at line 2" in out


def fleet(iceman, *words):
    files = ("attacked.log", "cut.log", "missing.log", "clean.log")
    run = iceman("scan", "car.iceman", *files, "--json", "--levels", "levels.csv", *words)
    assert (run.status, run.err.count("\n")) == (2, 2)
    document = json.loads(run.out)
    assert [capture["complete"] for capture in document["captures"]] == [True, False, False, True]
    return document["incidents"], document["levels"], rows_of("levels.csv")


def test_a_bad_file_loses_no_other_result_with_or_without_jobs(iceman):
    incidents, _, rows = serial = fleet(iceman)
    assert [incident["file"] for incident in incidents] == ["attacked.log"]
    assert {row["file"] for row in rows} == {"attacked.log", "clean.log"}
    assert fleet(iceman, "--jobs", "2") == serial


def test_a_dask_cluster_gives_the_same(iceman):
    from distributed import Client, LocalCluster, get_task_stream

    settings = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster), get_task_stream() as tasks:
        remote = fleet(iceman, "--dask", cluster.scheduler_address, "--html", "report.html")
    assert remote == fleet(iceman)
    assert tasks.data
    assert "Wheels" in Path("report.html").read_text()


def test_standard_input_is_reported_as_it_arrives():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*ICEMAN, "scan", "car.iceman", "-", "--jsonl"], **pipes) as process:
        process.stdin.write(b"(1.0) vcan0 7FF#00\n")
        process.stdin.flush()
        event = json.loads(process.stdout.readline())
        process.stdin.close()
        closing = json.loads(process.stdout.readline())
    assert (event["event"]["action"], event["can"]["id"]) == ("incident_opened", "0x7FF")
    assert (closing["event"]["action"], process.returncode) == ("incident_closed", 0)


def test_scan_loads_no_training_library():
    program = "import sys, iceman_edge.cli as c; c.main(sys.argv[1:]); print(*sys.modules)"
    words = [sys.executable, "-c", program, "scan", "car.iceman", "attacked.log"]
    loaded = set(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split())
    assert "iceman_edge.detector.monitor" in loaded
    assert not loaded & {"sklearn", "xgboost", "matplotlib", "torch", "cantools", "polars"}


def test_a_reader_that_leaves_costs_no_file_and_no_status():
    reader, writer = os.pipe()
    os.close(reader)
    words = ("scan", "car.iceman", "attacked.log", "--levels", "levels.csv", "--fail-on-alert")
    run = subprocess.run([*ICEMAN, *words], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    complaints = [line for line in run.stderr.splitlines() if b"compiling" not in line]
    assert (run.returncode, complaints) == (1, [])
    assert sum(row["level"] == "1" for row in rows_of("levels.csv")) == 400


def test_incidents_stay_out_of_levels_on_standard_output():
    words = [*ICEMAN, "scan", "car.iceman", "-", "--levels", "-"]
    run = subprocess.run(words, input=b"(1.0) can0 7FF#00\n", capture_output=True, check=True)
    assert run.stdout == b"time,channel,id,level\n1.000000,can0,7FF,1\n"
    assert b"not an ID known" in run.stderr


def test_an_interrupted_file_adds_no_rows_to_those_of_others():
    def interrupt(update):
        if len(update.levels) and update.opened:
            raise KeyboardInterrupt

    levels = io.BytesIO()
    results = scan_files(Scanner(detector()), ["clean.log", "attacked.log"], levels, interrupt)
    assert [result.interrupted for result in results] == [False, True]
    assert b"clean.log" in levels.getvalue()
    assert b"attacked.log" not in levels.getvalue()


@pytest.mark.parametrize(
    ("pair", "note"), [("can0=", "can0 was skipped"), ("cna0=can0", "names cna0, but it has no")]
)
def test_a_map_that_skips_or_misses_is_noted(iceman, pair, note):
    assert note in iceman("scan", "car.iceman", "attacked.log", "--map", pair).out
    assert "Note" not in iceman("scan", "car.iceman", "attacked.log", "--map", "can0=can0").out


def test_a_log_sorted_newest_first_is_not_called_clean(iceman, attacked):
    write_capture(attacked[::-1], "reversed.log")
    run = iceman("scan", "car.iceman", "reversed.log")
    assert (run.status, run.out) == (2, "")
    assert "reversed.log: the frames are listed newest first" in run.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--levels", "out", "--html", "./out"], "need different files"),
        (["--levels", "-", "--jsonl"], "cannot share standard output"),
        (["--levels", "out", "--dask", "nonsense://"], "--dask nonsense://"),
    ],
)
def test_bad_options_are_one_line_and_write_nothing(iceman, words, message):
    run = iceman("scan", "car.iceman", "clean.log", *words)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err
    assert not Path("out").exists()


def test_batches_that_overlap_give_the_same_up_to_any_damage(attacked, monkeypatch):
    write_capture(attacked, "damaged.log")
    with Path("damaged.log").open("a") as log:
        log.write("no frame\n" * 2)

    def scanned(block):
        monkeypatch.setattr("iceman_edge.captures.source.BLOCK_BYTES", block)
        rows = []
        result = Scanner(detector()).scan("damaged.log", rows.append)
        incidents = [(one.start, one.count, one.reason) for one in result.incidents]
        return result.as_dict(), incidents, b"".join(rows)

    whole = scanned(1 << 26)
    assert whole[0]["frames"] == len(attacked.without_errors())
    assert whole[0]["error"]
    assert scanned(1 << 13) == whole
