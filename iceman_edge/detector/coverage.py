"""Which checks watch each message of a profile, and on how much evidence."""

from typing import Any

import numpy as np

from iceman_edge.checks.registry import CHECKS
from iceman_edge.errors import printable
from iceman_edge.frames import SECOND
from iceman_edge.policy.wording import protocols_of, with_protocols
from iceman_edge.profile.profile import Profile

LEAST_FRAMES, LEAST_SECONDS = 20, 3

_NOT_RECORDED = "the detector's file is too old to say; train again"
_MOST_NAME = 36


def coverage(profile: Profile) -> list[dict[str, Any]]:
    """An entry for each message."""
    messages = profile.tables.messages
    counted, reasons = bool(messages["frames"].any()), {}
    for check in CHECKS:
        if check.why_off:
            reasons[check.name] = check.why_off(profile.tables).tolist()
        elif check.features:
            reasons[check.name] = [""] * len(messages)
    reasons = with_protocols(profile.tables, reasons)
    lasted = messages["frames"].astype(np.int64) * messages["period"]
    brief = (messages["cyclic"] > 0) & (lasted < LEAST_SECONDS * SECOND)
    doubtful = counted & ((messages["frames"] < LEAST_FRAMES) | brief)
    doubtful &= protocols_of(profile.tables) == ""
    return [
        {
            "frames": int(frames) if counted else None,
            "little_evidence": bool(doubtful[at]),
            "checks_on": [name for name, why in reasons.items() if not why[at]],
            "checks_off": {
                name: why[at] if counted else _NOT_RECORDED
                for name, why in reasons.items()
                if why[at]
            },
        }
        for at, frames in enumerate(messages["frames"])
    ]


def format_coverage(messages: list[dict[str, Any]]) -> str:
    """A line for each message of a summary. What all of them share is said once."""
    names = [
        c.name for c in CHECKS if c.name in messages[0]["checks_on"] + [*messages[0]["checks_off"]]
    ]
    reasons = {name: [m["checks_off"].get(name, "") for m in messages] for name in names}
    shared = {name: why[0] for name, why in reasons.items() if len(set(why)) == 1}
    columns = [name for name in names if name not in shared]
    notes = dict.fromkeys(why for name in columns for why in reasons[name] if why)
    marks = {"": "on", **{why: f"({number})" for number, why in enumerate(notes, 1)}}
    several = len({message["channel"] for message in messages}) > 1
    rows = [["Message", "Frames", "Period", *columns]]
    for at, message in enumerate(messages):
        subject = printable(f"{message['channel']} " * several + message["message"][:_MOST_NAME])
        frames = "" if message["frames"] is None else f"{message['frames']:,}"
        period = f"{message['period_ms']:,.0f} ms" if message["period_ms"] else "-"
        cells = [marks[reasons[name][at]] for name in columns]
        rows.append([subject, "*" * message["little_evidence"] + frames, period, *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for first, *cells in rows
    ]
    lines += ["", *(f"{marks[why]} Off: {why}" for why in notes)]
    if any(message["little_evidence"] for message in messages):
        lines.append("*   Trusted on little evidence")
    for why in dict.fromkeys(shared.values()):
        checks = ", ".join(name for name in shared if shared[name] == why)
        lines.append(f"Off for all: {checks} ({why})" if why else f"On for all: {checks}")
    return "\n".join(lines)
