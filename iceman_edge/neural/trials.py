"""Attacks on a finished detector, and what they find."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iceman_edge.neural.adaptive import evade_both
from iceman_edge.neural.attacks import METHODS, PAPER_STRENGTH, Attacker, perturb, perturb_at_random
from iceman_edge.neural.classifier import Classifier
from iceman_edge.neural.detector import NeuralDetector


@dataclass(frozen=True)
class RandomTest:
    """The records that reach the guard: evasions, and benign ones that the classifier passes."""

    attempts: int
    evasion: np.ndarray
    flagged: np.ndarray


def random_test(
    detector: NeuralDetector,
    records: np.ndarray,
    attack: np.ndarray,
    attacker: Attacker,
    rng: np.random.Generator,
    *,
    methods: Sequence[str] = METHODS,
    rounded: bool = False,
) -> RandomTest:
    """The paper's step 4: each attack that the classifier catches goes to one method at random."""
    classifier = detector.classifier
    passed = classifier.passes(records)
    tried = perturb_at_random(classifier, records[attack & ~passed], attacker, methods, rng)
    if rounded:
        tried = detector.encoding.rounded(tried)
    benign, evasions = records[~attack & passed], tried[classifier.passes(tried)]
    flagged = detector.guard.flags(np.concatenate([benign, evasions]))
    return RandomTest(len(tried), np.arange(len(flagged)) >= len(benign), flagged)


def informed_levels(
    detector: NeuralDetector,
    attacks: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The levels of attack records once an attacker who knows both stages has moved them."""
    moved = evade_both(detector.classifier, detector.guard, attacks, low, high, rng)
    return detector.judge(moved)[0]


def accuracy_curves(
    classifier: Classifier,
    features: np.ndarray,
    records: np.ndarray,
    attack: np.ndarray,
    counts: Sequence[int],
) -> dict[str, dict[str, list[float]]]:
    """The paper's Figure 3: by method, accuracy as the most or least important features change."""
    attacker = Attacker(features, (PAPER_STRENGTH,), aimed=False)
    curves: dict[str, dict[str, list[float]]] = {}
    for method in METHODS:
        # This attacker changes every input and puts some back, so one run serves every point.
        tried = perturb(classifier, records, attacker, method, PAPER_STRENGTH)
        curves[method] = {"most": [], "least": []}
        for end, order in (("most", features), ("least", features[::-1])):
            for count in counts:
                changed = np.isin(np.arange(records.shape[1]), order[:count])
                passed = classifier.passes(np.where(changed, tried, records))
                curves[method][end].append(float((passed != attack).mean()))
    return curves
