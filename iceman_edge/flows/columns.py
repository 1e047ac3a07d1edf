"""Turns the cells of a flow table into features and labels."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iceman_edge.captures.labels import Labels
from iceman_edge.captures.options import ReadOptions
from iceman_edge.captures.sheet import find_column, lines_of, plain_name
from iceman_edge.captures.source import fault_at, open_source, quote, take_text
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.flows.sheet import (
    NSL_KDD,
    NSL_KDD_ATTACKS,
    column_names,
    find_flow_sheet,
    is_bookkeeping_name,
    is_label_name,
)

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 2 << 30
MAX_COLUMNS = 2048
MAX_CATEGORIES = 256
MAX_KIND_LETTERS = 64
_LARGEST = float(np.finfo(np.float32).max)
_ADDRESS_OR_DATE = r"(?i)^\d+\.\d+\.\d+\.\d+|^[0-9a-f]*:[0-9a-f]*:|\d:\d\d|^\d+[-/.]\d+[-/.]\d+$"
_NUMBER_LIKE = r"^[-+]?\d[\d\s.,']*%?$"
_GROUPED = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
_LINE = "line"

Words = dict[str, tuple[str, ...]]


def find_named(table: str, names: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """Where each wanted column is. Case and punctuation count only where they must."""
    places = {plain_name(name): at for at, name in enumerate(names)}
    exact = {name: at for at, name in enumerate(names)}
    found = {name: exact.get(name, places.get(plain_name(name), -1)) for name in wanted}
    if missing := [name for name, at in found.items() if at < 0]:
        raise InputError(f"{table}: these columns are missing: {quote(', '.join(missing), 200)}")
    return found


def extend_words(known: Sequence[str], words: Sequence[str]) -> tuple[tuple[str, ...], list[int]]:
    """The known words followed by the new ones, and the place of each of `words` among them."""
    spellings = {word.casefold(): word for word in known}
    for word in sorted(words, key=lambda word: (word.casefold(), word)):
        spellings.setdefault(word.casefold(), word)
    places = {folded: at for at, folded in enumerate(spellings)}
    return tuple(spellings.values()), [places[word.casefold()] for word in words]


@dataclass(frozen=True)
class Cells:
    """A table as text, without blank rows. `lines` holds the line number of each row."""

    name: str
    names: list[str]
    columns: list[pl.Series]
    lines: pl.Series
    delimiter: str
    options: ReadOptions

    def labels(self) -> NDArray[np.bool_] | None:
        """The labels of the first label column whose words are all known."""
        kdd = self.names[:3] == NSL_KDD[:3]
        labels = Labels(self.options, NSL_KDD_ATTACKS if kdd else ())
        readings, faults = {}, []
        for at in self._label_columns():
            try:
                readings[self.names[at]] = self._read_labels(at, labels)
            except InputError as fault:
                faults.append(fault)
        if faults and not readings:
            raise faults[0]
        first = next(iter(readings.values()), None)
        if any((reading != first).any() for reading in readings.values()):
            raise InputError(
                f"{self.name}: the columns {quote(', '.join(readings), 200)} give different"
                " labels; choose one with --label-column"
            )
        return first

    def kinds(self) -> NDArray[np.str_] | None:
        """The text of the label column that tells the most kinds of flow apart."""
        columns = [self.columns[at] for at in reversed(self._label_columns())]
        if not columns:
            return None
        column = max(columns, key=lambda one: (one.n_unique(), not one[0].isdecimal()))
        distinct = column.unique()
        index = column.replace_strict(distinct, range(len(distinct))).to_numpy()
        return np.array([word.removeprefix("'")[:MAX_KIND_LETTERS] for word in distinct])[index]

    def features(self) -> tuple[list[str], Words, NDArray[np.float32]]:
        """Every column that can be a feature."""
        barred = {*self._label_columns(), *map(self._column, self.options.ignore_columns)}
        names, words, values, unfit = [], {}, [], []
        for at, name in enumerate(self.names):
            if at in barred or is_label_name(name):
                continue
            if is_bookkeeping_name(name):
                unfit.append(name)
                continue
            numbers = self._parse(at)
            if self._holds_numbers(at, numbers):
                values.append(self._checked(at, numbers))
            elif self._names_things(at):
                unfit.append(name)
                continue
            else:
                words[name], codes = self._encode(at, ())
                values.append(codes)
            names.append(name)
        if unfit:
            log.warning("%s: not used as features: %s", self.name, quote(", ".join(unfit), 200))
        if not names:
            raise InputError(f"{self.name}: no column can be a feature")
        return names, words, np.stack(values, axis=1)

    def named_features(
        self, wanted: Sequence[str], categories: Mapping[str, Sequence[str]]
    ) -> tuple[Words, NDArray[np.float32]]:
        places = find_named(self.name, self.names, wanted)
        words, values = {}, []
        for name, at in places.items():
            if name in categories:
                words[name], codes = self._encode(at, categories[name])
                values.append(codes)
            else:
                values.append(self._checked(at, self._parse(at)))
        return words, np.stack(values, axis=1)

    def _column(self, wanted: str) -> int:
        at = find_column(self.names, wanted)
        if at is None:
            raise InputError(f"{self.name}: no column {quote(wanted)}")
        return at

    def _label_columns(self) -> list[int]:
        if self.options.label_column:
            return [self._column(self.options.label_column)]
        ignored = set(map(self._column, self.options.ignore_columns))
        return [
            at for at, name in enumerate(self.names) if is_label_name(name) and at not in ignored
        ]

    def _fault(self, at: int, wrong: pl.Series, what: str) -> InputError:
        row = wrong.arg_true()[0]
        what = what.replace("{cell}", quote(self.columns[at][row]), 1)
        return fault_at(self.name, self.lines[row], f"column {quote(self.names[at])}: {what}")

    def _read_labels(self, at: int, labels: Labels) -> NDArray[np.bool_]:
        column, attacks = self.columns[at], []
        for word in column.unique(maintain_order=True):
            try:
                attacks += [word] * labels.is_attack(word)
            except ValueError as error:
                raise self._fault(at, column == word, str(error)) from None
        return column.is_in(attacks).to_numpy(writable=True)

    @cached_property
    def _has_decimal_points(self) -> bool:
        return any(
            (column.str.contains(r"^-?\d*\.\d+$") & ~column.str.contains(_GROUPED)).any()
            for column in self.columns
        )

    def _parse(self, at: int) -> pl.Series:
        """Numbers, with null for a cell that is not one."""
        column = self.columns[at]
        numbers = column.cast(pl.Float64, strict=False)
        if self.delimiter == ";":
            grouped = column.str.contains(_GROUPED) & numbers.is_not_null()
            if grouped.any() and not self._has_decimal_points:
                what = "the point in {cell} may group thousands; save numbers without grouping"
                raise self._fault(at, grouped, what)
        if not numbers.has_nulls():
            return numbers
        commas = column.str.contains(r"^[-+]?\d*,\d+([eE][-+]?\d+)?$")
        if commas.any():
            unclear = self.delimiter != ";" and column.filter(commas).str.contains(_GROUPED).all()
            if unclear or column.str.contains(".", literal=True).any():
                what = "the comma in {cell} may group thousands; save numbers without grouping"
                raise self._fault(at, commas, what)
        column = column.str.to_lowercase().replace({"false": "0", "true": "1"})
        return column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)

    def _checked(self, at: int, numbers: pl.Series) -> NDArray[np.float32]:
        missing = numbers.is_nan().fill_null(True)
        if missing.any():
            what = "{cell} is not a number; fill it in, or use --ignore-columns"
            raise self._fault(at, missing, what)
        # A rate over no time is infinite in some exports. Trees need only its order.
        return numbers.clip(-_LARGEST, _LARGEST).to_numpy().astype(np.float32)

    def _holds_numbers(self, at: int, numbers: pl.Series) -> bool:
        """Whether most cells are numbers, or are meant to be: `12 000`, `15%`."""
        column = self.columns[at]
        filled = (column != "").sum()
        if 2 * numbers.count() >= filled:
            return True
        meant = column.str.contains(_NUMBER_LIKE) & ~column.str.contains(_ADDRESS_OR_DATE)
        return 2 * (meant | numbers.is_not_null()).sum() >= filled

    def _names_things(self, at: int) -> bool:
        distinct = self.columns[at].unique()
        return len(distinct) > MAX_CATEGORIES or distinct.str.contains(_ADDRESS_OR_DATE).all()

    def _encode(self, at: int, known: Sequence[str]) -> tuple[tuple[str, ...], NDArray[np.float32]]:
        distinct = self.columns[at].unique()
        words, codes = extend_words(known, [word.removeprefix("'") for word in distinct])
        column = self.columns[at].replace_strict(distinct, codes, return_dtype=pl.Float32)
        return words, column.to_numpy()


def read_cells(path: StrPath, options: ReadOptions) -> Cells:
    with open_source(path) as source:
        text = take_text(source, MAX_TABLE_BYTES)
    name = source.name
    if len(text) > MAX_TABLE_BYTES:
        raise InputError(f"{name}: a flow table may hold at most {MAX_TABLE_BYTES >> 30} GiB")
    sheet = find_flow_sheet(name, lines_of(text[: 1 << 20]))
    if sheet is None:
        raise InputError(f"{name}: this is not a table of numbers")
    names, headed = column_names(sheet)
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{name}: a flow table may have at most {MAX_COLUMNS:,} columns")
    if twice := next((one for one in names if one and names.count(one) > 1), None):
        raise fault_at(name, sheet.first + 1, f"two columns are named {quote(twice)}")

    # One column more than the table has catches the rows that are too long.
    body = sheet.first + headed
    keys = [str(at) for at in range(len(names) + 1)]
    start = 0
    for _ in range(body):
        start = text.index(b"\n", start) + 1
    text[:start] = sheet.delimiter.join(keys).encode() + b"\n"
    try:
        table = pl.read_csv(
            bytes(text),
            separator=sheet.delimiter,
            infer_schema=False,
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )
    except pl.exceptions.PolarsError as error:
        odd = (at for at, line in enumerate(text.split(b"\n")) if line.count(b'"') % 2)
        if (at := next(odd, None)) is not None:
            raise fault_at(name, body + at, "a quote is not closed") from error
        raise InputError(f"{name}: the quotes are not those of a CSV file") from error
    table = table.select(pl.all().fill_null("").str.strip_chars()).with_row_index(_LINE, body + 1)
    skipped = pl.all_horizontal(pl.col(keys) == "")
    if headed:
        header = zip(keys[1:-1], sheet.cells[1:], strict=False)
        skipped |= pl.all_horizontal(pl.col(key) == cell for key, cell in header)
    table = table.filter(~skipped)
    if table.is_empty():
        raise InputError(f"{name}: the table has no rows")
    for line, extra in table.filter(pl.col(keys[-1]) != "").select(_LINE, keys[-1]).iter_rows():
        raise fault_at(name, line, f"{quote(extra)} comes after the last column")
    return Cells(
        name, names, [table[key] for key in keys[:-1]], table[_LINE], sheet.delimiter, options
    )
