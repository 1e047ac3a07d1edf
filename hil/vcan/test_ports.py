"""The generated C on a real kernel bus gives Python's levels, for the times that it saw."""

import subprocess
from dataclasses import replace

import pytest

from hil.boards.harness import Verdict
from hil.vcan.programs import Candump, as_log, same_frames
from iceman_edge import Detector, read_capture
from iceman_edge.captures import write_capture


@pytest.fixture
def build(iceman, folder):
    def make(detector, port, target):
        assert iceman("codegen", detector, "-o", folder / port, "--port", port).status == 0
        subprocess.run(["make", "--quiet", "-C", folder / port, target], check=True)
        return folder / port / target

    return make


def checked(detector, trace, folder):
    """The frames of a trace, whose lines are candump's followed by a level."""
    lines, levels = zip(
        *(line.rsplit(maxsplit=1) for line in trace if line[:1] == "("), strict=True
    )
    (folder / "seen.log").write_text("\n".join(lines) + "\n")
    frames = read_capture(folder / "seen.log")
    assert list(map(int, levels)) == Detector.load(detector).score(frames).tolist()
    assert {"0"} < set(levels)
    return frames


@pytest.mark.parametrize("data_set", ["road", "ciciov"])
def test_the_socketcan_daemon(rig, folder, build, request, data_set):
    case = request.getfixturevalue(data_set)
    count = len(read_capture(case.capture))
    daemon = rig.start(build(case.detector, "socketcan", "iceman_socketcan"), "--trace", "vcan0")
    daemon.until(lambda: "ready" in daemon.err.read_text())
    candump = Candump(rig, count, "vcan0")
    rig.run("canplayer", "-I", as_log(case.capture, folder / "played.log"))
    recorded = read_capture(candump.log())
    daemon.until(lambda: daemon.out.read_text().count(") vcan0 ") == count)
    daemon.stop()
    seen = checked(case.detector, daemon.out.read_text().splitlines(), folder)
    assert same_frames(seen, recorded)
    assert seen.time.tolist() == recorded.time.tolist()


def test_the_riscv_firmware_on_its_can_controller(rig, folder, build, road):
    frames = read_capture(road.capture)
    first = int(frames.attack.argmax())
    frames = frames[first - 500 : first + 500]
    write_capture(replace(frames, attack=None), folder / "played.log")
    rig.warm("hil.vcan.warmup:warm", folder / "played.log")
    image = build(road.detector, "riscv", "virt-sja1000.elf")
    paths = map(str, (image, road.detector, folder / "played.log"))
    verdict = Verdict(*rig.call("hil.vcan.board:feed", *paths, "vcan0"))
    assert (verdict.frames, verdict.mismatches) == (len(frames), 0)
    assert 0 < verdict.flagged < verdict.frames
