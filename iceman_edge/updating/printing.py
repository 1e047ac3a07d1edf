"""What an update did, in words."""

from collections.abc import Sequence
from typing import Any

from iceman_edge.alerts.wording import counted
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.difference import Change, format_differences
from iceman_edge.detector.summary import certificate_lines
from iceman_edge.errors import printable
from iceman_edge.profile.merging import learns_signals
from iceman_edge.updating.pipeline import Learned

_MOST_INCIDENTS, _MOST_CHANGES = 5, 40


def described(
    old: Detector, new: Detector, learned: Sequence[Learned], changes: list[Change]
) -> dict[str, Any]:
    return {
        "old": old.hash,
        "new": new.hash,
        "captures": [
            {
                "file": one.name,
                "frames": one.frames,
                "learned": one.learned,
                "urgent_before": len(one.before),
                "still_urgent": [incident.as_dict() for incident in one.after],
            }
            for one in learned
        ],
        "changes": [change._asdict() for change in changes],
        "certificate": new.report.get("certificate") if learned else None,
        "guarantee": new.report.get("guarantee"),
    }


def format_update(
    old: Detector, new: Detector, learned: Sequence[Learned], changes: list[Change]
) -> str:
    lines = [line for one in learned for line in _capture_lines(one)]
    before, after = old.features.profile, new.features.profile
    assert before
    assert after
    if learned and not learns_signals(before):
        lines.append("Signals: none were learned, since the detector keeps no sample; train again.")
    if not learned and before.policy != after.policy:
        lines.append("Certificate: not renewed, since attacks are made up on a capture; give one.")
    elif learned and (counts := new.report.get("certificate")):
        lines.append(f"Certificate: {'; '.join(certificate_lines(counts, 'frame'))}")
    lines.append(f"Detector: {new.hash[:16]}")
    return "\n".join([format_differences(changes, _MOST_CHANGES), "", *map(printable, lines)])


def _capture_lines(one: Learned) -> list[str]:
    share = f"{one.learned:,} of " * (one.learned < one.frames) + counted(one.frames, "frame")
    lines = [
        f"{one.name}: learned {share}; {counted(len(one.before), 'urgent incident')} before, "
        f"{len(one.after) or 'none'} now"
    ]
    lines += [f"  Still urgent: {incident.reason}" for incident in one.after[:_MOST_INCIDENTS]]
    more = len(one.after) - _MOST_INCIDENTS
    return lines + [f"  And {more:,} more, which `iceman scan` lists."] * (more > 0)
