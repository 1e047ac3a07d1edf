"""Measures a detector on labelled data: as it is, and under attack."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from iceman_edge.budgets.budget import Budget
from iceman_edge.detector.detector import Detector
from iceman_edge.errors import InputError
from iceman_edge.evaluation.attack import Data, Evasion, Target, labels_of, plain
from iceman_edge.evaluation.incidents import false_incidents
from iceman_edge.evaluation.metrics import (
    Counts,
    alert_management,
    level_counts,
    metrics_of,
)
from iceman_edge.frames import ERROR, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.progress import progress
from iceman_edge.training.false_alarms import hourly_bound
from iceman_edge.training.sets import HOUR, seconds_of
from iceman_edge.validation import checked

_BYTE_STEPS = (1, 2, 4, 8, 16, 32)
_EPSILON_FACTORS = (0.25, 1, 4, 16, 64)
_CURVE_EFFORT = 0.25


def evaluate(
    detector: Detector,
    captures: Iterable[Data],
    budget: Budget | None = None,
    effort: float = 1,
    seed: int = 0,
) -> dict[str, Any]:
    """The figures of `iceman evaluate`, as JSON. Data without labels is taken to be clean."""
    totals = _Totals(detector, budget or detector.budget, effort, seed)
    for data in captures:
        totals.add(checked(data) if isinstance(data, Frames) else data)
    return totals.result()


def _ladder(budget: Budget, kind: str) -> dict[float, Budget]:
    """Even budgets of growing size, with the timing of the one given."""
    if kind == "flow":
        shares = {min((budget.epsilon or Budget().epsilon) * f, 1) for f in _EPSILON_FACTORS}
        return {share: replace(budget, epsilon=share) for share in sorted(shares)}
    steps = sorted({*_BYTE_STEPS, budget.bytes} - {0})
    return {step: replace(budget, bytes=step, rules=()) for step in steps}


class _Totals:
    """Counts that add up over captures, so that only one is in memory at a time."""

    def __init__(self, detector: Detector, budget: Budget, effort: float, seed: int) -> None:
        self._detector, self._plain, self._budget = detector, plain(detector), budget
        self._effort, self._seed = effort, seed
        self._ladder = _ladder(budget, detector.features.kind)
        self._unchanged, self._unchanged_plain, self._attacked, self._fooled = np.zeros(
            (4, 2, 4), np.int64
        )
        self._curve = np.zeros((1 + len(self._ladder), 3), np.int64)
        self._certificate, self._evasion = Counter[str](), Counter[str]()
        self._false_levels, self._seconds = list[int](), 0.0

    def add(self, data: Data) -> None:
        if not len(data):
            return
        unchanged, by_plain = (self._counts(d, data) for d in (self._detector, self._plain))
        self._unchanged += unchanged
        self._unchanged_plain += by_plain
        if isinstance(data, Frames) and data.timed:
            self._false_levels += [found.level for found in false_incidents(self._detector, data)]
            self._seconds += seconds_of([data.without_errors()])
        if not labels_of(data).any():
            self._attacked += unchanged
            self._fooled += unchanged
            return
        with progress("Attacking", 1 + len(self._ladder)) as advance:
            own = against_plain, against_all = self._attack(data, self._budget, self._effort)
            self._certificate.update(against_all.certificate.counts)
            self._evasion.update(against_all.counts)
            self._attacked += self._counts(self._detector, against_all.data)
            self._fooled += self._counts(self._detector, against_plain.data)
            advance(1)
            caught = [counts[1, is_urgent(np.arange(4))].sum() for counts in (by_plain, unchanged)]
            points = [[*caught, caught[1]]]
            for budget in self._ladder.values():
                effort = _CURVE_EFFORT * self._effort
                both = own if budget == self._budget else self._attack(data, budget, effort)
                # The search is a heuristic, and what passes the whole detector may pass its trees.
                reused = replace(both[1], certificate=both[0].certificate)
                tries = (both[0], reused.rescanned(self._plain, reused.data), both[1])
                *by_trees, by_all = (one.counts["caught"] - one.counts["evaded"] for one in tries)
                left = [min(by_trees), by_all]
                points.append([*left, both[1].counts["proved"]])
                advance(1)
        # An attack within a smaller budget is one within every larger budget too.
        self._curve += np.minimum.accumulate(points)

    def _attack(self, data: Data, budget: Budget, effort: float) -> tuple[Evasion, Evasion]:
        target = Target(self._detector, data, budget)
        first, second = (
            target.attack(d, effort, self._seed) for d in (self._plain, self._detector)
        )
        return first, second

    @staticmethod
    def _counts(detector: Detector, data: Data) -> Counts:
        """Error frames act on the levels, as in a scan, and have none themselves."""
        rows = data.flags & ERROR == 0 if isinstance(data, Frames) else slice(None)
        return level_counts(labels_of(data)[rows], detector.score(data)[rows])

    def result(self) -> dict[str, Any]:
        (clean, attack), kind = self._unchanged.tolist(), self._detector.features.kind
        attacks, seconds, count = sum(attack), self._seconds, len(self._false_levels)
        if not sum(clean) + attacks:
            raise InputError("there is nothing to evaluate on")
        result: dict[str, Any] = {
            "detector": self._detector.hash,
            "features": kind,
            "budget": self._budget.as_dict(),
            "budget_text": self._budget.describe(kind),
            "rows": sum(clean) + attacks,
            "attack_rows": attacks,
            "levels": {"clean": clean, "attack": attack},
            "metrics": metrics_of(self._unchanged),
            "plain_metrics": metrics_of(self._unchanged_plain),
            **dict.fromkeys(("false_incidents", "certificate", "evasion", "attacked_metrics")),
            "alerts": None,
            "curve": [],
        }
        if seconds:
            result["false_incidents"] = {
                "count": count,
                "urgent": sum(map(is_urgent, self._false_levels)),
                "seconds": seconds,
                "per_hour": count * HOUR / seconds,
                "bound_per_hour": hourly_bound(count, seconds),
            }
        if not attacks:
            return result
        shares = (self._curve / attacks).tolist()
        return result | {
            "certificate": dict(self._certificate),
            "evasion": dict(self._evasion),
            "attacked_metrics": metrics_of(self._attacked),
            "alerts": alert_management(self._fooled),
            "curve": [
                {"budget": size, "plain": by_plain, "hardened": hardened, "proved": proved}
                for size, (by_plain, hardened, proved) in zip(
                    [0, *self._ladder], shares, strict=True
                )
            ],
        }
