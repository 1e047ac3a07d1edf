"""Reads a policy from a TOML file. `docs/diagnostics.md` describes the format."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from iceman_edge.budgets.settings import Table, at, folded, key_of, reading
from iceman_edge.captures.source import quote
from iceman_edge.checks.diagnostics import services
from iceman_edge.checks.exemptions import exemptible
from iceman_edge.checks.j1939 import groups
from iceman_edge.checks.permits import LONGEST_INTERVAL, MOST_BURST
from iceman_edge.dbc.database import Signal, bits_of
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import FD_BYTES, SECOND

_KEYWORD = re.compile(r"\W*(id|message|ecu|j1939|standing)\b", re.IGNORECASE)
USUAL_BURST = 4
_SERVICES = {name.casefold(): number for number, (name, _) in services.NAMED.items()}
_COMMANDS = {name.casefold(): number for number, (name, _) in groups.NAMED.items()}


class Place(NamedTuple):
    """Where a setting stands in the file, and its channel; None for every channel."""

    section: str
    channel: str | None


class MessageRule(NamedTuple):
    """`message` is an ID's key or a name. `burst` is 0 to forbid it, and None to say nothing."""

    place: Place
    message: int | str
    interval: int
    burst: int | None
    off: tuple[str, ...]


class EcuRule(NamedTuple):
    """`request` is an ID's key, or in J1939 an address. Each service may be only while standing."""

    place: Place
    j1939: bool
    request: int
    answer: int | None
    addressed: bool
    services: Mapping[int, bool]


class Standing(NamedTuple):
    place: Place
    message: int | str
    signal: Signal | str
    least: float
    most: float


@dataclass(frozen=True)
class Policy:
    """`table` is the file's content, which the detector keeps. `source` is for error messages."""

    source: str
    table: Table
    messages: tuple[MessageRule, ...]
    ecus: tuple[EcuRule, ...]
    standing: Standing | None

    @classmethod
    def of(cls, table: Mapping[str, Any], source: str = "the detector's policy") -> "Policy":
        rest = folded(dict(table))
        messages = [*_entries(rest, "id", _message), *_entries(rest, "message", _message)]
        ecus = [*_entries(rest, "ecu", _ecu), *_entries(rest, "j1939", _ecu)]
        standing = (
            _entry("standing", "", rest.pop("standing"), _standing) if "standing" in rest else None
        )
        _refuse(rest, "id, message, ecu, j1939 and standing")
        for ecu in ecus:
            if any(ecu.services.values()) and not standing:
                raise InputError(f"{ecu.place.section}: while_standing needs a [standing] table")
        return cls(source, dict(table), tuple(messages), tuple(ecus), standing)


def read_policy(path: StrPath) -> Policy:
    with reading(path, "policy", _KEYWORD) as table:
        return Policy.of(table, os.fspath(path))


class _Settings:
    """A table that knows which of its keys were asked for."""

    def __init__(self, table: object) -> None:
        self.rest, self.known = folded(table), list[str]()

    def take(self, key: str, read: Callable[[Any], Any], default: Any = None) -> Any:
        self.known.append(key)
        with at(quote(key)):
            return read(self.rest.pop(key)) if key in self.rest else default


def _refuse(rest: Table, known: str) -> None:
    if rest:
        raise InputError(f"{quote(next(iter(rest)))}: no such setting here; see {known}")


def _entries(table: Table, kind: str, read: Callable[..., Any]) -> Iterator[Any]:
    with at(f"[{kind}]"):
        entries = folded(table.pop(kind, {}))
    return (_entry(kind, name, settings, read) for name, settings in entries.items())


def _entry(kind: str, name: str, table: object, read: Callable[..., Any]) -> Any:
    section = f"{kind} {quote(name)}" if name else f"[{kind}]"
    with at(section):
        settings = _Settings(table)
        rule = read(Place(section, settings.take("channel", _text)), kind, name, settings)
        _refuse(settings.rest, ", ".join(settings.known))
    return rule


def _text(value: object) -> str:
    if type(value) not in (str, int):
        raise InputError(f"{quote(str(value))} is not a name")
    return str(value).strip()


def _flag(value: object) -> bool:
    if (text := str(value).casefold()) not in ("true", "false"):
        raise InputError(f"{quote(str(value))} is neither true nor false")
    return text == "true"


