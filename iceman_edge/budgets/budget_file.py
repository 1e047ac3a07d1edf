"""Reads a budget from a TOML file. `docs/hardening.md` describes the format."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from iceman_edge.budgets.budget import EVERY_ID, FREE, ONE_ID, Budget, Rule, SignalBudget
from iceman_edge.budgets.settings import EXTENDED_KEY, Table, at, folded, key_of, reading
from iceman_edge.captures.source import quote
from iceman_edge.dbc.database import Signal, group_mask, read_dbc
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import FD_BYTES
from iceman_edge.profile.keys import message_keys
from iceman_edge.profile.profile import Profile

_MICROSECONDS = {"s": 1_000_000, "ms": 1000, "us": 1, "\u03bcs": 1}
_QUANTITY = re.compile(r"(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?) ?(%|[mu\u03bc]?s)?")
_KEYWORD = re.compile(r"\W*(bytes?\d*|timing|epsilon|dbc|id|message|signals)\b", re.IGNORECASE)


class _Message(NamedTuple):
    name: str
    key: int
    mask: int
    signals: tuple[Signal, ...]
    multiplexer: tuple[int, int]


def as_budget(budget: Budget | int | StrPath, names: StrPath | Profile | None = None) -> Budget:
    """A budget from a number per byte, or from a file.

    Message and signal names are those of the file's own `dbc`, or else of `names`: a DBC file, or
    the profile of a detector that was trained with one.
    """
    if isinstance(budget, Budget):
        return budget
    if not isinstance(budget, str | os.PathLike):
        return Budget(budget)
    with reading(budget, "budget", _KEYWORD) as table:
        if "dbc" in table:
            names = Path(budget).parent / str(table.pop("dbc"))
        return _Reader(names).budget(table)


def _quantity(value: object, *units: str) -> tuple[float, str]:
    """A number that is not negative, and its unit: one of `units`, or none."""
    text = str(value).strip().casefold()
    if re.match(r"[1-9]\d{0,2},\d{3}(?!\d)", text):
        raise InputError(f"{quote(text)} can be read in two ways; write it without a comma")
    if re.fullmatch(r"0x[0-9a-f]{1,13}", text):
        return int(text, 16), ""
    if (match := _QUANTITY.fullmatch(text)) and (match[2] is None or match[2] in units):
        number = float(match[1].replace(",", "."))
        if number < 1e30:
            return number, match[2] or ""
    raise InputError(f"{quote(str(value))} is not an amount that a budget can have here")


def _is_free(value: object) -> bool:
    return str(value).strip().casefold() == "free"


def _byte_budget(value: object) -> int:
    number = FREE if _is_free(value) else _quantity(value)[0]
    if number != int(number) or number > FREE:
        raise InputError(f'a byte moves by a whole number up to 255, or is "free"; not {number:g}')
    return int(number)


def _share(value: object) -> float:
    number, unit = _quantity(value, "%")
    if number > (100 if unit else 1):
        raise InputError(f'{number:g}{unit} is more than the whole; write 0.1 or "10%"')
    return number / 100 if unit else number


def _with_settings(rule: Rule, table: Table) -> Rule:
    """`rule`, changed by a table's `bytes`, then by its `byteN` and its `timing`."""
    steps = list(rule.bytes)
    for key, value in sorted(table.items(), key=lambda item: item[0] != "bytes"):
        with at(quote(key)):
            if key == "bytes" and isinstance(value, list):
                if len(value) > FD_BYTES:
                    raise InputError(f"a frame has at most {FD_BYTES} bytes")
                steps[: len(value)] = map(_byte_budget, value)
            elif key == "bytes":
                steps = [_byte_budget(value)] * FD_BYTES
            elif re.fullmatch(r"byte([1-5]?[0-9]|6[0-3])", key):
                steps[int(key[4:])] = _byte_budget(value)
            elif key != "timing":
                raise InputError("no such setting here; see bytes, byte0 to byte63, and timing")
            elif (amount := _quantity(value, "%", *_MICROSECONDS))[1] in _MICROSECONDS:
                rule = replace(rule, timing=0.0, shift=round(amount[0] * _MICROSECONDS[amount[1]]))
            else:
                rule = replace(rule, timing=_share(value), shift=0)
    return replace(rule, bytes=tuple(steps))


