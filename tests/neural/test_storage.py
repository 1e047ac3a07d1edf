import json

import numpy as np
import pytest
import safetensors.numpy
import torch

from iceman_edge.errors import InputError
from iceman_edge.neural import storage


@pytest.fixture
def path(detector, tmp_path):
    storage.save(detector, tmp_path / "net.neural")
    return tmp_path / "net.neural"


def rewrite(path, change):
    """Change the arrays, and sign them as a forger would."""
    arrays = safetensors.numpy.load(path.read_bytes())
    del arrays["digest"]
    change(arrays)
    path.write_bytes(safetensors.numpy.save(arrays | {"digest": storage._digest(arrays)}))


def test_a_loaded_detector_is_the_saved_one(detector, records, path):
    loaded = storage.load(path)
    assert storage.fingerprint(loaded) == storage.fingerprint(detector)
    assert loaded.guard.threshold == detector.guard.threshold
    assert np.array_equal(loaded.guard.margin(records), detector.guard.margin(records))
    assert np.array_equal(loaded.judge(records), detector.judge(records))


def test_a_pickle_is_not_opened(detector, path):
    torch.save(detector.guard.network.state_dict(), path)
    with pytest.raises(InputError, match="not a whole file"):
        storage.load(path)


def test_damage_anywhere_is_refused(path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for at in [*rng.integers(len(whole), size=30), *rng.integers(1500, size=100)]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"net\.neural"):
                storage.load(path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda array: array[:0],
        lambda array: array[None],
        lambda array: array.astype(np.float64),
        lambda array: np.full_like(array, np.nan if array.dtype.kind == "f" else 120),
    ],
    ids=["empty", "shape", "type", "value"],
)
def test_every_forged_array_is_refused(path, spoil):
    whole = path.read_bytes()
    for name in safetensors.numpy.load(whole).keys() - {"digest"}:
        path.write_bytes(whole)
        rewrite(path, lambda arrays, name=name: arrays.update({name: spoil(arrays[name])}))
        with pytest.raises(InputError, match="cannot use"):
            storage.load(path)


@pytest.mark.parametrize(
    "fields",
    [
        {"version": 2},
        {"recipe": "published"},
        {"recipe": []},
        {"classes": ["benign"]},
        {"classes": [1, 2, 3]},
        {"categories": []},
        {"categories": {"sent": ["tcp", "udp"]}},
        {"numeric": None},
    ],
    ids=str,
)
def test_a_forged_header_is_refused(path, fields):
    def change(arrays):
        header = json.loads(arrays["header"].tobytes()) | fields
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    rewrite(path, change)
    with pytest.raises(InputError, match="cannot use"):
        storage.load(path)
