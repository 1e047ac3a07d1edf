"""Ordinary ways of sending raise no alarm, however much longer the drive is than training."""

from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.detector.features import BusFeatures
from iceman_edge.frames import SECOND
from iceman_edge.levels import is_urgent
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from tests.vehicles import detector, during

SENDER = 0x3D0


def sending(seconds, payloads):
    """Beside the slow messages of the simulated vehicle."""
    drive = vehicle.simulate(seconds[-1] + 0.01)
    drive = drive[np.isin(drive.id, (vehicle.GEARBOX, vehicle.BATTERY, vehicle.LIGHTS))]
    times = drive.time[0] + np.rint(seconds * SECOND).astype(np.int64)
    return replace(vehicle.inject(drive, SENDER, times, payloads), attack=None)


def trained(frames):
    return replace(detector(), features=BusFeatures(learn_profile([frames])))


def alarms(own, frames):
    found = own.monitor().process(frames).opened
    return [one.kind for one in found if is_urgent(one.level) and "0x3D0" in one.ids]


def bursts(cycles, cycle, size, spacing):
    starts = cycle * (np.arange(cycles) + np.random.default_rng(cycles).normal(0.5, 0.005, cycles))
    payloads = np.zeros((cycles * size, 8), np.uint8)
    payloads[:, :2] = np.arange(len(payloads))[:, None] % size * (1, 7)
    return sending((starts[:, None] + spacing * np.arange(size)).ravel(), payloads)


@pytest.mark.parametrize("cycle", [0.1, 1, 5])
@pytest.mark.parametrize(("size", "spacing"), [(2, 0.0005), (3, 0.002), (6, 0.0006)])
def test_several_frames_in_each_cycle(cycle, size, spacing):
    own, drive = trained(bursts(12, cycle, size, spacing)), bursts(150, cycle, size, spacing)
    assert alarms(own, drive) == []
    assert alarms(own, drive[~during(drive, 20 * cycle, 1e4, SENDER)]) == ["silence"]
    real = drive[during(drive, 20 * cycle, 40 * cycle, SENDER)]
    doubled = vehicle.inject(drive, SENDER, real.time + int(cycle * SECOND / 2), real.data)
    assert "frames" in alarms(own, doubled) or cycle > 2
    flood = real.time[0] + 1000 * np.arange(100)
    assert "frames" in alarms(own, vehicle.inject(drive, SENDER, flood, real.data[0]))


@pytest.mark.parametrize(
    "pattern", [[10, 30], [1, 499, 500], [1, 49, 50, 50], [1, 999, 1000, 1000], [1, 1, 998, 1, 999]]
)
def test_a_pattern_of_uneven_pauses(pattern):
    def sent(count):
        seconds = np.cumsum(np.tile(pattern, count)) / 1000
        return sending(seconds, np.array([5, 0, 0x33, 0], np.uint8))

    own, drive = trained(sent(15)), sent(200)
    assert alarms(own, drive) == []
    flood = drive.time[len(drive) // 2] + 1000 * np.arange(100)
    assert "frames" in alarms(own, vehicle.inject(drive, SENDER, flood, drive.data[0, :4]))


def test_a_loggers_batches_are_no_bursts():
    """Its clock ticks every 4 ms, and it holds one ECU's frames back for 50 ms."""
    drive = vehicle.simulate(20)
    rows = np.flatnonzero(drive.id == vehicle.STEERING)
    drive.time[rows] += -drive.time[rows] % 50_000
    drive.time[:] -= drive.time % 4000
    messages = learn_profile([drive[np.argsort(drive.time, kind="stable")]]).tables.messages
    assert messages["period"][messages["id"] == vehicle.STEERING] >= 16_000
