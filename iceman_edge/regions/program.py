"""A grader packed into one int32 array, and the kernels that run it.

A node is (feature, threshold, left, right), with offsets for children. A leaf is (0, HIGHEST,
itself, value), so a walk needs no test for it. A vote is the bias, and then for every eight trees
`Ensemble.remaining` and their roots; its last entry always settles it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.model import LEAF, Ensemble
from iceman_edge.ensemble.tables import HIGHEST, LOWEST, Ints, ints
from iceman_edge.jit import inline, kernel
from iceman_edge.levels import ATTACK, BENIGN, EVASION, LIKELY_FALSE_ALARM

Eight = tuple[int, int, int, int, int, int, int, int]

UNPROVED = 4  # The value of a shortcut leaf that leaves the row to the ensemble.

# A program starts with the offsets of its three votes and of its shortcut tree, a leaf of value
# zero, the feature count, and the level, lows and highs of the shortcut that holds the zero row.
_SHORTCUTS, _ZERO_LEAF, _WIDTH, _QUIET_LEVEL, _QUIET_BOX = 3, 4, 8, 9, 10
_BLOCK = 1024
_ABREAST = 8  # Trees, or rows, that are walked together, so that their loads overlap.


def pack(votes: Sequence[Ensemble], shortcuts: Ensemble) -> Ints:
    zero_leaf = [0, HIGHEST, _ZERO_LEAF, 0]
    header = _whole_nodes([0, 0, 0, 0, *zero_leaf, shortcuts.n_features, *_quiet(shortcuts)])
    header[_SHORTCUTS] = len(header)
    parts = [header, _placed(shortcuts, len(header))]
    for slot, vote in enumerate(votes):
        start, trees = sum(map(len, parts)), len(vote.roots)
        header[slot] = start + vote.nodes.size
        spare = _ABREAST + -trees % _ABREAST
        roots = np.append(start + 4 * vote.roots, [_ZERO_LEAF] * spare).reshape(-1, _ABREAST)
        firsts = np.minimum(np.arange(len(roots)) * _ABREAST, trees)
        least, most = vote.remaining()
        table = np.append(vote.bias, np.column_stack([least[firsts], most[firsts], roots]))
        parts += [_placed(vote, start), _whole_nodes(table)]
    return np.concatenate(parts)


def _quiet(shortcuts: Ensemble) -> list[int]:
    """Features that measure suspicion are mostly zero, so the shortcut there is tried first."""
    low, high = [LOWEST] * shortcuts.n_features, [HIGHEST] * shortcuts.n_features
    feature, number, left, right = shortcuts.nodes[0].tolist()
    while feature != LEAF:
        if number >= 0:
            high[feature] = min(high[feature], number)
        else:
            low[feature] = max(low[feature], number + 1)
        feature, number, left, right = shortcuts.nodes[left if number >= 0 else right].tolist()
    return [number, *low, *high]


def _whole_nodes(values: ArrayLike) -> Ints:
    """Padded so that no node after it straddles a cache line."""
    return np.pad(ints(values), (0, -np.size(values) % 4))


def _placed(ensemble: Ensemble, start: int) -> Ints:
    nodes, leaves = ensemble.nodes.copy(), np.flatnonzero(ensemble.feature == LEAF)
    nodes[:, 2:] = start + 4 * nodes[:, 2:]
    nodes[leaves, :2] = 0, HIGHEST
    nodes[leaves, 2], nodes[leaves, 3] = start + 4 * leaves, ensemble.value[leaves]
    return nodes.ravel()


@inline
def _get(array: Ints, at: int, field: int = 0) -> int:
    """Unsigned indices spare numba its test for negative ones."""
    return array[np.uint64(np.uint32(at)) + np.uint64(field)]


@inline
def _child(program: Ints, at: int, values: Ints, row: int) -> int:
    """`row` is where the row starts in `values`: making a view of each row would cost more."""
    value = _get(values, _get(program, at), row)
    return _get(program, at, 2 + (value > _get(program, at, 1)))


@inline
def _leaves(program: Ints, nodes: Eight, values: Ints, rows: Eight) -> Eight:
    a, b, c, d, e, f, g, h = nodes
    before = 0
    # Children follow their parents, so the sum of the offsets grows until all are at leaves.
    while before != a + b + c + d + e + f + g + h:
        before = a + b + c + d + e + f + g + h
        a, b = _child(program, a, values, rows[0]), _child(program, b, values, rows[1])
        c, d = _child(program, c, values, rows[2]), _child(program, d, values, rows[3])
        e, f = _child(program, e, values, rows[4]), _child(program, f, values, rows[5])
        g, h = _child(program, g, values, rows[6]), _child(program, h, values, rows[7])
    return a, b, c, d, e, f, g, h


@inline
def _eight(array: Ints, at: int) -> Eight:
    a, b, c, d = _get(array, at), _get(array, at, 1), _get(array, at, 2), _get(array, at, 3)
    return (
        a,
        b,
        c,
        d,
        _get(array, at, 4),
        _get(array, at, 5),
        _get(array, at, 6),
        _get(array, at, 7),
    )


@inline
def _vote(program: Ints, slot: int, values: Ints, row: int) -> bool:
    total, at = _get(program, program[slot]), program[slot] + 1
    while total + _get(program, at) <= 0 < total + _get(program, at, 1):
        rows = (row, row, row, row, row, row, row, row)
        for leaf in _leaves(program, _eight(program, at + 2), values, rows):
            total += _get(program, leaf, 3)
        at += 2 + _ABREAST
    return total + _get(program, at) > 0


@inline
def _voted_level(program: Ints, values: Ints, row: int) -> int:
    attack = _vote(program, 0, values, row)
    if _vote(program, 1 + attack, values, row):
        return LIKELY_FALSE_ALARM if attack else EVASION
    return ATTACK if attack else BENIGN


@inline
def _is_quiet(program: Ints, values: Ints, row: int, width: int) -> bool:
    outside = program[_QUIET_LEVEL] == UNPROVED
    for f in range(width):
        value = _get(values, 0, row + f)
        outside |= value < _get(program, _QUIET_BOX, f)
        outside |= value > _get(program, _QUIET_BOX, width + f)
    return not outside


@inline
def zero_level(program: Ints) -> int:
    """The level of a row of zeros, or UNPROVED."""
    return program[_QUIET_LEVEL]


@inline
def level_of(program: Ints, row: Ints) -> int:
    """The level of one row, for use inside kernels."""
    if _is_quiet(program, row, 0, program[_WIDTH]):
        return program[_QUIET_LEVEL]
    before, at = 0, program[_SHORTCUTS]
    while at != before:
        before, at = at, _child(program, at, row, 0)
    level = _get(program, at, 3)
    return _voted_level(program, row, 0) if level == UNPROVED else level


@kernel
def levels_of(program: Ints, rows: Ints) -> NDArray[np.uint8]:
    """`level_of`, with each step taken for a block of rows before the next."""
    levels, width = np.empty(len(rows), np.uint8), rows.shape[1]
    starts, places = np.zeros(_BLOCK + _ABREAST, np.int32), np.zeros(_BLOCK + _ABREAST, np.int32)
    root, quiet = program[_SHORTCUTS], program[_QUIET_LEVEL]
    for first in range(0, len(rows), _BLOCK):
        block = rows[first : first + _BLOCK]
        values, out, count = block.reshape(-1), levels[first:], 0
        for i in range(len(block)):
            out[i], starts[count], places[count] = quiet, i * width, i
            count += not _is_quiet(program, values, i * width, width)
        starts[count : count + _ABREAST] = 0
        for at in range(0, count, _ABREAST):
            roots = (root, root, root, root, root, root, root, root)
            leaves = _leaves(program, roots, values, _eight(starts, at))
            for lane in range(min(_ABREAST, count - at)):
                out[places[at + lane]] = _get(program, leaves[lane], 3)
        for at in range(count):
            if out[places[at]] == UNPROVED:
                out[places[at]] = _voted_level(program, values, starts[at])
    return levels
