"""What a DBC file says about a bus, in the terms that a profile needs."""

import logging
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from iceman_edge.errors import InputError
from iceman_edge.files import StrPath

if TYPE_CHECKING:
    import cantools.database.can as cantools_can


@dataclass(frozen=True)
class Signal:
    """`bits` holds each bit's position (8 * byte + bit), least significant first."""

    name: str
    bits: tuple[int, ...]
    signed: bool
    scale: float
    mux_values: tuple[int, ...] = ()

    def covers(self, byte: int) -> bool:
        return any(bit >> 3 == byte for bit in self.bits)


@dataclass(frozen=True)
class Declared:
    """A message. Each limit is a signal and a record of `tables.LIMIT`."""

    name: str
    id: int
    extended: bool
    j1939: bool
    length: int
    period: int
    signals: tuple[Signal, ...]
    multiplexer: tuple[int, int]
    limits: tuple[tuple[Signal, tuple[int, int, int, int]], ...]


class Database:
    def __init__(self, messages: list[Declared]) -> None:
        self.messages = messages
        self._by_id = {(m.id, m.extended): m for m in messages}
        self._by_pgn = {_pgn(m.id): m for m in messages if m.j1939}

    def find(self, identifier: int, extended: bool) -> Declared | None:
        """A J1939 message matches whatever its priority, source and destination."""
        exact = self._by_id.get((identifier, extended))
        return exact or (self._by_pgn.get(_pgn(identifier)) if extended else None)


def _pgn(identifier: int) -> int:
    group = identifier >> 8 & 0x3FFFF
    return group if group >> 8 & 0xFF >= 240 else group & 0x3FF00


def read_dbc(path: StrPath) -> Database:
    import cantools

    logging.getLogger("cantools").setLevel(logging.ERROR)
    try:
        # Overlapping signals are common, and harmless here: each is taken by its position.
        # Bytes that are not UTF-8 are replaced; in cp1252 files they stand in comments and units.
        loaded = cantools.database.load_file(
            path, database_format="dbc", encoding="utf-8-sig", strict=False
        )
    except cantools.database.UnsupportedDatabaseFormatError as error:
        raise InputError(f"{path}: not a DBC file that cantools can read: {error}") from error
    assert isinstance(loaded, cantools.database.Database)
    if not loaded.messages:
        raise InputError(f"{path}: the DBC file declares no message")
    protocol = loaded.dbc.attributes.get("ProtocolType") if loaded.dbc else None
    j1939 = protocol is not None and str(protocol.value).upper() == "J1939"
    messages = []
    for message in loaded.messages:
        try:
            messages.append(_declare(message, j1939))
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}: message {message.name}: {error}") from error
    return Database(messages)


def _declare(message: "cantools_can.Message", j1939: bool) -> Declared:
    if message.length < 0:
        raise ValueError(f"its length is {message.length}")
    length = min(message.length, 64)
    pairs = [(src, _signal(src)) for src in message.signals if 0 < src.length <= 8 * length]
    pairs = [(source, s) for source, s in pairs if min(s.bits) >= 0 and max(s.bits) < 8 * length]
    selectors = [s.bits for source, s in pairs if source.is_multiplexer]
    multiplexer = (0, 0)
    if len(selectors) == 1 and len({bit >> 3 for bit in selectors[0]}) == 1:
        multiplexer = (selectors[0][0] >> 3, sum(1 << (bit & 7) for bit in selectors[0]))
    j1939 = message.is_extended_frame and (j1939 or message.protocol == "j1939")
    return Declared(
        name=message.name,
        id=message.frame_id,
        extended=message.is_extended_frame,
        j1939=j1939,
        length=length,
        # The attribute has whatever type the file defines for it, which may be a string.
        period=round(float(message.cycle_time or 0) * 1000),
        signals=tuple(signal for _, signal in pairs),
        multiplexer=multiplexer,
        # J1939 sends "not available" and "error" as values above a signal's maximum.
        limits=tuple((s, limit) for src, s in pairs if not j1939 and (limit := _limit(src, s))),
    )


def _signal(source: "cantools_can.Signal") -> Signal:
    if not math.isfinite(source.scale):
        raise ValueError(f"the factor of {source.name} is not finite")
    if source.byte_order == "little_endian":
        bits = tuple(range(source.start, source.start + source.length))
    else:
        first = source.start ^ 7
        bits = tuple((first + k) ^ 7 for k in reversed(range(source.length)))
    mux_values = tuple(source.multiplexer_ids or ())
    return Signal(source.name, bits, source.is_signed, float(source.scale), mux_values)


def _limit(source: "cantools_can.Signal", signal: Signal) -> tuple[int, int, int, int] | None:
    """The bounds as a test of the most significant byte, which passes every valid value."""
    if source.minimum is None or source.maximum is None or source.is_float or not source.scale:
        return None
    ends = sorted((end - source.offset) / source.scale for end in (source.minimum, source.maximum))
    if not math.isfinite(ends[0]) or not math.isfinite(ends[1]):
        return None
    least = -(1 << source.length - 1) if signal.signed else 0
    low, high = max(round(ends[0]), least), min(round(ends[1]), least + (1 << source.length) - 1)
    byte = signal.bits[-1] >> 3
    top = [bit & 7 for bit in signal.bits if bit >> 3 == byte]
    low, high = (end >> source.length - len(top) for end in (low, high))
    if not 0 <= high - low < (1 << len(top)) - 1:
        return None
    mask = sum(1 << bit for bit in top)
    return byte, mask, low << top[0] & mask, high - low << top[0]
