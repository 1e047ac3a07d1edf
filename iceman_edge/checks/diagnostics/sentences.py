"""What a diagnostic frame does, in words."""

from typing import Any

from iceman_edge.checks import sessions as s
from iceman_edge.checks.diagnostics import services as v
from iceman_edge.checks.diagnostics.transport import CONSECUTIVE_FRAME, FIRST_FRAME, FLOW_CONTROL
from iceman_edge.checks.wording import Sighting

_WITH_IDENTIFIER = (v.READ_DATA, 0x24, 0x2E, 0x2F)
_FRAMES = ("single frame", "first frame", "consecutive frame", "flow control frame")
_FINDINGS = {
    s.ID_SWEEP: "is part of a sweep of diagnostic IDs, in search of ECUs",
    s.SERVICE_SWEEP: "is part of a sweep of diagnostic services",
    s.DATA_SWEEP: "is part of a sweep of data identifiers",
    s.KEY_GUESSING: "is guessing keys for security access (SecurityAccess, 0x27)",
    s.FLOODING: "is part of a flood of diagnostic reads",
    s.HELD_OPEN: "holds an ISO-TP transfer open, with one wait after another",
}


def service_name(service: int) -> str:
    name = v.NAMED[service][0] if service in v.NAMED else "a service that no standard defines"
    return f"{name}, 0x{service:02X}"


def _deed(frame: Any, starts: bool) -> str:
    service, option = frame.service, frame.detail >> 8
    if not starts:
        return (
            f"carries a diagnostic transfer{f' ({service_name(service)})' * (service in v.NAMED)}"
        )
    if service & v.ANSWER_BIT:
        asked = option if service == v.REFUSAL else service ^ v.ANSWER_BIT
        return f"answers a request ({service_name(asked)})"
    deed = v.NAMED[service][1] if service in v.NAMED else "makes a request"
    if service in _WITH_IDENTIFIER:
        deed += f" at identifier 0x{frame.detail:04X}"
    elif service == v.SESSION_CONTROL and option not in v.READING_SESSIONS:
        kind = "programming" if option in v.PROGRAMMING_SESSIONS else "special"
        deed = f"opens the {kind} session 0x{option:02X}"
    return f"{deed} ({service_name(service)})"


def describe(seen: Sighting) -> list[str]:
    frame, finding = seen.frame, seen.frame.finding or seen.frame.flaw
    if frame.duty or not finding:
        return []
    first = seen.payload[frame.addressed]
    kind = first >> 4
    if finding == s.READING:
        text = f"is the visit of a tester that training never saw: it {_deed(frame, kind <= 1)}"
    elif finding == s.COMMAND:
        text = _deed(frame, kind <= FIRST_FRAME)
    elif finding == s.OPTION_SWEEP:
        swept = "sessions" if frame.service == v.SESSION_CONTROL else "security levels"
        text = f"is part of a sweep of {swept} ({service_name(frame.service)})"
    elif finding == s.MALFORMED:
        what = _FRAMES[kind] if kind <= FLOW_CONTROL else "frame"
        text = f"is a malformed ISO-TP {what}, of {frame.length} bytes that begin {first:02X}"
    elif finding == s.STRAY:
        text = f"is an ISO-TP {_FRAMES[kind]} outside any transfer"
    elif finding == s.OUT_OF_ORDER and kind == CONSECUTIVE_FRAME:
        text = f"is ISO-TP consecutive frame {first & 15}, out of sequence: {frame.detail} was due"
    else:
        text = _FINDINGS[finding]
    return [text]
