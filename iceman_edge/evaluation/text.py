"""The results of `attack` and `evaluate` in words."""

import math
from collections.abc import Sequence
from typing import Any

from iceman_edge.alerts.wording import counted
from iceman_edge.detector.summary import certificate_lines, labelled, noun_of
from iceman_edge.levels import NAMES
from iceman_edge.reports.charts import METRICS

Section = tuple[str, Sequence[str]]

_LIES_SHOWN = 5


def _slow_lies(lies: list[dict[str, Any]]) -> list[Section]:
    broken = sum(lie["broken"] for lie in lies)
    verdict = f"{broken} BROKEN" if broken else "none broken"
    shown = sorted(lies, key=lambda lie: not lie["broken"])[:_LIES_SHOWN]
    lines = [f"{counted(len(lies), 'guarantee')} tried, {verdict}", *(lie["text"] for lie in shown)]
    return [("Slow lies", lines)] if lies else []


def format_attack(result: dict[str, Any]) -> str:
    if "evasion" not in result:
        written = f"{result['output']}, with the lie in {result['slow_lies'][0]['signal']}"
        return _joined([*_slow_lies(result["slow_lies"]), ("Written", [written])])
    noun, counts = noun_of(result), result["evasion"]
    written = f"{result['output']}, with {counted(counts['changed'], f'attack {noun}')} changed"
    target = "the ensemble without its regions" if result["plain"] else "the whole detector"
    sections: list[Section] = [
        ("Target", [target]),
        ("Budget", [result["budget_text"]]),
        ("Written", [written]),
        ("Rescanned", _evasion_lines(counts, noun)),
    ]
    if result["plain"] and counts["evaded"]:
        stopped = _of(result["stopped_by_regions"], counts["evaded"])
        sections.append(("With regions", [f"{stopped} of those evasions are caught"]))
    return _joined(sections + _slow_lies(result["slow_lies"]))


def format_evaluation(result: dict[str, Any]) -> str:
    noun = noun_of(result)
    scores = {"plain": "plain_metrics", "hardened": "metrics", "under attack": "attacked_metrics"}
    table = [
        [name, *(_figure(result[key][metric]) for metric in METRICS)]
        for name, key in scores.items()
        if result[key]
    ]
    levels = [[label, *(f"{n:,}" for n in counts)] for label, counts in result["levels"].items()]
    sections: list[Section] = [
        ("Data", [f"{counted(result['rows'], noun)}, {result['attack_rows']:,} labelled attack"]),
        ("Levels", aligned([["", *(f"{n} {name}" for n, name in enumerate(NAMES))], *levels])),
        ("Metrics", aligned([["", *METRICS.values()], *table])),
    ]
    if noun == "frame":
        sections.append(("False alarms", [_rate(result["false_incidents"])]))
    return _joined(sections + (_attack_sections(result, noun) if result["evasion"] else []))


def _attack_sections(result: dict[str, Any], noun: str) -> list[Section]:
    alerts, curve = result["alerts"], result["curve"]
    recall = [["epsilon" if noun == "flow" else "per byte", *(f"{p['budget']:g}" for p in curve)]]
    recall += [[key, *(_figure(p[key]) for p in curve)] for key in ("plain", "hardened", "proved")]
    managed = [
        f"filtering {_figure(alerts['filtering_accuracy'])} and prioritisation "
        f"{_figure(alerts['prioritisation_accuracy'])} accurate, with the plain ensemble attacked",
        f"{counted(alerts['false_alarms_before'], f'clean {noun}')} flagged by the ensemble, "
        f"{alerts['false_alarms_after']:,} at level 1 or 2",
    ]
    return [
        ("Budget", [result["budget_text"]]),
        ("Certificate", certificate_lines(result["certificate"], noun)),
        ("Attack", _evasion_lines(result["evasion"], noun)),
        ("Alerts", managed),
        ("Recall", aligned(recall)),
    ]


def _evasion_lines(counts: dict[str, int], noun: str) -> list[str]:
    caught = counts["caught"]
    lines = [f"{caught:,} of {counted(counts['attacks'], f'attack {noun}')} caught unchanged"]
    if caught:
        lines += [
            f"{_of(counts['evaded'], caught)} of those evaded, {counts['demoted']:,} to level 3",
            f"{_of(counts['proved'], caught)} proved impossible to evade",
            f"{_of(counts['open'], caught)} neither evaded nor proved",
        ]
    if counts["exposed"]:
        lines.append(f"{counts['exposed']:,} missed unchanged, and caught after the rewriting")
    return lines


def _of(part: int, whole: int) -> str:
    """A share that reads 0% or 100% only if it is."""
    percent = 100 * part / whole
    return f"{part:,} ({min(max(percent, 0.1), 99.9) if 0 < part < whole else percent:.1f}%)"


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{min(max(value, 0.0001), 0.9999) if 0 < value < 1 else value:.4f}"


def _rate(rate: dict[str, Any] | None) -> str:
    if rate is None:
        return "Without timestamps, no rate per hour can be given."
    minor = rate["count"] - rate["urgent"]
    return (
        f"{counted(rate['count'], 'incident')}{f' ({minor:,} at level 3)' * bool(minor)} "
        f"in {rate['seconds'] / 60:,.2f} minutes: "
        f"{rate['per_hour']:,.1f} an hour, and under "
        f"{math.ceil(10 * rate['bound_per_hour']) / 10:,.1f} with 95% confidence"
    )


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines: names to the left, and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _joined(sections: list[Section]) -> str:
    return labelled([(label, line) for label, lines in sections for line in lines])
