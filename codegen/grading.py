"""A grader as C tables and branches: the shortcuts, the ensemble and the regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iceman_edge.codegen.branches import Branches
from iceman_edge.codegen.ctext import Array, Records, type_of
from iceman_edge.codegen.graph import Graph, vote_of
from iceman_edge.codegen.packing import pack
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions

# Branches run five times as fast as packed trees and take three times the flash. This many take
# about 12 kB.
MOST_BRANCHES = 1500
_TREES_PER_ROUND = 5  # To ask whether the vote is settled costs as much as a tree of branches.
_MOST_DIRECT = 15  # Up to this limit, each value has a cell of its own, and needs no search.


class Grading:
    """Feature f is called `names[f]`, and lies between 0 and `limits[f]`."""

    def __init__(self, grader: Grader, names: Sequence[str], limits: Sequence[int]) -> None:
        self.names = names
        self.feature_type = type_of(max(limits))
        self.reads_payload = any(name.startswith("byte") for name in names)
        graph = Graph(limits)
        self.vote = vote_of(grader.ensemble, graph)
        splits = sum(graph.splits[root] for root in self.vote.roots)
        self.packed = pack(graph, self.vote.roots) if splits > MOST_BRANCHES else None
        step = 1 if self.packed else _TREES_PER_ROUND
        self.rounds = [self.vote.roots[t : t + step] for t in range(0, len(self.vote.roots), step)]
        self.hopeless = Array(self.vote.hopeless[::step])
        shortcuts = [root for root in graph.add(grader.shortcuts) if graph.splits[root]]
        self.branches = Branches(graph, shortcuts + ([] if self.packed else self.vote.roots))
        self.shortcut = self.branches.numbers[shortcuts[0]] if shortcuts else None
        self.regions = _region_tables((grader.evasions, grader.false_alarms), limits)

    @property
    def table_bytes(self) -> int:
        trees = self.packed.size if self.packed else 4 * len(self.rounds)
        return trees + self.hopeless.size + (self.regions.size if self.regions else 0)


@dataclass(frozen=True)
class RegionTables:
    sets: Records
    columns: Records
    ends: Array  # empty where each value has its own cell
    boxes: Array
    hits: Array
    words: int

    @property
    def scored(self) -> bool:
        return bool(self.columns.rows[:, self.columns.names.index("weight")].any())

    @property
    def size(self) -> int:
        return sum(t.size for t in (self.sets, self.columns, self.ends, self.boxes, self.hits))


def _region_tables(both: Sequence[Regions], limits: Sequence[int]) -> RegionTables | None:
    if not any(len(regions.low) or len(regions.intervals) for regions in both):
        return None
    words = max(1, *(-(-len(regions.low) // 32) for regions in both))
    direct = max(limits) <= _MOST_DIRECT
    sets, boxes, hits = [], [], []
    columns: list[tuple[int, ...]] = []
    ends: list[int] = []
    firsts: dict[tuple[bytes, ...], int] = {}  # Columns that are alike share their cells.
    for regions in both:
        first_column = len(columns)
        for feature, (cuts, spans, inside) in enumerate(regions.masks()):
            limit = limits[feature]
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
    return RegionTables(
        Records.of_rows(("first_column", "end_column", "has_boxes", "threshold"), sets),
        Records.of_rows(("feature", "weight", "first_cell", "last_cell"), columns or [(0,) * 4]),
        Array([] if direct else ends or [0]),
        Array(boxes or [0] * words),
        Array(hits or [0]),
        words,
    )
