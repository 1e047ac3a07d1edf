import csv
import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.captures import write_capture
from iceman_edge.checks.registry import MEANINGS
from iceman_edge.detector.detector import Detector
from iceman_edge.evaluation.explanation_text import chart_lines
from iceman_edge.flows.table import write_flows
from iceman_edge.frames import ERROR, REMOTE, Frames
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions
from iceman_edge.reports.charts import Bar, Chart
from iceman_edge.simulation import vehicle
from tests.evaluation import scenes


@pytest.fixture
def saved(tmp_path):
    def save(detector, data):
        paths = tmp_path / "d.iceman", tmp_path / "data.csv"
        detector.save(paths[0])
        (write_capture if isinstance(data, Frames) else write_flows)(data, paths[1])
        return paths

    return save


def answer(run):
    assert run.status == 0, run.err
    return json.loads(run.out)


def by_name(part):
    return {feature["name"]: feature for feature in part["features"]}


def test_the_whole_capture_is_explained_by_what_flagged_most_of_it(iceman, saved):
    files = saved(scenes.bus_detector(), scenes.drive())
    result = answer(iceman("explain", *files, "--json"))
    first = result["overall"]["features"][0]
    assert first["name"] == "unknown_id"
    assert first["mean_abs_shap"] == pytest.approx(100, abs=1)
    assert result["background"] == {"rows": 100, "of": "benign"}
    text = iceman("explain", *files).out
    words, _, figures = text.partition("SHAP")
    assert "Gearbox sent nothing" in words
    assert f"against the flagged frames: {MEANINGS['unknown_id']}" in words
    assert "unknown_id" in figures
    assert "unknown_id" not in words


def test_an_incident_is_told_in_words_before_any_feature_or_score(iceman, saved):
    files = saved(scenes.bus_detector(), scenes.drive())
    words, _, figures = iceman("explain", *files, "--incident", 2).out.partition("The trees")
    assert "0x1A0 Brake arrived after 1 ms, expected 20 ms" in words.splitlines()[1]
    assert not re.search(r"\w = \d|[+-]\d\d,\d{3}", words)
    assert "early = " in figures


def test_another_bus_is_asked_about_and_not_offered_for_learning(iceman, saved):
    files = saved(scenes.bus_detector(), replace(scenes.drive(), id=scenes.drive().id + 1))
    text = iceman("explain", *files, "--incident", 1).out
    assert text.startswith("Note: is can0 the right bus?")
    assert "iceman update" not in text


def test_scan_names_the_command_that_explains_its_first_urgent_incident(iceman, saved):
    frames = scenes.four_levels()
    frames.id[1], frames.id[3] = 0x100, 0x1A0
    files = saved(scenes.frame_detector(), frames)
    command = shlex.split(iceman("scan", *files).out.splitlines()[-1].partition(": iceman")[2])
    assert iceman(*command).out.startswith("Incident 2, opened by frame 3: 0x1A0 (level 2")


def test_a_forged_frame_is_explained_in_bytes_and_signals(iceman, saved):
    files = saved(scenes.bus_detector(), scenes.drive())
    case = answer(iceman("explain", *files, "--incident", 2, "--json"))["incident"]["case"]
    features, pressure = by_name(case), case["frame"]["bytes"][0]
    assert case["base"] + sum(f["shap"] for f in features.values()) == pytest.approx(case["score"])
    assert features["early"]["shap"] == 40
    assert features["early"]["detail"] == "arrived after 1 ms, expected 20 ms"
    assert "byte 0 (Pressure)" in features["far_bytes"]["detail"]
    assert "Pressure" in features["jumps"]["detail"]
    frames = scenes.drive()[: case["position"] - 1]
    assert pressure["before"] == frames.data[frames.id == vehicle.BRAKE][-1, 0]
    assert (pressure["signals"], pressure["remarks"]) == (["Pressure"], ["jumped", "never seen"])


def test_only_the_signals_of_the_multiplexed_page_are_named(iceman, saved):
    frames = scenes.drive()
    files = saved(scenes.bus_detector(), frames)
    named = []
    for at in np.flatnonzero(frames.id == vehicle.BATTERY)[:3]:
        case = answer(iceman("explain", *files, "--frame", at + 1, "--json"))["case"]
        named += case["frame"]["bytes"][1]["signals"]
    assert len(named) == len(set(named)) == 3


def test_numbers_are_those_of_scan_amid_error_frames_and_a_skipped_channel(iceman, saved, tmp_path):
    frames = scenes.drive()
    other = replace(frames[::7], channels=("body",))
    errors = replace(frames[::11], flags=np.full(len(frames[::11]), ERROR, np.uint8))
    errors.id[:] = 0x08  # a class that costs no frame
    mixed = Frames.concatenate([frames, other, errors])
    files = (
        *saved(scenes.bus_detector(), mixed[np.argsort(mixed.time, stable=True)]),
        "--map=body=",
    )
    listed = answer(iceman("scan", *files, "--json", "--levels", tmp_path / "l.csv"))["incidents"]
    rows = list(csv.DictReader((tmp_path / "l.csv").read_text().splitlines()))
    assert [incident["kind"] for incident in listed] == [
        "error storm",
        "frames",
        "frames",
        "silence",
    ]
    for incident in listed:
        found = answer(iceman("explain", *files, "--json", "--incident", incident["number"]))
        case = found["incident"].pop("case")
        del found["incident"]["remarks"]
        assert {"file": found["file"], "repeats": None, **found["incident"]} == incident
        if incident["kind"] == "frames":
            same = answer(iceman("explain", *files, "--json", "--frame", case["position"]))
            assert same["case"] == case
            assert case["score"] > 0
            assert rows[case["position"] - 1]["level"] == "1"
    assert "A silence has no frame" in iceman("explain", *files, "--incident", 4).out
    skipped = 1 + [row["channel"] for row in rows].index("body")
    assert "--map skips" in iceman("explain", *files, "--frame", skipped).err


