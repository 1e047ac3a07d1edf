"""Findings in words and tables, for the terminal and for the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from iceman_edge.alerts.wording import counted, printable
from iceman_edge.levels import RECOMMENDATIONS

Findings = Mapping[str, Any]
Table = list[list[str]]

STAGES = {"classifier": "Classifier", "guard": "Guard"}
TOP = 10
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


def headline(found: Findings) -> str:
    return f"{counted(found['flows'], 'flow')}, {found['attacks']:,} labelled as attacks"


def evaluation_tables(found: Findings) -> dict[str, Table]:
    """By title; the first row of each is its header."""
    tables = {
        "The table as it is": [
            ["", *_RATES.values()],
            ["classifier", *_rates(found["classifier"])],
            ["both stages", *_rates(found["both_stages"])],
        ]
    }
    if found["attacks"]:
        tests = {"as made": found["evasions"], "rounded": found["rounded_evasions"]}
        tables["The guard, on attacks rewritten to get past the classifier"] = [
            ["", "attempts", "got past", *_RATES.values()],
            *(
                [name, f"{test['attempts']:,}", f"{test['evasions']:,}", *_rates(test)]
                for name, test in tests.items()
            ),
        ]
        tables["Both stages, against an attacker who knows them"] = [
            ["budget", *(f"{point['budget']:g}" for point in found["informed_attacker"])],
            ["recall", *(f"{point['recall']:.2%}" for point in found["informed_attacker"])],
        ]
    return tables


def evaluation(found: Findings) -> str:
    lines = [headline(found)]
    for title, table in evaluation_tables(found).items():
        lines += ["", title, *_aligned(table)]
    return _lines(*lines)


def explanation_headline(found: Findings) -> str:
    if "row" not in found:
        return "Mean absolute SHAP value of each column"
    kind = f" ({found['class']})" if found["guard"] is None else ""
    return (
        f"Row {found['row']}: level {found['level']}{kind}. {RECOMMENDATIONS[found['level']]}."
        " SHAP values above zero raise the alarm."
    )


def leading(found: Findings, stage: str) -> dict[str, float]:
    """A stage's greatest SHAP values, named with the row's cell where there is one row."""
    cells = found.get("cells", {})
    return {
        f"{name} = {_cell(cells[name])}" if name in cells else name: value
        for name, value in list(found[stage].items())[:TOP]
    }


def explanation(found: Findings) -> str:
    lines, sign = [explanation_headline(found)], "+" if "row" in found else ""
    for stage, title in STAGES.items():
        if found[stage]:
            values = leading(found, stage).items()
            lines += ["", title, *(f"{value:{sign}10.3f}  {name}" for name, value in values)]
    return _lines(*lines)


def _cell(cell: str | float) -> str:
    return cell if isinstance(cell, str) else f"{cell:.10g}"


def _rates(figures: Findings) -> list[str]:
    return ["-" if figures[key] is None else f"{figures[key]:.2%}" for key in _RATES]


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in table
    ]


def _lines(*lines: str) -> str:
    return "\n".join(map(printable, lines))
