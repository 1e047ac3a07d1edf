"""A made-up drivetrain with every kind of relation, whose true signals are known."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.signal import lfilter

import iceman_edge
from iceman_edge.checks.signals.catalogue import Followed
from iceman_edge.frames import SECOND, Frames
from iceman_edge.signals.fields import Field, chain_from, write_bits
from iceman_edge.simulation.lies import falsify, rows_of

RATE = 40  # frames a second, of each message


def _field(lowest, width, big_endian=False, signed=False):
    return Field(chain_from(lowest, width, big_endian), signed)


# By name: the ID, and the place. 0x150 has a counter and a sum, and 0x180 a multiplexer in byte 0.
LAYOUT = {
    "request": (0x100, _field(12, 12, True, True)),
    "torque": (0x110, _field(24, 11, True, True)),  # follows the request, late
    "motor": (0x120, _field(0, 16, signed=True)),  # says 0x7FFF at first
    "current": (0x130, _field(16, 16, signed=True)),  # torque times motor
    "wheel": (0x140, _field(8, 12, True)),  # the size of motor
    "road": (0x150, _field(0, 12)),
    "gear": (0x160, _field(4, 2)),
    "engine": (0x170, _field(8, 13, True)),  # road times the gear's ratio
    "pedal": (0x160, _field(16, 10)),  # has no witness
    "shown": (0x180, _field(8, 12)),  # road again, on page 1
}


def _wander(random, count, seconds):
    """A smooth random course that goes from -1 to 1 and back, again and again."""
    time = np.arange(count) / RATE
    speeds = 2 * np.pi / (seconds * random.uniform(0.6, 1.6, (3, 1)))
    return np.tanh(np.sin(speeds * time + random.uniform(0, 7, (3, 1))).sum(axis=0) / 1.5)


def drive(seconds, seed=0):
    random, count = np.random.default_rng(seed), seconds * RATE
    request, motor = 900 * _wander(random, count, 9), 6000 * _wander(random, count, 17)
    torque, road = (
        lfilter([1 / 16], [1, -15 / 16], request / 2),
        2000 + 1500 * _wander(random, count, 13),
    )
    gear = 1 + np.arange(count) // (7 * RATE) % 3
    values = {
        "request": request,
        "torque": torque,
        "motor": np.where(np.arange(count) < 6, 0x7FFF, motor),
        "current": torque * motor / 2000,
        "wheel": np.abs(motor) / 2,
        "road": road,
        "gear": gear,
        "engine": road * np.choose(gear - 1, [2.2, 1.3, 0.7]),
        "pedal": 500 + 450 * _wander(random, count, 8),
        "shown": np.where(np.arange(count) % 2, road * 0.9, 4000 - np.arange(count) // 400),
    }
    ids = sorted({identifier for identifier, _ in LAYOUT.values()})
    data = np.zeros((len(ids), count, 8), np.uint8)
    for name, (identifier, field) in LAYOUT.items():
        exact = (name in ("gear", "shown")) | (values[name] == 0x7FFF)
        noisy = values[name] + random.uniform(0, 2, count) * ~exact
        write_bits(data[ids.index(identifier)], field.bits, noisy.astype(np.int64))
    data[ids.index(0x180), :, 0] = np.arange(count) % 2
    data[ids.index(0x180), ::2, 4:6] = 0x90
    summed = data[ids.index(0x150)]
    summed[:, 6] = np.arange(count) % 16
    summed[:, 7] = summed.sum(axis=1)
    frames = Frames.zeros(count * len(ids))
    frames.data[:], frames.id[:], frames.length[:] = (
        data.swapaxes(0, 1).reshape(-1, 8),
        ids * count,
        8,
    )
    frames.time[:] = np.arange(len(frames)) * SECOND // (RATE * len(ids)) + 10**9
    return frames


@cache
def detector():
    return iceman_edge.train(drive(330))


def profile():
    return detector().features.profile


def signal(name):
    """The followed signal that lies where a true one does."""
    identifier, field = LAYOUT[name]
    followed = (Followed(profile(), row) for row in range(len(profile().tables.signals)))
    ids = profile().tables.messages["id"]
    return next(
        s
        for s in followed
        if ids[s.message] == identifier
        and s.field.bits[0] == field.bits[0]
        and (name != "shown" or s.signal.page == 1)
    )


def lying(frames, name, lie, first=4, last=9):
    """`lie` takes the true readings, the seconds since it began, and the signal's range."""
    own, data = signal(name), frames.data.copy()
    seconds = (frames.time - frames.time[0]) / SECOND - first
    rows = rows_of(own, frames, profile().find(frames))
    rows = rows[(seconds[rows] >= 0) & (seconds[rows] < last - first)]
    span = own.signal.high - own.signal.low
    falsify(own, data, rows, lie(own.read(data[rows]), seconds[rows], span))
    return replace(frames, data=data, attack=np.isin(np.arange(len(frames)), rows))
