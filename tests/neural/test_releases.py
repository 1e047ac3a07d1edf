"""Neural files of every released format keep opening, whole. These fixtures never change.

Release 0.1.0 wrote `1.neural` from `flows(400, seed=7)` with its kinds, and gave the answers.
"""

import json
from pathlib import Path

import pytest

from iceman_edge.neural import findings, storage

RELEASED = Path(__file__).with_name("released")
FILES = RELEASED / "1.neural", RELEASED / "flows.csv"


def test_a_version_1_file_is_what_was_trained():
    summary = findings.summarize(storage.load(FILES[0]))
    # The digest is taken from the loaded detector, so it covers every array and the header.
    assert summary["detector"] == "7a87ae9ae627e3557a133687df13ac1679dc96459f372ad8404ae4a89527303f"
    assert summary["classes"] == ["benign", "flood", "scan"]
    assert summary["features"][:3] == ["syn_rate", "received", "error_rate"]


def test_a_version_1_file_gives_the_levels_and_classes_that_it_gave(iceman, tmp_path):
    assert iceman("neural", "scan", *FILES, "--levels", tmp_path / "levels.csv").status == 0
    assert (tmp_path / "levels.csv").read_text() == (RELEASED / "1.levels").read_text()


def test_a_version_1_file_explains_as_it_did(iceman):
    now = json.loads(iceman("neural", "explain", *FILES, "--row", 1, "--json").out)
    for key, then in json.loads((RELEASED / "1-row-1.json").read_text()).items():
        assert now[key] == pytest.approx(then, abs=1e-3)
