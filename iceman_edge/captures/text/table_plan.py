"""Works out what a table's columns hold, and asks where the table does not settle it."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from statistics import median

from iceman_edge.captures.options import BASES, ReadOptions
from iceman_edge.captures.protocol import MAX_STANDARD_ID
from iceman_edge.captures.sheet import (
    Sheet,
    find_column,
    find_sheet,
    is_number,
    plain_name,
    refuse_rows_above,
    require_utf8,
)
from iceman_edge.captures.source import fault_at, quote
from iceman_edge.captures.text import roles
from iceman_edge.captures.text.layouts import (
    Layout,
    layout_of_header,
    layout_of_row,
    roles_of_header,
)
from iceman_edge.captures.text.roles import BYTE, ID, PAYLOAD, SKIP, TIME
from iceman_edge.errors import InputError
from iceman_edge.frames import FD_BYTES

log = logging.getLogger(__name__)

SAMPLE_ROWS = 5000
# If frames usually came further apart than this many seconds, the times may well be milliseconds.
_SLOWEST_GAP = 0.1
_MIN_GAPS = 50
_HEX_NUMBER = re.compile("(0x)?[0-9a-f]+", re.IGNORECASE)


@dataclass(frozen=True)
class Plan:
    """`body` indexes the first line of frames. `layout` is complete, roles included.

    It has no name unless it is a known one.
    """

    sheet: Sheet
    body: int
    layout: Layout
    long_ids_are_extended: bool


def find_table(name: str, lines: list[str], options: ReadOptions) -> Sheet | None:
    """The table of frames in these lines, if there is one."""

    def starts(cells: list[str]) -> bool:
        if options.id_column:
            found = find_column(cells, options.id_column) is not None
            return found and sum(map(bool, cells)) > 1 and _fits_data_columns(cells, options)
        named = set(roles_of_header(cells))
        has_data = bool(named & {BYTE, PAYLOAD} or options.data_columns)
        return (ID in named and has_data) or layout_of_row(cells) is not None

    return find_sheet(name, lines, starts)


def _fits_data_columns(cells: list[str], options: ReadOptions) -> bool:
    firsts = [item.partition("..")[0] for item in options.data_columns[:1]]
    return all(find_column(cells, first) is not None for first in firsts)


def plan_table(sheet: Sheet, options: ReadOptions) -> Plan:
    known = layout_of_row(sheet.cells)
    numbered = options.id_column is not None and options.id_column.isdecimal()
    headed = not known and not (numbered and any(map(is_number, sheet.cells)))
    if headed:
        known = layout_of_header(sheet.cells)
        columns = roles_of_header(sheet.cells)
    else:
        columns = list(known.roles) if known else [SKIP] * len(sheet.cells)
        refuse_rows_above(sheet)
    columns = _with_options(columns, sheet, options)
    if ID not in columns:
        raise InputError(f"{sheet.name}: say which column holds the ID, with --id-column")
    if not {BYTE, PAYLOAD} & set(columns):
        raise InputError(f"{sheet.name}: say which columns hold the data, with --data-columns")
    if headed:
        _check_header(sheet, columns, known, options)
    body = sheet.first + headed
    # Blanks at the end of the header must not hide that the last column is a byte.
    while BYTE in columns and columns[-1] == SKIP and not any(sheet.cells[len(columns) - 1 :]):
        columns.pop()
    sample = [
        cells for _, cells in islice(sheet.rows(body), 2 * _MIN_GAPS if known else SAMPLE_ROWS)
    ]

    def evidence(*wanted: int) -> tuple[str, list[str]]:
        found = [column for column, role in enumerate(columns) if role in wanted]
        return sheet.cells[found[0]] if headed else "", [*_cells(sample, found)]

    id_base = BASES.get(options.base or "") or (known.id_base if known else None)
    data_base = BASES.get(options.data_base or "")
    if not data_base and BYTE in columns:
        data_base = BASES.get(options.base or "")
    data_base = data_base or (known.data_base if known else None)
    unit = options.time_unit if TIME in columns else "s"
    layout = replace(
        known or Layout(""),
        roles=_with_byte_places(columns, sheet, options, headed),
        id_base=id_base or _id_base(sheet, *evidence(ID)),
        data_base=data_base or _data_base(sheet, *evidence(BYTE, PAYLOAD), PAYLOAD in columns),
        time_unit=unit or _time_unit(sheet, *evidence(TIME), known),
    )
    ids = _cells((cells for _, cells in islice(sheet.rows(body), SAMPLE_ROWS)), [columns.index(ID)])
    by_spelling = layout.id_base == 16 and roles.EXTENDED not in columns and not _are_padded(ids)
    return Plan(sheet, body, layout, by_spelling)


def _cells(rows: Iterable[list[str]], columns: list[int]) -> Iterator[str]:
    return (row[at] for row in rows for at in columns if at < len(row) and row[at])


def _are_padded(ids: Iterable[str]) -> bool:
    """Whether every ID has eight digits, though most need only three."""
    values = set()
    for cell in filter(_HEX_NUMBER.fullmatch, ids):
        if len(cell.lower().removeprefix("0x")) != 8:
            return False
        values.add(int(cell, 16))
    return 2 * sum(value <= MAX_STANDARD_ID for value in values) > len(values)


def _with_options(columns: list[int], sheet: Sheet, options: ReadOptions) -> list[int]:
    named = {
        TIME: options.time_column,
        ID: options.id_column,
        roles.LENGTH: options.length_column,
        roles.CHANNEL: options.channel_column,
        roles.LABEL: options.label_column,
    }
    chosen = {sheet.column(name): role for role, name in named.items() if name}
    data = _data_columns(sheet, options)
    chosen |= dict.fromkeys(data, BYTE if len(data) > 1 else PAYLOAD)
    replaced = {*chosen.values(), *((BYTE, PAYLOAD) if data else ())}
    chosen |= {sheet.column(name): SKIP for name in options.ignore_columns}
    columns = columns + [SKIP] * (max(chosen, default=0) + 1 - len(columns))
    return [chosen.get(at, SKIP if role in replaced else role) for at, role in enumerate(columns)]


def _data_columns(sheet: Sheet, options: ReadOptions) -> list[int]:
    return [column for item in options.data_columns for column in _column_range(sheet, item)]


def _with_byte_places(
    columns: list[int], sheet: Sheet, options: ReadOptions, headed: bool
) -> tuple[int, ...]:
    """Bytes are in the order of the option, or else of the numbers in their headers."""
    order = [at for at, role in enumerate(columns) if role == BYTE]
    if options.data_columns:
        order.sort(key=_data_columns(sheet, options).index)
    elif headed and order:
        numbers = {at: int(re.sub(r"\D", "", plain_name(sheet.cells[at]))) for at in order}
        order.sort(key=numbers.__getitem__)
        first = min(numbers[order[0]], 1)
        if sorted(numbers.values()) != list(range(first, first + len(order))):
            what = "a column of data is missing or repeated"
            raise fault_at(sheet.name, sheet.first + 1, what)
    if len(order) > FD_BYTES:
        raise InputError(f"{sheet.name}: there are more than {FD_BYTES} columns of data")
    return tuple(
        role + order.index(at) if role == BYTE else role for at, role in enumerate(columns)
    )


def _column_range(sheet: Sheet, item: str) -> range:
    first, _, last = item.partition("..")
    # A first row with a short frame may end before the last data column.
    beyond = last.isdecimal() and len(sheet.cells) < int(last[:9]) <= len(sheet.cells) + FD_BYTES
    return range(sheet.column(first), int(last) if beyond else sheet.column(last or first) + 1)


def _check_header(
    sheet: Sheet, columns: list[int], known: Layout | None, options: ReadOptions
) -> None:
    pairs = list(zip(sheet.cells, columns, strict=False))
    require_utf8(sheet.name, sheet.first + 1, (name for name, role in pairs if role != SKIP))
    used = [plain_name(name) for name, role in pairs if role != SKIP]
    for name, role in pairs:
        if role == SKIP and name and plain_name(name) in used and not options.ignore_columns:
            raise fault_at(sheet.name, sheet.first + 1, f"two columns are named {quote(name)}")
    ignored = {sheet.column(name) for name in options.ignore_columns}
    unused = [
        name for at, (name, role) in enumerate(pairs) if name and role == SKIP and at not in ignored
    ]
    if unused and not known:
        log.warning("%s: columns not used: %s", sheet.name, quote(", ".join(unused), 200))


def _base_in_name(name: str) -> int | None:
    return next((base for word, base in BASES.items() if plain_name(name).endswith(word)), None)


def _shows_hex(values: list[str]) -> bool:
    return any(_HEX_NUMBER.fullmatch(value) and not value.isdecimal() for value in values)


def _id_base(sheet: Sheet, name: str, values: list[str]) -> int:
    if base := _base_in_name(name):
        return base
    if not values or _shows_hex(values):
        return 16
    raise InputError(
        f"{sheet.name}: IDs such as {quote(values[0])} could be hexadecimal or decimal;"
        " say which with --base hex or --base dec"
    )


def _data_base(sheet: Sheet, name: str, values: list[str], one_field: bool) -> int:
    if base := _base_in_name(name):
        return base
    words = [word for value in set(values) for word in re.findall(r"[^\s,:\[\]-]+", value)]
    longest = max(map(len, words), default=0)
    could_be_bits = one_field and longest >= 8 and all(not word.strip("01") for word in words)
    if not words or _shows_hex(words) or (one_field and longest > 3 and not could_be_bits):
        return 16
    if any(len(word) == 3 and word.isdecimal() and word[0] != "0" for word in words):
        return 10
    other = "bin" if could_be_bits else "dec"
    raise InputError(
        f"{sheet.name}: the base of data such as {quote(values[0])} is not clear;"
        f" give --data-base hex or --data-base {other}"
    )


def _time_unit(sheet: Sheet, name: str, values: list[str], known: Layout | None) -> str:
    # `ts` and `Timestamps` name no unit.
    plural = re.search(r"[a-z]s$", name.lower()) and re.fullmatch(
        f"{roles.TIME_NAME}s", plain_name(name)
    )
    for unit, spellings in roles.UNIT_NAMES.items():
        if not plural and re.fullmatch(f"{roles.TIME_NAME}(?:{spellings})", plain_name(name)):
            return unit
    numbers = [float(value.replace(",", ".")) for value in values if is_number(value)]
    if not numbers:
        return "s"
    gap = median(abs(later - time) for time, later in pairwise([numbers[0], *numbers]))
    too_slow = len(numbers) >= _MIN_GAPS and gap > _SLOWEST_GAP
    fractions = any(number % 1 for number in numbers)
    if known and (known.time_unit == "s") == fractions:
        return known.time_unit
    if not too_slow and (fractions or known):
        return "s"
    raise InputError(
        f"{sheet.name}: the unit of times such as {quote(values[0])} is not clear;"
        " give --time-unit s, ms, us or ns"
    )
