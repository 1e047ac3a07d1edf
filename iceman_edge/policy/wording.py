"""Who a detector trusts, in words: by training, and by its policy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from iceman_edge.checks import permits, sessions
from iceman_edge.checks.check import Tables
from iceman_edge.checks.exemptions import exemptible
from iceman_edge.checks.j1939.groups import duties_of, pgns_of
from iceman_edge.frames import format_id
from iceman_edge.policy.writing import sections
from iceman_edge.profile.profile import Profile

_MOST_NAMED = 12


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more


def protocols_of(tables: Tables) -> np.ndarray:
    """For each message, the check that judges it in place of the learned ones; or ""."""
    messages = tables.messages
    j1939 = (messages["extended"] > messages["lookalike"]) & (
        duties_of(pgns_of(messages["id"])) > 0
    )
    j1939 &= tables.channels["nodes"][messages["channel"]] > 0
    return np.select([j1939, messages["role"] > 0], ["j1939", "diagnostics"], "")


def with_protocols(tables: Tables, reasons: dict[str, list[str]]) -> dict[str, list[str]]:
    """Why each check is off for each message, given what protocols judge and the policy says."""
    protocols, exempt = protocols_of(tables), tables.messages["exempt"]
    bits = {check.name: bit for check, bit in exemptible()}
    result = {}
    for name, whys in reasons.items():
        off = exempt & bits.get(name, 0) > 0
        judged = (protocols != "") & (name in bits)
        cases = ["the policy says so", "its protocol's rules apply instead"]
        result[name] = np.select([off, judged], cases, whys).tolist()
    ordinary = "it carries neither diagnostics nor J1939's own traffic"
    result[sessions.CHECK.name] = np.where(protocols != "", "", ordinary).tolist()
    result[permits.CHECK.name] = np.where(tables.messages["has_permit"], "", "no policy").tolist()
    return result


def protocol_lines(profile: Profile) -> list[str]:
    tables, lines = profile.tables, []
    for number, name in enumerate(profile.channels):
        own = tables.messages[tables.messages["channel"] == number]
        place = f"{name}: " * (len(profile.channels) > 1)
        if len(testers := own[own["role"] == sessions.TRUSTED]):
            ids = _listed([format_id(m["id"], m["extended"]) for m in testers])
            lines.append(f"{place}Diagnostic reading is trusted on {ids}")
        if len(known := np.flatnonzero(tables.senders["node"][256 * number :][:256])):
            addresses = _listed([f"0x{address:02X}" for address in known])
            lines.append(f"{place}J1939, with the addresses {addresses}")
    return lines


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key} = {_spelled(own)}" for key, own in value.items())
    if isinstance(value, list):
        return " ".join(f"0x{word:02X}" if type(word) is int else str(word) for word in value)
    return str(value)


def policy_lines(policy: Mapping[str, Any]) -> list[str]:
    """A line for each table of the file, so that no check is off unannounced."""
    tables = sections(policy).items()
    return [f"[{'.'.join(name)}] {_spelled(table)}".strip() for name, table in tables]
