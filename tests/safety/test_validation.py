from dataclasses import replace

import numpy as np
import pytest

import iceman_edge
from iceman_edge import InputError
from iceman_edge.captures import write_capture
from iceman_edge.evaluation.attack import attack
from iceman_edge.evaluation.evaluate import evaluate
from iceman_edge.frames import EXTENDED
from iceman_edge.simulation import vehicle
from iceman_edge.validation import checked
from tests.captures.traffic import rows, traffic
from tests.vehicles import detector, fabricated

DOORS = {
    "score": lambda frames, _: detector().score(frames),
    "process": lambda frames, _: detector().monitor().process(frames),
    "train": lambda frames, _: iceman_edge.train(frames),
    "attack": lambda frames, _: attack(detector(), frames),
    "evaluate": lambda frames, _: evaluate(detector(), [frames]),
    "write": lambda frames, folder: write_capture(frames, folder / "out.log"),
}


def drive():
    return fabricated(vehicle.simulate(3), vehicle.WHEELS, 300)


@pytest.mark.parametrize("door", DOORS)
def test_every_door_refuses_what_a_kernel_would_overrun(door, tmp_path):
    frames = drive()
    with pytest.raises(InputError, match=r"frames.time has the shape \(5,\)"):
        DOORS[door](replace(frames, time=frames.time[:5]), tmp_path)
    frames.length[7] = 200
    with pytest.raises(InputError, match=r"frames.length\[7\] is 200"):
        DOORS[door](frames, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("door", [door for door in DOORS if door != "write"])
def test_newest_first_is_refused_where_order_matters(door):
    with pytest.raises(InputError, match="newest first"):
        DOORS[door](drive()[::-1], None)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"id": [1, 0x800]}, r"id\[1\] is 2048"),
        ({"id": [1, 1 << 29], "flags": [0, EXTENDED]}, r"id\[1\]"),
        ({"id": [[1, 2]]}, "id has the shape"),
        ({"id": [1, -1]}, "id holds -1"),
        ({"id": None}, "id holds object"),
        ({"time": [0.5, 1.5]}, "time holds float64"),
        ({"time": [0, -(2**63)]}, r"time\[1\]"),
        ({"flags": [64, 0]}, r"flags\[0\]"),
        ({"length": [8, 9]}, r"length\[1\]"),
        ({"length": [8, 264]}, "length holds 264"),
        ({"channel": [0, 2]}, r"channel\[1\]"),
        ({"channels": "can0"}, "channels"),
        ({"data": np.zeros((2, 4), np.uint8)}, "8 or 64 columns"),
        ({"data": np.zeros((3, 8), np.uint8)}, "data has the shape"),
        ({"data": [[1, 2], [3]]}, "unequal length"),
        ({"attack": [True]}, "attack has the shape"),
        ({"attack": [0, 2]}, "attack holds 2"),
    ],
)
def test_each_flaw_is_named(change, complaint):
    with pytest.raises(InputError, match=complaint):
        checked(replace(traffic(2, kinds=[0]), **change))


def test_sound_frames_pass_uncopied_and_harmless_differences_are_mended():
    frames = traffic()
    assert checked(frames, in_order=True) is frames
    padded = np.asfortranarray(frames.data | 0xCC * (np.arange(64) >= frames.length[:, None]))
    given = replace(frames, id=frames.id.tolist(), data=padded, channels=list(frames.channels))
    mended = checked(given)
    assert rows(mended) == rows(frames)
    assert (mended.id.dtype, mended.data.flags.c_contiguous) == (np.uint32, True)
    assert (padded[frames.length == 0] == 0xCC).all()
