"""Detectors and labelled data that the tests of budgets, `attack` and `evaluate` share."""

from dataclasses import replace
from functools import cache

import numpy as np

import iceman_edge
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import Frames
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks


@cache
def bus_detector():
    return iceman_edge.train(vehicle.simulate(40), dbc=vehicle.DBC)


@cache
def drive():
    return with_attacks(vehicle.simulate(10, seed=3), np.random.default_rng(0), 40)


def frames_of(identifier, payloads, attack=True):
    payloads = np.asarray(payloads)
    frames = Frames.zeros(len(payloads), 64 if payloads.shape[1] > 8 else 8)
    frames.time[:] = 1000 * np.arange(len(frames))
    frames.id[:], frames.length[:] = identifier, payloads.shape[1]
    frames.data[:, : payloads.shape[1]] = payloads
    return replace(frames, attack=np.broadcast_to(attack, len(frames)).copy())


def flows(seed):
    """Attacks are the long flows, and lie apart from the clean ones."""
    random = np.random.default_rng(seed)
    attack = random.random(600) < 0.4
    duration = random.uniform(0, 40, 600) + 60 * attack
    values = np.column_stack([duration, random.integers(2, size=600), random.random(600)])
    columns = ("duration", "protocol", "rate")
    return FlowTable(columns, values.astype(np.float32), attack, {"protocol": ("tcp", "udp")})


@cache
def flow_detector():
    return iceman_edge.train(flows(0), budget=iceman_edge.Budget(epsilon=0.15), trees=5)
