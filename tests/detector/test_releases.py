"""Detector files of every released format keep opening, whole. These fixtures never change."""

from pathlib import Path

import numpy as np
import pytest

from iceman_edge import Budget, Detector, InputError, read_capture, read_flows, update
from iceman_edge.checks.registry import FEATURES
from iceman_edge.detector import container
from iceman_edge.detector.summary import format_summary
from iceman_edge.levels import is_urgent
from iceman_edge.simulation import vehicle
from tests.firmware.parts import random_grader
from tests.vehicles import detector as todays_detector

RELEASED = Path(__file__).with_name("released")


def levels_of(name):
    return np.array(list("".join((RELEASED / f"{name}.levels").read_text().split())), int)


def opened(kind, version=1):
    detector = Detector.load(RELEASED / f"{version}-{kind}.iceman")
    if kind == "flow":
        return detector, read_flows(RELEASED / "flows.csv")
    return detector, read_capture(RELEASED / "attacked.log.gz")


@pytest.mark.parametrize(
    ("kind", "digest", "proved"),
    [
        ("dbc", "b916f03756777832", 19_088),
        ("bus", "a60fbb1e614145da", 9181),
        ("frame", "6b93d2d47d777c94", 5043),
        ("flow", "1b1df3b3726d716d", 307),
    ],
)
def test_a_version_1_file_gives_the_levels_that_it_gave(tmp_path, kind, digest, proved):
    detector, data = opened(kind)
    levels = detector.score(data)
    released = levels_of(f"1-{kind}")
    differs = levels != released
    if profile := detector.features.profile:
        # A wrong checksum used to be excused by a bit that never changed in training.
        checksummed = profile.tables.messages["checksum"][profile.find(data)] > 0
        assert differs.mean() < 0.02
        assert is_urgent(levels).sum() >= is_urgent(released).sum()
        differs &= ~checksummed
    assert not differs.any()
    assert len(set(levels)) == 3
    assert (detector.hash[:16], detector.report["certificate"]["proved"]) == (digest, proved)
    detector.save(tmp_path / "again.iceman")
    again = Detector.load(tmp_path / "again.iceman")
    assert (detector.format, again.format, again.report) == (1, 2, detector.report)
    assert np.array_equal(again.score(data), levels)
    for one in (detector, again):
        assert ("VOID" in format_summary(one)) == (kind in ("bus", "dbc"))


def test_a_version_1_file_keeps_its_profile_trees_and_regions():
    detector, _ = opened("dbc")
    texts, arrays = container.unpack((RELEASED / "1-dbc.iceman").read_bytes())
    profile, grader = detector.features.profile, detector.grader
    assert (detector.budget, list(profile.names)) == (Budget(4, 0.1), texts["features"]["names"])
    assert [s.name for s in profile.signals[1]] == [
        s["name"] for s in texts["features"]["signals"][1]
    ]
    assert np.array_equal(profile.tables.messages["period"], arrays["messages"][:, 6])
    assert np.array_equal(profile.tables.messages["pages"], arrays["messages"][:, -1])
    assert np.array_equal(profile.tables.rules["far"], arrays["rules"][:, -1])
    assert np.array_equal(grader.ensemble.value, arrays["ensemble.value"])
    assert np.array_equal(grader.evasions.support, arrays["evasions.support"])


def test_a_version_2_file_keeps_its_levels_signals_and_policy():
    detector, data = opened("dbc", version=2)
    assert np.array_equal(detector.score(data), levels_of("2-dbc"))
    assert (detector.format, detector.hash[:16]) == (2, "c83ff7588cd0bc62")
    assert detector.report["certificate"]["proved"] == 15_855
    summary = format_summary(detector)
    assert "EngineSpeed: at most 156 rpm from RearRight" in summary
    assert "[ecu.0x7E4] services = ClearDiagnosticInformation" in summary


def test_a_released_sample_gives_its_relations_again():
    detector, data = opened("sampled", version=2)
    assert np.array_equal(detector.score(data), levels_of("2-sampled"))
    assert (detector.format, detector.hash[:16]) == (2, "ad696dcb22b004d5")
    updated = update(detector, vehicle.simulate(1))
    assert len(updated.features.profile.tables.relations) == len(
        detector.features.profile.tables.relations
    )
    assert "EngineSpeed: at most" in format_summary(updated)


def test_features_are_matched_by_name():
    random, places = np.random.default_rng(0), [5, 0, 3, 6]
    grader = random_grader(random, [15] * 4)
    rows = random.integers(16, size=(5000, 8))
    assert np.array_equal(grader.placed(places, 8).levels(rows), grader.levels(rows[:, places]))
    assert len(set(grader.levels(rows[:, places]))) == 4


def rewritten(tmp_path, change):
    todays_detector().save(path := tmp_path / "car.iceman")
    texts, arrays = container.unpack(path.read_bytes())
    change(texts["features"])
    path.write_bytes(container.pack(texts, arrays))
    return Detector.load(path)


def test_a_changed_constant_voids_the_certificate(tmp_path):
    assert "VOID" not in format_summary(rewritten(tmp_path, lambda features: None))
    changed = rewritten(tmp_path, lambda f: f["checks"]["schedule"]["constants"].update(SURPLUS=5))
    assert "VOID, as these checks have been corrected since: schedule." in format_summary(changed)


def test_a_feature_of_a_later_release_is_refused(tmp_path):
    with pytest.raises(InputError, match="not valid"):
        rewritten(tmp_path, lambda features: features.update(names=["new", *FEATURES[1:]]))
