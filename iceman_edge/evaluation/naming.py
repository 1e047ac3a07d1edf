"""Features, bytes and regions in the user's terms."""

from dataclasses import replace
from typing import Any

import numpy as np

from iceman_edge.checks import checksum, comparisons
from iceman_edge.checks.check import NO_MESSAGE
from iceman_edge.checks.wording import selected
from iceman_edge.dbc.database import Database, Signal
from iceman_edge.detector.features import Features
from iceman_edge.evaluation.cases import Case, Past
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import EXTENDED, FD_BYTES, SECOND, Frames, format_id
from iceman_edge.levels import BENIGN
from iceman_edge.profile.profile import Profile


class Namer:
    """A `database` names messages and signals, in place of the DBC of training."""

    def __init__(self, features: Features, database: Database | None = None) -> None:
        self._features, self._database, self._profile = features, database, features.profile
        if database and self._profile:
            self._profile = _renamed(self._profile, database)

    def value(self, feature: int, key: int, case: Case) -> str:
        return self._features.spell(feature, key, key, case.data)

    def span(self, feature: int, low: int, high: int, case: Case) -> str:
        """The values of a feature that a region admits."""
        return self._features.spell(feature, low, high, case.data)

    def detail(self, feature: int, case: Case) -> str:
        """What a feature found in this frame, or which signals it covers."""
        name = self._features.names[feature]
        if isinstance(case.data, FlowTable):
            return ""
        if case.past:
            return self._finding(feature, case.data, case.past) if case.row[feature] else ""
        message, signals = self._declared(case.data, case.past)
        if name.startswith("byte"):
            return ", ".join(signal.name for signal in signals if signal.covers(int(name[4:])))
        return message if name == "id" else ""

    def reason(self, case: Case) -> str | None:
        """What the checks found, as an alert says it. Only the bus features have checks."""
        if not (self._profile and case.past and isinstance(case.data, Frames)):
            return None
        seen = (case.past.record, case.data.data.tobytes())
        found = case.level != BENIGN or self._profile.findings(*seen)
        return self._profile.reason(*seen) if found else None

    def frame(self, frame: Frames, past: Past | None) -> dict[str, Any]:
        """A batch of one, with what is known of each of its bytes."""
        name, signals = self._declared(frame, past)
        payload = frame.bytes_of(0)
        return {
            "time": int(frame.time[0]) / SECOND if frame.timed else None,
            "channel": frame.channels[frame.channel[0]],
            "id": format_id(int(frame.id[0]), bool(frame.flags[0] & EXTENDED)),
            "name": name,
            "data": payload.hex(),
            "bytes": [
                {"value": value, "signals": [s.name for s in signals if s.covers(at)]}
                | self._habits(at, value, past)
                for at, value in enumerate(payload)
            ],
        }

    def _declared(self, frame: Frames, past: Past | None) -> tuple[str, list[Signal]]:
        """The message's name, and the signals that its multiplexer selects."""
        identifier, extended = int(frame.id[0]), bool(frame.flags[0] & EXTENDED)
        if self._database and (declared := self._database.find(identifier, extended)):
            name, signals, (byte, mask) = declared.name, declared.signals, declared.multiplexer
        elif (profile := self._profile) and past and past.message != NO_MESSAGE:
            name, signals = profile.names[past.message], profile.signals[past.message]
            byte, mask = profile.tables.messages[["mux_byte", "mux_mask"]][past.message].item()
        else:
            return "", []
        return name, selected(signals, int(frame.payload(FD_BYTES)[0, byte]), mask)

    def _habits(self, at: int, value: int, past: Past | None) -> dict[str, Any]:
        if not (self._profile and past and past.record["tracked"]):
            return {}
        tables = self._profile.tables
        message = tables.messages[past.message]
        if at >= message["width"]:
            return {}
        rule = tables.rules.view(np.recarray)[tables.pages[past.record["page"]]["first_rule"] + at]
        before = past.reference[at] if past.reference else None
        distance, outside, new_bits = (
            helper.py_func  # type: ignore[union-attr]
            for helper in (comparisons.distance, comparisons.outside, comparisons.new_bits)
        )
        remarks = {
            "jumped": before is not None and distance(value, before) > rule.step,
            "never seen": outside(rule, value) or new_bits(rule, value),
            "counter": message["counter_mask"] and message["counter_byte"] == at,
            "checksum": at in checksum.bytes_of(message["checksum"], message["checksum_byte"]),
        }
        return {
            "before": before,
            "range": [int(rule.low), int(rule.high)],
            "remarks": [remark for remark, holds in remarks.items() if holds],
        }

    def _finding(self, feature: int, frame: Frames, past: Past) -> str:
        """The reason that an alert would give if this feature were the only one."""
        assert self._profile
        name, alone = self._features.names[feature], past.record.copy()
        for other in set(self._features.names) - {name}:
            alone[other] = 0
        finding = "; ".join(self._profile.findings(alone, frame.data.tobytes()))
        if not finding or past.message == NO_MESSAGE:
            return self._features.meaning(feature)
        places = enumerate(self.frame(frame, past)["bytes"])
        jumped = [at for at, place in places if "jumped" in place.get("remarks", ())]
        where = self._profile.sighting(alone, frame.data.tobytes()).places
        return f"{finding}, in {where(jumped)}" if name == "jumps" else finding


def _renamed(profile: Profile, database: Database) -> Profile:
    found = [database.find(int(m["id"]), bool(m["extended"])) for m in profile.tables.messages]
    names = tuple(declared.name if declared else "" for declared in found)
    signals = tuple(declared.signals if declared else () for declared in found)
    return replace(profile, names=names, signals=signals)
