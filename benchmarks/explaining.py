"""SHAP values beside the shap library, and what the HTML report adds to a scan.

Both explain the same 500 attack frames of the Spark captures against 100 clean ones, on one thread,
with the reference forest. The first row has only distinct frames, so nothing is gained by
computing a repeated frame once. The library's time leaves out the making of its explainer.

The report is of ten million frames and the default detector: one simulated minute with a flood in
it, over and over. Payloads jump at each seam, which adds incidents.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import shap

import iceman_edge
from benchmarks.common import Row, arguments, best_seconds, show
from benchmarks.reference import reference_ensemble, reference_forest, spark_rows
from iceman_edge.evaluation.report import report_page
from iceman_edge.evaluation.shapley import shap_values
from iceman_edge.evaluation.survey import BACKGROUND_ROWS, EXPLAINED_ROWS, Collector
from iceman_edge.frames import SECOND, Frames
from iceman_edge.reports.page import render
from iceman_edge.simulation import vehicle

_FRAMES = 10_000_000


def measure_shap() -> list[Row]:
    (rows, attack), random = spark_rows(), np.random.default_rng(0)
    ensemble, forest = reference_ensemble(), reference_forest()
    table: list[Row] = []
    for name, pool in (("distinct", partial(np.unique, axis=0)), ("as they come", np.asarray)):
        explained = random.choice(pool(rows[attack]), EXPLAINED_ROWS, replace=False)
        background = random.choice(pool(rows[~attack]), BACKGROUND_ROWS, replace=False)
        library = shap.TreeExplainer(forest, background, feature_perturbation="interventional")
        ours = best_seconds(partial(shap_values, ensemble, explained, background), 3)
        theirs = best_seconds(partial(library.shap_values, explained, check_additivity=False), 3)
        table.append({"frames": name, "seconds": ours, "shap": theirs, "times shap": theirs / ours})
    return table


def _minutes() -> Iterator[Frames]:
    drive = vehicle.simulate(60, seed=1)
    flood = drive.time[0] + 30 * SECOND + 500 * np.arange(2000)
    drive = vehicle.inject(drive, 0, flood, np.zeros(8))
    for minute, start in enumerate(range(0, _FRAMES, len(drive))):
        yield replace(drive, time=drive.time + 60 * SECOND * minute)[: _FRAMES - start]


def measure_report() -> list[Row]:
    detector = iceman_edge.train(vehicle.simulate(120), dbc=vehicle.DBC)
    warm, first = Collector(detector, "warm"), next(_minutes())
    warm.add(first, detector.monitor().process(first))
    render(report_page(detector, [warm.finish()]))

    collector, monitor, scoring, surveying = (
        Collector(detector, "drive"),
        detector.monitor(),
        0.0,
        0.0,
    )
    for frames in _minutes():
        start = time.perf_counter()
        update = monitor.process(frames)
        scored = time.perf_counter()
        collector.add(frames, update)
        scoring, surveying = scoring + scored - start, surveying + time.perf_counter() - scored
    start, survey = time.perf_counter(), collector.finish(monitor.finish())
    size = len(render(report_page(detector, [survey])).encode())
    return [
        {
            "frames": sum(survey.levels),
            "incidents": survey.incidents,
            "scoring, s": scoring,
            "survey, s": surveying,
            "page, s": time.perf_counter() - start,
            "page, bytes": size,
        }
    ]


def measure() -> list[Row]:
    return measure_shap() + measure_report()


if __name__ == "__main__":
    as_json = arguments(__doc__).parse_args().json
    show(measure(), as_json)
