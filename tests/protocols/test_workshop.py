"""Workshop mode lowers diagnostics and nothing else, and on a live bus it ends by itself."""

import ctypes

import can
import pytest

from iceman_edge import Listener
from iceman_edge.captures import write_capture
from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND
from iceman_edge.gateway import channel, workshop
from tests.firmware.parts import Probe, build_host, run
from tests.protocols.traffic import START, car_profile, frames_of, graded

RESET = (0x7E4, "02 11 01+")
STARTED, ENDED, ATTACK, RECORDED = 0x8005, 0x8006, 0x8001, 0x8003


def test_scan(iceman, tmp_path):
    graded(car_profile()).save(tmp_path / "car.iceman")
    write_capture(frames_of((1, *RESET), (2, 0x123, "01")), tmp_path / "visit.log")
    words = ("scan", tmp_path / "car.iceman", tmp_path / "visit.log")
    for flags, level in (((), 1), (("--workshop",), 3)):
        scan = iceman(*words, *flags)
        reset, unknown = scan.out.splitlines()[:2]
        assert (f"level {level}" in reset, "ECUReset" in reset, "level 1" in unknown) == (True,) * 3
        assert ("workshop mode" in scan.out) == bool(flags)


def test_live_it_ends_by_itself(monkeypatch):
    now, events = [1000.0], []
    for module in (channel, workshop):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    listener = Listener(graded(car_profile()), on_health=events.append, silence=9999)

    def reset_after(seconds):
        now[0] += seconds
        settings = {"arbitration_id": 0x7E4, "is_extended_id": False, "timestamp": now[0]}
        return listener.score(can.Message(data=b"\x02\x11\x01", **settings))

    listener.workshop(1)
    levels = [reset_after(1), reset_after(58.999), reset_after(0.002)]
    listener.workshop()
    levels.append(reset_after(1))
    listener.workshop(0)
    levels.append(reset_after(1))
    listener.stop()
    assert levels == [3, 3, 1, 3, 1]
    actions = [event.action for event in events if "workshop" in event.action]
    assert actions == ["workshop_started", "workshop_ended"] * 2
    with pytest.raises(InputError, match="1440 minutes"):
        listener.workshop(float("inf"))


@pytest.mark.parametrize("ticking", [True, False])
def test_in_c_it_ends_by_itself(tmp_path, ticking):
    probe = Probe(graded(car_profile()), tmp_path)
    probe.call("iceman_workshop", ctypes.c_uint32(START), ctypes.c_uint32(6000))
    times = [1, 2000, 4000, 5999, 6005]  # across a wrap of the clock
    levels = probe.levels(frames_of(*[(time, *RESET) for time in times]), ticking)
    assert levels.tolist() == [3, 3, 3, 3, 1]
    assert [event["id"] for event in probe.events] == [STARTED, *[RECORDED] * 4, ENDED, ATTACK]
    assert probe.events[-1]["context"][18:].tolist() == [0, 0x11]
    assert probe.events[-2]["time"] == (START + 6005 * SECOND) % 2**32


def test_a_cars_c_has_no_j1939_and_no_policy(tmp_path):
    Probe(graded(car_profile()), tmp_path)
    source = (tmp_path / "iceman.c").read_text()
    assert [name in source for name in ("judge_diagnostics", "judge_j1939", "judge_permits")] == [
        True,
        False,
        False,
    ]


def test_the_host_port(tmp_path):
    program, log = build_host(graded(car_profile()), tmp_path), "(1.0) can0 7E4#021101\n"
    assert [run(program, *flags, input=log) for flags in ([], ["--workshop"])] == ["1\n", "3\n"]
    assert "workshop-started" in run(program, "--workshop", "--events", input=log)
