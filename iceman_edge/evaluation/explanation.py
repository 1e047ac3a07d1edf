"""Why a detector flagged what it did, as JSON: over captures, or for one frame or incident."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from iceman_edge.alerts.wording import counted, extent_of, remarks_on
from iceman_edge.captures import read_batches
from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.captures.rereading import rereadable
from iceman_edge.dbc.database import Database, read_dbc
from iceman_edge.detector.detector import Detector
from iceman_edge.errors import InputError
from iceman_edge.evaluation.cases import Case
from iceman_edge.evaluation.census import Census
from iceman_edge.evaluation.naming import Namer
from iceman_edge.evaluation.remedy import Scene, remedy
from iceman_edge.evaluation.shapley import shap_values
from iceman_edge.evaluation.survey import Collector, Finding, Sample, Survey, representative
from iceman_edge.files import StrPath
from iceman_edge.frames import Frames
from iceman_edge.levels import EVASION, LIKELY_FALSE_ALARM, RECOMMENDATIONS
from iceman_edge.regions.table import Regions

_INCIDENTS_LISTED = 10


class Explainer:
    """The background is a sample of the surveys' benign rows, or if there is none, of the rest."""

    def __init__(
        self, detector: Detector, surveys: Sequence[Survey], database: Database | None = None
    ) -> None:
        self._grader, self._names = detector.grader, detector.features.names
        self._features = detector.features
        self._namer = Namer(detector.features, database)
        self._benign = Sample.merged([survey.benign for survey in surveys])
        self._flagged = Sample.merged([survey.flagged for survey in surveys])
        typical = self._benign if len(self._benign.rows) else self._flagged
        self._background = typical.rows[: self._benign.size]

    def background(self) -> dict[str, Any]:
        of = "benign" if len(self._benign.rows) else "flagged"
        return {"rows": len(self._background), "of": of}

    def overall(self) -> dict[str, Any]:
        """Mean SHAP values over a sample of the flagged rows, or if there is none, of the rest."""
        of, sample = (
            ("flagged", self._flagged) if len(self._flagged.rows) else ("benign", self._benign)
        )
        values, base = shap_values(self._grader.ensemble, sample.rows, self._background)
        sizes = np.abs(values).mean(axis=0)
        features = [
            {
                "name": self._names[at],
                "mean_abs_shap": float(sizes[at]),
                "mean_shap": float(values[:, at].mean()),
                "detail": self._features.meaning(at),
            }
            for at in np.argsort(-sizes, kind="stable").tolist()
        ]
        return {"rows": len(values), "of": of, "base": base, "features": features}

    def case(self, case: Case) -> dict[str, Any]:
        """`base` and the features' `shap` add up to `score`, which is an attack above zero."""
        ensemble = self._grader.ensemble
        (values,), base = shap_values(ensemble, case.row[None], self._background)
        features = [
            {
                "name": self._names[at],
                "value": self._namer.value(at, int(case.row[at]), case),
                "shap": float(values[at]),
                "detail": self._namer.detail(at, case),
            }
            for at in np.argsort(-np.abs(values), kind="stable").tolist()
        ]
        kinds = {EVASION: self._grader.evasions, LIKELY_FALSE_ALARM: self._grader.false_alarms}
        frame = self._namer.frame(case.data, case.past) if isinstance(case.data, Frames) else None
        return {
            "position": case.position,
            "level": case.level,
            "recommendation": RECOMMENDATIONS[case.level],
            "reason": self._namer.reason(case),
            "frame": frame,
            "signal": case.past.plot if case.past else None,
            "score": int(ensemble.margin(case.row[None])[0]),
            "base": base,
            "features": features,
            "region": self._region(kinds[case.level], case) if case.level in kinds else None,
        }

    def finding(self, finding: Finding) -> dict[str, Any]:
        """An incident, with the `case` of its first frame. A silence has none."""
        case = finding.case and self.case(finding.case)
        incident, timed = finding.incident, finding.incident.end != 0
        remarks = [extent_of(incident), *remarks_on(incident, finding.recurrence, timed)]
        said = {"remarks": list(filter(None, remarks)), "case": case}
        return {"number": finding.number, **incident.as_dict(), **said}

    def _region(self, regions: Regions, case: Case) -> dict[str, Any]:
        """Of the boxes that hold the row, the one whose known row differs least."""
        holding = np.flatnonzero(((regions.low <= case.row) & (case.row <= regions.high)).all(1))
        if not len(holding):
            return self._scored_region(regions, case)
        apart = np.abs(regions.origin[holding].astype(np.int64) - case.row)
        box = int(holding[np.lexsort((apart.sum(axis=1), (apart > 0).sum(axis=1)))[0]])
        columns = (case.row, regions.low[box], regions.high[box], regions.origin[box])
        features = [
            {
                "name": self._names[at],
                "value": self._namer.value(at, value, case),
                "span": self._namer.span(at, low, high, case),
                "known": self._namer.value(at, known, case),
            }
            for at, (value, low, high, known) in enumerate(np.transpose(columns).tolist())
        ]
        support = int(regions.support[box])
        return {"kind": "box", "number": box + 1, "known_rows": support, "features": features}

    def _scored_region(self, regions: Regions, case: Case) -> dict[str, Any]:
        """The paper's intervals pool all known rows, so no one of them can be named."""
        feature, low, high = regions.intervals.T
        hit = (low <= case.row[feature]) & (case.row[feature] <= high)
        features = [
            {
                "name": self._names[at],
                "value": self._namer.value(at, int(case.row[at]), case),
                "span": self._namer.span(at, start, end, case),
                "weight": int(regions.weights[at]),
            }
            for at, start, end in regions.intervals[hit & (regions.weights[feature] > 0)].tolist()
        ]
        score = int(regions.weights[feature[hit]].sum())
        return {
            "kind": "intervals",
            "score": score,
            "threshold": regions.threshold,
            "features": features,
        }


