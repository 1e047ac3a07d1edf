"""Abstraction and refinement: where in a box do one or two ensembles vote as we want?

The abstraction of a box is the set of leaves that it can reach. Their extremes bound each sum.
While the bounds leave the answer open, the box is halved at a split of the least settled tree.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.ensemble.model import LEAF, Ensemble
from iceman_edge.ensemble.tables import HIGHEST, LOWEST, Ints, ints
from iceman_edge.errors import InputError
from iceman_edge.jit import inline, kernel

Longs = NDArray[np.int64]

# What became of a box.
ROBUST, FOUND, UNDECIDED = 0, 1, 2

# What to report: a box's first region, all of them, the smallest box around them, or the values
# that each feature takes in any region of any box.
FIRST, EVERY, HULL, PROJECTION = range(4)

_MAX_LEAF_BOUNDS = 1 << 28
_TREES_AT_ONCE = 32
_GROUP, _ROOT, _MOST_AFTER = range(3)
_FEATURE, _THRESHOLD, _LEFT, _RIGHT = range(4)
_NUMBER, _TREE, _VALUE = range(1, 4)  # of a leaf
_LOW, _HIGH = range(2)
_BIAS, _MOST = range(2)
# One halving of the box: the bound that it replaced, the leaves alive before it, and which half.
_HALVING = np.dtype([(n, "i4") for n in ("feature", "cut", "side", "replaced", "alive", "second")])
# A group's least settled tree, its spread if the group is still open, and the most of the sum.
_SUM = np.dtype([(name, "i8") for name in ("tree", "spread", "most")])


class Goal(NamedTuple):
    """Trees in two groups, met by a point where both groups' sums are above zero."""

    nodes: Ints  # feature, threshold, left, right; at a leaf: n_features, its number, tree, value
    trees: Ints  # group, root, the most that the later trees of the group can add
    start: Longs  # per group: the bias, and the most that all its trees can add
    leaf_low: Ints  # per feature and leaf
    leaf_high: Ints


@lru_cache(maxsize=8)
def goal(*wanted: tuple[Ensemble, bool]) -> Goal:
    """The goal that each of one or two ensembles gives the verdict paired with it."""
    n_features = wanted[0][0].n_features
    node_parts, tree_parts, start = [], [], np.array([[1, 0], [1, 0]])
    offset = first_tree = 0
    for group, (ensemble, attack) in enumerate(wanted):
        voter = ensemble if attack else ensemble.negated()
        leaf, most = voter.feature == LEAF, voter.remaining()[1]
        nodes = voter.nodes + ints([0, 0, offset, offset])
        nodes[leaf, _FEATURE], nodes[leaf, _TREE] = n_features, voter.tree[leaf] + first_tree
        nodes[leaf, _VALUE] = voter.value[leaf]
        node_parts.append(nodes)
        groups = np.full(len(voter.roots), group)
        tree_parts.append(np.column_stack([groups, voter.roots + offset, most[1:]]))
        start[group] = voter.bias, most[0]
        offset, first_tree = offset + len(nodes), first_tree + len(voter.roots)
    nodes, trees = np.concatenate(node_parts), ints(np.concatenate(tree_parts))
    if len(nodes) * n_features > _MAX_LEAF_BOUNDS:
        raise InputError(
            f"the model is too large to verify: {len(nodes):,} nodes times {n_features} features "
            f"is more than {_MAX_LEAF_BOUNDS:,}"
        )
    leaf = nodes[:, _FEATURE] == n_features
    nodes[leaf, _NUMBER] = np.arange(leaf.sum())
    low, high = _node_boxes(nodes, trees[:, _ROOT], n_features)
    return Goal(nodes, trees, start, ints(low[leaf].T), ints(high[leaf].T))


def _node_boxes(nodes: Ints, roots: Ints, n_features: int) -> tuple[Ints, Ints]:
    low = np.full((len(nodes), n_features), LOWEST, np.int32)
    high = np.full((len(nodes), n_features), HIGHEST, np.int32)
    layer = roots
    while len(layer := layer[nodes[layer, _FEATURE] < n_features]):
        feature, threshold, left, right = nodes[layer].T
        low[left] = low[right] = low[layer]
        high[left] = high[right] = high[layer]
        high[left, feature] = np.minimum(high[left, feature], threshold)
        # No box straddles HIGHEST, so the leaves right of it are never looked at.
        above = np.minimum(threshold, HIGHEST - 1) + 1
        low[right, feature] = np.maximum(low[right, feature], above)
        layer = np.append(left, right)
    return low, high


