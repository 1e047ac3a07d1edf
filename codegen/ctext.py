"""Values as C: text that stays text, and constant tables in the narrowest types."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

_LINE = 100
_INDENT = "    "


def comment(text: str) -> str:
    """`text` in quotes and in ASCII, unable to end a comment, open one or form a trigraph."""
    return re.sub(r"(?<=[*/?])(?=[*/?])", r"\\", json.dumps(text))


def literal(text: str) -> str:
    """A string literal that holds `text` in UTF-8."""
    plain = set(range(0x20, 0x7F)) - set(b'"\\?*/')
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in data) + '"'


def width_of(most: int) -> int:
    """The bytes of the narrowest unsigned type that holds 0 to `most`."""
    if not 0 <= most < 1 << 32:
        raise ValueError(f"{most} fits no unsigned 32-bit type")
    return 1 if most < 1 << 8 else 2 if most < 1 << 16 else 4


def type_of(most: int) -> str:
    return f"uint{8 * width_of(most)}_t"


def round_up(size: int, alignment: int) -> int:
    return size + -size % alignment


def _most(values: np.ndarray) -> int:
    return int(values.max(initial=0))


def wrapped(items: Iterable[str], indent: str = _INDENT) -> str:
    # Words are joined by NUL while wrapping, so that a line never breaks inside an item.
    text = " ".join(f"{item},".replace(" ", "\0") for item in items)
    lines = textwrap.wrap(
        text, _LINE, initial_indent=_INDENT, subsequent_indent=indent, break_long_words=False
    )
    return "\n".join(lines).replace("\0", " ")


class Array:
    """A constant array of unsigned numbers."""

    def __init__(self, values: ArrayLike) -> None:
        self.values = np.asarray(values, np.int64).ravel()
        self.type = type_of(_most(self.values))
        self.size = width_of(_most(self.values)) * len(self)

    def __len__(self) -> int:
        return len(self.values)

    def body(self) -> str:
        return wrapped(f"{value}U" for value in self.values.tolist())


def members(widths: Mapping[str, int], bits: Mapping[str, int] | None = None) -> str:
    """Of a struct with fields of these bytes, after one byte of bit-fields if there are any.

    Sorting them by width keeps padding least. The narrow ones come first, because a Cortex-M0
    reaches only the first 32 bytes with one byte load.
    """
    lines = [f"uint8_t {name} : {count};" for name, count in (bits or {}).items()]
    lines += [f"uint{8 * widths[n]}_t {n};" for n in sorted(widths, key=widths.__getitem__)]
    return "\n".join(_INDENT + line for line in lines)


def struct_size(widths: Mapping[str, int], bits: Mapping[str, int] | None = None) -> int:
    return round_up(sum(widths.values()) + bool(bits), max(widths.values()))


class Records:
    """A constant array of structs, given by column. A row names those fields that are not 0."""

    def __init__(
        self,
        columns: Mapping[str, ArrayLike],
        notes: Iterable[str] = (),
        in_hex: Sequence[str] = (),
    ) -> None:
        arrays = {name: np.asarray(column, np.int64) for name, column in columns.items()}
        self.widths = {name: width_of(_most(column)) for name, column in arrays.items()}
        self.names = sorted(arrays, key=self.widths.__getitem__)
        self.rows = np.column_stack([arrays[name] for name in self.names])
        self.notes, self._in_hex = list(notes), in_hex
        self.size = struct_size(self.widths) * len(self)

    @classmethod
    def of_rows(cls, names: Sequence[str], rows: Sequence[Sequence[int]]) -> "Records":
        return cls(dict(zip(names, zip(*rows, strict=True), strict=True)))

    def __len__(self) -> int:
        return len(self.rows)

    def members(self) -> str:
        return members(self.widths)

    def body(self) -> str:
        lines = []
        for at, row in enumerate(self.rows.tolist()):
            fields = [
                f".{name} = 0x{value:02X}U" if name in self._in_hex else f".{name} = {value}U"
                for name, value in zip(self.names, row, strict=True)
                if value or (not any(row) and name == self.names[0])
            ]
            lines += [f"{_INDENT}/* {note} */" for note in self.notes[at : at + 1]]
            lines.append(wrapped(f"{{{', '.join(fields)}}}".split(", "), _INDENT + " "))
        return "\n".join(lines)
