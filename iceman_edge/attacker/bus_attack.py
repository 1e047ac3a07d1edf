"""Rewrites the attack frames of a capture against the bus features, one message at a time."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.attacker import beam
from iceman_edge.attacker.histories import CAUGHT_WORTH, WIDTH
from iceman_edge.attacker.legitimate import real_neighbours
from iceman_edge.budgets.budget import Budget, Reach
from iceman_edge.checks.reordering import steady_clock
from iceman_edge.checks.signals.catalogue import witness_messages
from iceman_edge.frames import Frames
from iceman_edge.profile.keys import group_rows
from iceman_edge.profile.profile import Profile
from iceman_edge.progress import progress
from iceman_edge.regions.certificate import MISSED, Certificate
from iceman_edge.regions.examples import Examples
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.search import FOUND
from iceman_edge.regions.verifier import find_evasions

Shifts = NDArray[np.int64]

_SHARED_TRIES = 4_000_000
_TRIES = 20  # for each frame and history
_LEAST_PASSES, _MOST_PASSES = 3, 16
_HORIZON = 512  # attack frames of its ID that may be spent on setting one up


def evade(
    profile: Profile,
    grader: Grader,
    frames: Frames,
    budget: Budget,
    attacks: Examples,
    certificate: Certificate,
    effort: float,
    seed: int,
) -> tuple[Shifts, NDArray[np.uint8]]:
    """The shift and payload of each attack frame. `frames` are fitted."""
    assert frames.attack is not None
    rows, indices = np.flatnonzero(frames.attack), profile.find(frames)
    shifts, payloads = np.zeros(len(rows), np.int64), frames.data[rows]
    exposed = certificate.exposed
    if not exposed.any():
        return shifts, payloads

    aim = attacks.high.copy()
    witnesses = find_evasions(grader, attacks.low[exposed], attacks.high[exposed])
    aim[exposed] = np.where((witnesses.status == FOUND)[:, None], witnesses.high, witnesses.low)
    worth = np.where(certificate.status == MISSED, 1, CAUGHT_WORTH)
    # The features of an unknown ID depend on nothing that a budget can change.
    groups = {
        i: own for i, own in group_rows(indices[rows]).items() if i >= 0 and exposed[own].any()
    }
    weight = np.zeros(len(rows))
    for own in groups.values():
        ahead = np.append(0, np.cumsum(exposed[own]))
        useful = ahead[np.minimum(np.arange(len(own)) + _HORIZON, len(own))] > ahead[:-1]
        weight[own] = np.where(exposed[own], 1, 0.4 * useful)
    tries = np.ceil(np.maximum(_TRIES * weight, 1)).astype(np.int64)
    affordable = _SHARED_TRIES / (WIDTH * _TRIES * max(weight.sum(), 1))
    passes = math.ceil(effort * min(max(affordable, _LEAST_PASSES), _MOST_PASSES))
    spans = budget.spans(frames[rows], np.ones(len(rows), bool))
    members, attack = group_rows(indices), frames.attack

    def search(index: int) -> int:
        own, message = groups[index], frames[members[index]]
        assert message.attack is not None
        reach = budget.reach(message, message.attack, profile)
        low, high = reach.low[message.attack], reach.high[message.attack]
        earliest, latest, clock = (column[message.attack] for column in _windows(message, reach))
        neighbours = real_neighbours(message, message.attack)[message.attack]
        bounds = (low, high, earliest, latest, np.diff(clock, prepend=0), neighbours)
        plan = beam.Plan(*bounds, aim[own], worth[own], tries[own], own)
        heard = (
            members.get(source, rows[:0]) for source in witness_messages(profile.tables, index)
        )
        at = np.unique(np.concatenate([members[index], *heard]))
        context = replace(frames[at], attack=attack[at] & (indices[at] == index))
        found = beam.search(
            profile.tables, index, grader.program, context, indices[at], plan, spans, passes, seed
        )
        shifts[own], payloads[own] = found.shifts, found.payloads
        return int(tries[own].sum())

    total = sum(int(tries[own].sum()) for own in groups.values())
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress("Attacking", total) as advance:
        for done in pool.map(search, groups):
            advance(done)
    return shifts, payloads


def _windows(message: Frames, reach: Reach) -> tuple[Shifts, Shifts, Shifts]:
    """The shifts that keep one ID's frames in their order, and the clock that says so."""
    clock = steady_clock(message.time)
    earliest = np.maximum(reach.earliest, np.minimum(-message.time, 0))
    first = np.maximum.accumulate(clock + earliest)
    last = np.minimum.accumulate((clock + reach.latest)[::-1])[::-1]
    return first - clock, last - clock, clock
