"""Finds the table in a text, whatever its delimiter and whatever stands above it."""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from iceman_edge.captures.source import fault_at, quote
from iceman_edge.errors import InputError

log = logging.getLogger(__name__)

DELIMITERS = ",;\t| "
MAX_TITLE_LINES = 100
# A wider line is no header of frames or windows, and would be slow to try as one.
MAX_DELIMITERS = 256
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA_STARTS = ("=", "+", "-", "@", "'")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


def plain_name(header: str) -> str:
    """A header without case, blanks and punctuation: `DATA [0]` is `data0`."""
    return re.sub(r"[\W_]", "", header.casefold())


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_comment(line: str) -> bool:
    """`#` starts a comment, but also a spreadsheet's errors: `#N/A`, `#REF!`, `#####`."""
    return line == "#" or line.startswith("# ")


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


@dataclass(frozen=True)
class Sheet:
    """The start of a table. `first` indexes the line of `cells`: its header, or its first row."""

    name: str
    lines: list[str]
    first: int
    delimiter: str
    cells: list[str]

    def rows(self, start: int) -> Iterator[tuple[int, list[str]]]:
        """The number and the cells of each line from index `start` on, unless it is blank."""
        for index in range(start, len(self.lines)):
            if any(cells := split(self.lines[index], self.delimiter)):
                yield index + 1, cells

    def column(self, wanted: str) -> int:
        """The index of a column, given by its header or its number."""
        found = find_column(self.cells, wanted)
        if found is None:
            raise InputError(
                f"{self.name}: no column {quote(wanted)} in {quote(', '.join(self.cells), 200)}"
            )
        return found


def find_column(names: list[str], wanted: str) -> int | None:
    if wanted.isdecimal() and 1 <= int(wanted[:9]) <= len(names):
        return int(wanted) - 1
    if wanted in names:
        return names.index(wanted)
    plain = [plain_name(name) for name in names]
    return plain.index(plain_name(wanted)) if plain_name(wanted) in plain else None


def lines_of(text: bytes | bytearray) -> list[str]:
    return text.decode(errors="replace").split("\n")


def require_utf8(name: str, line: int, cells: Iterable[str]) -> None:
    """Cells whose every letter matters: without its first letter, `µs` reads as seconds."""
    for cell in cells:
        if "\ufffd" in cell:
            raise fault_at(name, line, f"{quote(cell)} is not UTF-8; save the file as UTF-8")


def find_sheet(name: str, lines: list[str], starts: Callable[[list[str]], bool]) -> Sheet | None:
    """The table that begins at the first line whose cells `starts` accepts."""
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in DELIMITERS:
            if 0 < line.count(delimiter) < MAX_DELIMITERS and starts(
                cells := split(line, delimiter)
            ):
                return Sheet(name, lines, index, delimiter, cells)
    return None


def refuse_rows_above(sheet: Sheet) -> None:
    """Where there is no header, a damaged first row must not pass for a title."""
    for number, cells in sheet.rows(0):
        if number > sheet.first:
            return
        line = quote(sheet.lines[number - 1])
        wide = sheet.delimiter != " " and sum(map(bool, cells)) >= min(4, len(sheet.cells))
        if wide or cells[0] == sheet.cells[0] or is_number(cells[0]):
            raise fault_at(sheet.name, number, f"{line} is not a row like those below it")
        log.warning("%s, line %d: %s is taken for a title", sheet.name, number, line)


def text_cell(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text."""
    text = " ".join(text.split())
    if text.startswith(_FORMULA_STARTS):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if set(text) & set('",;#') else text
