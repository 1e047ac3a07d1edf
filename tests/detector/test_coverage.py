"""`inspect` says which checks watch each message, and why the others do not."""

import json
from pathlib import Path

import numpy as np

from iceman_edge.checks.check import Check
from iceman_edge.checks.registry import CHECKS
from iceman_edge.detector import coverage
from iceman_edge.detector.summary import format_summary
from iceman_edge.simulation import vehicle
from tests.firmware import parts


def test_json_has_every_check_of_every_message(iceman, tmp_path):
    parts.vehicle_detector().save(tmp_path / "car.iceman")
    listed = json.loads(iceman("inspect", tmp_path / "car.iceman", "--json").out)["profile"]
    messages = {int(m["message"].split()[0], 16): m for m in listed["messages"]}
    engine, doors = messages[vehicle.ENGINE], messages[vehicle.DOORS]
    assert {"schedule", "counter", "checksum", "silence", "length"} <= set(engine["checks_on"])
    assert (engine["checksum"], engine["length"], engine["little_evidence"]) == (True, 8, False)
    assert doors["checks_off"]["silence"] == "it is not cyclic"
    assert (doors["frames"], doors["little_evidence"]) == (11, True)
    expected = sorted(check.name for check in CHECKS if check.features or check.why_off)
    assert all(sorted([*m["checks_on"], *m["checks_off"]]) == expected for m in messages.values())


def test_a_new_check_appears_by_itself(monkeypatch):
    def why_off(tables):
        return np.where(tables.messages["id"] == vehicle.WHEELS, "it is round", "")

    monkeypatch.setattr(coverage, "CHECKS", (*CHECKS, Check("novel", 1, why_off=why_off)))
    lines = format_summary(parts.vehicle_detector(), each_message=True).splitlines()
    last_cells = {line.split()[0]: line.split()[-1] for line in lines if line}
    assert (last_cells["Message"], last_cells["0x0A0"]) == ("novel", "on")
    assert f"{last_cells['0x0B4']} Off: it is round" in lines


def test_the_table_has_one_short_line_for_each_message():
    table = format_summary(parts.fd_detector(), each_message=True).split("\n\n")[1].splitlines()
    assert len(table) == 1 + len(parts.fd_detector().features.profile.names)
    assert {line.split()[0] for line in table[1:]} == {"body", "drive"}
    assert max(map(len, table)) <= 120


def test_a_file_without_observations_claims_none(iceman):
    out = iceman("inspect", Path(__file__).with_name("released") / "1-bus.iceman").out
    assert "too old to say" in out
    assert "little evidence" not in out
    assert "too few frames" not in out
