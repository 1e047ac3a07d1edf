"""The bounds must hold for every change within budget, earlier attack frames included."""

from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.budgets.budget import Budget
from iceman_edge.captures import read_capture
from iceman_edge.dbc.database import read_dbc
from iceman_edge.detector.features import BusFeatures
from iceman_edge.profile.learning import learn_profile
from iceman_edge.profile.tables import frame_keys, group_rows
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks

BUDGETS = [Budget(1, 0.02), Budget(), Budget(40, 0.5), Budget(255, 0)]


def pick(random, low, high):
    """Mostly the ends of each range, where a wrong bound shows first."""
    inner = random.integers(low, high, endpoint=True, dtype=low.dtype)
    return np.choose(random.integers(3, size=low.shape), [low, high, inner])


def changed(frames, reach, random):
    time = frames.time + pick(random, reach.earliest, reach.latest)
    for rows in group_rows(frame_keys(frames)).values():
        latest = np.minimum.accumulate((frames.time + reach.latest)[rows][::-1])[::-1]
        time[rows] = np.maximum.accumulate(np.minimum(time[rows], latest))
    return replace(frames, time=time, data=pick(random, reach.low, reach.high))


def check(features, frames, random):
    rows = features.rows(frames)
    low, high = features.bounds(frames, Budget(), np.zeros(len(frames), bool))
    # Only the flood test is not exact without a budget: it rounds two pauses as one.
    assert (low != high).any(axis=1).mean() < 0.03
    for budget in BUDGETS:
        reach = budget.reach(frames, frames.attack, features.profile)
        low, high = features.bounds_within(frames, reach)
        assert ((low <= rows) & (rows <= high)).all()
        for _ in range(6):
            moved = features.rows(changed(frames, reach, random))
            assert np.argwhere((moved < low) | (moved > high))[:5].tolist() == []
        assert (moved != rows).any()


@pytest.mark.parametrize("timed", [True, False])
def test_bounds_hold_on_the_simulated_vehicle(timed):
    random = np.random.default_rng(1)
    features = BusFeatures(learn_profile([vehicle.simulate(30)], read_dbc(vehicle.DBC)))
    drive = replace(vehicle.simulate(60, seed=1), timed=timed)
    check(features, with_attacks(drive, random, 1000), random)


@pytest.mark.parametrize(
    ("name", "dbc"),
    [
        ("road/fuzzing_attack_1.csv", None),
        ("leaf/drive2.log", "leaf/EV-can_ZE1.dbc"),
        ("j1939/normal.log", None),
    ],
)
def test_bounds_hold_on_real_frames(shared, name, dbc):
    random = np.random.default_rng(2)
    capture = read_capture(shared / "data" / name)
    clean = capture if capture.attack is None else capture[~capture.attack]
    database = dbc and read_dbc(shared / "data" / dbc)
    features = BusFeatures(learn_profile([clean[: len(clean) // 2]], database))
    check(features, with_attacks(clean, random, 1000), random)