def test_an_evasion_names_its_region_and_the_nearest_known_attack(iceman, saved):
    files = saved(scenes.frame_detector(), scenes.four_levels())
    case = answer(iceman("explain", *files, "--frame", 3, "--json"))["case"]
    region = case["region"]
    assert (case["level"], region["number"], region["known_rows"]) == (2, 2, 7)
    expected = {"name": "byte0", "value": "0xC6", "span": "0xC5 to 0xCD", "known": "0xC9"}
    assert by_name(region)["byte0"] == expected
    assert by_name(region)["byte1"]["span"] == "any"
    assert "7 known attacks" in iceman("explain", *files, "--frame", 3).out
    assert "2 known clean frames" in iceman("explain", *files, "--frame", 4).out


def test_an_evasion_by_the_papers_rule_names_its_intervals(iceman, saved):
    detector = scenes.frame_detector()
    intervals = [(1, 0x1A0, 0x1A0), (2, 20, 30), (2, 190, 200), (3, 50, 60)]
    regions = Regions.empty(10).with_score(intervals, [0, 3, 4, 5, 0, 0, 0, 0, 0, 0], 6)
    detector = Detector(detector.features, Grader(detector.grader.ensemble, regions))
    files = saved(detector, scenes.four_levels())
    region = answer(iceman("explain", *files, "--frame", 3, "--json"))["case"]["region"]
    assert (region["score"], region["threshold"]) == (7, 6)
    assert [f["span"] for f in region["features"]] == ["0x1A0", "0xBE to 0xC8"]
    assert "add up to 7" in " ".join(iceman("explain", *files, "--frame", 3).out.split())


@pytest.mark.parametrize("kind", ["frame", "bus"])
def test_a_dbc_names_the_signals_of_a_detector_that_has_none(iceman, saved, kind):
    detector = scenes.frame_detector() if kind == "frame" else scenes.bus_detector(None)
    files = (*saved(detector, scenes.four_levels()), "--frame", 2)
    assert "Pressure" not in iceman("explain", *files).out
    text = iceman("explain", *files, "--dbc", vehicle.DBC).out
    assert "0x1A0 Brake" in text
    assert "Pressure" in text


def test_flows_are_explained_in_their_own_numbers_and_words(iceman, saved):
    files = saved(*scenes.flows())
    attack = by_name(answer(iceman("explain", *files, "--frame", 2, "--json"))["case"])
    assert (attack["bytes"]["value"], attack["bytes"]["shap"]) == ("1500", 8)
    assert (attack["protocol"]["value"], attack["protocol"]["shap"]) == ("udp", 0)
    region = answer(iceman("explain", *files, "--frame", 3, "--json"))["case"]["region"]
    assert [list(feature.values()) for feature in region["features"]] == [
        ["bytes", "999.5", "990 or more", "1004"],
        ["protocol", "icmp", "udp, icmp", "udp"],
    ]
    assert "3 flows, 2 flagged" in iceman("explain", *files).out
    assert "no incidents" in iceman("explain", *files, "--incident", 1).err


@pytest.mark.parametrize(("at", "of"), [(0, "benign"), (1, "flagged")])
def test_a_capture_of_one_kind_is_its_own_background(iceman, saved, at, of):
    text = iceman("explain", *saved(scenes.frame_detector(), scenes.four_levels()[at : at + 1])).out
    assert f"over 1 {of} frame, against 1 {of} frame" in text
    assert "No feature moves the score" in text


def test_frames_that_the_tracker_does_not_follow_are_explained(iceman, saved):
    frames = scenes.four_levels()
    frames.flags[0], frames.data[0], frames.length[1], frames.data[1, 3] = REMOTE, 0, 8, 7
    files = saved(scenes.bus_detector(), frames)
    cases = [answer(iceman("explain", *files, "--json", "--frame", n))["case"] for n in (1, 2)]
    assert cases[0]["frame"]["bytes"] == []
    assert "remote" in by_name(cases[0])["wrong_length"]["detail"]
    assert by_name(cases[1])["wrong_length"]["detail"] == "has 8 bytes, expected 4"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--frame=5", "has 4 frames, not 5"),
        (f"--frame={10**30}", "has 4 frames"),
        ("--incident=4", "has 3 incidents, not 4"),
        ("--frame=0", "numbered from 1"),
        ("--incident=-1", "numbered from 1"),
        ("--map=can0=", "no frame was scored"),
    ],
)
def test_what_is_not_there_is_refused(iceman, saved, option, message):
    run = iceman("explain", *saved(scenes.frame_detector(), scenes.four_levels()), option)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_a_chart_keeps_the_sum_of_its_bars_and_sends_no_escape_to_the_terminal():
    bars = [Bar(f"\x1b[2Jf{n}", n - 9.5, "\x07") for n in range(40)]
    chart = Chart("\x1b]0;title", "\x9b", bars, level=1)
    assert len(chart.shown()) == 12
    assert sum(bar.value for bar in chart.shown()) == sum(bar.value for bar in bars)
    assert all(line.isprintable() for line in chart_lines(chart))
