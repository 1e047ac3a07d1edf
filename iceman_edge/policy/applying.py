"""Writes a policy into a profile's tables, which is how it reaches the verifier and the C."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from iceman_edge.budgets.settings import EXTENDED_KEY, at
from iceman_edge.captures.source import quote
from iceman_edge.checks import permits, registry, sessions
from iceman_edge.checks.diagnostics import addresses
from iceman_edge.checks.exemptions import OFF_SILENCE, exemptible
from iceman_edge.checks.permits import POLICY_EXTENDED
from iceman_edge.checks.traffic import firsts
from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND
from iceman_edge.policy.policy import EcuRule, MessageRule, Place, Policy, Standing
from iceman_edge.profile.learning import derive_margins
from iceman_edge.profile.profile import Profile

_WHOLE_KEY = 2 * POLICY_EXTENDED - 1
OBD_ECUS = range(addresses.FUNCTIONAL_ID + 1, addresses.FUNCTIONAL_ID + 9)
_DM16 = 0xD700  # which goes both ways
_PERIODS_OF_LIFE = 3


class _Missing(InputError):
    """The policy speaks of something that training did not see."""


def with_policy(profile: Profile, policy: Policy | None, partial: bool = False) -> Profile:
    """In place of any policy that it had. A `partial` profile may lack what the policy names."""
    if policy is None:
        return profile
    writer = _Writer(profile)
    steps: list[tuple[Any, Any]] = [(writer.message, rule) for rule in policy.messages]
    steps += [(writer.ecu, rule) for rule in policy.ecus]
    steps += [(writer.standing, policy.standing)] * bool(policy.standing)
    with at(policy.source):
        if not sessions.is_used(profile.tables):
            raise InputError("the detector is older than policies; train it again")
        for write, rule in steps:
            with at(rule.place.section):
                try:
                    write(rule)
                except _Missing:
                    if not partial:
                        raise
        return replace(profile, tables=writer.finished(), policy=policy.table)


def _short(key: int) -> int:
    """A key as the tables have it."""
    return key & ~EXTENDED_KEY | POLICY_EXTENDED * (key >= EXTENDED_KEY)


def answer_to(key: int) -> int | None:
    """The ID that a standard pairs with a request's."""
    if key >= EXTENDED_KEY and key >> 16 & 0x3FF == addresses.PHYSICAL_FORMAT:
        return key & ~0xFFFF | key << 8 & 0xFF00 | key >> 8 & 0xFF
    return key + len(OBD_ECUS) if key in OBD_ECUS else None


