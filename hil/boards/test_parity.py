"""Whole firmware on each board gives Python's level for every frame, across a clock wrap."""

import numpy as np
import pytest

from hil.boards import qemu
from iceman_edge import read_capture, train
from iceman_edge.captures import write_capture
from iceman_edge.codegen.records import across_wrap
from iceman_edge.simulation.lies import with_lies
from tests.firmware import parts
from tests.protocols.test_any_frames import babble
from tests.signals import rig


def check_every_board(detector, captures, folder, toolchain="gcc"):
    captures = [across_wrap(frames) for frames in captures]
    expected = np.concatenate([detector.score(frames) for frames in captures])
    assert 0 < np.count_nonzero(expected) < len(expected)
    for target, board in qemu.BOARDS.items():
        image = qemu.build(detector, folder, board, "semihosting", toolchain)
        levels = qemu.through_files(board, image, detector, captures)
        np.testing.assert_array_equal(np.concatenate(levels), expected, err_msg=target)


def test_road(tmp_path, road, captures):
    check_every_board(road, captures("road").values(), tmp_path)


@pytest.mark.parametrize("features", ["bus", "frame"])
def test_attack_output(tmp_path, iceman, road, captures, features):
    """Evasions lie on thresholds. The budget is wide, so that there are some."""
    original = captures("road")["correlated_signal_attack_3"]
    detector = road if features == "bus" else train(original, features=features)
    files = tmp_path / "car.iceman", tmp_path / "capture.csv"
    detector.save(files[0])
    write_capture(original, files[1])
    attacks = []
    for options in (["--plain"], []):
        done = iceman("attack", *files, "--budget", 255, "-o", tmp_path / "out.csv", *options)
        assert done.status == 0, done.err
        attacks.append(read_capture(tmp_path / "out.csv"))
    assert (attacks[0].data != original.data).any()
    check_every_board(detector, [original, *attacks], tmp_path)


@pytest.mark.parametrize(
    ("folder", "training"), [("survival", "spark_fuzzy"), ("daga", "clean"), ("j1939", "normal")]
)
def test_other_vehicles(tmp_path, captures, folder, training):
    detector = train(captures(folder)[training][:40_000])
    check_every_board(detector, captures(folder).values(), tmp_path)


def test_lies_in_signals(tmp_path, witnessed):
    drive = rig.drive(30, seed=1)
    lying = with_lies(rig.profile(), drive, drive.time, np.random.default_rng(0))
    check_every_board(witnessed, [lying], tmp_path)


def test_diagnostics_j1939_and_policy(tmp_path, with_policy):
    check_every_board(with_policy, [babble(seed) for seed in range(2)], tmp_path)


def test_packed_trees(tmp_path, forest, captures):
    check_every_board(forest, captures("survival").values(), tmp_path)


@pytest.mark.parametrize("toolchain", ["gcc", "zig"])
def test_can_fd(tmp_path, fd, toolchain):
    check_every_board(fd, [parts.mangled(parts.fd_traffic(10, seed=5), 5)], tmp_path, toolchain)
