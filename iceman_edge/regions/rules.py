"""Hardening: an ensemble and labelled examples in, a grader with its regions out."""

from typing import Any

from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import require
from iceman_edge.regions.certified import certified_rule
from iceman_edge.regions.examples import Examples, tally
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.paper import paper_rule
from iceman_edge.regions.table import MAX_BOXES

__all__ = ["RULES", "Examples", "harden"]

RULES = ("certified", "paper")


def harden(
    ensemble: Ensemble,
    training: Examples,
    held_out: Examples,
    *,
    rule: str = "certified",
    max_regions: int = 32,
    seed: int = 0,
) -> tuple[Grader, dict[str, Any]]:
    """The grader, without shortcuts, and a report that can be written as JSON.

    `held_out` holds rows that the ensemble was not fitted on. Regions are built from both sets.
    The certified rule makes up to `max_regions` evasion boxes, and a quarter as many false-alarm
    boxes. Its report lists the commonest conflicts: an attack row, a clean row within its budget,
    and how often that attack row occurs. Rows are numbered through `training`, then `held_out`.
    """
    require(rule in RULES, f"the rule is one of {', '.join(RULES)}, not {rule}")
    require(0 <= max_regions <= MAX_BOXES, f"there can be 0 to {MAX_BOXES} regions")
    known = tally(training, clean_boxes=rule == "paper")
    unseen = tally(held_out, len(training), clean_boxes=rule == "paper")
    if rule == "paper":
        grader, details = paper_rule(ensemble, known, unseen, seed)
    else:
        grader, details = certified_rule(ensemble, known, unseen, max_regions, seed)
    return grader, {
        "rule": rule,
        "evasion_boxes": len(grader.evasions.low),
        "false_alarm_boxes": len(grader.false_alarms.low),
        "intervals": len(grader.evasions.intervals) + len(grader.false_alarms.intervals),
        **details,
    }
