"""What a DBC file says about a bus, in the terms that a profile needs."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from iceman_edge.dbc.parsing import ParsedMessage, ParsedSignal, parse
from iceman_edge.errors import InputError, printable
from iceman_edge.files import StrPath

if TYPE_CHECKING:
    import cantools.database.can as cantools_can

    SourceMessage = ParsedMessage | cantools_can.Message
    SourceSignal = ParsedSignal | cantools_can.Signal

_MARKS = {"arxml": r"<AUTOSAR\b", "kcd": r"<NetworkDefinition\b", "sym": r"(?m)^FormatVersion="}
_NULL_ADDRESS = 0xFE
_FLAWS_SHOWN = 5


@dataclass(frozen=True)
class Signal:
    """`bits` holds each bit's position (8 * byte + bit), least significant first."""

    name: str
    bits: tuple[int, ...]
    signed: bool
    scale: float
    mux_values: tuple[int, ...] = ()
    offset: float = 0.0
    unit: str = ""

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
        self._by_group = {_group(m.id): m for m in messages if m.j1939}
        # A file that is laid out by PGN need not say so.
        groups = {_group(m.id): m for m in messages if m.extended}
        if len(groups) == len(messages):
            self._by_group = groups

    def find(self, identifier: int, extended: bool) -> Declared | None:
        """A J1939 message matches whatever its priority, source and destination."""
        exact = self._by_id.get((identifier, extended))
        return exact or (self._by_group.get(_group(identifier)) if extended else None)


def group_mask(identifier: int) -> int:
    """The bits of a J1939 ID that hold its PGN, in which an addressed one has no destination."""
    return 0x03FFFF00 if identifier >> 16 & 0xFF >= 240 else 0x03FF0000


def _group(identifier: int) -> int:
    return identifier & group_mask(identifier)


def read_dbc(path: StrPath) -> Database:
    """Read a DBC, ARXML, KCD or SYM file, and warn of what had to be passed over."""
    # Bytes that are not UTF-8 are replaced; in cp1252 files they stand in comments and units.
    text = Path(path).read_text("utf-8-sig", "replace")
    flaws: list[str] = []
    kind = next((kind for kind, mark in _MARKS.items() if re.search(mark, text[:65536])), None)
    sources: Sequence[SourceMessage] = _load(path, text, kind) if kind else parse(text, flaws)
    extended = [message for message in sources if message.is_extended_frame]
    # J1939 files have the null address where the sender is left open, and often no other sign.
    open_senders = sum(message.frame_id & 0xFF == _NULL_ADDRESS for message in extended)
    messages = [_declare(message, 2 * open_senders >= len(extended), flaws) for message in sources]
    more = f" and {len(flaws) - _FLAWS_SHOWN:,} more" if len(flaws) > _FLAWS_SHOWN else ""
    passed = printable(f"passed over {'; '.join(flaws[:_FLAWS_SHOWN])}{more}")
    if not messages:
        raise InputError(
            f"{path}: not a DBC file with a message in it, nor ARXML, KCD or SYM"
            + f" ({passed})" * bool(flaws)
        )
    if flaws:
        logging.getLogger(__name__).warning("%s: %s", path, passed)
    return Database(messages)


def _load(path: StrPath, text: str, kind: str) -> Sequence["SourceMessage"]:
    import cantools

    logging.getLogger("cantools").setLevel(logging.ERROR)
    try:
        loaded = cantools.database.load_string(text, kind, strict=False)
    except cantools.database.UnsupportedDatabaseFormatError as error:
        raise InputError(f"{path}: cantools cannot read it as {error}") from error
    assert isinstance(loaded, cantools.database.Database)
    return loaded.messages


def _period(message: "SourceMessage", flaws: list[str]) -> int:
    with suppress(ValueError):
        if 0 <= (milliseconds := float(message.cycle_time or 0)) < 1e12:
            return round(milliseconds * 1000)
    flaws.append(f"the cycle time of {message.name}")
    return 0


def _declare(message: "SourceMessage", j1939: bool, flaws: list[str]) -> Declared:
    length = min(max(message.length, 0), 64)
    # Overlapping signals are common, and harmless here: each is taken by its position.
    pairs: list[tuple[SourceSignal, Signal]] = []
    for source in message.signals:
        first = source.start if source.byte_order == "little_endian" else source.start ^ 7
        if not 0 <= first < first + source.length <= 8 * length:
            flaws.append(f"{message.name}.{source.name}, which does not fit in {length} bytes")
        elif not math.isfinite(source.scale + source.offset):
            flaws.append(f"{message.name}.{source.name}, whose scaling is not finite")
        else:
            pairs.append((source, _signal(source)))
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
        period=_period(message, flaws),
        signals=tuple(signal for _, signal in pairs),
        multiplexer=multiplexer,
        # J1939 sends "not available" and "error" as values above a signal's maximum.
        limits=tuple((s, limit) for src, s in pairs if not j1939 and (limit := _limit(src, s))),
    )


def bits_of(start: int, length: int, little_endian: bool) -> tuple[int, ...]:
    """`Signal.bits`, from a position as a DBC gives it."""
    if little_endian:
        return tuple(range(start, start + length))
    return tuple(((start ^ 7) + k) ^ 7 for k in reversed(range(length)))


def _signal(source: "SourceSignal") -> Signal:
    bits = bits_of(source.start, source.length, source.byte_order == "little_endian")
    mux_values = tuple(source.multiplexer_ids or ())
    scale, offset, unit = float(source.scale), float(source.offset), source.unit or ""
    return Signal(source.name, bits, source.is_signed, scale, mux_values, offset, unit)


def _limit(source: "SourceSignal", signal: Signal) -> tuple[int, int, int, int] | None:
    """The bounds as a test of the most significant byte, which passes every valid value."""
    if source.minimum is None or source.maximum is None or source.is_float or not source.scale:
        return None
    if source.minimum == source.maximum == 0:  # how a DBC says that there are none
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
