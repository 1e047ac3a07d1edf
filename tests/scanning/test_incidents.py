"""Incidents of every kind, from frames to what `scan` prints."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from iceman_edge import Detector, Listener
from iceman_edge.captures import write_capture
from iceman_edge.captures.messages import to_messages
from iceman_edge.checks.registry import FEATURES
from iceman_edge.evaluation.survey import survey
from iceman_edge.frames import ERROR, SECOND, Frames
from iceman_edge.gateway.channel import Channel
from iceman_edge.simulation import vehicle
from tests.gateway.parts import any_of
from tests.vehicles import detector, during, fabricated, incidents, with_errors

BUS_ERROR, BUS_OFF = 0x88, 0x40


@pytest.fixture
def drive():
    return vehicle.simulate(20, seed=5)


@pytest.fixture
def scan(iceman, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    detector().save("car.iceman")

    def run(*pieces_and_options):
        words = list(pieces_and_options)
        for at, word in enumerate(words):
            if isinstance(word, Frames):
                words[at] = f"{at}.log"
                write_capture(replace(word, attack=None), words[at])
        out = iceman("scan", "car.iceman", *words).out
        return json.loads(out)["incidents"] if "--json" in words else out

    return run


def injected(frames, identifier, seconds):
    times = frames.time[0] + (np.asarray(seconds) * SECOND).astype(np.int64)
    return vehicle.inject(frames, identifier, times, np.zeros(8, np.uint8))


def stopped(frames, identifier, first, last=99):
    return frames[~during(frames, first, last, identifier)]


def test_stray_errors_are_no_incident_and_hide_no_storm(drive):
    stray = with_errors(drive, [*np.arange(0, 20, 0.5), *np.arange(3, 3.01, 0.001)], BUS_ERROR)
    assert incidents(stray) == []
    stormy = with_errors(stray, [*np.arange(5, 6, 0.001), *np.arange(15, 16, 0.001)], BUS_ERROR)
    assert [incident.kind for incident in incidents(stormy)] == ["error storm"] * 2


@pytest.fixture
def troubled(drive):
    """A storm that leaves no room for data, a bus-off, and a flood inside an open incident."""
    frames = injected(drive[~during(drive, 2, 8)], 0x6A5, np.arange(9, 19))
    frames = with_errors(injected(frames, 0, np.arange(12.4, 12.6, 0.001)), [8], BUS_OFF)
    return with_errors(frames, 2 + np.arange(300) / 50, BUS_ERROR)


def test_files_and_live_buses_have_the_same_incidents(troubled):
    whole = incidents(troubled)
    found = [(incident.kind, incident.count) for incident in whole]
    assert found == [("error storm", 300), ("bus-off", 1), ("frames", 10), ("frames", 200)]
    expected = [incident.as_dict() for incident in whole]
    for batch in (1, 7, 500):
        assert [incident.as_dict() for incident in incidents(troubled, batch)] == expected
    single, batched = [], []
    listener = Listener(detector(), single.append, silence=600)
    for message in to_messages(troubled):
        listener.score(message)
    listener.stop()
    channel = Channel("can0", detector(), {}, batched.append, silence=600)
    channel.process(troubled)
    channel.finish()
    for events in (single, batched):
        closed = [e.incident for e in events if getattr(e, "action", "") == "incident_closed"]
        assert [i.as_dict() for i in sorted(closed, key=lambda i: i.start)] == expected


def test_every_kind_is_listed_explained_and_reported(scan, iceman, troubled):
    entries = scan(troubled, "--json", "--html", "report.html")
    assert [entry["id"] for entry in entries] == ["0x20000088", "0x20000040", "0x6A5", "0x000"]
    for entry in entries:
        assert (entry["file"], entry["level"]) == ("0.log", 1)
        assert entry["reason"] in Path("report.html").read_text()
    assert "bus-off" in iceman("explain", "car.iceman", "0.log", "--incident", 2).out
    assert len(scan(troubled, "--jsonl").splitlines()) == 2 * len(entries)


@pytest.mark.parametrize(("status", "resets"), [(0x01, True), (0x04, False)])
def test_an_overrun_in_a_file_resets_where_it_stands(drive, status, resets):
    before, after = drive[:60], drive[80:120]
    after = replace(after, time=after.time - after.time[0] + before.time[-1])
    error = Frames.zeros(1)
    error.time[:], error.flags[:], error.id[:], error.length[:] = after.time[0], ERROR, 4, 8
    error.data[0, 1] = status
    frames = Frames.concatenate([before, error, after])

    grader = any_of([FEATURES.index("early"), FEATURES.index("wrong_counter")], len(FEATURES))
    strict = Detector(detector().features, grader)
    assert strict.score(frames).any() != resets
    found = survey(strict, frames, "")
    assert (found.incidents == 0) == resets
    assert not grader.levels(found.benign.rows).any()
    assert grader.levels(found.flagged.rows).all()


def test_an_unknown_id_beside_a_flood_fails_no_further_check(drive):
    frames = injected(injected(drive, 0x6A5, np.arange(1, 19)), 0, np.arange(5.5, 8, 0.001))
    assert [incident.id for incident in incidents(frames)] == [0x6A5, 0]


def test_a_wrong_length_amid_an_injection_has_its_own_alert(drive):
    frames = fabricated(drive, vehicle.BRAKE, 300, last=12)
    frames.length[np.flatnonzero(during(frames, 8, 9, vehicle.BRAKE) & frames.attack)[0]] = 8
    assert [incident.reason for incident in incidents(frames)][1:] == [
        "0x1A0 Brake has 8 bytes, expected 4"
    ]


def test_ids_that_stop_together_are_one_incident_and_a_later_loss_is_another(scan, drive):
    alone = stopped(drive, vehicle.BRAKE, 4, 16)
    frames = stopped(stopped(alone, vehicle.GEARBOX, 5.5, 12), vehicle.WHEELS, 9, 14)
    first, later = incidents(frames)
    assert (first.ids, later.ids) == (["0x1A0", "0x260"], ["0x0B4"])
    assert first.end - first.start == pytest.approx(12 * SECOND, abs=50_000)
    assert first.position <= incidents(alone)[0].position
    assert [i.as_dict() for i in incidents(frames, 11)] == [first.as_dict(), later.as_dict()]
    assert "2 IDs fell silent together: 0x1A0, 0x260" in scan(frames)
    lanes = [label for label, _ in survey(detector(), frames, "").timeline.lanes]
    assert lanes == ["0x0B4 Wheels", "0x1A0 Brake", "0x260 Gearbox"]


def test_a_recurring_incident_is_one_line_but_alerts_each_time(scan, drive):
    bursts = [first + n / 1000 for first in (1, 6, 11, 16) for n in range(first)]
    frames = injected(injected(drive, 0, bursts), 0x7E0, [8])
    text = scan(frames, "--html", "report.html")
    table = (
        Path("report.html").read_text().partition('id="incidents"')[2].partition("</section>")[0]
    )
    for page in (text, table):
        assert (page.count("0x000 is not"), page.count("0x7E0 is not")) == (1, 1)
        assert "4 times" in page
        assert "34 frames in all, at most 16" in page
    assert [entry["repeats"] for entry in scan(frames, "--json")] == [None, 1, None, 1, 1]
    assert scan(frames, "--jsonl").count("incident_opened") == 5


def test_what_several_files_share_is_said_once_more(scan, iceman, drive):
    def pair(first, second):
        return injected(injected(drive, first, [3]), second, [3.01])

    files = (pair(0x6A5, 0x6A6), injected(drive, 0x123, [2, 9]), pair(0x6A6, 0x6A5))
    heading, line, _ = scan(*files).splitlines()[-3:]
    assert (heading, line[:31]) == ("In several files:", "  2 of 3  level 1  can0  0x6A5 ")
    (entry,) = json.loads(iceman("scan", "car.iceman", "0.log", "1.log", "2.log", "--json").out)[
        "shared"
    ]
    assert (entry["files"], entry["ids"]) == (["0.log", "2.log"], ["0x6A5", "0x6A6"])
    assert "In several files" not in scan(*files[:2])


def test_incidents_are_numbered_in_time_order_everywhere(scan, iceman, drive):
    frames = injected(stopped(drive, vehicle.BRAKE, 5), 0x666, [6])
    assert [incident.kind for incident in incidents(frames)] == ["frames", "silence"]
    listed = [(entry["number"], entry["id"]) for entry in scan(frames, "--json")]
    assert listed == [(1, "0x1A0"), (2, "0x666")]
    findings = survey(detector(), frames, "").findings
    assert [(finding.number, *finding.incident.ids) for finding in findings] == listed
    assert "sent nothing" in iceman("explain", "car.iceman", "0.log", "--incident", 1).out


def test_pieces_of_a_log_give_the_incidents_of_the_whole(scan, iceman, drive):
    frames = fabricated(stopped(drive, vehicle.BRAKE, 10), vehicle.WHEELS, 300, 9, 13)
    pieces = frames[during(frames, 0, 11)], frames[during(frames, 11, 99)]
    whole = scan(frames, "--json")
    joined = scan(*pieces, "--json", "--continuous", "--html", "r.html", "--levels", "l.csv")
    assert [entry.pop("file") for entry in joined] == ["0.log", "1.log"]
    assert [entry | {"file": "0.log"} for entry in joined] == whole
    assert "sent nothing" in Path("r.html").read_text()
    assert Path("l.csv").read_text().count("\n") == len(frames) + 1
    assert iceman("scan", "car.iceman", "0.log", "--continuous", "--jobs", 2).status == 2


def test_another_bus_is_questioned_and_a_fuzzed_one_is_not(scan, drive):
    assert "is can0 the right bus?" in scan(replace(drive, id=drive.id + 1))
    fuzzed = injected(drive, 0, np.arange(0, 20, 0.001))
    fuzzed.id[fuzzed.attack] = np.random.default_rng(0).integers(2048, size=20_000)
    text = scan(fuzzed)
    assert "right bus" not in text
    assert ", 1 incident\n" in text


def test_a_testers_ids_do_not_make_it_another_bus(scan, drive):
    visit = replace(drive, id=0x700 + np.arange(len(drive), dtype=np.uint32) % 40)[:400]
    assert "right bus" not in scan(visit)


def test_a_silence_alone_asks_for_an_investigation(scan, drive):
    text = scan(drive[~during(drive, 4, 9, vehicle.GEARBOX)])
    assert "level 1: 1 silence. An attack or a fault, investigate now." in text