@inline
def _reach(
    nodes: Ints, trees: Ints, start: Longs, box: Ints, queue: Ints, alive: Ints, ends: Ints
) -> int:
    """List the leaves that the box reaches; give -1 as soon as they rule the goal out.

    The walk is breadth first over several trees and has no branch to mispredict: the last column
    of `box` is empty, so a leaf, which names that column, queues no children.
    """
    no_feature = box.shape[1] - 1
    count = first = 0
    for group in range(2):
        total, most = start[group, _BIAS], start[group, _MOST]
        while total + most > 0 and first < len(trees) and trees[first, _GROUP] == group:
            head = tail = np.uint64(0)
            last, before = first, count
            while last < min(first + _TREES_AT_ONCE, len(trees)) and trees[last, _GROUP] == group:
                queue[tail], ends[last, _HIGH] = trees[last, _ROOT], LOWEST
                tail += np.uint64(1)
                last += 1
            while head < tail:
                node = np.uint32(queue[head])
                head += np.uint64(1)
                feature, threshold = np.uint32(nodes[node, _FEATURE]), nodes[node, _THRESHOLD]
                queue[tail] = nodes[node, _LEFT]
                tail += np.uint64(box[_LOW, feature] <= threshold)
                queue[tail] = nodes[node, _RIGHT]
                tail += np.uint64(box[_HIGH, feature] > threshold)
                alive[np.uint64(count)] = node
                count += feature == no_feature
            for i in range(before, count):
                node = np.uint32(alive[np.uint64(i)])
                own = np.uint32(nodes[node, _TREE])
                ends[own, _HIGH] = max(ends[own, _HIGH], nodes[node, _VALUE])
            for tree in range(first, last):
                total += ends[tree, _HIGH]
            first, most = last, trees[last - 1, _MOST_AFTER]
        if total + most <= 0:
            return -1
    return count


@inline
def _judge(
    nodes: Ints, trees: Ints, start: Longs, alive: Ints, count: int, ends: Ints, sums: np.ndarray
) -> tuple[int, int]:
    """Bound the sums over the leaves alive. If that settles nothing, name the tree to refine."""
    for tree in range(len(trees)):
        ends[tree, _LOW], ends[tree, _HIGH] = HIGHEST, LOWEST
    for i in range(count):
        node = np.uint32(alive[i])
        own, value = np.uint32(nodes[node, _TREE]), nodes[node, _VALUE]
        ends[own, _LOW], ends[own, _HIGH] = (
            min(ends[own, _LOW], value),
            max(ends[own, _HIGH], value),
        )
    tree = 0
    for group in range(2):
        least = most = start[group, _BIAS]
        widest = chosen = 0
        while tree < len(trees) and trees[tree, _GROUP] == group:
            least, most = least + ends[tree, _LOW], most + ends[tree, _HIGH]
            if ends[tree, _HIGH] - ends[tree, _LOW] > widest:
                widest, chosen = ends[tree, _HIGH] - ends[tree, _LOW], tree
            tree += 1
        if most <= 0:
            return ROBUST, 0
        sums[group].tree, sums[group].spread, sums[group].most = chosen, widest * (least <= 0), most
    if sums[0].spread == 0 and sums[1].spread == 0:
        return FOUND, 0
    # Refine the group in which one tree can use up the larger share of the slack.
    return UNDECIDED, sums[int(sums[1].spread / sums[1].most > sums[0].spread / sums[0].most)].tree


@inline
def _split(
    target: Goal, box: Ints, alive: Ints, count: int, tree: int, best: int
) -> tuple[int, int, int]:
    """The tree's topmost split that cuts the box, and the side (1 is right) of its best leaf."""
    nodes = target.nodes
    node = target.trees[tree, _ROOT]
    while (
        not box[_LOW, nodes[node, _FEATURE]]
        <= nodes[node, _THRESHOLD]
        < box[_HIGH, nodes[node, _FEATURE]]
    ):
        node = nodes[node, _LEFT + (box[_LOW, nodes[node, _FEATURE]] > nodes[node, _THRESHOLD])]
    feature, threshold = nodes[node, _FEATURE], nodes[node, _THRESHOLD]
    leaf = 0
    for i in range(count):
        at = np.uint32(alive[i])
        if (nodes[at, _TREE] == tree) & (nodes[at, _VALUE] == best):
            leaf = nodes[at, _NUMBER]
            break
    return feature, threshold, int(target.leaf_low[feature, leaf] > threshold)


@inline
def _keep_side(target: Goal, alive: Ints, count: int, feature: int, cut: int, side: int) -> int:
    """Move the leaves that one side of a cut reaches to the front, and count them."""
    nodes, kept = target.nodes, np.uint64(0)
    bounds = target.leaf_high if side else target.leaf_low
    for i in range(count):
        node = alive[i]
        alive[i], alive[kept] = alive[kept], node
        bound = bounds[np.uint32(feature), np.uint32(nodes[np.uint32(node), _NUMBER])]
        kept += np.uint64((bound > cut) == side)
    return int(np.int64(kept))


@inline
def _first_reaching(known: Ints, size: int, feature: int, value: int) -> int:
    """The first of a feature's known intervals that ends at or after a value."""
    first, last = 0, size
    while first < last:
        middle = (first + last) >> 1
        if known[feature, middle, _HIGH] < value:
            first = middle + 1
        else:
            last = middle
    return first