def _signal_budget(message: _Message, name: str, value: object) -> SignalBudget:
    named = [signal for signal in message.signals if signal.name.casefold() == name]
    if len(named) != 1:
        raise InputError(f"{quote(message.name)} has {len(named) or 'no'} such signals")
    signal, mask = named[0], message.multiplexer[1]
    if signal.mux_values and not mask:
        raise InputError("its multiplexer is nested, or wider than a byte; budget its bytes")
    step = (1 << len(signal.bits)) - 1
    if not _is_free(value) and 0 < abs(signal.scale) < math.inf:
        # 0.3 at a scale of 0.1 is three steps, though the division gives 2.9999999999999996.
        step = int(min(_quantity(value)[0] / abs(signal.scale) + 1e-6, step))
    pages = tuple(page * (mask & -mask) for page in signal.mux_values)
    return SignalBudget(signal.name, signal.bits, signal.signed, step, pages)


class _Reader:
    def __init__(self, names: StrPath | Profile | None) -> None:
        self._names = names

    def budget(self, table: Table) -> Budget:
        default = Budget()
        sections = {kind: table.pop(kind, {}) for kind in ("id", "message")}
        with at("'epsilon'"):
            epsilon = _share(table.pop("epsilon", default.epsilon))
        common = Rule(0, EVERY_ID, (default.bytes,) * FD_BYTES, default.timing)
        common = _with_settings(common, table)
        rules = {(0, EVERY_ID): common} if len(set(common.bytes)) > 1 else {}
        for kind, section in sections.items():
            with at(f"[{kind}]"):
                entries = folded(section)
            for name, settings in entries.items():
                with at(f"{kind} {quote(name)}"):
                    for rule in self._rules(kind, name, folded(settings), common):
                        if rules.setdefault((rule.key, rule.mask), rule) is not rule:
                            raise InputError("another table is for the same ID")
        usual = max(common.bytes[::-1], key=common.bytes.count)
        return Budget(usual, common.timing, epsilon, common.shift, tuple(rules.values()))

    def _rules(self, kind: str, name: str, settings: Table, common: Rule) -> Iterator[Rule]:
        signals = folded(settings.pop("signals", {}))
        rule = _with_settings(common, settings)
        if kind == "message":
            messages = [m for m in self._messages if m.name.casefold() == name]
        elif signals:
            key = key_of(name)
            known = [m for m in self._messages if key & m.mask == m.key]
            messages = [m._replace(key=key, mask=ONE_ID) for m in known[:1]]
        else:
            messages = [_Message("", key_of(name), ONE_ID, (), (0, 0))]
        if not messages:
            raise InputError("the DBC has no such message")
        for message in messages:
            budgets = []
            for signal, value in signals.items():
                with at(f"signal {quote(signal)}"):
                    budgets.append(_signal_budget(message, signal, value))
            place = {"key": message.key, "mask": message.mask, "multiplexer": message.multiplexer}
            yield replace(rule, signals=tuple(budgets), **place)  # type: ignore[arg-type]

    @cached_property
    def _messages(self) -> list[_Message]:
        names = self._names
        if isinstance(names, Profile) and any(names.names):
            records = names.tables.messages
            keys = (message_keys(records) & ONE_ID).tolist()
            multiplexers = records[["mux_byte", "mux_mask"]].tolist()
            found = map(
                _Message, names.names, keys, [ONE_ID] * len(keys), names.signals, multiplexers
            )
            return list({message.key: message for message in found if message.name}.values())
        if names is None or isinstance(names, Profile):
            raise InputError('names need a DBC; put dbc = "FILE" at the top')
        messages = []
        for m in read_dbc(names).messages:
            mask = EXTENDED_KEY | group_mask(m.id) if m.j1939 else ONE_ID
            key = (m.id | EXTENDED_KEY * m.extended) & mask
            messages.append(_Message(m.name, key, mask, m.signals, m.multiplexer))
        return messages
