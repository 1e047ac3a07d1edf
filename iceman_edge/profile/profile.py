"""What is normal on a bus, per channel and ID."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks import registry
from iceman_edge.checks.check import NO_MESSAGE, Tables
from iceman_edge.checks.j1939.sentences import origin
from iceman_edge.checks.registry import CHECKS, COLUMNS, RUNS
from iceman_edge.checks.traffic import firsts
from iceman_edge.checks.wording import Sighting, plain
from iceman_edge.dbc.database import Signal
from iceman_edge.frames import CLASSIC_BYTES, EXTENDED, FD_BYTES, MAX_CHANNELS, Frames, format_id
from iceman_edge.profile import keys
from iceman_edge.signals.sample import NONE as NO_SAMPLE

MAX_MESSAGES = 16_384


@cache
def _todays_checks() -> dict[str, Any]:
    return {c.name: {"version": c.version, "constants": registry.constants(c)} for c in CHECKS}


@dataclass(frozen=True, eq=False)
class Profile:
    """`names` and `signals` come from a DBC, and have one entry per message.

    `checks` holds the version and the constants of each check that it was learned for.
    """

    tables: Tables
    channels: tuple[str, ...]
    names: tuple[str, ...]
    signals: tuple[tuple[Signal, ...], ...]
    checks: Mapping[str, Any] = field(default_factory=_todays_checks)
    policy: Mapping[str, Any] = field(default_factory=dict)  # as written; `tables` enforce it
    sample: np.ndarray = field(default_factory=lambda: NO_SAMPLE)  # packed; only `update` reads it

    @cached_property
    def directory(self) -> NDArray[np.int64]:
        return keys.build_directory(self.tables.messages)

    @cached_property
    def width(self) -> int:
        """How wide payload arrays must be for the tracker."""
        return FD_BYTES if self.tables.messages["width"].max() > CLASSIC_BYTES else CLASSIC_BYTES

    @property
    def timed(self) -> bool:
        return bool(self.tables.messages["period"].any())

    @property
    def changed_checks(self) -> list[str]:
        """Those that no longer measure as they did in training."""
        today = _todays_checks()
        return [
            name
            for name, then in self.checks.items()
            if name not in today
            or then["version"] != today[name]["version"]
            or any(today[name]["constants"].get(k, v) != v for k, v in then["constants"].items())
        ]

    def find(self, frames: Frames) -> NDArray[np.int32]:
        """Each frame's message, or -1. The frames' channels must be numbered like the profile's."""
        return keys.find_messages(self.directory, frames.channel, frames.flags, frames.id)

    def shared_with(self, other: "Profile") -> NDArray[np.intp]:
        """The messages that both have, as rows of their numbers there and here."""
        lone, messages = len(self.channels) == len(other.channels) == 1, other.tables.messages
        numbers = [
            self.channels.index(n) if n in self.channels else lone - 1 for n in other.channels
        ]
        theirs = keys.key_of(
            np.take(numbers, messages["channel"]), messages["extended"], messages["id"]
        )
        _, *both = np.intersect1d(
            theirs, keys.message_keys(self.tables.messages), return_indices=True
        )
        return np.column_stack(both)

    def subject(self, index: int) -> str:
        """A message as the user knows it: 0x316 EMS1."""
        message = plain(self.tables.messages[index])
        return self._spelled(message.channel, message.id, bool(message.extended), self.names[index])

    def _spelled(self, channel: int, identifier: int, extended: bool, name: str) -> str:
        group = origin(self.tables, channel, identifier, extended)
        return " ".join(filter(None, (format_id(identifier, extended), name, group)))

    def sighting(self, record: np.void, payload: bytes) -> Sighting:
        frame = plain(record)
        known = frame.message != NO_MESSAGE
        message = plain(self.tables.messages[frame.message]) if known else None
        return Sighting(self, message, frame, payload.ljust(FD_BYTES, b"\0"))

    def findings(self, record: np.void, payload: bytes) -> list[str]:
        """What each check has to say of a frame, from its record."""
        return _findings(self.sighting(record, payload))

    def reason(self, record: np.void, payload: bytes) -> str:
        """Why a frame was flagged."""
        seen = self.sighting(record, payload)
        frame, name = seen.frame, self.names[seen.frame.message] if seen.message else ""
        subject = self._spelled(frame.channel, frame.id, bool(frame.flags & EXTENDED), name)
        return f"{subject} {'; '.join(_findings(seen)) or 'resembles a known attack'}"

    def arrays(self) -> dict[str, np.ndarray]:
        tables = self.tables._asdict()
        return {
            f"{t}.{name}": tables[t][name] for t, columns in COLUMNS.items() for name in columns
        } | {"sample": self.sample}

    def texts(self) -> dict[str, Any]:
        signals = [[asdict(signal) for signal in group] for group in self.signals]
        named = {"channels": self.channels, "message_names": self.names, "signals": signals}
        return named | {"checks": self.checks, "policy": self.policy}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], texts: dict[str, Any]) -> "Profile":
        """The inverse of `arrays` and `texts`. Raises ValueError unless safe for the kernels."""
        tables = registry.TableTuple(*(_table(table, arrays) for table in COLUMNS))
        channels, names = _strings(texts["channels"]), _strings(texts["message_names"])
        signals = tuple(tuple(_signal(**entry) for entry in group) for group in texts["signals"])
        _require(
            [
                isinstance(c["constants"], dict) and c["version"] is not None
                for c in texts["checks"].values()
            ],
            "checks",
        )
        _require(len(names) == len(signals) == len(tables.messages), "names")
        _require(len(set(channels)) == len(channels) <= MAX_CHANNELS, "channels")
        _check_links(tables, len(channels))
        _require(isinstance(policy := texts.get("policy", {}), dict), "policy's settings")
        return cls(
            tables,
            channels,
            names,
            signals,
            texts["checks"],
            policy,
            arrays.get("sample", NO_SAMPLE),
        )


