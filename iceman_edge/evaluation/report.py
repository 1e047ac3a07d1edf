"""The report on a detector's run over some captures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from iceman_edge.alerts.wording import counted, remarks_on
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.guarantee import CONDITIONS, describe_signals
from iceman_edge.evaluation.explanation import Explainer
from iceman_edge.evaluation.survey import INCIDENTS_KEPT, Finding, Survey, representative
from iceman_edge.files import StrPath
from iceman_edge.levels import is_urgent
from iceman_edge.reports import charts
from iceman_edge.reports.page import Page, write_page

MOST_FILES = 200
MOST_TIMELINES = 4
MOST_CASES = 4
_MOST_CHIEF = 6
_MOST_WARNINGS = 10


def write_report(
    path: StrPath,
    detector: Detector,
    surveys: Sequence[Survey],
    evaluation: Mapping[str, Any] | None = None,
    title: str | None = None,
) -> None:
    """`evaluation` is what `evaluate` returned for the same data."""
    write_page(path, report_page(detector, surveys, evaluation, title))


def report_page(
    detector: Detector,
    surveys: Sequence[Survey],
    evaluation: Mapping[str, Any] | None = None,
    title: str | None = None,
) -> Page:
    noun, profile = detector.features.noun, detector.features.profile
    several = len(surveys) > 1
    # Where not all files fit, those that need attention are shown.
    ranked = sorted(surveys, key=lambda s: (not s.error, -s.incidents, -sum(s.levels[1:])))
    listed = set(ranked[:MOST_FILES])
    drawn = set([survey for survey in ranked if sum(survey.levels)][:MOST_TIMELINES])
    homes = {id(finding): survey for survey in surveys for finding in survey.findings}
    findings = [finding for survey in surveys for finding in survey.findings]
    kept = set(map(id, representative(findings, INCIDENTS_KEPT)))
    urgent = [finding for finding in findings if is_urgent(finding.incident.level)]
    leading = findings if len(findings) <= _MOST_CHIEF else urgent or findings
    chief = set(map(id, representative(leading, _MOST_CHIEF)))

    def prefix(survey: Survey) -> str:
        return f"{survey.name}, " * several

    overall, cases = [], []
    explainer = Explainer(detector, surveys)
    if (background := explainer.background())["rows"]:
        overall = [charts.overall_chart(explainer.overall(), background, noun)]
        explained = set(map(id, representative([f for f in findings if f.case], MOST_CASES)))
        cases = [
            charts.incident_chart(explainer.finding(finding), prefix(homes[id(finding)]))
            for finding in findings
            if id(finding) in explained
        ]
        firsts = {case.level: (s, case) for s in reversed(surveys) for case in s.cases}
        cases += [
            charts.case_chart(explainer.case(case), prefix(survey))
            for _, (survey, case) in sorted(firsts.items())
        ]
    return Page(
        title=title or ("Evaluation report" if evaluation else "Scan report"),
        subject=counted(len(surveys), "file") if several else surveys[0].name,
        noun=noun,
        levels=[sum(counts) for counts in zip(*(s.levels for s in surveys), strict=True)],
        facts=_facts(detector),
        warnings=_warnings(surveys),
        files=[_file(survey) for survey in surveys if several and survey in listed],
        file_count=len(surveys),
        timelines=[replace(s.timeline, name=s.name) for s in surveys if s in drawn],
        evaluation=evaluation,
        overall=overall,
        cases=cases,
        incidents=[
            _incident(f, homes[id(f)]) | {"chief": id(f) in chief}
            for f in findings
            if id(f) in kept
        ],
        urgent_count=sum(survey.urgent for survey in surveys),
        complete=not any(survey.error for survey in surveys),
        incident_count=sum(survey.incidents for survey in surveys),
        signals=describe_signals(profile, detector.report) if profile else (),
        conditions=CONDITIONS,
    )


def _facts(detector: Detector) -> list[tuple[str, str]]:
    grader, kind = detector.grader, detector.features.kind
    model = f"{counted(len(grader.ensemble.roots), 'tree')} over {kind} features"
    return [
        ("Detector", detector.hash[:16]),
        ("Model", model),
        ("Hardened for", detector.budget.describe(kind)),
    ]


def _warnings(surveys: Sequence[Survey]) -> list[str]:
    lines = [f"{s.name} was NOT scanned to its end: {s.error}." for s in surveys if s.error]
    lines += [f"{survey.name}: {note}." for survey in surveys for note in survey.notes]
    if len(lines) > _MOST_WARNINGS:
        lines[_MOST_WARNINGS - 1 :] = [f"And {len(lines) - _MOST_WARNINGS + 1:,} more like these."]
    return lines


def _file(survey: Survey) -> dict[str, Any]:
    counts = {"levels": survey.levels, "incidents": survey.incidents}
    return {"name": survey.name, "complete": not survey.error, **counts}


def _incident(finding: Finding, survey: Survey) -> dict[str, Any]:
    where = {"file": survey.name, "number": finding.number, "timed": survey.timeline.timed}
    incident, recurrence = finding.incident, finding.recurrence
    remarks = remarks_on(incident, recurrence, survey.timeline.timed)
    totals = {"times": recurrence.times if recurrence else 1, "remarks": remarks}
    return incident.as_dict() | where | totals
