"""Evasions where each row is graded on its own, so that the verifier's witnesses are the answer."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.attacker.legitimate import Payloads, are_legitimate, real_neighbours
from iceman_edge.budgets.budget import Budget
from iceman_edge.budgets.spans import confined
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.ensemble.tables import Ints, distinct
from iceman_edge.frames import Frames
from iceman_edge.levels import is_urgent
from iceman_edge.regions.examples import Examples
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.search import FOUND
from iceman_edge.regions.verifier import find_evasions

Mask = NDArray[np.bool_]

_ROUNDS = 48


def evade_frames(
    features: FrameFeatures,
    grader: Grader,
    frames: Frames,
    budget: Budget,
    exposed: Mask,
    seed: int,
) -> Payloads:
    """A payload for each attack frame; those that are not `exposed` stay as they are.

    The nearest witness may be the legitimate frame, or lie outside a signal's budget. Such a frame
    is tried again with the bytes that matter pinned to random values that are allowed.
    """
    assert frames.attack is not None
    neighbours = real_neighbours(frames, frames.attack)[frames.attack]
    attacks, random = frames[frames.attack], np.random.default_rng(seed)
    everything = np.ones(len(attacks), bool)
    reach, spans = budget.reach(attacks, everything, None), budget.spans(attacks, everything)
    width = attacks.data.shape[1]
    columns = [(at, int(name[4:])) for at, name in enumerate(features.names) if name[0] == "b"]
    columns = [(at, byte) for at, byte in columns if byte < width]
    payloads, left = attacks.data.copy(), np.flatnonzero(exposed)
    for turn in range(_ROUNDS):
        part, low, high = attacks[left], reach.low[left], reach.high[left]
        wanted = part.data
        if turn:
            drawn = confined(spans, left, random.integers(low, high, None, np.uint8, True))
            forged = (neighbours[left] != part.data[:, None]).any(axis=1)
            chance = np.where(forged, 0.5, 0.5 * (np.diff(spans.starts)[left] > 0)[:, None])
            pinned = random.random(low.shape) < chance * (1 + turn / _ROUNDS)
            low, high, wanted = (np.where(pinned, drawn, own) for own in (low, high, wanted))
        least, most = (features.rows(replace(part, data=end)) for end in (low, high))
        witnesses = find_evasions(grader, least, most)
        points = witnesses.nearest(features.rows(replace(part, data=wanted)))
        found = wanted.copy()
        for at, byte in columns:
            found[:, byte] = points[:, at]
        found = confined(spans, left, found)
        evades = ~is_urgent(grader.levels(features.rows(replace(part, data=found))))
        evades &= ~are_legitimate(found, part.data, neighbours[left])
        payloads[left[evades]] = found[evades]
        left = left[~evades & ((witnesses.status == FOUND) | (turn > 0))]
        if not len(left):
            break
    return payloads


def evade_flows(grader: Grader, attacks: Examples, clean: Ints, exposed: Mask, seed: int) -> Ints:
    """A row for each attack: the witness nearest to it, or another if that is a clean row."""
    rows, left = attacks.rows.copy(), np.flatnonzero(exposed)
    witnesses = find_evasions(grader, attacks.low[left], attacks.high[left])
    found = witnesses.status == FOUND
    left, low, high = left[found], witnesses.low[found], witnesses.high[found]
    points, random = np.clip(rows[left], low, high), np.random.default_rng(seed)
    for _ in range(_ROUNDS):
        again = among(points, clean)
        rows[left[~again]] = points[~again]
        left, low, high = left[again], low[again], high[again]
        if not len(left):
            break
        points = random.integers(low, high, None, np.int32, True)
    return rows


def among(rows: Ints, others: Ints) -> Mask:
    """Whether each row is one of `others`."""
    groups = distinct(np.concatenate([others, rows]))
    return groups.first[groups.group[len(others) :]] < len(others)
