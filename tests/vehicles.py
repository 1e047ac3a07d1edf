"""The simulated vehicle's detector, trained once for all the tests in a process."""

from functools import cache

import numpy as np

import iceman_edge
from iceman_edge.frames import ERROR, SECOND, Frames
from iceman_edge.simulation import vehicle


@cache
def detector():
    return iceman_edge.train(vehicle.simulate(80), dbc=vehicle.DBC)


def during(frames, first, last, identifier=None):
    seconds = (frames.time - frames.time[0]) / SECOND
    within = (first <= seconds) & (seconds < last)
    return within if identifier is None else within & (frames.id == identifier)


def fabricated(frames, identifier, delay, first=2, last=6):
    """Copies of the real frames with one bit flipped, each `delay` microseconds after its own."""
    real = frames[during(frames, first, last, identifier)]
    payloads = real.data[:, : real.length[0]] ^ np.uint8(np.arange(real.length[0]) == 1)
    return vehicle.inject(frames, identifier, real.time + delay, payloads)


def incidents(frames, batch=None):
    monitor, found, batch = detector().monitor(), [], batch or len(frames)
    for start in range(0, len(frames), batch):
        found += monitor.process(frames[start : start + batch]).opened
    monitor.finish()
    return found


def with_errors(frames, seconds, error_class):
    errors = Frames.zeros(len(seconds))
    errors.time[:] = frames.time[0] + np.rint(np.asarray(seconds) * SECOND).astype(np.int64)
    errors.flags[:], errors.id[:], errors.length[:] = ERROR, error_class, 8
    joined = Frames.concatenate([errors, frames])
    return joined[np.argsort(joined.time, kind="stable")]
