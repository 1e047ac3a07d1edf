"""A bus profile, and the checks that it uses, for the C templates."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from iceman_edge.checks import registry
from iceman_edge.checks.check import Check, Slot, Tables
from iceman_edge.checks.findings import MEASURING, OWNERS
from iceman_edge.checks.registry import CHECKS, RUNS
from iceman_edge.codegen.ctext import Array, Records, comment, members, struct_size, width_of
from iceman_edge.frames import format_id
from iceman_edge.profile.profile import Profile

_MULTIPLIERS_TRIED = 256
# Slots that share a byte. The C may set them to constants only, or compilers warn of a conversion.
_BIT_FIELDS = {"messages": ("seen", "counting", "watch")}


@dataclass(frozen=True)
class Directory:
    """A hash table with linear probing. The slots run on past the last hash, and never wrap."""

    slots: Array
    multiplier: int
    shift: int
    probes: int


@dataclass(frozen=True)
class StateTable:
    name: str
    rows: int
    declared: Mapping[str, Slot]

    @property
    def bits(self) -> dict[str, int]:
        shared = _BIT_FIELDS.get(self.name, ())
        bits = {name: s.most.bit_length() for name, s in self.declared.items() if name in shared}
        assert sum(bits.values()) <= 8, "the bit-fields share one byte"
        return bits

    @property
    def widths(self) -> dict[str, int]:
        return {n: width_of(slot.most) for n, slot in self.declared.items() if n not in self.bits}

    @property
    def size(self) -> int:
        return self.rows * struct_size(self.widths, self.bits)

    def members(self) -> str:
        return members(self.widths, self.bits)

    def slots(self, only_resets: bool) -> list[str]:
        return [name for name, slot in self.declared.items() if slot.reset or not only_resets]


class Tracking:
    """The tables, state and constants of the checks that this bus uses."""

    def __init__(self, profile: Profile) -> None:
        tables, messages = profile.tables, profile.tables.messages
        self._learned = tables
        self.checks = [check for check in CHECKS if _is_used(check, tables)]
        self.constants = {k: v for c in self.checks for k, v in registry.constants(c).items()}
        assert len(MEASURING) <= 16, "a suspect in C has sixteen bits for checks"
        self.measuring, self.owners = MEASURING, Array(OWNERS)
        self.flags = ["tracked", *(name for check in self.checks for name in check.flags)]
        self.small_notes = [name for check in self.checks for name in check.small_notes]
        self.notes = [n for check in self.checks for n in check.notes if n not in self.small_notes]
        self.arrays = {
            name: Array(values)
            for check in self.checks
            for name, values in (check.c_arrays(tables) if check.c_arrays else {}).items()
        }
        keys = messages["id"].astype(np.int64) | messages["extended"].astype(np.int64) << 31
        self.directory = _directory(keys + messages["channel"])
        notes = [
            f"{format_id(m['id'], m['extended'])} {comment(name) if name else ''}".rstrip()
            for m, name in zip(messages, profile.names, strict=True)
        ]
        self.tables = {}
        for table, declared in registry.by_table(check.columns for check in self.checks).items():
            missing = _rows(tables, table) - len(records := getattr(tables, table))
            columns = {n: np.pad(records[n], (0, missing)) for n, c in declared.items() if c.in_c}
            columns = {n: c for n, c in columns.items() if c.any() or not declared[n].rare}
            in_hex = ["key", *(name for name, column in declared.items() if column.hex)]
            if table == "messages":
                self.tables[table] = Records({"key": keys, **columns}, notes, in_hex)
            elif columns:
                self.tables[table] = Records(columns, (), in_hex)
        slots = registry.by_table(check.state for check in self.checks)
        states = [StateTable(name, _rows(tables, name), own) for name, own in slots.items()]
        self.states = sorted(states, key=lambda table: -max(table.widths.values()))

    def uses(self, table: str, column: str) -> bool:
        """Whether any row needs the code for a column."""
        return bool(getattr(self._learned, table)[column].any())

    def calls(self, text: str, stage: str) -> Iterator[str]:
        """A call of each function of a stage that the checks' C defines."""
        for check in self.checks:
            if found := re.search(rf"void ({stage}_{check.name})\(([^)]*)\)", text):
                yield f"{found[1]}(r{', x' * (',' in found[2])})"

    @property
    def state_bytes(self) -> int:
        return sum(table.size for table in self.states)

    @property
    def code_bytes(self) -> int:
        return sum(check.c_bytes for check in self.checks)

    @property
    def table_bytes(self) -> int:
        arrays = (*self.arrays.values(), self.directory.slots)
        return sum(t.size for t in self.tables.values()) + sum(array.size for array in arrays)


def _is_used(check: Check, tables: Tables) -> bool:
    if check.is_used:
        return check.is_used(tables)
    return not (check.optional and check.why_off) or bool((check.why_off(tables) == "").any())


def _rows(tables: Tables, table: str) -> int:
    """With room for the longest run from the last start, which is all that an analyser can see."""
    if not (run := RUNS.get(table)):
        return len(getattr(tables, table))
    owner = getattr(tables, run.owner)
    return int(owner[run.first].max(initial=0) + owner[run.length].max(initial=1))


def _directory(keys: np.ndarray) -> Directory:
    """Of some multipliers, the one with the shortest worst look-up, and then the shortest mean."""
    bits = (2 * len(keys)).bit_length()
    ranks = np.arange(len(keys))

    def placed(multiplier: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        homes = (keys.astype(np.uint32) * np.uint32(multiplier) >> 32 - bits).astype(np.int64)
        order = np.argsort(homes, kind="stable")
        places = np.maximum.accumulate(homes[order] - ranks) + ranks
        return order, places, places - homes[order]

    def cost(multiplier: int) -> tuple[int, int]:
        return (detours := placed(multiplier)[2]).max(), detours.sum()

    golden = 0x9E3779B1
    multiplier = min(
        (golden * (2 * n + 1) & 0xFFFFFFFF for n in range(_MULTIPLIERS_TRIED)), key=cost
    )
    order, places, detours = placed(multiplier)
    slots = np.full((1 << bits) + detours.max(), len(keys))
    slots[places] = order
    return Directory(Array(slots), multiplier, 32 - bits, int(detours.max()) + 1)