def _findings(seen: Sighting) -> list[str]:
    return [text for check in CHECKS if check.describe for text in check.describe(seen)]


def _require(holds: object, what: str) -> None:
    if not np.all(holds):  # type: ignore[call-overload]
        raise ValueError(f"the profile's {what} are not valid")


def _table(table: str, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Columns that the file lacks keep their defaults, which leave newer checks off."""
    stored = {n.partition(".")[2]: a for n, a in arrays.items() if n.startswith(f"{table}.")}
    records = registry.blank(table, max(map(np.size, stored.values()), default=0))
    for name, values in stored.items():
        _require(name in COLUMNS[table] and values.shape == records.shape, f"{table} columns")
        _require((values >= 0) & (values <= COLUMNS[table][name].most), f"{name} values")
        records[name] = values
    return records


def _strings(values: Any) -> tuple[str, ...]:
    _require(isinstance(values, list) and all(isinstance(v, str) for v in values), "names")
    return tuple(values)


def _signal(
    name: str,
    bits: list[int],
    signed: bool,
    scale: float,
    mux_values: list[int],
    offset: float = 0,
    unit: str = "",
) -> Signal:
    _require(isinstance(name, str) and isinstance(unit, str) and len(bits) > 0, "signals")
    _require(all(type(bit) is int and 0 <= bit < 8 * FD_BYTES for bit in bits), "signals")
    _require(np.isfinite(float(scale) + float(offset)), "signals")
    pages = tuple(map(int, mux_values))
    return Signal(name, tuple(bits), bool(signed), float(scale), pages, float(offset), unit)


def _check_links(tables: Tables, channels: int) -> None:
    _require(0 < len(tables.messages) <= MAX_MESSAGES, "messages")
    _require(np.diff(keys.message_keys(tables.messages)) > 0, "IDs")
    _require(len(tables.channels) == channels, "channels")
    for table, run in RUNS.items():
        owner = getattr(tables, run.owner)
        _require(owner[run.first] == firsts(owner[run.length]), table)
        _require(owner[run.length].sum() == registry.rows_in(tables, table), table)
    for check in CHECKS:
        _require(not check.is_valid or check.is_valid(tables), f"tables of the {check.name} check")
