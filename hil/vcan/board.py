"""RISC-V firmware on an emulated SJA1000 that is wired to vcan. This runs on the rig."""

import subprocess

import can

from iceman_edge.captures import read_capture
from iceman_edge.captures.messages import to_messages


def feed(image: str, capture: str, channel: str) -> list[str]:
    """Send a capture to the firmware, and return the lines of its UART.

    Each frame waits for the line of the one before: the controller holds only a few, and an
    emulator can be kept from running for any length of time.
    """
    machine = [
        "qemu-system-riscv32",
        *("-M", "virt", "-m", "16", "-accel", "tcg,tb-size=16", "-bios", "none", "-kernel", image),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"),
        *("-object", "can-bus,id=bus", "-device", "kvaser_pci,canbus=bus,addr=1"),
        *("-object", f"can-host-socketcan,id=host,if={channel},canbus=bus"),
    ]
    # The firmware polls without a pause, so it must give way to the sender.
    words = ["timeout", "200", "nice", *machine]
    with (
        subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as board,
        can.Bus(channel, "socketcan") as bus,
    ):
        assert board.stdout
        lines = [board.stdout.readline()]
        for message in to_messages(read_capture(capture)):
            bus.send(message)
            lines.append(board.stdout.readline())
            while lines[-1].startswith("event"):
                lines.append(board.stdout.readline())
        board.terminate()
    return lines
