"""Explanations for a terminal."""

import shlex
from collections.abc import Sequence
from textwrap import wrap
from typing import Any

from iceman_edge.alerts.incidents import FRAMES, SILENCE
from iceman_edge.alerts.wording import bracketed, counted
from iceman_edge.detector.summary import noun_of
from iceman_edge.errors import printable
from iceman_edge.levels import BENIGN
from iceman_edge.reports import charts, signal_drawing
from iceman_edge.reports.charts import Chart, Table

_BAR_WIDTH = 20
_TEXT_WIDTH = 96


def format_explanation(
    result: dict[str, Any], detector: str = "DETECTOR", options: Sequence[str] = ()
) -> str:
    """From `explanation.explain`. The detector's file and `options` go into suggested commands."""
    notes = [line for note in result["notes"] for line in (*_wrapped(f"Note: {note}."), "")]
    if "case" in result:
        lines = chart_lines(charts.case_chart(result["case"]))
    elif "incident" in result:
        advice = _advice(result, detector, options) if result["remedy"] else []
        lines = chart_lines(charts.incident_chart(result["incident"]), advice)
    else:
        lines = _whole(result)
    return "\n".join(notes + lines)


def _whole(result: dict[str, Any]) -> list[str]:
    noun, levels = noun_of(result), result["levels"]
    lines = [
        f"{printable(result['file'])}: {counted(sum(levels), noun)}, {sum(levels[1:]):,} flagged"
    ]
    if incidents := result["incidents"]:
        total = result["incident_count"]
        which = "Incidents"
        if len(incidents) < total:
            which = f"{total:,} incidents: the largest, with repeats on one line"
        caption = f"{which}. --incident N explains one, and says what clears it if it was fine."
        rows = [
            [str(i["number"]), str(i["level"]), i["reason"] + bracketed(i["remarks"])]
            for i in incidents
        ]
        lines += ["", *_table_lines(Table(caption, ["incident", "level", "reason"], rows))]
    overall = charts.overall_chart(result["overall"], result["background"], noun)
    return [*lines, "", *chart_lines(overall)]


def _advice(result: dict[str, Any], detector: str, options: Sequence[str]) -> list[str]:
    """What to do about an incident whose traffic was fine."""
    remedy = result["remedy"]
    if result["incident"]["kind"] not in (FRAMES, SILENCE):
        return _wrapped("No policy or training allows this. Check the wiring and the bit rate.")
    if result["features"] != "bus":
        return _wrapped("If this traffic was fine, train again with it among the captures.")
    old, capture = shlex.quote(detector), "CAPTURE" if result["file"] == "-" else result["file"]
    update = f"  iceman update {old} {shlex.join([capture, *options])} -o new.iceman"
    lines = []
    if not remedy["policy"] or remedy["blinds"]:
        lines += ["If this traffic was fine, and the rest of the capture too, teach it:", update]
    if remedy["policy"]:
        effect = (
            "allows it" if remedy["level"] == BENIGN else f"lowers it to level {remedy['level']}"
        )
        opening = f"If this traffic was fine, this policy {effect}:"
        if remedy["floods"]:
            opening = "That is the rate of a flood. Allow it only if your ECU sends so fast:"
        if remedy["blinds"]:
            opening = "If it keeps coming back, this policy hides it, and attacks of its kind too:"
        lines += [opening, "", *(f"  {line}" for line in remedy["policy"].split("\n")), ""]
        lines.append("Save that as policy.toml, and run:")
        lines.append(f"  iceman update {old} --policy policy.toml -o new.iceman")
    if remedy["workshop"]:
        lines.append("If a workshop was at work, `scan --workshop` records this at level 3.")
    return list(map(printable, lines))


def chart_lines(chart: Chart, advice: Sequence[str] = ()) -> list[str]:
    """Plain words come first, and figures last."""
    level = "" if chart.level is None else f" ({charts.level_text(chart.level)})"
    plot = signal_drawing.text_lines(chart.plot) if chart.plot else []
    parts = [
        [printable(chart.title + level), *(line for text in chart.lead for line in _wrapped(text))],
        [f"  {printable(line)}" for line in plot],
        advice,
        *map(_table_lines, chart.tables),
        _wrapped(chart.note) + _bar_lines(chart),
    ]
    return [line for part in parts if part for line in ("", *part)][1:]


def _bar_lines(chart: Chart) -> list[str]:
    if not (bars := chart.shown()):
        return ["No feature moves the score from the background's."] * bool(chart.bars)
    longest, signed = max(abs(bar.value) for bar in bars), chart.level is not None
    figures = [charts.number(bar.value, signed) for bar in bars]
    return _aligned(
        [
            [
                bar.name,
                figure.rjust(max(map(len, figures))),
                "-#"[bar.value > 0] * round(_BAR_WIDTH * abs(bar.value) / longest),
                bar.detail,
            ]
            for bar, figure in zip(bars, figures, strict=True)
        ]
    )


def _wrapped(text: str) -> list[str]:
    return wrap(printable(text), _TEXT_WIDTH, break_on_hyphens=False)


def _table_lines(table: Table) -> list[str]:
    rows = [list(row) for row in (table.head, *table.rows)]
    return [*_wrapped(table.caption), *_aligned(rows)]


def _aligned(rows: list[list[str]]) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
