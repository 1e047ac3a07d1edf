"""A grader as C tables and branches: the shortcuts, the ensemble and the regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from iceman_edge.codegen.branches import Branches
from iceman_edge.codegen.ctext import Array, Records, type_of
from iceman_edge.codegen.graph import Graph, Vote, benign_limits, vote_of
from iceman_edge.codegen.packing import pack
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions

# Branches run five times as fast as packed trees and take three times the flash. This many take
# about 12 kB.
MOST_BRANCHES = 1500
_TREES_PER_ROUND = 5  # To ask whether the vote is settled costs as much as a tree of branches.
_MOST_DIRECT = 15  # Up to this limit, each value has a cell of its own, and needs no search.
_COLUMN_BYTES = 30  # of code for an unrolled column, on the target that needs most


class Grading:
    """Feature f is called `names[f]`, and lies between 0 and `limits[f]`.

    For `real_time` no trees are packed, and there are no shortcuts, which only lengthen the way of
    a row that they do not settle.
    """

    def __init__(
        self, grader: Grader, names: Sequence[str], limits: Sequence[int], real_time: bool = False
    ) -> None:
        self.names = names
        self.feature_type = type_of(max(limits))
        self.reads_payload = any(name.startswith("byte") for name in names)
        # A feature that decides alone is tested once, first, and no tree need ask about it again.
        benign = benign_limits(grader.ensemble, limits)
        self.decisive = {n: b for n, b, top in zip(names, benign, limits, strict=True) if b < top}
        graph = Graph(benign)
        self.vote = vote_of(grader.ensemble, graph)
        roots = self.vote.roots
        large = sum(graph.splits[root] for root in roots) > MOST_BRANCHES
        self.packed = pack(graph, roots) if large and not real_time else None
        self.leaves = None
        if large and not self.packed:
            # The number of a leaf fits an instruction, which its value seldom does.
            values = [value for value, _ in graph.leaves(roots).most_common()]
            self.leaves = Array(values)
            roots = graph.relabelled(roots, {value: n for n, value in enumerate(values)})
        self.rounds = _rounds(graph, self.vote, roots)
        self.hopeless = Array(self.vote.hopeless)
        shortcuts = [] if real_time else [r for r in graph.add(grader.shortcuts) if graph.splits[r]]
        self.branches = Branches(graph, shortcuts + ([] if self.packed else roots))
        self.shortcut = self.branches.numbers[shortcuts[0]] if shortcuts else None
        self.regions = _region_tables((grader.evasions, grader.false_alarms), (benign, limits))

    @property
    def table_bytes(self) -> int:
        tables = (self.packed, self.hopeless if self.packed else None, self.leaves, self.regions)
        return sum(table.size for table in tables if table)


class Round(NamedTuple):
    """Trees that are asked together, unless the vote is won already, or below `hopeless`."""

    roots: Sequence[int]
    hopeless: int
    may_be_won: bool


def _rounds(graph: Graph, vote: Vote, roots: Sequence[int]) -> list[Round]:
    most = list(accumulate((graph.most[root] for root in vote.roots), initial=0))
    return [
        Round(roots[t : t + _TREES_PER_ROUND], vote.hopeless[t], most[t] >= vote.needed)
        for t in range(0, len(roots), _TREES_PER_ROUND)
    ]


class Column(NamedTuple):
    feature: int
    first_cell: int
    last_cell: int
    at_zero: int  # the boxes that span the first cell


@dataclass(frozen=True)
class RegionTables:
    sets: Records
    columns: Records
    ends: Array  # empty where each value has its own cell
    boxes: Array
    hits: Array
    words: int
    # Where a word holds all boxes and no score is kept: per set, that word and the columns.
    unrolled: list[tuple[int, list[Column]]]

    @property
    def scored(self) -> bool:
        return bool(self.columns.rows[:, self.columns.names.index("weight")].any())

    @property
    def size(self) -> int:
        tables = sum(t.size for t in (self.sets, self.columns, self.ends, self.boxes, self.hits))
        return tables + _COLUMN_BYTES * sum(len(columns) for _, columns in self.unrolled)


def _region_tables(both: Sequence[Regions], limits: Sequence[Sequence[int]]) -> RegionTables | None:
    """Each set has the `limits` of the rows that are looked up in it."""
    if not any(len(regions.low) or len(regions.intervals) for regions in both):
        return None
    words = max(1, *(-(-len(regions.low) // 32) for regions in both))
    direct = max(map(max, limits)) <= _MOST_DIRECT
    sets, boxes, hits = [], [], []
    columns: list[tuple[int, ...]] = []
    ends: list[int] = []
    firsts: dict[tuple[bytes, ...], int] = {}  # Columns that are alike share their cells.
    for regions, own_limits in zip(both, limits, strict=True):
        first_column = len(columns)
        # Most features are zero, so those come first whose zero rules out most boxes.
        ruled_out = (regions.low > 0).sum(axis=0)
        by_feature = sorted(enumerate(regions.masks()), key=lambda pair: -ruled_out[pair[0]])
        for feature, (cuts, spans, inside) in by_feature:
            limit = own_limits[feature]
            tops = cuts[(cuts >= 0) & (cuts < limit)]
            tops = np.append(np.arange(tops.max(initial=-1) + 1) if direct else tops, limit)
            cells = np.searchsorted(cuts, tops)
            weight = int(regions.weights[feature]) * bool(inside[cells].any())
            spanned = np.bitwise_count(spans[cells]).sum(axis=1) == len(regions.low)
            if weight or not spanned.all():
                masks = np.pad(spans[cells], ((0, 0), (0, words - spans.shape[1])))
                content = (
                    masks.tobytes(),
                    inside[cells].tobytes(),
                    b"" if direct else tops.tobytes(),
                )
                first_cell = firsts.setdefault(content, len(ends))
                if first_cell == len(ends):
                    ends += tops.tolist()
                    boxes += masks.tolist()
                    hits += inside[cells].tolist()
                columns.append((feature, weight, first_cell, first_cell + len(tops) - 1))
        sets.append((first_column, len(columns), len(regions.low) > 0, regions.threshold))
    unrolled = [
        (
            (1 << len(regions.low)) - 1,
            [Column(f, first, last, boxes[first][0]) for f, _, first, last in columns[start:end]],
        )
        for regions, (start, end, *_) in zip(both, sets, strict=True)
    ]
    plain = direct and words == 1 and columns and not any(column[1] for column in columns)
    return RegionTables(
        Records.of_rows(("first_column", "end_column", "has_boxes", "threshold"), sets),
        Records.of_rows(("feature", "weight", "first_cell", "last_cell"), columns or [(0,) * 4]),
        Array([] if direct else ends or [0]),
        Array(boxes or [0] * words),
        Array(hits or [0]),
        words,
        unrolled if plain else [],
    )
