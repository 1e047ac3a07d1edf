"""The least change to a policy that allows some flagged frames, or a silence.

Frames are records, as `checks.registry.FRAME`, of one channel and in the order of the bus.
"""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.budgets.settings import EXTENDED_KEY, Table, folded, key_of
from iceman_edge.checks import sessions
from iceman_edge.checks.check import NO_MESSAGE
from iceman_edge.checks.diagnostics import services
from iceman_edge.checks.diagnostics.transport import FIRST_FRAME
from iceman_edge.checks.exemptions import exemptible
from iceman_edge.checks.j1939 import groups
from iceman_edge.checks.permits import MOST_BURST
from iceman_edge.frames import EXTENDED, SECOND, format_id
from iceman_edge.policy.applying import OBD_ECUS, answer_to
from iceman_edge.policy.policy import USUAL_BURST, words
from iceman_edge.profile.keys import message_keys
from iceman_edge.profile.profile import Profile

_FLOOD = 500  # frames a second
_HEADROOM = 1.2


class Unallowable(Exception):
    """No policy is the right answer to it."""


def keys_of(records: np.ndarray) -> NDArray[np.int64]:
    return records["id"] + EXTENDED_KEY * (records["flags"] & EXTENDED)


class Amendment:
    """`table` is the profile's policy with the changes.

    `blinds` says that a check goes off, and `floods` that an ID may come as fast as a flood.
    """

    def __init__(self, profile: Profile, channel: int) -> None:
        self._profile, self._channel = profile, channel
        self.table: Table = folded(copy.deepcopy(dict(profile.policy)))
        self.blinds = self.floods = False

    def allow_silence(self, keys: Iterable[int]) -> None:
        for key in keys:
            self._switch_off(key, ["silence"])

    def allow_frames(self, records: np.ndarray, heads: np.ndarray, flagged: np.ndarray) -> None:
        """Allow those that are `flagged`. The others show each ID's rate, and who asked what.

        `heads` holds the first two bytes of each payload.
        """
        keys, judged = keys_of(records), records["finding"] > 0
        if (records["finding"][flagged] > sessions.COMMAND).any():
            raise Unallowable
        for key in np.unique(keys[flagged]).tolist():
            own = records[flagged & (keys == key)]
            if own["forbidden"].any() or own["unknown_id"][own["finding"] == 0].any():
                self._allow_id(key, records[keys == key])
            off = [c.name for c, _ in exemptible() if any(own[f].any() for f in c.features)]
            if off and own["message"][0] != NO_MESSAGE:
                self._switch_off(key, off)
        self._allow_j1939(records[flagged & judged & (records["duty"] > 0)])
        iso_tp = (records["role"] > 0) & (records["duty"] == 0)
        starts = np.choose(records["addressed"], heads.T) >> 4 <= FIRST_FRAME
        self._allow_iso_tp(records[iso_tp], starts[iso_tp], (flagged & judged)[iso_tp])

    def _allow_id(self, key: int, records: np.ndarray) -> None:
        settings = self._message(key)
        # A known ID has its learned schedule, and needs a rate only in place of one that it had.
        limited = records["message"][0] == NO_MESSAGE or "max_rate" in settings
        for name in ("allow", "max_rate", "burst"):
            settings.pop(name, None)
        settings |= _limits(records["time"]) if limited and records["timed"][0] else {"allow": True}
        self.floods |= settings.get("max_rate", 0) > _HEADROOM * _FLOOD

    def _switch_off(self, key: int, checks: list[str]) -> None:
        _extend(self._message(key), "off", checks)
        self.blinds = True

    def _allow_j1939(self, records: np.ndarray) -> None:
        commands = records[records["finding"] == sessions.COMMAND]
        for identifier, pgn in dict.fromkeys(commands[["id", "service"]].tolist()):
            target = identifier >> 8 & 0xFF
            settings = self._entry("j1939", f"0x{target:02X}")
            _extend(settings, "services", [groups.NAMED[pgn][0]])

    def _allow_iso_tp(self, records: np.ndarray, starts: np.ndarray, flagged: np.ndarray) -> None:
        keys, asks = keys_of(records), starts & (records["service"] & services.ANSWER_BIT == 0)
        asked, last = set(keys[asks].tolist()), None
        for at in np.flatnonzero(starts).tolist():
            key, record = int(keys[at]), records[at]
            last = key if asks[at] else last
            if not flagged[at]:
                continue
            settings = (
                self._entry("ecu", _spelled(key)) if asks[at] else self._ecu(key, asked, last)
            )
            if record["addressed"]:
                settings["addressed"] = True
            if asks[at] and record["finding"] == sessions.COMMAND:
                service = int(record["service"])
                name = services.NAMED[service][0] if service in services.NAMED else service
                _extend(settings, "services", [name])

    def _ecu(self, answer: int, asked: set[int], last: int | None) -> Table:
        """The table that allows an answer. Several ECUs may answer one request, and some late.

        So it belongs to the last request only if its usual one never came, and that has no other.
        """
        usual = answer_to(answer) if answer >= EXTENDED_KEY else answer - len(OBD_ECUS)
        for request in (usual, last) if usual in asked else (last, usual):
            if request is not None and request >= 0:
                if (standard := answer_to(request)) not in (None, answer):
                    continue
                settings, spelled = self._entry("ecu", _spelled(request)), _spelled(answer)
                if standard or settings.setdefault("answers", spelled) == spelled:
                    return settings
        raise Unallowable

    def _message(self, key: int) -> Table:
        """The table that the policy has for an ID, perhaps under its name, or else a new one."""
        known = message_keys(self._profile.tables.messages) == self._channel << 32 | key
        names = {self._profile.names[at].casefold() for at in np.flatnonzero(known)}
        for name in self.table.get("message", {}):
            if name.casefold() in names:
                return self._settings("message", name)
        return self._entry("id", _spelled(key))

    def _entry(self, kind: str, name: str) -> Table:
        entries = self.table.setdefault(kind, {})
        for written in entries:
            if key_of(written.casefold()) == key_of(name.casefold()):
                return self._settings(kind, written)
        channels = self._profile.channels
        entries[name] = {"channel": channels[self._channel]} if len(channels) > 1 else {}
        return self._settings(kind, name)

    def _settings(self, kind: str, name: str) -> Table:
        settings = self.table[kind][name] = folded(self.table[kind][name])
        return settings


def _spelled(key: int) -> str:
    return format_id(key & ~EXTENDED_KEY, key >= EXTENDED_KEY)


def _extend(settings: Table, name: str, added: list[Any]) -> None:
    settings[name] = list(dict.fromkeys([*words(settings.get(name, [])), *added]))


def _limits(times: np.ndarray) -> Table:
    """A rate near these frames' mean, and the least burst with which they keep to it."""

    def rate(burst: int) -> float:
        spans = np.abs(times[burst:] - times[:-burst])
        return max(_HEADROOM * burst * SECOND / max(spans.min(), 1), 1) if len(spans) else 1

    mean = _HEADROOM * len(times) * SECOND / max(np.ptp(times), SECOND)
    burst, enough = USUAL_BURST, 2 * max(mean, rate(MOST_BURST))
    while rate(burst) > enough:
        burst *= 2
    return {"max_rate": math.ceil(rate(burst))} | ({"burst": burst} if burst > USUAL_BURST else {})
