"""Attacks on a finished detector, and what they find."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iceman_edge.evaluation.metrics import metrics, share
from iceman_edge.levels import BENIGN
from iceman_edge.neural.adaptive import evade_both
from iceman_edge.neural.attacks import METHODS, PAPER_STRENGTH, Attacker, perturb, perturb_at_random
from iceman_edge.neural.detector import NeuralDetector


@dataclass(frozen=True)
class RandomTest:
    """The records that reach the guard: evasions, and benign ones that the classifier passes."""

    attempts: int
    records: np.ndarray
    evasion: np.ndarray
    flagged: np.ndarray

    def figures(self) -> dict[str, float | None]:
        return {"attempts": self.attempts, **guard_figures(self.evasion, self.flagged)}


def guard_figures(evasion: np.ndarray, flagged: np.ndarray) -> dict[str, float | None]:
    figures = rates(evasion, flagged)
    return {"normal": int((~evasion).sum()), "evasions": int(evasion.sum()), **figures}


def rates(truth: np.ndarray, flagged: np.ndarray) -> dict[str, float | None]:
    """The columns of the paper's Table 6, and the false-positive rate."""
    usual = metrics(truth, flagged)
    return {
        "accuracy": usual["accuracy"],
        "precision": share(int((truth & flagged).sum()), int(flagged.sum())),
        "recall": usual["tpr"],
        "f1": usual["f1"],
        "fpr": usual["fpr"],
    }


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
    reaching = np.concatenate([benign, evasions])
    evasion = np.arange(len(reaching)) >= len(benign)
    return RandomTest(len(tried), reaching, evasion, detector.guard.flags(reaching))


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


def informed_recall(
    detector: NeuralDetector,
    attacks: np.ndarray,
    budgets: Sequence[float],
    rng: np.random.Generator,
) -> list[dict[str, float]]:
    """By rising budget, the share of attacks that either stage still flags."""
    held, rows = attacks, []
    for budget in budgets:
        # What escapes within one budget escapes within every larger one.
        levels = informed_levels(detector, held, *detector.encoding.box(held, budget), rng)
        held = held[levels != BENIGN]
        rows.append({"budget": budget, "recall": len(held) / len(attacks)})
    return rows


def accuracy_curves(
    detector: NeuralDetector, records: np.ndarray, attack: np.ndarray
) -> dict[str, dict[str, list[float]]]:
    """The paper's Figure 3: the classifier's accuracy when 0, 1, 2... features are attacked.

    Each method has one curve that starts with the most important features, and one with the least.
    """
    classifier, features = detector.classifier, detector.features
    attacker = Attacker(features, (PAPER_STRENGTH,), aimed=False)
    curves: dict[str, dict[str, list[float]]] = {method: {} for method in METHODS}
    for method in METHODS:
        # This attacker changes every input and puts some back, so one run serves every point.
        tried = perturb(classifier, records, attacker, method, PAPER_STRENGTH)
        for end, order in (("most", features), ("least", features[::-1])):
            mixed, curve = records.copy(), []
            for count in range(len(order) + 1):
                mixed[:, order[:count]] = tried[:, order[:count]]
                curve.append(float((classifier.passes(mixed) != attack).mean()))
            curves[method][f"{end} important"] = curve
    return curves