def _number(value: object, least: float = -1e30, most: float = 1e30) -> float:
    try:
        number = int(text, 16) if (text := str(value).casefold()).startswith("0x") else float(text)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        limits = f" from {least:.3g} to {most:g}" * (most < 1e30)
        raise InputError(f"{quote(str(value))} is not a number{limits}")
    return number


def words(value: object) -> list[Any]:
    return value if isinstance(value, list) else _text(value).replace(",", " ").split()


def _key(value: object) -> int:
    return key_of(f"0x{value:x}" if type(value) is int else _text(value).casefold())


def _checks(value: object) -> tuple[str, ...]:
    known = [check.name for check, _ in exemptible()]
    names = tuple(_text(word).casefold() for word in words(value))
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{quote(unknown[0])} is not one of {', '.join(known)}")
    return names


def _message(place: Place, kind: str, name: str, settings: _Settings) -> MessageRule:
    allow, off = settings.take("allow", _flag), settings.take("off", _checks, ())
    rate = settings.take("max_rate", lambda v: _number(v, SECOND / LONGEST_INTERVAL, SECOND))
    burst = settings.take("burst", lambda v: int(_number(v, 1, MOST_BURST)))
    if (burst and not rate) or (rate and allow is False):
        raise InputError("burst needs max_rate, and an ID that is not allowed has neither")
    if allow is False:
        burst = 0
    elif allow or rate or not off:
        burst = burst or USUAL_BURST
    interval = min(round(SECOND / rate), LONGEST_INTERVAL) if rate else 0
    return MessageRule(place, key_of(name) if kind == "id" else name, interval, burst, off)


def _service(word: object, j1939: bool) -> int:
    text = f"0x{word:02x}" if type(word) is int else _text(word).casefold()
    number = (_COMMANDS if j1939 else _SERVICES).get(text)
    if number is None and re.fullmatch(r"0x[0-9a-f]{1,4}", text):
        number = int(text, 16)
    if j1939 and number not in groups.NAMED:
        names = ", ".join(name for name, _ in groups.NAMED.values())
        raise InputError(f"{quote(str(word))} is not one of {names}")
    if number is None or not (j1939 or (number < 256 and not number & services.ANSWER_BIT)):
        raise InputError(f"{quote(str(word))} is not a service, such as 0x11 or ECUReset")
    return number


def _ecu(place: Place, kind: str, name: str, settings: _Settings) -> EcuRule:
    j1939, granted = kind == "j1939", dict[int, bool]()
    for key, standing in (("while_standing", True), ("services", False)):
        numbers = settings.take(key, lambda v: [_service(word, j1939) for word in words(v)], [])
        granted |= dict.fromkeys(numbers, standing)
    if j1939:
        if not re.fullmatch(r"0x[0-9a-f]{1,2}", name):
            raise InputError("an address is written in hexadecimal, from 0x00 to 0xFF")
        return EcuRule(place, True, int(name, 16), None, False, granted)
    answer, addressed = settings.take("answers", _key), settings.take("addressed", _flag, False)
    return EcuRule(place, False, key_of(name), answer, addressed, granted)


def _bits(value: object) -> Signal:
    if found := re.fullmatch(r"(\d{1,3})\|(\d\d?)@([01])([-+])", _text(value)):
        bits = bits_of(int(found[1]), int(found[2]), found[3] == "1")
        if bits and max(bits) < 8 * FD_BYTES:
            return Signal(found[0], bits, found[4] == "-", 1.0)
    raise InputError(f"{quote(str(value))} is not a position as a DBC has it, such as 7|16@0+")


def _standing(place: Place, kind: str, name: str, settings: _Settings) -> Standing:
    messages = {settings.take("id", _key), settings.take("message", _text)} - {None}
    signals = {settings.take("signal", _text), settings.take("bits", _bits)} - {None}
    most = settings.take("max", _number, 0.0)
    least = settings.take("min", _number, -abs(most))
    if not settings.rest and (len(messages) != 1 or len(signals) != 1):
        raise InputError("give either id or message, and either signal or bits")
    return Standing(place, next(iter(messages), ""), next(iter(signals), ""), least, most)
