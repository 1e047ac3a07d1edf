"""The signal checks in C give Python's features, for every frame."""

from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.checks import signals
from iceman_edge.checks.registry import COLUMNS, FEATURES
from iceman_edge.detector.features import BusFeatures
from iceman_edge.simulation.lies import with_lies
from tests.firmware.parts import Probe, mangled
from tests.signals import rig


@pytest.fixture(scope="module")
def frames():
    random, drives = np.random.default_rng(0), [rig.drive(30, seed) for seed in range(1, 6)]
    lying = [with_lies(rig.profile(), drive, drive.time, random) for drive in drives]
    return [*lying, mangled(lying[0], 0), replace(lying[1], time=0 * lying[1].time, timed=False)]


def compared(detector, folder, frames):
    probe = Probe(detector, folder)
    found = np.concatenate([probe.start().features(part) for part in frames])
    np.testing.assert_array_equal(found, np.concatenate(list(map(detector.features.rows, frames))))
    return found[:, np.isin(FEATURES, list(signals.CHECK.features))]


def test_lies_of_every_kind(tmp_path, frames):
    assert compared(rig.detector(), tmp_path, frames).any(axis=0).all()


@pytest.mark.parametrize("seed", range(3))
def test_tables_that_learning_seldom_gives(tmp_path, frames, seed):
    """Up to each column's limit, where 32 bits would overflow if they could."""
    random, tables = np.random.default_rng(seed), rig.profile().tables
    drawn = {
        "signals": "zero slope step margin lag patience time_scale credit lapses unavailable_run",
        "relations": "magnitude offset rest spread band frozen_band",
        "terms": "first_magnitude second_magnitude negative product product_shift gain gain_shift",
    }
    for table, names in drawn.items():
        records = getattr(tables, table).copy()
        for name in names.split():
            most = COLUMNS[table][name].most
            values = [records[name], records[name], most, random.integers(most + 1) >> 4, 0]
            records[name] = np.choose(random.integers(len(values), size=len(records)), values)
        tables = tables._replace(**{table: records})
    features = BusFeatures(replace(rig.profile(), tables=tables))
    assert compared(replace(rig.detector(), features=features), tmp_path, frames).any()
