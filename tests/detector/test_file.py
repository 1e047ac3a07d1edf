import hashlib
import os
import pickle
import struct
import subprocess
import sys

import numpy as np
import pytest

from iceman_edge import Detector, InputError
from iceman_edge.detector import container
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks
from tests.vehicles import detector


@pytest.fixture
def saved(tmp_path):
    detector().save(tmp_path / "car.iceman")
    return tmp_path / "car.iceman"


def test_a_saved_detector_comes_back_whole(saved):
    loaded = Detector.load(saved)
    frames = with_attacks(vehicle.simulate(10, seed=3), np.random.default_rng(0), 60)
    assert np.array_equal(loaded.score(frames), detector().score(frames))
    assert loaded.hash == detector().hash == hashlib.sha256(saved.read_bytes()[:-32]).hexdigest()
    loaded.save(again := saved.with_name("again.iceman"))
    assert again.read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "not a detector file"),
        (lambda content: pickle.dumps({"trees": []}), "not a detector file"),
        (lambda content: content[:-100], "damaged"),
        (lambda content: content + b"\n", "damaged"),
        (lambda content: content[:9000] + bytes([content[9000] ^ 1]) + content[9001:], "damaged"),
        (lambda content: content[:8] + struct.pack("<I", 99) + content[12:], "format 99"),
    ],
)
def test_a_damaged_file_is_named(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(InputError, match=rf"car\.iceman: .*{message}"):
        Detector.load(saved)


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"car\.iceman"):
        Detector(detector().features, detector().grader).save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_a_file_past_the_limit_is_refused(saved):
    os.truncate(saved, 4 * container.MAX_BYTES)
    with pytest.raises(InputError, match="larger than the limit"):
        Detector.load(saved)


def test_no_forged_file_gets_a_kernel_out_of_bounds(saved, tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.detector.forging", str(saved)]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    refused, loaded = map(int, run.stdout.split())
    assert min(refused, loaded) > 200
