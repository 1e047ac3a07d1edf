"""The harness for real boards, on emulated UARTs and on python-can's virtual bus."""

import json
import queue
from types import SimpleNamespace

import can
import pytest

from hil.boards import harness, qemu
from iceman_edge.captures import write_capture
from iceman_edge.captures.messages import from_messages
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.errors import InputError
from tests.firmware import parts


@pytest.fixture(scope="module")
def frames(captures):
    capture = captures("road")["fuzzing_attack_2"]
    return capture[int(capture.attack.argmax()) - 20 :][:60]


@pytest.fixture
def files(tmp_path, road, frames):
    road.save(tmp_path / "road.iceman")
    write_capture(frames, tmp_path / "road.csv")
    return [str(tmp_path / "road.iceman"), str(tmp_path / "road.csv")]


@pytest.mark.parametrize("target", qemu.BOARDS)
def test_over_a_serial_port(tmp_path, capsys, road, files, target):
    board = qemu.BOARDS[target]
    with qemu.serial_port(board, qemu.build(road, tmp_path, board, "uart", "gcc")) as url:
        assert harness.main([*files, "--serial", url]) == 0
    verdict = json.loads(capsys.readouterr().out)
    assert (verdict["frames"], verdict["mismatches"], verdict["flagged"] > 0) == (60, 0, True)


def test_a_board_with_another_detector(tmp_path, capsys, files):
    board = qemu.BOARDS["cortex-m4"]
    image = qemu.build(parts.frame_detector(), tmp_path, board, "uart", "gcc")
    with qemu.serial_port(board, image) as url:
        assert harness.main([*files, "--serial", url]) == 2
    assert "another detector" in capsys.readouterr().err


def listener(detector, probe, alter):
    """Stands in for the SJA1000 firmware, which hil/vcan runs on a kernel bus."""
    lines = queue.Queue()
    lines.put(f"ready {detector.hash}\n".encode())

    def receive(message):
        frame = from_messages([message])
        line = format_frames(frame).rstrip() + b" %d\n" % probe.levels(frame)[0]
        lines.put(b"event 8001\n")
        lines.put(alter(line))

    return receive, SimpleNamespace(readline=lambda: lines.get(timeout=30))


def test_over_a_can_adapter(tmp_path, road, frames):
    probe = parts.Probe(road, tmp_path)

    def verdict(alter):
        receive, port = listener(road, probe.start(), alter)
        with (
            can.Bus("bench", "virtual") as adapter,
            can.Bus("bench", "virtual") as board,
            can.Notifier(board, [receive], timeout=0.05),
        ):
            return harness.over_can(port, adapter, road, frames)

    right = verdict(lambda line: line)
    assert (right.frames, right.mismatches, right.flagged > 0) == (60, 0, True)
    assert verdict(lambda line: line[:-2] + b"0\n").mismatches > 0
    with pytest.raises(InputError, match="overrun"):
        verdict(lambda line: b"overrun\n")