class _Writer:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._tables = tables = registry.TableTuple(*(table.copy() for table in profile.tables))
        for table in ("messages", "channels"):
            getattr(tables, table)[list(permits.CHECK.columns[table])] = 0
        tables.messages["exempt"] = 0
        if profile.policy:
            derive_margins(tables)
        self._keys = tables.messages["id"] + EXTENDED_KEY * tables.messages["extended"].astype(int)
        self._permits: dict[tuple[int, int], dict[str, int]] = {}
        self._grants: list[tuple[int, dict[str, int]]] = []
        self._bits: list[tuple[int, dict[str, int]]] = []

    def _channels(self, place: Place) -> list[int]:
        names = self._profile.channels
        found = [number for number, name in enumerate(names) if place.channel in (None, name)]
        if not found:
            raise _Missing(f"no channel is {quote(str(place.channel))}; see {', '.join(names)}")
        return found

    def _known(self, place: Place, message: int | str) -> np.ndarray:
        if isinstance(message, int):
            fits = self._keys == message
        else:
            fits = np.array([name.casefold() == message.casefold() for name in self._profile.names])
        return np.flatnonzero(
            fits & np.isin(self._tables.messages["channel"], self._channels(place))
        )

    def _required(self, place: Place, message: int | str) -> np.ndarray:
        if len(indices := self._known(place, message)):
            return indices
        if isinstance(message, int):
            raise _Missing("training never saw that ID, so no check knows it")
        named = any(self._profile.names)
        raise _Missing("the DBC has no such message" if named else "names need a DBC; give --dbc")

    def _permit(self, place: Place, key: int, **columns: int) -> Iterator[dict[str, int]]:
        self._tables.messages["has_permit"][self._known(place, key)] = 1
        for channel in self._channels(place):
            yield self._permits.setdefault((channel, key), {"permitted": _short(key), **columns})

    def _unwatch(self, indices: np.ndarray) -> None:
        self._tables.messages["silence"][indices] = 0
        self._tables.messages["starts_with_bus"][indices] = 0
        self._tables.messages["exempt"][indices] |= OFF_SILENCE

    def message(self, rule: MessageRule) -> None:
        messages, place = self._tables.messages, rule.place
        needed = rule.off or isinstance(rule.message, str)
        indices = (self._required if needed else self._known)(place, rule.message)
        for check, bit in exemptible():
            messages["exempt"][indices] |= bit * (check.name in rule.off)
        # These two act before a frame is measured, or without one.
        if "length" in rule.off:
            messages["forms"][indices] = registry.COLUMNS["messages"]["forms"].most
        if "silence" in rule.off or rule.burst == 0:
            self._unwatch(indices)
        keys = [rule.message] if isinstance(rule.message, int) else self._keys[indices].tolist()
        for key in dict.fromkeys(keys) if rule.burst is not None else ():
            for permit in self._permit(place, key):
                if "interval" in permit:
                    raise InputError("another table is for the same ID")
                permit.update(interval=rule.interval, burst=rule.burst or 0)

    def ecu(self, rule: EcuRule) -> None:
        channels = self._channels(rule.place)
        if rule.j1939:
            channels = [c for c in channels if self._tables.channels["nodes"][c]]
            if not channels:
                raise _Missing("training found no J1939 here")
        else:
            answer = answer_to(rule.request) if rule.answer is None else rule.answer
            for key, role in ((rule.request, sessions.TRUSTED), (answer, sessions.ANSWERS_ONLY)):
                if key is not None:
                    self._unwatch(indices := self._known(rule.place, key))
                    addressed = rule.addressed or self._tables.messages["addressed"][indices].any()
                    for permit in self._permit(rule.place, key, burst=1):
                        permit["as_role"] = max(role, permit.get("as_role", 0))
                        permit["as_addressed"] = int(addressed)
        for service, standing in rule.services.items():
            targets = [(_short(rule.request), _WHOLE_KEY)]
            if rule.j1939:
                shifts = (8, 0) if service == _DM16 else (8,)
                targets = [(rule.request << shift, 0xFF << shift) for shift in shifts]
            self._grants += [
                (channel, {"ecu": ecu, "mask": mask, "service": service, "standing": standing})
                for channel in channels
                for ecu, mask in targets
            ]

    def standing(self, rule: Standing) -> None:
        indices = self._required(rule.place, rule.message)
        messages = self._tables.messages
        for number in np.unique(messages["channel"][indices]).tolist():
            own = indices[messages["channel"][indices] == number]
            self._watch(rule, number, int(own[messages["frames"][own].argmax()]))
        for number, grant in self._grants:
            if grant["standing"] and not self._tables.channels["signal_bits"][number]:
                name = quote(self._profile.channels[number])
                raise _Missing(f"the message is not on {name}; give the ECUs a channel that has it")

    def _watch(self, rule: Standing, number: int, index: int) -> None:
        signal, message = rule.signal, self._tables.messages[index]
        if isinstance(signal, str):
            wanted = signal.casefold()
            named = [own for own in self._profile.signals[index] if own.name.casefold() == wanted]
            if len(named) != 1:
                raise _Missing(
                    f"the message has {len(named) or 'no'} signals called {quote(signal)}"
                )
            signal = named[0]
        if signal.mux_values or len(signal.bits) > permits.MOST_SIGNAL_BITS or not signal.scale:
            raise InputError("the signal is multiplexed, has a scale of 0, or has 32 bits or more")
        if max(signal.bits) >= 8 * message["width"]:
            raise _Missing(f"the signal does not fit the message's {message['width']} bytes")
        sign, top = signal.signed << len(signal.bits) - 1, (1 << len(signal.bits)) - 1
        low, high = sorted((end - signal.offset) / signal.scale for end in (rule.least, rule.most))
        least = math.ceil(max(low + sign, 0) - 1e-6)
        most = math.floor(min(high + sign, top) + 1e-6)
        if least > most or rule.least > rule.most:
            raise InputError(f"the signal has no value from {rule.least:g} to {rule.most:g}")
        channel = self._tables.channels[number]
        channel["signal_message"], channel["signal_bits"] = index + 1, len(signal.bits)
        channel["signal_sign"], channel["signal_least"], channel["signal_most"] = sign, least, most
        channel["signal_life"] = max(SECOND, _PERIODS_OF_LIFE * message["period"])
        self._bits += [(number, {"position": bit}) for bit in signal.bits]

    def finished(self) -> Any:
        entries = [(channel, permit) for (channel, _), permit in self._permits.items()]
        made, channels = {}, self._tables.channels
        for table, rows in {
            "permits": entries,
            "grants": self._grants,
            "signal_bits": self._bits,
        }.items():
            rows, run = sorted(rows, key=lambda row: row[0]), registry.RUNS[table]
            made[table] = registry.blank(table, len(rows))
            for record, (_, columns) in zip(made[table], rows, strict=True):
                for name, value in columns.items():
                    record[name] = value
            channels[run.length] = np.bincount([row[0] for row in rows], minlength=len(channels))
            channels[run.first] = firsts(channels[run.length])
            if channels[run.length].max() > permits.MOST_PERMITS:
                raise InputError(
                    f"a channel has at most {permits.MOST_PERMITS} IDs, and as many services"
                )
        return self._tables._replace(**made)
