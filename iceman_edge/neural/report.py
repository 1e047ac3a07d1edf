"""The HTML pages of `scan`, `evaluate` and `explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from iceman_edge.alerts.wording import counted
from iceman_edge.evaluation.report import MOST_TIMELINES
from iceman_edge.files import StrPath
from iceman_edge.levels import NAMES
from iceman_edge.neural import printing
from iceman_edge.neural.detector import NeuralDetector
from iceman_edge.neural.printing import Findings
from iceman_edge.neural.storage import fingerprint
from iceman_edge.reports.page import Curve, Page, write_page
from iceman_edge.reports.timeline import Timeline, TimelineBuilder
from iceman_edge.scanning.scan import Result


def write_scan(
    path: StrPath, detector: NeuralDetector, scans: Sequence[tuple[Result, np.ndarray]]
) -> None:
    timelines: list[Timeline] = []
    warnings = []
    for result, levels in scans:
        warnings += [f"{result.file}: {note}." for note in result.notes]
        if result.error:
            warnings.append(f"NOT scanned: {result.error}")
        elif len(timelines) < MOST_TIMELINES:
            builder = TimelineBuilder()
            builder.add_rows(levels)
            timelines.append(builder.finish(result.file))
    files = [result.file for result, _ in scans]
    counts = np.sum([result.levels for result, _ in scans], axis=0).tolist()
    complete = all(result.complete for result, _ in scans)
    sections = {"timelines": timelines, "warnings": warnings, "complete": complete}
    _write(path, "Scan", detector, files, counts, **sections)


def write_evaluation(
    path: StrPath, detector: NeuralDetector, files: Sequence[str], found: Findings
) -> None:
    sections: dict[str, Any] = {"tables": printing.evaluation_tables(found)}
    if found["attacks"]:
        sections["curves"] = _curves(found)
    if "one_evasion" in found:
        values = found["evasions_explained"]
        sections["overall"] = [
            printing.overall_chart("What moves the guard", values, "rounded evasions")
        ]
        sections["cases"] = [printing.row_chart("One evasion", found["one_evasion"], "guard")]
    _write(path, "Evaluation", detector, files, found["levels"], **sections)


def write_explanation(
    path: StrPath,
    detector: NeuralDetector,
    files: Sequence[str],
    levels: np.ndarray,
    found: Findings,
) -> None:
    charts = {"cases" if "row" in found else "overall": printing.explanation_charts(found)}
    counts = np.bincount(levels, minlength=len(NAMES)).tolist()
    _write(path, "Explanation", detector, files, counts, **charts)


def _curves(found: Findings) -> list[Curve]:
    points = found["informed_attacker"]
    informed = Curve(
        "Recall against budget",
        "Attacks caught, if an attacker who knows both networks may move each input by this share"
        " of its range. This is a search and no proof: a better attacker may lower it.",
        [f"{point['budget']:g}" for point in points],
        {"both stages": [point["recall"] for point in points]},
    )
    return [
        informed,
        *(
            Curve(
                f"Classifier under {method}",
                "Accuracy when this many features are attacked, from either end of the ranking.",
                [str(count) for count in range(len(ends["most important"]))],
                ends,
            )
            for method, ends in found["accuracy_by_features"].items()
        ),
    ]


def _write(
    path: StrPath,
    title: str,
    detector: NeuralDetector,
    files: Sequence[str],
    levels: Sequence[int],
    **sections: Any,
) -> None:
    subject = Path(files[0]).name if len(files) == 1 else counted(len(files), "file")
    facts = [
        ("Detector", fingerprint(detector)[:16]),
        ("Model", f"neural, {detector.recipe} recipe"),
    ]
    page = Page(title, subject, "flow", levels, facts, file_count=len(files), **sections)
    write_page(path, page)
