"""What is normal on a bus, per channel and ID."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks import checksums
from iceman_edge.checks import signs as s
from iceman_edge.dbc.database import Signal
from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES, MAX_CHANNELS, Frames
from iceman_edge.profile import tables as t
from iceman_edge.profile.payloads import MAX_PAGES
from iceman_edge.profile.tables import MAX_PERIOD, NEVER

MAX_MESSAGES = 16_384

_RECORDS = {"messages": t.MESSAGE, "pages": t.PAGE, "rules": t.RULE, "limits": t.LIMIT}
# The most that a field may hold. Those not listed are bytes, and none is negative.
_MOST = {
    "extended": 1,
    "id": 0x1FFFFFFF,
    "forms": (2 << t.REMOTE_FORM) - 1,
    "width": FD_BYTES,
    "cyclic": 1,
    "allowance": s.MAX_ALLOWANCE,
    "shift": 24,
    "hold": 0xFFFE,
    "counter_shift": 7,
    "counter_modulus": 256,
    "checksum": checksums.KINDS - 1,
    "checksum_shift": 4,
    "pages": MAX_PAGES + 1,
    **dict.fromkeys(("period", "jitter", "tolerance", "spacing"), MAX_PERIOD),
    **dict.fromkeys(("stale", "silence", "first_page", "first_rule", "first_limit"), NEVER),
    "limits": 8 * FD_BYTES,
}


@dataclass(frozen=True, eq=False)
class Profile:
    """`names` and `signals` come from a DBC, and have one entry per message."""

    tables: t.Tables
    channels: tuple[str, ...]
    names: tuple[str, ...]
    signals: tuple[tuple[Signal, ...], ...]

    @cached_property
    def directory(self) -> NDArray[np.int64]:
        return t.build_directory(self.tables.messages)

    @cached_property
    def width(self) -> int:
        """How wide payload arrays must be for the tracker."""
        return FD_BYTES if self.tables.messages["width"].max() > CLASSIC_BYTES else CLASSIC_BYTES

    @property
    def timed(self) -> bool:
        return bool(self.tables.messages["period"].any())

    def find(self, frames: Frames) -> NDArray[np.int32]:
        """Each frame's message, or -1. The frames' channels must be numbered like the profile's."""
        return t.find_messages(self.directory, frames.channel, frames.flags, frames.id)

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            name: getattr(self.tables, name).view("<i4").reshape(-1, record.itemsize // 4)
            for name, record in _RECORDS.items()
        }

    def texts(self) -> dict[str, Any]:
        signals = [[asdict(signal) for signal in group] for group in self.signals]
        return {"channels": self.channels, "names": self.names, "signals": signals}

    @classmethod
    def restore(cls, arrays: dict[str, np.ndarray], texts: dict[str, Any]) -> "Profile":
        """The inverse of `arrays` and `texts`. Raises ValueError unless safe for the kernels."""
        tables = t.with_senders(*(_records(arrays[name], kind) for name, kind in _RECORDS.items()))
        channels, names = _strings(texts["channels"]), _strings(texts["names"])
        signals = tuple(tuple(_signal(**entry) for entry in group) for group in texts["signals"])
        _require(len(names) == len(signals) == len(tables.messages), "names")
        _require(len(set(channels)) == len(channels) <= MAX_CHANNELS, "channels")
        _check_links(tables, len(channels))
        return cls(tables, channels, names, signals)


def _require(holds: object, what: str) -> None:
    if not np.all(holds):  # type: ignore[call-overload]
        raise ValueError(f"the profile's {what} are not valid")


def _records(array: np.ndarray, record: np.dtype) -> np.ndarray:
    _require(array.dtype == np.int32 and array.shape[1:] == (record.itemsize // 4,), "tables")
    records = np.array(array, order="C").reshape(-1).view(record)
    for name in record.names or ():
        _require((records[name] >= 0) & (records[name] <= _MOST.get(name, 255)), f"{name} values")
    return records


def _strings(values: Any) -> tuple[str, ...]:
    _require(isinstance(values, list) and all(isinstance(v, str) for v in values), "names")
    return tuple(values)


def _signal(
    name: str, bits: list[int], signed: bool, scale: float, mux_values: list[int]
) -> Signal:
    _require(isinstance(name, str) and len(bits) > 0, "signals")
    _require(all(type(bit) is int and 0 <= bit < 8 * FD_BYTES for bit in bits), "signals")
    return Signal(name, tuple(bits), bool(signed), float(scale), tuple(map(int, mux_values)))


def _laid_end_to_end(firsts: np.ndarray, sizes: np.ndarray, total: int) -> bool:
    return sizes.sum() == total and np.array_equal(firsts, np.cumsum(sizes) - sizes)


def _check_links(tables: t.Tables, channels: int) -> None:
    messages, pages, rules, limits, _ = tables
    _require(0 < len(messages) <= MAX_MESSAGES, "messages")
    _require(np.diff(t.message_keys(messages)) > 0, "IDs")
    _require(messages["channel"] < channels, "channels")
    for name in ("counter_byte", "checksum_byte", "mux_byte"):
        _require(messages[name] < np.maximum(messages["width"], 1), f"{name} values")
    _require(messages["pages"] > 0, "pages")
    _require(_laid_end_to_end(messages["first_page"], messages["pages"], len(pages)), "pages")
    widths = np.repeat(messages["width"], messages["pages"])
    _require(_laid_end_to_end(pages["first_rule"], widths, len(rules)), "rules")
    _require(_laid_end_to_end(pages["first_limit"], pages["limits"], len(limits)), "limits")
    _require(limits["byte"] < np.repeat(widths, pages["limits"]), "limits")
