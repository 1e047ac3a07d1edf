"""The signals of a profile as the user knows them: by name, in units, and with their witnesses."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from iceman_edge.checks.check import Tables
from iceman_edge.checks.wording import Bus, plain
from iceman_edge.dbc.database import Signal
from iceman_edge.signals.fields import Field, chain_from, read_bits, write_bits
from iceman_edge.signals.learning import Lack

CHECKS = ("rate", "range", "frozen", "agreement")
LACKS = {
    Lack.MOVEMENT: "it moved too little in training",
    Lack.CYCLES: "it keeps leaping, like a counter",
    Lack.ONE_WAY: "it moved only one way",
    Lack.VALUES: "it takes too few values",
    Lack.STEPS: "its own steps are too large",
    Lack.VISITS: "it reached its extremes too seldom",
    Lack.WITNESS: "no other signal predicts it",
    Lack.CLOSENESS: "its witnesses predict it too loosely for so little training",
    Lack.PAUSES: "it also pauses while its witnesses move",
    Lack.ROOM: "livelier signals filled the search for witnesses",
}


@dataclass(frozen=True)
class Listed:
    """Row `index` of the table of fields."""

    bus: Bus
    index: int

    @cached_property
    def record(self) -> Any:
        return plain(self.bus.tables.fields[self.index])

    @cached_property
    def message(self) -> int:
        return bisect_right(self.bus.tables.messages["first_field"], self.index) - 1

    @cached_property
    def field(self) -> Field:
        record = self.record
        bits = chain_from(record.lowest_bit, record.width + record.spare, bool(record.big_endian))
        return Field(bits[: record.width], bool(record.signed), bits[record.width :])

    @cached_property
    def declared(self) -> Signal | None:
        signals, place = self.bus.signals[self.message], self.record.declared
        return signals[place - 1] if 0 < place <= len(signals) else None

    @cached_property
    def place(self) -> str:
        bits, record = self.field.bits, self.record
        first, last = min(bits) >> 3, max(bits) >> 3
        text = f"bytes {first}-{last}" if first < last else f"byte {first}"
        if first == last and len(bits) < 8:
            within = f"bits {bits[0] & 7}-{bits[-1] & 7}" if len(bits) > 1 else f"bit {bits[0] & 7}"
            text = f"{text}, {within}"
        return f"{text} of page 0x{record.page:02X}" if record.page_mask else text

    @property
    def name(self) -> str:
        """One that tells it from the signals of other messages too."""
        if self.declared:
            return self.declared.name
        return f"{self.bus.subject(self.message)} {self.place}"

    @property
    def on(self) -> list[str]:
        return [check for check in CHECKS if not getattr(self.record, f"{check}_lack")]

    @property
    def off(self) -> dict[str, str]:
        """The checks that are off, and why."""
        lacks = {check: Lack(getattr(self.record, f"{check}_lack")) for check in CHECKS}
        return {check: LACKS[lack] for check, lack in lacks.items() if lack}


class Followed(Listed):
    """Row `row` of the table of signals."""

    def __init__(self, bus: Bus, row: int) -> None:
        self.row, self.signal = row, plain(bus.tables.signals[row])
        super().__init__(bus, self.signal.field)

    @property
    def unit(self) -> str:
        return self.declared.unit if self.declared else ""

    @property
    def relations(self) -> range:
        first = self.signal.first_relation
        return range(first, first + self.signal.relations)

    def distance(self, readings: Any) -> Any:
        """A difference between readings, in the signal's units."""
        scale = abs(self.declared.scale) if self.declared else 1
        return readings * scale * 2.0**self.signal.dropped

    def value(self, readings: Any) -> Any:
        """Counted from the lowest value of training, so that noise under a floor stays near it."""
        low = self.signal.low - self.signal.bias
        floor = low if self.record.signed else low & self.signal.mask
        raw = (1.0 * readings - self.signal.low + floor) * 2.0**self.signal.dropped
        return raw * self.declared.scale + self.declared.offset if self.declared else raw

    def spell(self, value: float, with_unit: bool = True) -> str:
        """To three digits of the signal's range, and no finer than its resolution."""
        span = self.distance(max(self.signal.high - self.signal.low, 1))
        finest = max(span / 1000, self.distance(1))
        decimals = max(-math.floor(math.log10(finest)), 0) if finest else 0
        text = f"{round(float(value), decimals) + 0.0:,.{decimals}f}"
        return f"{text} {self.unit}".rstrip() if with_unit else text

    @property
    def usual(self) -> str:
        """Its range in training."""
        low, high = sorted(map(self.value, (self.signal.low, self.signal.high)))
        return f"{self.spell(low, with_unit=False)} to {self.spell(high, with_unit=False)}"

    @property
    def bits(self) -> tuple[int, ...]:
        """Those of its reading."""
        return (self.field.bits + self.field.spare)[self.signal.dropped :][
            : self.signal.mask.bit_length()
        ]

    def carried(self, payloads: np.ndarray) -> np.ndarray:
        """Which payloads of its message hold it."""
        byte = self.bus.tables.messages["mux_byte"][self.message]
        return payloads[:, byte] & self.signal.page_mask == self.signal.page

    def read(self, payloads: np.ndarray) -> np.ndarray:
        return (read_bits(payloads, self.bits) + self.signal.bias) & self.signal.mask

    def write(self, payloads: np.ndarray, readings: np.ndarray) -> None:
        write_bits(payloads, self.bits, (readings - self.signal.bias) & self.signal.mask)


def factors_of(tables: Tables, relation: int) -> list[int]:
    """The signals in its terms, each as often as it is read."""
    record = tables.relations[relation]
    terms = tables.terms[record["first_term"] :][: record["terms"]]
    return [
        int(term[side]) for term in terms for side in ("first", "second")[: 1 + term["product"]]
    ]


def witnesses_of(tables: Tables, relation: int) -> list[int]:
    """Its factors, and then its gate."""
    record = tables.relations[relation]
    return factors_of(tables, relation) + [int(record["gate"])] * int(record["gated"])


def owners_of(tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """The message of each signal, and the signal of each relation."""
    return (
        np.repeat(np.arange(len(tables.messages)), tables.messages["signals"]),
        np.repeat(np.arange(len(tables.signals)), tables.signals["relations"]),
    )


def witness_messages(tables: Tables, message: int) -> list[int]:
    """Those that hold a witness of one of its signals."""
    message_of, signal_of = owners_of(tables)
    relations = np.flatnonzero(message_of[signal_of] == message).tolist()
    return sorted({int(message_of[w]) for r in relations for w in witnesses_of(tables, r)})
