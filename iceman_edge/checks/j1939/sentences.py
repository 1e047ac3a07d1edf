"""What a J1939 frame does, in words."""

from typing import Any

from iceman_edge.checks import sessions as s
from iceman_edge.checks.check import Tables
from iceman_edge.checks.j1939 import groups as g
from iceman_edge.checks.j1939.transport import TP_BAM, TP_CTS, TP_END, TP_RTS
from iceman_edge.checks.wording import Sighting

_CONTROLS = {TP_RTS: "an RTS", TP_CTS: "a CTS", TP_END: "an acknowledgement", TP_BAM: "a BAM"}
_FLOODS = {g.REQUESTS: "requests", g.MANAGES: "transport sessions", g.CLAIMS: "address claims"}


def origin(tables: Tables, channel: int, identifier: int, extended: bool) -> str:
    """What an ID says of itself on a J1939 bus; elsewhere nothing."""
    if not (extended and tables.channels[channel]["nodes"]):
        return ""
    pgn = g.pgn_of.py_func(identifier)  # type: ignore[attr-defined]
    return f"(PGN {pgn}, source 0x{identifier & 0xFF:02X})"


def group_name(pgn: int) -> str:
    return f"{g.NAMED[pgn][0]}, PGN {pgn}" if pgn in g.NAMED else f"PGN {pgn}"


def _visit(frame: Any) -> str:
    if frame.duty == g.CLAIMS:
        return "claims an address for a device that training never saw there"
    deeds = {0: "answers a request for", g.REQUESTS: "requests"}
    deed = f"{deeds.get(frame.duty, 'carries')} PGN {frame.service}"
    return f"is the visit of a tester that training never saw: it {deed}"


def _breach(frame: Any, payload: bytes) -> str:
    transfer = f"the transfer of PGN {frame.service}"
    what = _CONTROLS.get(payload[0], "a transport frame")
    if frame.duty == g.CARRIES:
        what = f"transport packet {payload[0]}"
    if frame.finding == s.STRAY:
        return f"is {what} outside any transport session"
    if frame.finding == s.OUT_OF_ORDER:
        return f"is {what} of {transfer}, out of sequence: {frame.detail} was due"
    if frame.finding == s.HELD_OPEN:
        return f"holds {transfer} open, with one CTS after another and no progress"
    if frame.finding == s.MALFORMED:
        if frame.duty != g.MANAGES or payload[0] not in (TP_RTS, TP_BAM) or frame.length < 8:
            return f"is malformed, with {frame.length} bytes that begin {payload[0]:02X}"
        size = int.from_bytes(payload[1:3], "little")
        return f"is {what} on impossible terms: {size} bytes in {payload[3]} packets"
    if frame.duty == g.CARRIES:
        return f"is {what} of {transfer}, whose terms allow only {frame.detail}"
    if payload[0] == TP_END:
        return f"acknowledges {transfer} before its last packet"
    offered, burst = divmod(frame.detail, 256)
    terms = f"{offered}, {burst} at a time" if burst < offered else offered
    return (
        f"is a CTS for {payload[1]} packets from number {payload[2]} of PGN {frame.service}, which "
        f"breaks the terms of the RTS: it offered {terms}"
    )


def describe(seen: Sighting) -> list[str]:
    frame = seen.frame
    if not frame.finding or (frame.role and not frame.duty):
        return []
    source, name = frame.id & 0xFF, f"NAME {seen.payload[7::-1].hex().upper()}"
    if frame.finding == s.READING:
        text = _visit(frame)
    elif frame.finding == s.COMMAND:
        text = f"{g.NAMED[frame.service][1]} ({group_name(frame.service)})"
    elif frame.finding == s.CONTESTED:
        text = f"claims address 0x{source:02X}, which is in use, for {name}"
    elif frame.finding == s.FORCED_OFF:
        lost = "an address" if frame.service == g.NULL_ADDRESS else f"address 0x{frame.service:02X}"
        fate = "was forced off the bus" if source == g.NULL_ADDRESS else "was forced to move"
        text = f"says that the ECU with {name} lost its claim to {lost}, and {fate}"
    elif frame.finding == s.FLOODING:
        text = f"is part of a flood of {_FLOODS.get(frame.duty, 'frames')}"
        text += f", for PGN {frame.service}" * (frame.duty in (g.REQUESTS, g.MANAGES))
    else:
        text = _breach(frame, seen.payload)
    return [text]
