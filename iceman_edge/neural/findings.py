"""What `train`, `evaluate` and `explain` report, as plain data."""

from dataclasses import replace
from typing import Any

import numpy as np

from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable
from iceman_edge.levels import ATTACK, BENIGN, NAMES
from iceman_edge.neural import networks
from iceman_edge.neural.attacks import STRENGTHS, Attacker
from iceman_edge.neural.detector import NeuralDetector
from iceman_edge.neural.examples import sample
from iceman_edge.neural.explanation import explain_classifier, explain_guard
from iceman_edge.neural.storage import fingerprint
from iceman_edge.neural.trials import accuracy_curves, informed_recall, random_test, rates
from iceman_edge.progress import progress

_TRIED_ROWS = 20_000
_CURVE_ROWS = 2_000
# A pass through the published CNN costs some thousand times as much as one through the default.
_INFORMED_ROWS = {"default": 2_000, "published": 50}
_EXPLAINED_ROWS = {"default": 300, "published": 50}

Findings = dict[str, Any]


def summarize(detector: NeuralDetector) -> Findings:
    return {
        "detector": fingerprint(detector),
        "recipe": detector.recipe,
        "columns": len(detector.encoding.columns),
        "classes": list(detector.classifier.classes),
        "features": [detector.encoding.numeric[at] for at in detector.features],
        "classifier_parameters": networks.parameters(detector.classifier.network),
        "guard_parameters": networks.parameters(detector.guard.network),
    }


def evaluate(detector: NeuralDetector, table: FlowTable, seed: int = 0) -> Findings:
    """Metrics on the table as it is, and with its attacks rewritten to evade."""
    if table.attack is None:
        raise InputError("evaluation needs labels; name their column with --label-column")
    attack = table.attack
    table = table.aligned(detector.encoding.columns, detector.encoding.categories)
    records = table.values
    levels = detector.judge(records)[0]
    findings: Findings = {
        "detector": fingerprint(detector),
        "flows": len(table),
        "attacks": int(attack.sum()),
        "levels": np.bincount(levels, minlength=len(NAMES)).tolist(),
        "classifier": rates(attack, levels == ATTACK),
        "both_stages": rates(attack, levels != BENIGN),
    }
    if not attack.any():
        return findings
    with networks.seeded(seed) as rng, progress("Attacking", 3) as advance:
        rows = sample(np.arange(len(table)), _TRIED_ROWS, rng)
        attacker = Attacker(detector.features, STRENGTHS)
        for name, rounded in (("evasions", False), ("rounded_evasions", True)):
            test = random_test(
                detector, records[rows], attack[rows], attacker, rng, rounded=rounded
            )
            findings[name] = test.figures()
        # The rounded ones, because a fraction would be the whole explanation of the others.
        if test.evasion.any():
            evasions = replace(table, values=test.records[test.evasion], attack=None)
            some = sample(evasions.values, _EXPLAINED_ROWS[detector.recipe], rng)
            findings["evasions_explained"] = explain_guard(detector, some).overall()
            findings["one_evasion"] = explain_row(detector, evasions, 1)
        advance(1)
        attacks = sample(records[attack], _INFORMED_ROWS[detector.recipe], rng)
        findings["informed_attacker"] = informed_recall(detector, attacks, (0, *STRENGTHS), rng)
        advance(1)
        rows = rows[:_CURVE_ROWS]
        findings["accuracy_by_features"] = accuracy_curves(detector, records[rows], attack[rows])
        advance(1)
    return findings


def explain_table(detector: NeuralDetector, table: FlowTable) -> Findings:
    """Mean absolute SHAP values over a sample. The guard's are over rows that reach it."""
    records, rng = detector.encoding.records(table), np.random.default_rng(0)
    most = _EXPLAINED_ROWS[detector.recipe]
    reaching = sample(records[detector.judge(records)[1] == 0], most, rng)
    with progress("Explaining"):
        return {
            "classifier": explain_classifier(detector, sample(records, most, rng)).overall(),
            "guard": explain_guard(detector, reaching).overall() if len(reaching) else None,
        }


def explain_row(detector: NeuralDetector, table: FlowTable, row: int) -> Findings:
    """Signed SHAP values of one row, counted from 1. An attack never reaches the guard."""
    if not 1 <= row <= len(table):
        raise InputError(f"there is no row {row}; the table has rows 1 to {len(table):,}")
    one = table[row - 1 : row]
    record = detector.encoding.records(one)
    level, kind = (int(part[0]) for part in detector.judge(record))
    stages = {
        "classifier": explain_classifier(detector, record),
        "guard": None if level == ATTACK else explain_guard(detector, record),
    }
    cells = {
        name: one.categories[name][int(cell)] if name in one.categories else float(str(cell))
        for name, cell in zip(one.columns, one.values[0], strict=True)
    }
    return {
        "row": row,
        "level": level,
        "class": detector.classifier.classes[kind],
        "cells": cells,
        **{name: stage and stage.of_row(0) for name, stage in stages.items()},
        "base": {name: stage and stage.base for name, stage in stages.items()},
    }
