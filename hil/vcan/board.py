"""RISC-V firmware on an emulated SJA1000 that is wired to vcan. This runs on the rig."""

import subprocess

import can

from hil.boards.harness import Verdict, over_can
from iceman_edge import Detector, read_capture


def feed(image: str, detector: str, capture: str, channel: str) -> Verdict:
    """Run the harness for real boards against the emulated one."""
    machine = [
        "qemu-system-riscv32",
        *("-M", "virt", "-m", "16", "-accel", "tcg,tb-size=16", "-bios", "none", "-kernel", image),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"),
        *("-object", "can-bus,id=bus", "-device", "kvaser_pci,canbus=bus,addr=1"),
        *("-object", f"can-host-socketcan,id=host,if={channel},canbus=bus"),
    ]
    # The firmware polls without a pause, so it must give way to the sender.
    words = ["timeout", "120", "nice", *machine]
    with (
        subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as board,
        can.Bus(channel, "socketcan") as bus,
    ):
        assert board.stdout
        try:
            return over_can(board.stdout, bus, Detector.load(detector), read_capture(capture))
        finally:
            board.terminate()
