"""The socketcan port when its bus fails. hil/vcan compares its levels with Python's."""

import json
import signal
import subprocess

import pytest

from hil.vcan.rig import Rig
from iceman_edge.codegen.render import generate
from tests.firmware import parts


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.close()


def test_it_outlives_an_overrun_and_a_restart_but_not_a_removal(rig):
    generate(parts.vehicle_detector(), rig.work, "socketcan")
    flags = "CPPFLAGS=-DRECEIVE_BUFFER_BYTES=4096"
    subprocess.run(["make", "--quiet", "-C", rig.work, "CFLAGS=-O0", flags], check=True)
    rig.add_bus("vcan0")
    rig.start(rig.work / "iceman_socketcan", "vcan9").wait(2)
    daemon = rig.start(rig.work / "iceman_socketcan", "--trace", "vcan0")

    def expect(text, stream=daemon.err):
        daemon.until(lambda: text in stream.read_text())

    expect("ready")
    daemon.signal(signal.SIGSTOP)
    rig.run("cangen", "vcan0", "-g", 0, "-n", 300, "-I", "7AA", "-L", 0)
    daemon.signal(signal.SIGCONT)
    expect(" 7AA#", daemon.out)
    rig.run("cansend", "vcan0", "7BB#R2")
    expect(" 7BB#R2 1\n", daemon.out)
    received = daemon.out.read_text().count(" 7AA#")
    expect(f"vcan0: {300 - received} frames were lost")

    rig.run("ip", "link", "set", "vcan0", "down")
    expect("went down")
    rig.run("ip", "link", "set", "vcan0", "up")
    rig.run("cansend", "vcan0", "20000040#0000000000000000")
    expect("bus-off")
    expect('"action":"bus-off"', daemon.out)
    rig.run("cansend", "vcan0", "20000004#0001000000000000")
    expect("the controller dropped frames")
    rig.run("cansend", "vcan0", "000007CC##1" + "AB" * 12)
    expect(f" 000007CC##1{'AB' * 12} 1\n", daemon.out)

    def counted():
        lines = daemon.out.read_text().splitlines(keepends=True)
        events = [json.loads(line) for line in lines if line.endswith("}\n")]
        return sum(e["can"]["count"] for e in events if e["event"]["action"] != "bus-off")

    daemon.until(lambda: counted() == received + 2)
    rig.run("ip", "link", "delete", "vcan0")
    daemon.wait(1)
