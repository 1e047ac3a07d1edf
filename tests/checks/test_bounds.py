"""The bounds must hold for every change within budget, earlier attack frames included."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from iceman_edge.budgets.budget import Budget
from iceman_edge.captures import read_capture
from iceman_edge.checks.reordering import Reach, influenced, steady_clock
from iceman_edge.dbc.database import read_dbc
from iceman_edge.detector.features import BusFeatures
from iceman_edge.frames import Frames
from iceman_edge.profile.keys import frame_keys, group_rows
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks

BUDGETS = [Budget(1, 0.02), Budget(), Budget(40, 0.5), Budget(255, 0)]


@pytest.fixture(scope="module")
def simulated():
    return BusFeatures(learn_profile([vehicle.simulate(30)], read_dbc(vehicle.DBC)))


def pick(random, low, high):
    """Mostly the ends of each range, where a wrong bound shows first."""
    inner = random.integers(low, high, endpoint=True, dtype=low.dtype)
    return np.choose(random.integers(3, size=low.shape), [low, high, inner])


def in_order(frames, reach, shifts):
    """The nearest shifts that keep each ID's frames in their order."""
    shifts = shifts.copy()
    for rows in group_rows(frame_keys(frames)).values():
        clock = steady_clock(frames.time[rows])
        latest = np.minimum.accumulate((clock + reach.latest[rows])[::-1])[::-1]
        shifts[rows] = np.maximum.accumulate(np.minimum(clock + shifts[rows], latest)) - clock
    return shifts


def measured(rows_of, frames, shifts, data):
    """The rows of changed frames, taken in the order in which they then come on the bus."""
    order = np.argsort(steady_clock(frames.time) + shifts, kind="stable")
    return rows_of(replace(frames, time=frames.time + shifts, data=data)[order])[np.argsort(order)]


def measured_at_random(rows_of, frames, reach, random):
    shifts = in_order(frames, reach, pick(random, reach.earliest, reach.latest))
    return measured(rows_of, frames, shifts, pick(random, reach.low, reach.high))


def breaches(rows, low, high):
    return np.argwhere((rows < low) | (rows > high))[:5].tolist()


def check(features, frames, random):
    rows = features.rows(frames)
    low, high = features.bounds(frames, Budget(), np.zeros(len(frames), bool))
    assert np.array_equal(low, rows)
    assert np.array_equal(high, rows)
    for budget in BUDGETS:
        reach = budget.reach(frames, frames.attack, features.profile)
        low, high = features.bounds_within(frames, reach)
        assert breaches(rows, low, high) == []
        for _ in range(6):
            moved = measured_at_random(features.rows, frames, reach, random)
            assert breaches(moved, low, high) == []
        assert (moved != rows).any()


@pytest.mark.parametrize("clock", ["fine", "stepping back", "coarse", "none"])
def test_bounds_hold_on_the_simulated_vehicle(simulated, clock):
    random = np.random.default_rng(1)
    drive = replace(vehicle.simulate(60, seed=1), timed=clock != "none")
    frames = with_attacks(drive, random, 1000)
    if clock == "stepping back":
        frames.time[:] -= random.integers(9000, size=len(frames)) * (
            random.random(len(frames)) < 0.1
        )
        frames.time[:] += np.cumsum(
            random.choice([0, -700_000, 2_000_000], len(frames), p=[0.998, 0.001, 0.001])
        )
    elif clock == "coarse":
        frames.time[10_000:] -= frames.time[10_000:] % 4000
    check(simulated, frames, random)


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


def short_sequence(random):
    """A few frames of two IDs, with steps back. Two of them are attacks that may change a byte."""
    drive = vehicle.simulate(1, seed=2)
    frames = drive[np.isin(drive.id, (vehicle.BRAKE, vehicle.WHEELS))][:10]
    gaps = [-9000, -5500, -700, 0, 300, 2200, 6000, 10_000, 20_000, 31_000, 600_000]
    frames.time[:] = 10**6 + np.cumsum(random.choice(gaps, len(frames)))
    attacks = random.choice(np.arange(1, 8), 2, replace=False)
    frames.data[attacks, 0] += random.choice(np.array([0, 3, 9, 120], np.uint8), 2)
    low, high, shift = frames.data.copy(), frames.data.copy(), np.zeros(len(frames), np.int64)
    high[attacks, 0] = np.minimum(low[attacks, 0], 247) + 8
    shift[attacks] = random.choice([1000, 2000, 8000], 2)
    return frames, Reach(low, high, -shift, shift)


def every_change(frames, reach):
    """Of the movable frames: five times each, and both ends of the payload."""
    movable = np.flatnonzero(reach.latest)
    for choices in product(
        product(np.linspace(-1, 1, 5), (reach.low, reach.high)), repeat=len(movable)
    ):
        shifts, data = np.zeros(len(frames), np.int64), frames.data.copy()
        for row, (share, end) in zip(movable, choices, strict=True):
            shifts[row], data[row] = share * reach.latest[row], end[row]
        yield in_order(frames, reach, shifts), data


def any_breach(rows_of, bounds_of, sequences):
    random = np.random.default_rng(3)
    for _ in range(sequences):
        frames, reach = short_sequence(random)
        low, high = bounds_of(frames, reach)
        for shifts, data in every_change(frames, reach):
            if found := breaches(measured(rows_of, frames, shifts, data), low, high):
                return found, frames.time, frames.id, shifts
    return None


def test_bounds_hold_for_every_change_of_short_sequences(simulated):
    assert any_breach(simulated.rows, simulated.bounds_within, 150) is None


def test_a_step_back_that_the_budget_can_undo(simulated):
    frames = Frames.zeros(4)
    frames.time[:], frames.id[:], frames.length[:] = (30009, 60018, 59296, 61562), vehicle.BRAKE, 4
    low, high = simulated.bounds(frames, Budget(), np.arange(4) == 2)
    for frames.time[2] in range(57_296, 61_297, 250):
        assert breaches(simulated.rows(frames), low, high) == []


@pytest.mark.parametrize("fault", [None, "reads nothing", "ignores reordering"])
def test_a_feature_across_ids_is_bounded_and_a_planted_fault_shows(fault):
    def wheels_heard(frames):
        """How many the brake's frames have seen, and what the last one said."""
        wheels = frames.id == vehicle.WHEELS
        last = np.maximum.accumulate(np.where(wheels, np.arange(len(frames)), -1))
        return (
            (np.cumsum(wheels) + frames.data[last, 0] * (last >= 0))[:, None]
            % 16
            * ~wheels[:, None]
        )

    def bounds(frames, reach):
        pairs = np.array([(0, 0) if fault == "reads nothing" else (0, 1)])
        if fault == "ignores reordering":
            reach = reach._replace(earliest=0 * reach.earliest)
        free = influenced(frames, (frames.id == vehicle.WHEELS) * 1, reach, pairs)[:, None]
        return np.where(free, 0, wheels_heard(frames)), np.where(free, 15, wheels_heard(frames))

    assert (any_breach(wheels_heard, bounds, 40) is not None) == bool(fault)
