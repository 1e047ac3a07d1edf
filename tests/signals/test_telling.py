"""`explain` and the report draw a lie, and `attack` tries the slow one."""

import json
from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.captures import read_capture, write_capture
from iceman_edge.evaluation.survey import Collector
from iceman_edge.levels import is_urgent
from tests.signals import rig


@pytest.fixture(scope="module")
def lying():
    return rig.lying(
        rig.drive(90, seed=1), "wheel", lambda true, t, span: true + t * span / 8, 45, 51
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory, lying):
    folder = tmp_path_factory.mktemp("signals")
    rig.detector().save(folder / "car.iceman")
    write_capture(lying, folder / "lying.csv")
    write_capture(replace(rig.drive(8, seed=2), attack=None), folder / "clean.log")
    return folder


def test_a_lie_and_the_witness_that_it_wrongs_share_their_incidents(lying):
    flagged = set(lying.id[rig.detector().score(lying) == 1].tolist())
    (incident,) = (one for one in rig.detector().monitor().process(lying).opened if one.level == 1)
    assert {member.id for member in incident.members} == flagged > {0x140}


def test_explain_plots_the_signal_against_its_witness(iceman, files, lying):
    first = np.flatnonzero(is_urgent(rig.detector().score(lying)) & lying.attack)[0]
    words = ("explain", files / "car.iceman", files / "lying.csv", "--frame", first + 1)
    plot = json.loads(iceman(*words, "--json").out)["case"]["signal"]
    assert (plot["signal"], plot["witnesses"]) == ("0x140 bytes 0-1", ["0x120 bytes 0-1"])
    apart = np.abs(np.subtract(plot["said"], plot["implied"])) > plot["band"]
    assert apart[plot["seconds"].index(0)]
    assert not apart[np.less(plot["seconds"], -1)].any()
    assert plot["seconds"][0] < -4.5 < 4.5 < plot["seconds"][-1]
    text = iceman(*words).out
    assert "* 0x140 bytes 0-1   o implied by 0x120 bytes 0-1" in text
    assert "but 0x120 bytes 0-1 implies" in text


def test_a_plot_is_the_same_for_any_batch_size(lying):
    def plots(size):
        collector, monitor = Collector(rig.detector(), ""), rig.detector().monitor()
        for start in range(0, len(lying), size):
            collector.add(lying[start : start + size], monitor.process(lying[start : start + size]))
        return [finding.case.past.plot for finding in collector.finish(monitor.finish()).findings]

    assert plots(700) == plots(len(lying))
    assert all(plots(700))


def test_the_report_has_the_plot_and_the_guarantees(iceman, files):
    iceman("scan", files / "car.iceman", files / "lying.csv", "--html", files / "report.html")
    page = (files / "report.html").read_text()
    assert "<polygon" in page
    assert "0x140 bytes 0-1: at most" in page
    assert "no other signal predicts it" in page


def test_attack_writes_a_slow_lie_that_a_scan_passes(iceman, files):
    words = ("attack", files / "car.iceman", files / "clean.log", "-o", files / "slow.csv")
    lies = json.loads(iceman(*words, "--slow-lie", "--json").out)["slow_lies"]
    assert 0 < lies[0]["passed"] <= lies[0]["guarantee"]
    written = read_capture(files / "slow.csv")
    assert written.attack.any()
    assert not rig.detector().score(written).any()
    assert "none broken" in iceman(*words, "--slow-lie").out
