"""Features, bytes and regions in the user's terms."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from iceman_edge.checks import reasons, signs
from iceman_edge.dbc.database import Database, Signal
from iceman_edge.detector.features import BusFeatures, Features, FlowFeatures
from iceman_edge.ensemble import floats
from iceman_edge.evaluation.cases import Case, Past
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import EXTENDED, FD_BYTES, REMOTE, SECOND, Frames, format_id
from iceman_edge.profile.profile import Profile
from iceman_edge.profile.tables import NO_MESSAGE

SIGN_MEANINGS = {
    "unknown_id": "an ID that training never saw",
    "wrong_length": "a length that its ID never had",
    "early": "came too early for its schedule",
    "ahead": "came ahead of its usual jitter",
    "crowding": "more frames than its sender sends",
    "repeat": "repeats the frame just before it",
    "jumps": "bytes that moved further at once than in training",
    "strange_bytes": "bytes that jumped to unseen values",
    "wild_bytes": "bytes that jumped far outside their range",
    "wrong_counter": "a counter out of step",
    "wrong_checksum": "a checksum that does not match",
    "out_of_bounds": "signals outside the DBC's bounds",
}


class Namer:
    """A `database` names messages and signals, in place of the DBC of training."""

    def __init__(self, features: Features, database: Database | None = None) -> None:
        if database and isinstance(features, BusFeatures):
            features = BusFeatures(_renamed(features.profile, database))
        self._features, self._database = features, database

    def meaning(self, feature: int) -> str:
        name = self._features.names[feature]
        return SIGN_MEANINGS[name] if isinstance(self._features, BusFeatures) else ""

    def value(self, feature: int, key: int, case: Case) -> str:
        """A cell of a row. The case's table knows the words that training did not."""
        name = self._features.names[feature]
        if isinstance(case.data, FlowTable):
            number, words = floats.decode(key)[()], case.data.categories.get(name, ())
            return words[int(number)] if 0 <= number < len(words) else f"{number:.7g}"
        if isinstance(self._features, BusFeatures) or name == "dlc":
            return str(key)
        return format_id(key, key > 0x7FF) if name == "id" else f"0x{key:02X}"

    def span(self, feature: int, low: int, high: int, case: Case) -> str:
        """The values of a feature that a region admits."""
        name, (least, most) = self._features.names[feature], self._domain(feature)
        low, high = max(low, least), min(high, most)
        if (low, high) == (least, most):
            return "any"
        if isinstance(case.data, FlowTable) and name in case.data.categories:
            words = case.data.categories[name]
            codes = floats.encode(np.arange(len(words)))
            return ", ".join(compress(words, (low <= codes) & (codes <= high)))
        start, end = (self.value(feature, key, case) for key in (low, high))
        if low == high or high == most:
            return start + " or more" * (low < high)
        return f"up to {end}" if low == least else f"{start} to {end}"

    def detail(self, feature: int, case: Case) -> str:
        """What a feature found in this frame, or which signals it covers."""
        name = self._features.names[feature]
        if isinstance(case.data, FlowTable):
            return ""
        if isinstance(self._features, BusFeatures):
            return self._finding(self._features.profile, feature, case)
        message, signals = self._declared(case.data, case.past)
        if name.startswith("byte"):
            return ", ".join(signal.name for signal in signals if signal.covers(int(name[4:])))
        return message if name == "id" else ""

    def frame(self, frame: Frames, past: Past | None) -> dict[str, Any]:
        """A batch of one, with what is known of each of its bytes."""
        name, signals = self._declared(frame, past)
        payload = b"" if frame.flags[0] & REMOTE else frame.data[0, : frame.length[0]].tobytes()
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

    def _domain(self, feature: int) -> tuple[int, int]:
        if isinstance(self._features, FlowFeatures):
            return 1 - floats.INFINITY, floats.INFINITY - 1
        if isinstance(self._features, BusFeatures):
            return 0, signs.MOST
        most = {"id": 0x1FFFFFFF, "dlc": FD_BYTES}.get(self._features.names[feature], 0xFF)
        return 0, most

    def _declared(self, frame: Frames, past: Past | None) -> tuple[str, list[Signal]]:
        """The message's name, and the signals that its multiplexer selects."""
        identifier, extended = int(frame.id[0]), bool(frame.flags[0] & EXTENDED)
        if self._database and (declared := self._database.find(identifier, extended)):
            name, signals, (byte, mask) = declared.name, declared.signals, declared.multiplexer
        elif isinstance(self._features, BusFeatures) and past and past.message != NO_MESSAGE:
            profile = self._features.profile
            name, signals = profile.names[past.message], profile.signals[past.message]
            byte, mask = profile.tables.messages[["mux_byte", "mux_mask"]][past.message].item()
        else:
            return "", []
        page = (int(frame.payload(FD_BYTES)[0, byte]) & mask) // max(mask & -mask, 1)
        return name, [s for s in signals if not (mask and s.mux_values) or page in s.mux_values]

    def _habits(self, at: int, value: int, past: Past | None) -> dict[str, Any]:
        if not isinstance(self._features, BusFeatures) or not past or past.message == NO_MESSAGE:
            return {}
        tables = self._features.profile.tables
        message = tables.messages[past.message]
        if at >= message["width"]:
            return {}
        rule = tables.rules.view(np.recarray)[tables.pages[past.page]["first_rule"] + at]
        before = past.believed[at] if past.believed else None
        distance, outside, breaks_constant = (
            helper.py_func  # type: ignore[union-attr]
            for helper in (signs.distance, signs.outside, signs.breaks_constant)
        )
        remarks = {
            "jumped": before is not None and distance(value, before) > rule.step,
            "never seen": outside(rule, value) or breaks_constant(rule, value),
            "counter": message["counter_mask"] and message["counter_byte"] == at,
            "checksum": message["checksum"] and message["checksum_byte"] == at,
        }
        return {
            "before": before,
            "range": [int(rule.low), int(rule.high)],
            "remarks": [remark for remark, holds in remarks.items() if holds],
        }

    def _finding(self, profile: Profile, feature: int, case: Case) -> str:
        """The reason that an alert would give if this sign were the only one."""
        assert case.past
        assert isinstance(case.data, Frames)
        if not case.row[feature]:
            return ""
        index, alone = case.past.message, case.row * (np.arange(len(case.row)) == feature)
        reason, no_reason = (
            reasons.frame_reason(profile, index, case.data, row, case.past.gap)
            for row in (alone, 0 * alone)
        )
        if reason == no_reason or index == NO_MESSAGE:
            return self.meaning(feature)
        finding = reason.removeprefix(reasons.subject(profile, index)).strip()
        if feature != signs.JUMPS:
            return finding
        places = enumerate(self.frame(case.data, case.past)["bytes"])
        jumped = {at: place for at, place in places if "jumped" in place.get("remarks", ())}
        names = dict.fromkeys(name for place in jumped.values() for name in place["signals"])
        where = f"byte{'s' * (len(jumped) > 1)} {', '.join(map(str, jumped))}"
        return f"{finding}, in {where}" + f" ({', '.join(names)})" * bool(names)


def _renamed(profile: Profile, database: Database) -> Profile:
    found = [database.find(int(m["id"]), bool(m["extended"])) for m in profile.tables.messages]
    names = tuple(declared.name if declared else "" for declared in found)
    signals = tuple(declared.signals if declared else () for declared in found)
    return replace(profile, names=names, signals=signals)
