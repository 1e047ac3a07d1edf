"""The list of checks, and the records that follow from it."""

import sys
from collections import namedtuple
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from iceman_edge.checks import (
    acceptance,
    checksum,
    circumstances,
    clock,
    counter,
    diagnostics,
    doubling,
    exemptions,
    freezing,
    history,
    identity,
    j1939,
    length,
    limits,
    multiplexer,
    noise,
    payload,
    permits,
    schedule,
    sessions,
    signals,
    silence,
)
from iceman_edge.checks.check import Check, State, States, Tables
from iceman_edge.checks.words import WORD

# A check may read the columns and notes of those before it, and in `update` those of any.
CHECKS: tuple[Check, ...] = (
    identity.CHECK,
    sessions.CHECK,
    diagnostics.CHECK,
    j1939.CHECK,
    permits.CHECK,
    length.CHECK,
    history.CHECK,
    clock.CHECK,
    multiplexer.CHECK,
    schedule.CHECK,
    doubling.CHECK,
    payload.CHECK,
    counter.CHECK,
    checksum.CHECK,
    limits.CHECK,
    noise.CHECK,
    freezing.CHECK,
    exemptions.CHECK,
    acceptance.CHECK,
    signals.CHECK,
    circumstances.CHECK,
    silence.CHECK,
)

T = TypeVar("T")


def joined(parts: Iterable[Mapping[str, T]]) -> dict[str, T]:
    items = [item for part in parts for item in part.items()]
    assert len(dict(items)) == len(items), "two checks declare one name"
    return dict(items)


def by_table(parts: Iterable[Mapping[str, Mapping[str, T]]]) -> dict[str, dict[str, T]]:
    parts = list(parts)
    tables = dict.fromkeys(table for part in parts for table in part)
    return {table: joined(part.get(table, {}) for part in parts) for table in tables}


MEANINGS = joined(check.features for check in CHECKS)
FEATURES = tuple(MEANINGS)
FIXED_LEVELS = joined(check.levels for check in CHECKS)
EXCUSES = joined(check.excuses for check in CHECKS)
COLUMNS = by_table(check.columns for check in CHECKS)
RUNS = joined(check.runs for check in CHECKS)
SLOTS = by_table(check.state for check in CHECKS)

_named_tuple: Any = namedtuple  # mypy cannot follow fields that are computed
TableTuple = _named_tuple("TableTuple", COLUMNS)
StateTuple = _named_tuple("StateTuple", SLOTS)


def _frame(notes: Iterable[str]) -> np.dtype:
    """The features come first, so that the record is also a row for the grader."""
    header = ("time", "channel", "flags", "id", "length", "timed", "message", "tracked")
    notes = (*header, "subject", *notes)
    fields = [*((name, "i4") for name in FEATURES), *((name, "i8") for name in notes)]
    return np.dtype(fields, align=True)


_NOTES = [note for check in CHECKS for note in (*check.notes, *check.flags)]
FRAME = _frame(_NOTES)
# On intervals, `shift` is how much later than its logged time a frame may come.
BOUNDED_FRAME = _frame(["shift", *_NOTES, *(n for check in CHECKS for n in check.bound_notes)])


def constants(check: Check) -> dict[str, int]:
    """The public whole numbers that its module, or any in its package, defines or imports."""
    home = f"{__package__}.{check.name}."
    modules = [
        vars(module)
        for name, module in list(sys.modules.items())
        if name == home[:-1] or name.startswith(home)
    ]
    named = sorted((k, v) for module in modules for k, v in module.items() if type(v) is int)
    return {name: value for name, value in named if name[0].isupper() and value >= 0}


def blank(table: str, rows: int) -> np.ndarray:
    columns = COLUMNS[table]
    defaults = tuple(column.default for column in columns.values())
    return np.array([defaults], [(name, "<i4") for name in columns]).repeat(rows)


def rows_in(tables: Tables, table: str) -> int:
    """Also of a table that has only state, and no columns."""
    if table in COLUMNS:
        return len(getattr(tables, table))
    return int(getattr(tables, RUNS[table].owner)[RUNS[table].length].sum())


def new_state(tables: Tables, bounded: bool = False) -> State:
    def records(table: str) -> np.ndarray:
        fields = [(name, "i4" if s.most <= 0xFFFF else "i8") for name, s in SLOTS[table].items()]
        fields += [
            (n, "i8") for check in CHECKS for n in check.bound_state.get(table, ()) * bounded
        ]
        # A payload's bytes lie side by side, with room behind them, as `words` needs.
        kind = np.dtype(
            [("byte", "u1")] if fields == [("byte", "i4")] and not bounded else fields, align=True
        )
        return np.zeros(rows_in(tables, table) + WORD, kind)[:-WORD]

    return StateTuple(*map(records, SLOTS))


def reset(state: State) -> None:
    """Give up what lost frames make void."""
    for records, slots in zip(state, SLOTS.values(), strict=True):
        for name, slot in slots.items():
            if slot.reset:
                records[name] = 0


def carry_over(tables: tuple[Tables, Tables], states: States, pairs: np.ndarray) -> None:
    """Give a new detector what the old one knew of the messages that have the same layout in both.

    Each argument holds the old and then the new, and `pairs` does so in each row.
    """

    def layout(own: Tables, message: int) -> tuple[int, ...]:
        values = own.pages["mux_value"][rows_of(own, "pages", message)]
        return *own.messages[["width", "mux_byte", "mux_mask"]][message].item(), *values

    for old, new in pairs.tolist():
        if layout(tables[0], old) == layout(tables[1], new):
            for table in ("messages", "pages", "rules", "bytes"):
                known = getattr(states[0], table)[rows_of(tables[0], table, old)]
                getattr(states[1], table)[rows_of(tables[1], table, new)] = known
    reset(states[1])


def rows_of(tables: Tables, table: str, message: int) -> slice:
    """The rows of a table that a message uses. All share a table that is in no run."""
    if table == "messages":
        return slice(message, message + 1)
    if table not in RUNS:
        return slice(0, len(getattr(tables, table)))
    run = RUNS[table]
    owners = getattr(tables, run.owner)[rows_of(tables, run.owner, message)]
    first = int(owners[run.first][0]) if len(owners) else 0
    return slice(first, first + int(owners[run.length].sum()))
