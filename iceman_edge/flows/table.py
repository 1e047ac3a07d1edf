"""Tables of network flows: one row of numeric features each, with a label where it is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.captures.reader import holds_frames
from iceman_edge.captures.sheet import lines_of, text_cell
from iceman_edge.captures.source import open_output, open_source, quote, take_head
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath, is_regular
from iceman_edge.flows.forks import uses_polars
from iceman_edge.flows.sheet import find_flow_sheet, looks_like_flows

Categories = Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True, eq=False)
class FlowTable:
    """`values` is C-contiguous and finite, with one column for each of `columns`.

    A column of words, such as a protocol, holds indices into its entry in `categories`. `attack`
    holds the labels, or is None where the source has none. `kinds` is the text of the most detailed
    label column, and `name` is what messages call the table.
    """

    columns: tuple[str, ...]
    values: NDArray[np.float32]
    attack: NDArray[np.bool_] | None = None
    categories: Categories = field(default_factory=dict)
    kinds: NDArray[np.str_] | None = None
    name: str = "the table"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.integer]) -> "FlowTable":
        attack = None if self.attack is None else self.attack[rows]
        kinds = None if self.kinds is None else self.kinds[rows]
        values = np.ascontiguousarray(self.values[rows])
        return replace(self, values=values, attack=attack, kinds=kinds)

    def aligned(self, columns: Sequence[str], categories: Categories) -> "FlowTable":
        """The same flows, with the columns and the numbering of words that a detector knows.

        Words that `categories` lacks are numbered after those that it has.
        """
        from iceman_edge.flows.columns import extend_words, find_named

        values = np.empty((len(self), len(columns)), np.float32)
        words = {}
        for target, (name, at) in enumerate(find_named(self.name, self.columns, columns).items()):
            own = self.categories.get(self.columns[at])
            if (own is None) == (name in categories):
                kind = "numbers" if own is None else "words"
                raise InputError(f"{self.name}: column {quote(name)} holds {kind}, unlike before")
            values[:, target] = self.values[:, at]
            if own is not None:
                words[name], codes = extend_words(categories[name], own)
                values[:, target] = np.take(codes, self.values[:, at].astype(np.intp))
        return replace(self, columns=tuple(columns), values=values, categories=words)

    @classmethod
    def concatenate(cls, tables: Sequence["FlowTable"]) -> "FlowTable":
        """Join tables on the columns of the first. Labels are kept if every table has them."""
        parts = [tables[0]]
        for table in tables[1:]:
            parts.append(table.aligned(parts[-1].columns, parts[-1].categories))
        labels = [part.attack for part in parts if part.attack is not None]
        kinds = [part.kinds for part in parts if part.kinds is not None]
        return replace(
            parts[-1],
            name=", ".join(part.name for part in parts),
            kinds=np.concatenate(kinds) if len(kinds) == len(parts) else None,
            values=np.concatenate([part.values for part in parts]),
            attack=np.concatenate(labels) if len(labels) == len(parts) else None,
        )


def is_flow_table(path: StrPath, options: ReadOptions = DEFAULTS) -> bool:
    """Whether a file is a table, and not one of frames. A pipe is never taken for one."""
    if not is_regular(path) or options.id_column or options.data_columns:
        return False
    with open_source(path) as source:
        if source.binary_format():
            return False
        head, _ = take_head(source, lambda head: True)
    if holds_frames(source.name, head, options):
        return False
    sheet = find_flow_sheet(source.name, lines_of(head))
    return sheet is not None and looks_like_flows(sheet)


@uses_polars
def read_flows(
    path: StrPath,
    options: ReadOptions = DEFAULTS,
    columns: Sequence[str] | None = None,
    categories: Categories | None = None,
) -> FlowTable:
    """Read a table. Give the `columns` and `categories` of training to get the same features."""
    from iceman_edge.flows.columns import read_cells

    cells = read_cells(path, options)
    attack = cells.labels()
    if columns is None:
        columns, words, values = cells.features()
    else:
        words, values = cells.named_features(columns, categories or {})
    return FlowTable(tuple(columns), values, attack, words, cells.kinds(), cells.name)


@uses_polars
def write_flows(table: FlowTable, path: StrPath) -> None:
    """Write CSV that `read_flows` reads back exactly."""
    import polars as pl

    series = [pl.Series(str(at), column) for at, column in enumerate(table.values.T)]
    for at, name in enumerate(table.columns):
        if name in table.categories:
            words = pl.Series(str(at), [text_cell(word) for word in table.categories[name]])
            series[at] = words.gather(series[at].cast(pl.UInt32))
    names = [text_cell(name) for name in table.columns]
    if table.attack is not None:
        series.append(pl.Series("label", ["benign", "attack"]).gather(table.attack.astype(int)))
        names.append("label")
    if table.attack is not None and table.kinds is not None:
        distinct, index = np.unique(table.kinds, return_inverse=True)
        series.append(pl.Series("category", [text_cell(word) for word in distinct]).gather(index))
        names.append("category")
    with open_output(path) as stream:
        stream.write(",".join(names).encode() + b"\n")
        for part in pl.DataFrame(series).iter_slices(1 << 16):
            stream.write(part.write_csv(include_header=False, quote_style="never").encode())
