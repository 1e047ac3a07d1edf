"""Forges detector files with a valid digest, and uses those that load. Needs bounds checks on."""

import copy
import sys
from pathlib import Path

import numpy as np

from iceman_edge import Detector, InputError
from iceman_edge.detector import container
from iceman_edge.detector.summary import format_summary
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks

NUMBERS = (-(2**31), -2, -1, 0, 1, 2, 7, 9, 63, 64, 65, 255, 256, 70_000, 2**31 - 1)
VALUES = (None, True, -1, 1e300, "", "x", [], [[]], {}, {"kind": 1}, 10**30)


def forge(texts, arrays, random):
    texts, arrays = copy.deepcopy(texts), dict(arrays)
    name = random.choice([name for name, array in arrays.items() if array.size])
    kind = random.integers(10)
    if kind < 7:
        arrays[name] = arrays[name].copy()
        arrays[name].flat[random.integers(arrays[name].size)] = random.choice(NUMBERS)
    elif kind == 7:
        arrays[name] = (arrays[name][1:], arrays[name][:0], arrays[name][None])[random.integers(3)]
    else:
        node = texts
        while True:
            keys = list(node) if isinstance(node, dict) else range(len(node))
            key = keys[random.integers(len(keys))]
            if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.8):
                break
            node = node[key]
        node[key] = VALUES[random.integers(len(VALUES))]
    return container.pack(texts, arrays)


def main(path):
    random = np.random.default_rng(0)
    frames = with_attacks(vehicle.simulate(3, seed=1), random, 20)
    original, refused, loaded = container.unpack(path.read_bytes()), 0, 0
    for _ in range(2000):
        path.unlink()  # Writing over a file waits for the disk.
        path.write_bytes(forge(*original, random))
        try:
            detector = Detector.load(path)
            assert detector.monitor().process(frames).levels.max() <= 3
            format_summary(detector)
            loaded += 1
        except InputError:
            refused += 1
    print(refused, loaded)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
