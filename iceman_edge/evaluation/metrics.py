"""The paper's measures of detection and of alert management, from labels and levels.

Levels 1 and 2 call a row an attack. A measure whose denominator is empty is None.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.levels import ATTACK, BENIGN, EVASION, LIKELY_FALSE_ALARM, NAMES

Counts = NDArray[np.int64]


def level_counts(attack: ArrayLike, levels: ArrayLike) -> Counts:
    """How many clean rows (row 0) and attack rows (row 1) got each level. Such tables add up."""
    cells = len(NAMES) * np.asarray(attack, bool).astype(np.uint8) + np.asarray(levels, np.uint8)
    return np.bincount(cells, minlength=2 * len(NAMES)).reshape(2, -1)


def metrics(attack: ArrayLike, levels: ArrayLike) -> dict[str, float | None]:
    """The eight metrics. A classifier's verdicts serve as levels 0 and 1."""
    return metrics_of(level_counts(attack, levels))


def metrics_of(counts: Counts) -> dict[str, float | None]:
    """`metrics` from `level_counts`. The ROC curve has a point for each degree of urgency."""
    (tn, clean_later, fp), (fn, attack_later, tp) = (
        (row[BENIGN], row[LIKELY_FALSE_ALARM], row[ATTACK] + row[EVASION])
        for row in counts.tolist()
    )
    ranked_right = tp * (tn + clean_later) + attack_later * tn
    tied = tp * fp + attack_later * clean_later + fn * tn
    tn, fn = tn + clean_later, fn + attack_later
    pairs = (tp + fn) * (tn + fp)
    spread = math.sqrt(pairs * (tp + fp) * (tn + fn))
    return {
        "accuracy": share(tp + tn, tp + tn + fp + fn),
        "f1": share(2 * tp, 2 * tp + fp + fn),
        "tpr": share(tp, tp + fn),
        "tnr": share(tn, tn + fp),
        "fpr": share(fp, tn + fp),
        "fnr": share(fn, tp + fn),
        "auc": share(ranked_right + tied / 2, pairs),
        # By convention, a detector that always gives one answer has no correlation.
        "mcc": (tp * tn - fp * fn) / (spread or 1) if pairs else None,
    }


def alert_management(counts: Counts) -> dict[str, Any]:
    """How well the levels sort the ensemble's verdicts, from `level_counts`.

    Filtering names a verdict a true or false positive or negative, and prioritisation gives it the
    level for that name. Names and levels map one to one, so the two accuracies are equal.
    """
    clean, attack = counts.tolist()
    right = clean[BENIGN] + clean[LIKELY_FALSE_ALARM] + attack[ATTACK] + attack[EVASION]
    accuracy = share(right, sum(clean) + sum(attack))
    return {
        "filtering_accuracy": accuracy,
        "prioritisation_accuracy": accuracy,
        "false_alarms_before": clean[ATTACK] + clean[LIKELY_FALSE_ALARM],
        "false_alarms_after": clean[ATTACK] + clean[EVASION],
    }


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
