"""Detector files of every released format keep opening, whole. These fixtures never change."""

from pathlib import Path

from iceman_edge import Budget, Detector, read_capture
from iceman_edge.detector.summary import format_summary

HERE = Path(__file__).parent


def test_a_version_1_file_of_the_demo_gives_the_levels_that_it_gave():
    detector = Detector.load(HERE / "version1.iceman")
    levels = detector.score(read_capture(HERE / "version1.log.gz"))
    assert "".join(map(str, levels)) == "".join((HERE / "version1.levels").read_text().split())
    assert set(levels) == {0, 1, 2}
    assert detector.hash == "b916f03756777832a795650b801b85865f0461ee169031192f5b1dc2f890e805"
    assert (detector.budget, detector.features.profile.names[1]) == (Budget(4, 0.1), "Wheels")
    assert detector.report["certificate"]["proved"] == 19_088
    assert "Certificate" in format_summary(detector)