@inline
def _adds_nothing(known: Ints, sizes: Ints, box: Ints) -> bool:
    for f in range(len(sizes)):
        at = _first_reaching(known, sizes[f], f, box[_HIGH, f])
        if at == sizes[f] or known[f, at, _LOW] > box[_LOW, f]:
            return False
    return True


@inline
def _absorb(known: Ints, sizes: Ints, box: Ints, bridge: bool) -> None:
    """Add a box's sides to the known intervals, joining those that touch, or all if `bridge`."""
    for f in range(len(sizes)):
        low, high, size = box[_LOW, f], box[_HIGH, f], sizes[f]
        first = last = 0 if bridge else _first_reaching(known, size, f, low - 1)
        while last < size and (bridge or known[f, last, _LOW] <= high + 1):
            low, high = min(low, known[f, last, _LOW]), max(high, known[f, last, _HIGH])
            last += 1
        shift = first + 1 - last
        for step in range(size - last if shift else 0):
            at = size - 1 - step if shift > 0 else last + step
            known[f, at + shift, _LOW], known[f, at + shift, _HIGH] = (
                known[f, at, _LOW],
                known[f, at, _HIGH],
            )
        known[f, first, _LOW], known[f, first, _HIGH], sizes[f] = low, high, size + shift


@kernel
def _appended(found: Ints, used: int, row: int, box: Ints) -> Ints:
    if used == len(found):
        found = np.concatenate((found, found))
    width = box.shape[1] - 1
    found[used, 0] = row
    for f in range(width):
        found[used, 1 + f], found[used, 1 + width + f] = box[_LOW, f], box[_HIGH, f]
    return found


@kernel
def search(
    nodes: Ints,
    trees: Ints,
    start: Longs,
    leaf_low: Ints,
    leaf_high: Ints,
    low: Ints,
    high: Ints,
    report: int,
    work: int,
) -> tuple[NDArray[np.uint8], Ints, Ints, Ints]:
    """Search each box, visiting at most about `work` leaves for it.

    Returns each box's outcome; regions as (box index, lows, highs); and for PROJECTION the
    intervals per feature, and their counts. PROJECTION skips what cannot add to the intervals,
    so there only UNDECIDED is a meaningful outcome.
    """
    target, width = Goal(nodes, trees, start, leaf_low, leaf_high), low.shape[1]
    outcome = np.empty(len(low), np.uint8)
    found, used = np.empty((16, 1 + 2 * width), np.int32), 0
    room = len(nodes) // 2 + len(low) + 1 if report == PROJECTION else 1
    known, sizes = np.empty((width, room, 2), np.int32), np.zeros(width, np.int32)
    queue, alive = np.empty(len(nodes) + 2, np.int32), np.empty(len(nodes) + 1, np.int32)
    ends, sums = np.empty((len(trees), 2), np.int32), np.empty(2, _SUM)
    path = np.empty(len(nodes) // 2 + 1, _HALVING)
    box = np.empty((2, width + 1), np.int32)
    box[_LOW, width], box[_HIGH, width] = HIGHEST, LOWEST

    for row in range(len(low)):
        for f in range(width):
            box[_LOW, f], box[_HIGH, f] = low[row, f], high[row, f]
            sizes[f] *= report == PROJECTION
        outcome[row] = ROBUST
        count, depth, spent = _reach(nodes, trees, start, box, queue, alive, ends), 0, 0
        while count >= 0:
            verdict = tree = ROBUST
            if report < HULL or not _adds_nothing(known, sizes, box):
                verdict, tree = _judge(nodes, trees, start, alive, count, ends, sums)
            if verdict == FOUND:
                outcome[row] = FOUND
                if report >= HULL:
                    _absorb(known, sizes, box, report == HULL)
                else:
                    found, used = _appended(found, used, row, box), used + 1
                if report == FIRST:
                    break
            if verdict == UNDECIDED:
                feature, cut, side = _split(target, box, alive, count, tree, ends[tree, _HIGH])
                second = 0
            else:
                while depth:
                    depth -= 1
                    box[1 - path[depth].side, path[depth].feature] = path[depth].replaced
                    if not path[depth].second:
                        break
                else:
                    break
                feature, cut, side = path[depth].feature, path[depth].cut, 1 - path[depth].side
                count, second = path[depth].alive, 1
            spent += count + width
            if spent > work:
                outcome[row] = UNDECIDED
                break
            path[depth].feature, path[depth].cut, path[depth].side = feature, cut, side
            path[depth].replaced, path[depth].alive, path[depth].second = (
                box[1 - side, feature],
                count,
                second,
            )
            depth += 1
            box[1 - side, feature] = cut + side
            count = _keep_side(target, alive, count, feature, cut, side)
        if report == HULL and outcome[row] == FOUND:
            for f in range(width):
                box[_LOW, f], box[_HIGH, f] = known[f, 0, _LOW], known[f, 0, _HIGH]
            found, used = _appended(found, used, row, box), used + 1
    return outcome, found[:used], known, sizes
