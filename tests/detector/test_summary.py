"""What `train` and `inspect` say first, and in which words."""

import re
from dataclasses import replace

from iceman_edge.checks.registry import MEANINGS
from iceman_edge.detector.summary import format_summary
from tests.vehicles import detector


def summary_with(**parts):
    report = detector().report
    changed = {name: report[name] | part for name, part in parts.items()}
    return format_summary(replace(detector(), report=report | changed))


def test_false_alarms_and_advice_come_before_how_it_is_built():
    measured = {"false_incidents": 2, "level_3_incidents": 5, "advice": ["Record a cold start."]}
    text = summary_with(calibration=measured)
    assert "2 urgent incidents and 5 at level 3" in text
    assert (
        text.index("Record next  Record a cold start.") < text.index("Bus ") < text.index("trees")
    )


def test_conflicts_are_told_by_what_their_features_mean():
    conflicts = [{"attack": {name: 15}, "clean": {}, "rows": 1} for name in MEANINGS]
    for conflict, meaning in zip(conflicts, MEANINGS.values(), strict=True):
        text = summary_with(hardening={"conflicts": [conflict]})
        assert meaning in " ".join(text.split())
        assert not re.search(r"\w=\d", text)
