"""Feeds a capture to firmware on a board, and compares its levels with Python's.

With only --serial, the frames and their times go to the replay firmware over the serial port. With
--can, they go out on a python-can adapter, and the board reports on its serial port what it saw.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import can
import numpy as np
import serial

from iceman_edge.captures import read_capture
from iceman_edge.captures.messages import to_messages
from iceman_edge.cli.reading import add_read_arguments, read_options
from iceman_edge.codegen.records import record_type, to_records
from iceman_edge.detector.detector import Detector
from iceman_edge.errors import InputError, describe
from iceman_edge.frames import Frames
from iceman_edge.gateway.buses import add_bus_arguments, bus_settings
from iceman_edge.gateway.replay import require_virtual
from iceman_edge.progress import progress


class Lines(Protocol):
    def readline(self) -> bytes:
        """The next line, or what came of it before a timeout."""


class Verdict(NamedTuple):
    frames: int
    flagged: int
    mismatches: int


def commands(detector: Detector, frames: Frames) -> np.ndarray:
    """For each frame, a row of the bytes that ask the replay firmware for its level."""
    records = to_records(detector, frames).view(np.uint8).reshape(len(frames), -1)
    return np.insert(records, 0, ord("F"), axis=1)


def check_greeting(line: bytes, detector: Detector) -> None:
    if not line.endswith(f"ready {detector.hash}\n".encode()):
        problem = "holds another detector" if b"ready " in line else f"is not ready: {line!r}"
        raise InputError(f"the board {problem}")


def judge(levels: Sequence[int] | np.ndarray, expected: np.ndarray) -> Verdict:
    return Verdict(len(levels), int(np.count_nonzero(levels)), int((levels != expected).sum()))


def over_serial(port: serial.SerialBase, detector: Detector, frames: Frames) -> Verdict:
    """One frame at a time, since a UART may hold a single byte."""
    port.write(bytes(record_type(detector).itemsize) + b"R")
    check_greeting(port.readline(), detector)
    levels = []
    with progress("Sending", len(frames)) as advance:
        for command in commands(detector, frames):
            port.write(command.tobytes())
            if not (answer := port.read(1)):
                raise InputError(f"the board did not answer frame {len(levels) + 1:,}")
            levels.append(answer[0] - ord("0"))
            advance(1)
    return judge(levels, detector.score(frames))


def over_can(port: Lines, bus: can.BusABC, detector: Detector, frames: Frames) -> Verdict:
    """Each frame waits for the board's line on the one before, as a UART is slower than a bus.

    Python is given the frames and times that the board reports, which must be the frames sent.
    """
    check_greeting(port.readline(), detector)
    lines, levels = [], []
    with progress("Sending", len(frames)) as advance:
        for message in to_messages(frames):
            message.channel = None
            bus.send(message)
            while (line := port.readline()).startswith(b"event "):
                pass
            if not (line.startswith(b"(") and line.endswith(b"\n")):
                raise InputError(f"the board answered frame {len(lines) + 1:,} with {line!r}")
            lines.append(line[:-3] + b"\n")
            levels.append(line[-2] - ord("0"))
            advance(1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "board.log").write_bytes(b"".join(lines))
        seen = read_capture(Path(folder, "board.log"))
    if not all(np.array_equal(getattr(seen, n), getattr(frames, n)) for n in ("id", "data")):
        raise InputError("the board saw other frames than were sent; is anything else on the bus?")
    return judge(levels, detector.monitor({"can0": detector.channels[0]}).levels(seen))


def _run(args: argparse.Namespace) -> Verdict:
    detector = Detector.load(args.detector)
    frames = read_capture(args.capture, read_options(args)).without_errors()[: args.frames]
    buses = bus_settings(args) if args.can else []
    if not args.allow_real_bus:
        require_virtual(buses)
    with serial.serial_for_url(args.serial, args.baud, timeout=args.patience) as port:
        if not buses:
            return over_serial(port, detector, frames)
        with buses[0].open() as bus:
            print("Reset the board now.", file=sys.stderr)
            return over_can(port, bus, detector, frames)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m hil.boards.harness", description=__doc__)
    add = parser.add_argument
    add("detector")
    add("capture")
    add("--serial", required=True, metavar="PORT", help="a device, or a pyserial URL")
    add("--baud", type=int, default=115_200, help="(default: %(default)s)")
    add("--frames", type=int, metavar="N", help="send only the first N")
    add("--patience", type=float, default=30, metavar="SECONDS", help="for each answer")
    add("--can", action="store_true", help="send the frames on the bus that -i and -c name")
    add("--allow-real-bus", action="store_true", help="never on a vehicle that can move")
    add_bus_arguments(parser)
    add_read_arguments(parser)
    try:
        verdict = _run(parser.parse_args(argv))
    except (InputError, OSError, can.CanError) as error:
        print(describe(error), file=sys.stderr)
        return 2
    print(json.dumps(verdict._asdict()))
    return 1 if verdict.mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
