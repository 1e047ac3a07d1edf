"""The results of a scan in words, and as JSON."""

from collections.abc import Sequence
from typing import Any

from iceman_edge.alerts.incidents import Incident
from iceman_edge.alerts.wording import counted
from iceman_edge.errors import printable
from iceman_edge.frames import SECOND
from iceman_edge.levels import NAMES, RECOMMENDATIONS
from iceman_edge.scanning.scan import Result


def incident_line(number: int, incident: Incident, timed: bool, closed: bool = True) -> str:
    when = f"{incident.start / SECOND:.6f}" if timed else f"frame {incident.position}"
    extent = []
    if closed and incident.kind == "frames":
        extent.append(counted(incident.count, "frame") + " of several IDs" * incident.several_ids)
    if closed and incident.end > incident.start:
        extent.append(f"{(incident.end - incident.start) / SECOND:,.3f} s")
    tail = f" [{' in '.join(extent)}]" if extent else ""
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
    return lines + [f"  Note: {printable(note)}." for note in result.notes]


def document(detector_hash: str, results: Sequence[Result]) -> dict[str, Any]:
    return {
        "detector": detector_hash,
        "frames": sum(result.frames for result in results),
        "levels": [sum(int(r.levels[level]) for r in results) for level in range(len(NAMES))],
        "captures": [result.as_dict() for result in results],
        "incidents": [
            {"file": result.file, "number": number, **incident.as_dict()}
            for result in results
            for number, incident in enumerate(result.incidents, 1)
        ],
    }