def explain(
    detector: Detector,
    path: StrPath,
    *,
    frame: int | None = None,
    incident: int | None = None,
    dbc: StrPath | None = None,
    options: ReadOptions = DEFAULTS,
    channel_map: Mapping[str, str] | None = None,
    workshop: bool = False,
) -> dict[str, Any]:
    """Explain a whole file, or the frame, flow or incident with a number from 1."""
    features, noun = detector.features, detector.features.noun
    if noun == "flow" and (incident is not None or dbc):
        raise InputError("flow tables have no incidents and no DBC; choose a row with --frame")
    if any(number is not None and number < 1 for number in (frame, incident)):
        raise InputError("frames and incidents are numbered from 1")
    database = read_dbc(dbc) if dbc else None
    if workshop:
        detector.require_workshop_mode()
    collector = Collector(
        detector,
        str(path),
        channel_map,
        position=frame or 0,
        incident=incident or 0,
        workshop=workshop,
    )
    explained = partial(_explained, detector, collector, database, frame, incident)
    if noun == "flow":
        table = features.read(path, options)
        collector.add_flows(table, detector.score(table))
        return explained(collector.finish())
    once = nullcontext(partial(read_batches, path, options))
    with rereadable(path, options) if incident else once as batches:
        monitor, census = detector.monitor(channel_map), Census(features.profile, channel_map)
        monitor.workshop(workshop)
        for batch in batches():
            collector.add(batch, monitor.process(batch))
            census.add(batch)
        survey = collector.finish(monitor.finish())
        survey.notes = census.notes()
        result = explained(survey)
        if found := collector.wanted_finding:
            scene = Scene(detector, found.incident, batches, channel_map, workshop)
            # Nothing is to be allowed or learned from what may be another bus.
            result["remedy"] = None if survey.notes else remedy(scene)
    return result


def _explained(
    detector: Detector,
    collector: Collector,
    database: Database | None,
    frame: int | None,
    incident: int | None,
    survey: Survey,
) -> dict[str, Any]:
    explainer, path, noun = (
        Explainer(detector, [survey], database),
        survey.name,
        detector.features.noun,
    )
    if not (background := explainer.background())["rows"]:
        raise InputError(f"{path}: no {noun} was scored")
    result = {
        "detector": detector.hash,
        "file": path,
        "features": detector.features.kind,
        "levels": survey.levels,
        "background": background,
        "notes": survey.notes,
    }
    if frame:
        if frame > sum(survey.levels):
            raise InputError(f"{path}: has {counted(sum(survey.levels), noun)}, not {frame:,}")
        if not collector.wanted_case:
            raise InputError(f"{path}: frame {frame:,} is on a channel that --map skips")
        return result | {"case": explainer.case(collector.wanted_case)}
    if incident:
        if not collector.wanted_finding:
            raise InputError(
                f"{path}: has {counted(survey.incidents, 'incident')}, not {incident:,}"
            )
        return result | {"incident": explainer.finding(collector.wanted_finding)}
    listed = sorted(representative(survey.findings, _INCIDENTS_LISTED))
    return result | {
        "overall": explainer.overall(),
        "incident_count": survey.incidents,
        "incidents": [explainer.finding(finding) for finding in listed],
    }
