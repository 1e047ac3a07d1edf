"""Explanations for a terminal."""

from textwrap import wrap
from typing import Any

from iceman_edge.alerts.wording import counted
from iceman_edge.errors import printable
from iceman_edge.reports import charts, signal_drawing
from iceman_edge.reports.charts import Chart, Table

_BAR_WIDTH = 20
_TEXT_WIDTH = 96


def format_explanation(result: dict[str, Any]) -> str:
    """From `explanation.explain`."""
    if "case" in result:
        return "\n".join(chart_lines(charts.case_chart(result["case"])))
    if "incident" in result:
        return "\n".join(chart_lines(charts.incident_chart(result["incident"])))
    noun, levels = "flow" if result["features"] == "flow" else "frame", result["levels"]
    lines = [
        f"{printable(result['file'])}: {counted(sum(levels), noun)}, {sum(levels[1:]):,} flagged",
        "",
        *chart_lines(charts.overall_chart(result["overall"], result["background"], noun)),
    ]
    if incidents := result["incidents"]:
        total = result["incident_count"]
        which = "Incidents" if len(incidents) == total else f"The largest of {total:,} incidents"
        head = ["incident", "level", "frames", "main feature", "reason"]
        table = Table(f"{which}; see one with --incident.", head, list(map(_row, incidents)))
        lines += ["", *_table_lines(table)]
    return "\n".join(lines)


def chart_lines(chart: Chart) -> list[str]:
    level = "" if chart.level is None else f" ({charts.level_text(chart.level)})"
    lines = [printable(chart.title + level), *wrap(printable(chart.note), _TEXT_WIDTH)]
    if chart.plot:
        lines += ["", *(f"  {printable(line)}" for line in signal_drawing.text_lines(chart.plot))]
    if bars := chart.shown():
        longest, signed = max(abs(bar.value) for bar in bars), chart.level is not None
        figures = [charts.number(bar.value, signed) for bar in bars]
        rows = [
            [
                bar.name,
                figure.rjust(max(map(len, figures))),
                "-#"[bar.value > 0] * round(_BAR_WIDTH * abs(bar.value) / longest),
                bar.detail,
            ]
            for bar, figure in zip(bars, figures, strict=True)
        ]
        lines += ["", *_aligned(rows)]
    elif chart.bars:
        lines.append("No feature moves the score from the background's.")
    for table in chart.tables:
        lines += ["", *_table_lines(table)]
    return lines


def _row(incident: dict[str, Any]) -> list[str]:
    features = incident["case"]["features"] if incident["case"] else []
    main = max(features, key=lambda feature: feature["shap"], default=None)
    named = f"{main['name']} = {main['value']}" if main and main["shap"] > 0 else ""
    figures = (incident["number"], incident["level"], f"{incident['count']:,}")
    return [*map(str, figures), named, incident["reason"]]


def _table_lines(table: Table) -> list[str]:
    rows = [list(row) for row in (table.head, *table.rows)]
    return [*wrap(printable(table.caption), _TEXT_WIDTH), *_aligned(rows)]


def _aligned(rows: list[list[str]]) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
