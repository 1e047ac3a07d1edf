"""Trees as one graph, in which equal subtrees are one node and needless splits are gone."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from iceman_edge.ensemble.model import LEAF, Ensemble


class Node(NamedTuple):
    """A split, or with `feature` LEAF a leaf whose value is `number`."""

    feature: int
    number: int
    left: int = LEAF
    right: int = LEAF


class Graph:
    """Feature f lies between 0 and `limits[f]`. Children have lower numbers than their parents."""

    def __init__(self, limits: Sequence[int]) -> None:
        self.limits = limits
        self.nodes: list[Node] = []
        self.splits: list[int] = []  # per node: in its subtree, were it written out
        self.least: list[int] = []  # per node: of its leaves
        self.most: list[int] = []
        self._numbers: dict[Node, int] = {}

    def add(self, ensemble: Ensemble, floors: Sequence[int] | None = None) -> list[int]:
        """The root of each tree, with the tree's floor taken off its leaves."""
        nodes, trees = ensemble.nodes.tolist(), ensemble.tree.tolist()
        found = [LEAF] * len(nodes)
        for at in reversed(range(len(nodes))):
            feature, number, left, right = nodes[at]
            if feature == LEAF:
                found[at] = self._intern(Node(LEAF, number - (floors[trees[at]] if floors else 0)))
            elif number < 0:
                found[at] = found[right]
            elif number >= self.limits[feature] or found[left] == found[right]:
                found[at] = found[left]
            else:
                found[at] = self._intern(Node(feature, number, found[left], found[right]))
        return [found[root] for root in ensemble.roots]

    def _intern(self, node: Node) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
            if node.feature == LEAF:
                facts = 0, node.number, node.number
            else:
                facts = (
                    1 + self.splits[node.left] + self.splits[node.right],
                    min(self.least[node.left], self.least[node.right]),
                    max(self.most[node.left], self.most[node.right]),
                )
            for column, fact in zip((self.splits, self.least, self.most), facts, strict=True):
                column.append(fact)
        return self._numbers[node]

    def uses(self, roots: Sequence[int]) -> list[int]:
        """Per node, how many roots and reachable splits point at it."""
        uses = [0] * len(self.nodes)
        for root in roots:
            uses[root] += 1
        for at in reversed(range(len(self.nodes))):
            if uses[at] and self.splits[at]:
                uses[self.nodes[at].left] += 1
                uses[self.nodes[at].right] += 1
        return uses

    def leaves(self, roots: Sequence[int]) -> Counter[int]:
        """The uses of each leaf value."""
        used = [(at, count) for at, count in enumerate(self.uses(roots)) if count]
        return Counter({self.nodes[at].number: count for at, count in used if not self.splits[at]})

    def relabelled(self, roots: Sequence[int], values: Mapping[int, int]) -> list[int]:
        """The roots of the same trees with other leaves."""
        found: dict[int, int] = {}
        for at in [at for at, count in enumerate(self.uses(roots)) if count]:
            node = self.nodes[at]
            found[at] = self._intern(
                node._replace(left=found[node.left], right=found[node.right])
                if self.splits[at]
                else Node(LEAF, values[node.number])
            )
        return [found[root] for root in roots]


def benign_limits(ensemble: Ensemble, limits: Sequence[int]) -> list[int]:
    """Per feature, a value above which every row is an attack, whatever its other features."""
    graph = Graph(limits)
    roots = graph.add(ensemble)

    def decides(feature: int, threshold: int) -> bool:
        least: list[int] = []
        for node in graph.nodes:
            if node.feature == LEAF:
                least.append(node.number)
            elif node.feature == feature and node.number <= threshold:
                least.append(least[node.right])
            else:
                least.append(min(least[node.left], least[node.right]))
        return ensemble.bias + sum(least[root] for root in roots) > 0

    def limit_of(feature: int) -> int:
        cuts = sorted({node.number for node in graph.nodes if node.feature == feature})
        if not cuts or not decides(feature, cuts[-1]):
            return limits[feature]
        return cuts[bisect_left(cuts, True, key=lambda cut: decides(feature, cut))]

    return [limit_of(feature) for feature in range(len(limits))]


class Vote(NamedTuple):
    """An ensemble whose leaves are not negative: an attack is a sum of at least `needed`.

    Before tree i, a sum below `hopeless[i]` can no longer get there. Without trees, the verdict
    is an attack if nothing is needed.
    """

    roots: list[int]
    needed: int
    hopeless: list[int]


def vote_of(ensemble: Ensemble, graph: Graph) -> Vote:
    """The trees that can move the sum furthest come first, so that it is settled soonest."""
    trial = Graph(graph.limits)
    floors = [trial.least[root] for root in trial.add(ensemble)]
    roots = [root for root in graph.add(ensemble, floors) if graph.splits[root]]
    roots.sort(key=lambda root: -graph.most[root])
    needed = max(1 - ensemble.bias - sum(floors), 0)
    remaining = sum(graph.most[root] for root in roots)
    if not 0 < needed <= remaining:
        return Vote([], min(needed, 1), [])
    hopeless = []
    for root in roots:
        hopeless.append(max(needed - remaining, 0))
        remaining -= graph.most[root]
    return Vote(roots, needed, hopeless)
