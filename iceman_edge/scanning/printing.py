"""The results of a scan in words, and as JSON."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from iceman_edge.alerts.incidents import FRAMES, Incident
from iceman_edge.alerts.listing import Entry, Recurrence, listed, shared
from iceman_edge.alerts.wording import bracketed, counted, extent_of, remarks_on
from iceman_edge.errors import printable
from iceman_edge.frames import SECOND
from iceman_edge.levels import NAMES, RECOMMENDATIONS, is_urgent
from iceman_edge.scanning.scan import Result

_NOT_FRAMES = "An attack or a fault, investigate now"


def incident_lines(log: Sequence[Result]) -> list[str]:
    """The incidents of a file, or of the pieces of one log. One that recurs has one line."""
    timed = any(result.timed for result in log)
    return [
        incident_line(entry.number, entry.incident, timed, recurrence=entry.recurrence)
        for entry in _entries(log)
        if entry.repeats is None
    ]


def _entries(log: Sequence[Result]) -> list[Entry]:
    return listed([incident for result in log for incident in result.incidents])


def incident_line(
    number: int,
    incident: Incident,
    timed: bool,
    closed: bool = True,
    recurrence: Recurrence | None = None,
) -> str:
    when = f"{incident.start / SECOND:.6f}" if timed else f"frame {incident.position}"
    remarks = [extent_of(incident) if closed else "", *remarks_on(incident, recurrence, timed)]
    tail = bracketed(remarks)
    line = (
        f"{number:4}  level {incident.level}  {when}  {incident.channel}  {incident.reason}{tail}"
    )
    return printable(line)


def summary_lines(result: Result, noun: str) -> list[str]:
    """A file that was read only in part is never said to have no incident."""
    found = "" if noun == "flow" else f", {counted(len(result.incidents), 'incident')}"
    if not result.complete:
        skipped = f"; {counted(result.damaged, 'damaged record')} NOT scanned"
        found = found if result.incidents else ""
        found += skipped if result.ended else " before it stopped: the rest was NOT scanned"
    errors = f" and {counted(result.error_frames, 'error frame')}" if result.error_frames else ""
    lines = [f"{printable(result.file)}: {counted(result.frames, noun)}{errors}{found}"]
    for level in range(1, len(NAMES)):
        if result.levels[level]:
            count = counted(int(result.levels[level]), noun)
            lines.append(f"  level {level}: {count}. {RECOMMENDATIONS[level]}.")
        others = (i.kind for i in result.incidents if i.kind != FRAMES and i.level == level)
        if kinds := ", ".join(counted(count, kind) for kind, count in Counter(others).items()):
            advice = _NOT_FRAMES if is_urgent(level) else RECOMMENDATIONS[level]
            lines.append(f"  level {level}: {kinds}. {advice}.")
    return lines + [f"  Note: {printable(note)}." for note in result.notes]


def shared_lines(logs: Sequence[Sequence[Result]]) -> list[str]:
    """What comes in drive after drive has one cause, which is often a gap in training."""
    lines = [
        f"  {len(numbers):,} of {len(logs):,}  level {one.level}  {one.channel}  {one.reason}"
        + bracketed(remarks_on(one, None, False))
        for one, numbers in _shared(logs)
    ]
    return list(map(printable, ["In several files:"] * bool(lines) + lines))


def _shared(logs: Sequence[Sequence[Result]]) -> list[tuple[Incident, list[int]]]:
    return shared([[incident for result in log for incident in result.incidents] for log in logs])


def next_step(detector: str, results: Sequence[Result], options: Sequence[str]) -> list[str]:
    """The command that explains the first urgent incident, or else the first of any level."""
    found = [(result.file, entry) for result in results for entry in _entries([result])]
    if not found:
        return []
    file, entry = min(found, key=lambda pair: not is_urgent(pair[1].incident.level))
    words = ["iceman", "explain", detector, file, *options, "--incident", str(entry.number)]
    return [printable(f"Why, and what clears a false alarm: {shlex.join(words)}")]


def document(detector_hash: str, logs: Sequence[Sequence[Result]]) -> dict[str, Any]:
    results = [result for log in logs for result in log]
    files = {id(incident): result.file for result in results for incident in result.incidents}
    return {
        "detector": detector_hash,
        "frames": sum(result.frames for result in results),
        "levels": [sum(int(r.levels[level]) for r in results) for level in range(len(NAMES))],
        "captures": [result.as_dict() for result in results],
        "incidents": [
            {"file": files[id(incident)], "number": number, "repeats": repeats} | incident.as_dict()
            for log in logs
            for number, incident, _, repeats in _entries(log)
        ],
        "shared": [
            {"files": [logs[number][0].file for number in numbers]} | incident.as_dict()
            for incident, numbers in _shared(logs)
        ],
    }
