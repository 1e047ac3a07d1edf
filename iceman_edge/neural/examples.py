"""Labelled tables, as records to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.captures.sheet import plain_name
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.flows.table import FlowTable, read_flows
from iceman_edge.neural.encoding import Encoding

MAX_CLASSES = 256
MIN_BENIGN = 100
MIN_ATTACKS = 10


@dataclass(frozen=True)
class Examples:
    encoding: Encoding
    records: np.ndarray
    classes: np.ndarray  # indices into `names`
    names: tuple[str, ...]  # the first is benign

    @classmethod
    def of(cls, table: FlowTable, kinds: np.ndarray | None, logarithmic: bool) -> "Examples":
        """`kinds` names the class of each attack row. Without it, attacks are one class."""
        if table.attack is None:
            raise InputError("training needs labels; name their column with --label-column")
        attacks = int(table.attack.sum())
        if attacks < MIN_ATTACKS or len(table) - attacks < MIN_BENIGN:
            raise InputError(
                f"training needs {MIN_BENIGN} benign rows and {MIN_ATTACKS} attacks or more;"
                f" there are {len(table) - attacks:,} and {attacks:,}"
            )
        words = np.full(attacks, "attack") if kinds is None else kinds[table.attack]
        names, codes = np.unique(words, return_inverse=True)
        if len(names) >= MAX_CLASSES:
            raise InputError(f"{len(names):,} kinds of attack; the limit is {MAX_CLASSES - 1}")
        classes = np.zeros(len(table), np.intp)
        classes[table.attack] = 1 + codes
        encoding = Encoding.learn(table, logarithmic)
        return cls(encoding, encoding.records(table), classes, ("benign", *map(str, names)))

    def take(self, rows: np.ndarray) -> "Examples":
        return replace(self, records=self.records[rows], classes=self.classes[rows])


def read_table(path: StrPath, options: ReadOptions, like: Encoding | FlowTable | None) -> FlowTable:
    if like is None:
        return read_flows(path, options)
    return read_flows(path, options, like.columns, like.categories)


def read_labelled(
    paths: Sequence[StrPath],
    options: ReadOptions = DEFAULTS,
    class_column: str | None = None,
    encoding: Encoding | None = None,
) -> tuple[FlowTable, np.ndarray | None]:
    """The tables as one, and the word that each row has in `class_column`.

    They are read with the columns of `encoding`, or else with those of the first.
    """
    tables: list[FlowTable] = []
    kinds = []
    for path in paths:
        table = read_table(path, options, encoding or next(iter(tables), None))
        if table.attack is None:
            raise InputError(f"{path}: no labels; name their column with --label-column")
        if class_column:
            named = read_flows(path, options, [class_column], {class_column: ()})
            kinds.append(np.take(named.categories[class_column], named.values[:, 0].astype(int)))
            # As a feature, the column would give the label away.
            kept = [name for name in table.columns if plain_name(name) != plain_name(class_column)]
            table = table.aligned(kept, table.categories)
        tables.append(table)
    return FlowTable.concatenate(tables), np.concatenate(kinds) if kinds else None


def sample(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` of the rows, in random order."""
    return rows[rng.permutation(len(rows))[:most]]
