"""The published rule: per-feature intervals, permutation weights and one threshold."""

import logging
from typing import Any

import numpy as np

from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import Ints, ints
from iceman_edge.errors import InputError
from iceman_edge.regions.examples import Tally
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.search import FOUND
from iceman_edge.regions.table import MAX_INTERVALS, TOTAL_WEIGHT, Regions
from iceman_edge.regions.verifier import interval_table, robustness, union

Classes = tuple[Tally, Tally]  # attacks, clean

_PERMUTED_ROWS = 20_000
_CALIBRATION_ROWS = 20_000
_WORTH_A_WARNING = 0.01


def paper_rule(
    ensemble: Ensemble, training: Classes, held_out: Classes, seed: int
) -> tuple[Grader, dict[str, Any]]:
    """Tables from all rows; weights and threshold from the held-out ones.

    The threshold best tells held-out rows from their adversarial examples. Those are scored on the
    tables of the training rows alone, as the tables made from their own rows would hold them all.
    """
    random = np.random.default_rng(seed)
    weights = permutation_weights(ensemble, *held_out, random)
    empty = Regions.empty(ensemble.n_features)
    tables, adversarial, undecided = [], [], 0
    for attack, known, unseen in zip((True, False), training, held_out, strict=True):
        known, unseen = (part[ensemble.predict(part.rows) == attack] for part in (known, unseen))
        first, known_open = interval_table(ensemble, attack, known.low, known.high)
        second, unseen_open = interval_table(ensemble, attack, unseen.low, unseen.high)
        undecided += known[known_open].total + unseen[unseen_open].total
        intervals = union(np.concatenate([first, second]))
        if len(intervals) > MAX_INTERVALS:
            raise InputError(
                f"the paper's rule needs {len(intervals):,} intervals, and at most "
                f"{MAX_INTERVALS:,} fit a detector; use the certified rule"
            )
        tables.append(empty.with_score(intervals, weights, 0))
        sample = unseen[_draw(unseen, _CALIBRATION_ROWS, random)] if len(unseen) else unseen
        witnesses = robustness(ensemble, attack, sample.low, sample.high)
        found = witnesses.status == FOUND
        scores = empty.with_score(first, weights, 0).score(witnesses.nearest(sample.rows)[found])
        adversarial.append(_histogram(scores) * unseen.total / _CALIBRATION_ROWS)

    both = held_out[0] + held_out[1]
    flagged = ensemble.predict(both.rows)
    scores = np.where(flagged, tables[1].score(both.rows), tables[0].score(both.rows))
    threshold, false_rate, true_rate = _best_threshold(
        _histogram(scores, both.counts), adversarial[0] + adversarial[1]
    )
    if false_rate > _WORTH_A_WARNING:
        logging.getLogger(__name__).warning(
            "at this budget the paper's rule calls %.0f%% of unchanged held-out rows adversarial",
            100 * false_rate,
        )
    evasions, false_alarms = (t.with_score(t.intervals, weights, threshold) for t in tables)
    report = {
        "undecided": undecided,
        "threshold": threshold / TOTAL_WEIGHT,
        "held_out_called_adversarial": false_rate,
        "held_out_adversarial_caught": true_rate,
    }
    return Grader(ensemble, evasions, false_alarms), report


def permutation_weights(
    ensemble: Ensemble, attacks: Tally, clean: Tally, random: np.random.Generator
) -> Ints:
    """Per feature, its share of the accuracy that is lost when its column is shuffled.

    Where no single shuffle costs any accuracy, the share of the change in margin serves instead.
    """
    both = attacks + clean
    loss, change = np.zeros((2, ensemble.n_features))
    if len(both):
        sample = both[_draw(both, _PERMUTED_ROWS, random)]
        rows, attack = sample.rows, np.isin(sample.first, attacks.first)
        before = ensemble.margin(rows)
        for feature in np.unique(ensemble.feature[ensemble.feature >= 0]):
            shuffled = rows.copy()
            shuffled[:, feature] = random.permutation(rows[:, feature])
            after = ensemble.margin(shuffled)
            loss[feature] = max(((before > 0) == attack).sum() - ((after > 0) == attack).sum(), 0)
            change[feature] = np.abs(after - before.astype(float)).sum()
    shares = loss if loss.any() else change
    return ints((TOTAL_WEIGHT * shares / max(shares.sum(), 1)).astype(np.int64))


def _draw(examples: Tally, count: int, random: np.random.Generator) -> np.ndarray:
    return random.choice(len(examples), count, p=examples.counts / examples.total)


def _histogram(scores: Ints, counts: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(scores, counts, minlength=TOTAL_WEIGHT + 1)


def _best_threshold(natural: np.ndarray, adversarial: np.ndarray) -> tuple[int, float, float]:
    """The threshold of best balanced accuracy, and the share of each histogram above it."""
    false_rate, true_rate = (
        (counts.sum() - counts.cumsum()) / (counts.sum() or 1) for counts in (natural, adversarial)
    )
    gain = np.round(true_rate - false_rate, 9)
    # The middle of the highest run of equally good thresholds leaves room on both sides.
    last = int(np.flatnonzero(gain == gain.max())[-1])
    first = int(np.flatnonzero(gain[:last] < gain.max()).max(initial=-1)) + 1
    threshold = (first + last) // 2 if gain.max() > 0 else TOTAL_WEIGHT
    return threshold, float(false_rate[threshold]), float(true_rate[threshold])
