"""Findings in words and tables, for the terminal and for the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from iceman_edge.alerts.wording import counted
from iceman_edge.errors import printable
from iceman_edge.evaluation.explanation_text import chart_lines
from iceman_edge.evaluation.text import aligned
from iceman_edge.reports.charts import Bar, Chart, Table, chief_causes, number

Findings = Mapping[str, Any]

_STAGES = {"classifier": "an attack", "guard": "an evasion"}
_RATES = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "fpr": "false positives",
}


def summary(found: Findings) -> str:
    return _lines(
        f"Neural detector {found['detector'][:16]}, {found['recipe']} recipe",
        f"  Reads {counted(found['columns'], 'column')}. Classes: {', '.join(found['classes'])}",
        f"  Classifier: {found['classifier_parameters']:,} parameters."
        f" Guard: {found['guard_parameters']:,}.",
        f"  Most important: {', '.join(found['features'][:5])}",
    )


def evaluation_tables(found: Findings) -> list[Table]:
    stages = {"classifier": found["classifier"], "both stages": found["both_stages"]}
    rows = [[name, *_rates(figures)] for name, figures in stages.items()]
    tables = [Table("The flows as they are", ["", *_RATES.values()], rows)]
    if found["attacks"]:
        tests = {"as made": found["evasions"], "rounded": found["rounded_evasions"]}
        tables.append(
            Table(
                "The guard, on attacks rewritten to get past the classifier",
                ["", "attempts", "got past", *_RATES.values()],
                [
                    [name, f"{test['attempts']:,}", f"{test['evasions']:,}", *_rates(test)]
                    for name, test in tests.items()
                ],
            )
        )
    return tables


def evaluation(found: Findings) -> str:
    tables = evaluation_tables(found)
    if points := found.get("informed_attacker"):
        budgets = ["budget", *(f"{point['budget']:g}" for point in points)]
        recall = ["recall", *(f"{point['recall']:.2%}" for point in points)]
        tables.append(Table("Both stages, against an attacker who knows them", budgets, [recall]))
    lines = [f"{counted(found['flows'], 'flow')}, {found['attacks']:,} labelled attack"]
    for table in tables:
        lines += ["", table.caption, *_indented([table.head, *table.rows])]
    return _lines(*lines)


def overall_chart(title: str, values: Mapping[str, float], over: str) -> Chart:
    note = f"Mean absolute SHAP value over a sample of {over}, against benign training flows."
    return Chart(title, note, [Bar(name, value) for name, value in values.items()])


def row_chart(title: str, found: Findings, stage: str) -> Chart:
    values, base, cells = found[stage], found["base"][stage], found["cells"]
    note = (
        f"Its columns move the {stage}'s score from the background's {number(base, True)} to"
        f" {number(base + sum(values.values()), True)}; above 0 is {_STAGES[stage]}."
    )
    if found["guard"] is None:
        note += f" Class: {found['class']}."
    bars = [
        Bar(f"{name} = {_cell(cells[name])}" if name in cells else name, value)
        for name, value in values.items()
    ]
    lead = [f"The {stage} passes it."]
    if base + sum(values.values()) > 0:
        lead = chief_causes(f"The {stage} calls it {_STAGES[stage]}, above all for", bars)
    return Chart(title, note, bars, found["level"], lead=lead)


def explanation_charts(found: Findings) -> list[Chart]:
    stages = [stage for stage in _STAGES if found[stage]]
    if "row" in found:
        return [row_chart(f"Flow {found['row']:,}, {stage}", found, stage) for stage in stages]
    return [
        overall_chart(f"What moves the {stage}", found[stage], "the flows that reach it")
        for stage in stages
    ]


def explanation(found: Findings) -> str:
    return "\n\n".join(_lines(*chart_lines(chart)) for chart in explanation_charts(found))


def _cell(cell: str | float) -> str:
    return cell if isinstance(cell, str) else f"{cell:.10g}"


def _rates(figures: Findings) -> list[str]:
    return ["-" if figures[key] is None else f"{figures[key]:.2%}" for key in _RATES]


def _indented(table: Sequence[Sequence[str]]) -> list[str]:
    return [f"  {line}" for line in aligned(table)]


def _lines(*lines: str) -> str:
    return "\n".join(map(printable, lines))
