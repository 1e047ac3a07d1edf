"""Values as C: text that stays text, and constant tables in the narrowest types."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Field:
    name: str
    type: str


class Records:
    """A constant array of structs, given by column.

    Sorting the fields by width keeps padding least. The narrow ones come first, because a
    Cortex-M0 reaches only the first 32 bytes with one byte load.
    """

    def __init__(self, columns: Mapping[str, ArrayLike], notes: Iterable[str] = ()) -> None:
        arrays = {name: np.asarray(column, np.int64) for name, column in columns.items()}
        widths = {name: width_of(_most(column)) for name, column in arrays.items()}
        names = sorted(arrays, key=widths.__getitem__)
        self.fields = [Field(name, type_of(_most(arrays[name]))) for name in names]
        self.rows = np.column_stack([arrays[name] for name in names])
        self.notes = list(notes)
        self.size = round_up(sum(widths.values()), max(widths.values())) * len(self)

    @classmethod
    def of_rows(cls, names: Sequence[str], rows: Sequence[Sequence[int]]) -> "Records":
        return cls(dict(zip(names, zip(*rows, strict=True), strict=True)))

    def __len__(self) -> int:
        return len(self.rows)

    def members(self) -> str:
        return "\n".join(f"{_INDENT}{field.type} {field.name};" for field in self.fields)

    def body(self) -> str:
        rows = [", ".join(f"{value}U" for value in row) for row in self.rows.tolist()]
        if not self.notes:
            return wrapped(f"{{{row}}}" for row in rows)
        return "\n".join(
            f"{_INDENT}/* {note} */\n" + wrapped(f"{{{row}}}".split(", "), _INDENT + " ")
            for note, row in zip(self.notes, rows, strict=True)
        )
