"""What a check needs to say what it found, in the user's terms."""

from collections import namedtuple
from collections.abc import Sequence
from functools import cache
from struct import Struct
from typing import Any, NamedTuple, Protocol

import numpy as np

from iceman_edge.checks.check import Tables
from iceman_edge.dbc.database import Signal

_MOST_NAMED = 4
_CODES = {"int32": "i", "int64": "q"}


class Bus(Protocol):
    """A profile, as far as sentences go."""

    @property
    def tables(self) -> Tables: ...

    @property
    def signals(self) -> Sequence[Sequence[Signal]]: ...

    def subject(self, index: int) -> str: ...


def plain(record: np.void) -> Any:
    """A record's fields as attributes: an alert waits for its reason, and NumPy is slow here."""
    kind, layout = _plain_form(record.dtype)
    return tuple.__new__(kind, layout.unpack_from(record.tobytes()))


@cache
def _plain_form(dtype: Any) -> tuple[Any, Struct]:
    """For records of signed integers."""
    codes, end = "=", 0
    for name in dtype.names:
        field, offset = dtype.fields[name]
        codes += f"{offset - end}x{_CODES[field.name]}"
        end = offset + field.itemsize
    return namedtuple("Plain", dtype.names), Struct(codes)


def duration(microseconds: int) -> str:
    if microseconds >= 999_500:
        return f"{microseconds / 1e6:,.1f} s"
    return f"{float(f'{microseconds / 1e3:.3g}'):g} ms"


def selected(signals: Sequence[Signal], selector: int, mask: int) -> list[Signal]:
    """Those that a frame carries, by the byte that holds its multiplexer under `mask`."""
    page = (selector & mask) // max(mask & -mask, 1)
    return [s for s in signals if not (mask and s.mux_values) or page in s.mux_values]


class Sighting(NamedTuple):
    """A frame as it was measured. `frame` and `message` are `plain`; an unknown ID has None."""

    bus: Bus
    message: Any
    frame: Any
    payload: bytes

    def places(self, places: Sequence[int]) -> str:
        """Bytes of the payload, and the signals in them."""
        selector, mask = self.payload[self.message.mux_byte], self.message.mux_mask
        carried = selected(self.bus.signals[self.frame.message], selector, mask)
        names = [signal.name for signal in carried if any(map(signal.covers, places))]
        text = f"byte{'s' * (len(places) > 1)} {', '.join(map(str, places))}"
        more = ", ..." * (len(names) > _MOST_NAMED)
        return f"{text} ({', '.join(names[:_MOST_NAMED])}{more})" if names else text
