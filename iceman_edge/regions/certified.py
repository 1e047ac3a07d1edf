"""The certified rule: joint boxes over the evasions of known attacks, clear of clean traffic."""

from dataclasses import replace
from typing import Any

import numpy as np

from iceman_edge.ensemble.model import Ensemble
from iceman_edge.regions.examples import Tally
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.merging import merge
from iceman_edge.regions.obstacles import Obstacles
from iceman_edge.regions.paper import Classes, permutation_weights
from iceman_edge.regions.search import FOUND, ROBUST, UNDECIDED
from iceman_edge.regions.table import Regions
from iceman_edge.regions.verifier import (
    counterexample_hulls,
    find_evasions,
    interval_table,
    robustness,
)

_CONFLICTS_LISTED = 100
_MAX_SCORE_INTERVALS = 128  # More would not fit a microcontroller.
_LEAST_CALIBRATION_ROWS = 100_000  # Fewer clean rows cannot show that a score costs nothing.


def certified_rule(
    ensemble: Ensemble, training: Classes, held_out: Classes, max_regions: int, seed: int
) -> tuple[Grader, dict[str, Any]]:
    """No known clean row becomes level 2, and nothing within a known attack's budget level 3."""
    attacks, clean = training[0] + held_out[0], training[1] + held_out[1]
    caught = attacks[ensemble.predict(attacks.rows)]
    flagged = ensemble.predict(clean.rows)
    passed = clean[~flagged]

    obstacles = Obstacles.of(passed.rows, passed.rows)
    met, low, high = obstacles.back_off(caught.rows, caught.low, caught.high)
    status = robustness(ensemble, True, low, high).status
    evadable = status != ROBUST
    shrunk = replace(caught, low=low, high=high)[evadable]
    # Where the search runs out, the hull is the whole box: larger than need be, but sound.
    hulls = counterexample_hulls(ensemble, True, shrunk.low, shrunk.high)
    seeds = replace(shrunk, low=hulls.low, high=hulls.high)
    evasions = merge(seeds, met[evadable] < 0, passed, obstacles, max_regions)
    evasions = _with_free_score(ensemble, evasions, shrunk, training, held_out, seed)

    conflicts = np.flatnonzero(met >= 0)
    listed = conflicts[np.argsort(-caught.counts[conflicts], kind="stable")[:_CONFLICTS_LISTED]]
    report = {
        "undecided": caught[status == UNDECIDED].total,
        "conflict_rows": caught[conflicts].total,
        "conflicts": [
            {"attack": int(caught.first[i]), "clean": int(passed.first[met[i]]), "rows": int(count)}
            for i, count in zip(listed, caught.counts[listed], strict=True)
        ],
    }
    false_alarms = _false_alarms(clean[flagged], attacks, max_regions // 4)
    return Grader(ensemble, evasions, false_alarms), report


def _false_alarms(flagged: Tally, attacks: Tally, limit: int) -> Regions:
    """Boxes over the clean rows that the ensemble flags, where no known attack can reach."""
    if not len(flagged):
        return Regions.empty(flagged.rows.shape[1])
    obstacles = Obstacles.of(attacks.low, attacks.high)
    seeds = flagged[obstacles.touched(flagged.low, flagged.high) < 0]
    return merge(seeds, np.ones(len(seeds), bool), attacks, obstacles, limit)


def _with_free_score(
    ensemble: Ensemble,
    boxes: Regions,
    evadable: Tally,
    training: Classes,
    held_out: Classes,
    seed: int,
) -> Regions:
    """Add the paper's score if it stops evasions that the boxes leave, and costs no false alarm.

    Its threshold is the highest score of a clean training row; no held-out one may pass it.
    """
    if held_out[1].total < _LEAST_CALIBRATION_ROWS:
        return boxes
    witnesses = find_evasions(Grader(ensemble, boxes), evadable.low, evadable.high)
    escapes = witnesses.nearest(evadable.rows)[witnesses.status == FOUND]
    if not len(escapes):
        return boxes
    intervals, _ = interval_table(ensemble, True, evadable.low, evadable.high)
    if len(intervals) > _MAX_SCORE_INTERVALS:
        return boxes
    weights = permutation_weights(ensemble, *held_out, np.random.default_rng(seed))
    scored = boxes.with_score(intervals, weights, 0)
    threshold, unseen = (
        scored.score(clean.rows[~ensemble.predict(clean.rows)]).max(initial=0)
        for _, clean in (training, held_out)
    )
    if unseen > threshold or scored.score(escapes).max() <= threshold:
        return boxes
    return boxes.with_score(intervals, weights, threshold)
