"""Trees as nested `if` statements: about three instructions a split, at several bytes each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iceman_edge.codegen.graph import Graph, Node

_LEAST_SHARED = 2  # splits; a smaller subtree is cheaper to repeat than to call
_LEAST_READS = 3  # of a feature in one function, to be worth a register
_DEEPEST = 40  # C99 promises 127 nested blocks, and each `if` opens two


class Line(NamedTuple):
    """`kind` is "if", "else if", "else", "end", "leaf" or "call"."""

    depth: int
    kind: str
    node: Node
    number: int


class Branches:
    """One function for each root, each shared subtree, and each part of a very deep tree."""

    def __init__(self, graph: Graph, roots: Sequence[int]) -> None:
        self._graph = graph
        uses = graph.uses(roots)
        heads = {at for at, n in enumerate(uses) if n > 1 and graph.splits[at] >= _LEAST_SHARED}
        heads.update(roots)
        depths = [0] * len(uses)
        for at in reversed(range(len(uses))):
            if uses[at] and graph.splits[at]:
                if depths[at] >= _DEEPEST:
                    heads.add(at)
                for child in graph.nodes[at][2:]:
                    depths[child] = max(depths[child], 1 if at in heads else depths[at] + 1)
        # In this order, a function follows those that it calls.
        self.numbers = {at: number for number, at in enumerate(sorted(heads))}
        self.functions = [list(self._split(at, 1, "if")) for at in self.numbers]

    def count(self, *kinds: str) -> int:
        return sum(line.kind in kinds for lines in self.functions for line in lines)

    @staticmethod
    def often_read(lines: Sequence[Line]) -> list[int]:
        reads = Counter(line.node.feature for line in lines if line.kind in ("if", "else if"))
        return sorted(feature for feature, count in reads.items() if count >= _LEAST_READS)

    def _is_inline(self, at: int) -> bool:
        return self._graph.splits[at] > 0 and at not in self.numbers

    def _split(self, at: int, depth: int, kind: str) -> Iterator[Line]:
        node = self._graph.nodes[at]
        yield Line(depth, kind, node, node.number)
        yield from self._body(node.left, depth + 1)
        if self._is_inline(node.right):
            yield from self._split(node.right, depth, "else if")
        else:
            yield Line(depth, "else", node, 0)
            yield from self._body(node.right, depth + 1)
            yield Line(depth, "end", node, 0)

    def _body(self, at: int, depth: int) -> Iterator[Line]:
        node = self._graph.nodes[at]
        if self._is_inline(at):
            yield from self._split(at, depth, "if")
        elif at in self.numbers:
            yield Line(depth, "call", node, self.numbers[at])
        else:
            yield Line(depth, "leaf", node, node.number)
