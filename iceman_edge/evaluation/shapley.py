"""Exact interventional SHAP values of an ensemble's margin.

For one row and one background row, a leaf is reached when some features are taken from the first
and some others from the second. That game has Shapley values in closed form, and they add up over
leaves, trees and background rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.model import LEAF, Ensemble
from iceman_edge.ensemble.tables import Ints, as_rows, distinct, require
from iceman_edge.jit import kernel
from iceman_edge.progress import progress

_FREE, _FROM_ROW, _FROM_BACKGROUND = range(3)
_STEP = 32  # rows between updates of the progress bar


class Attribution(NamedTuple):
    """`base` is the background's mean margin. With a row of `values` it adds up to that row's."""

    values: NDArray[np.float64]
    base: float


def shap_values(ensemble: Ensemble, rows: ArrayLike, background: ArrayLike) -> Attribution:
    table, others = (as_rows(part, ensemble.n_features) for part in (rows, background))
    require(len(others), "the background is empty")
    groups, alike = distinct(table), distinct(others)
    table, others, weights = table[groups.first], others[alike.first], alike.counts / len(others)
    values = np.zeros(table.shape)
    with progress("Computing SHAP values", len(table)) as advance:
        for start in range(0, len(table), _STEP):
            part = slice(start, start + _STEP)
            _attribute(ensemble.nodes, ensemble.roots, table[part], others, weights, values[part])
            advance(_STEP)
    return Attribution(values[groups.group], float(ensemble.margin(others) @ weights))


@kernel
def _attribute(
    nodes: Ints, roots: Ints, rows: Ints, background: Ints, weights: np.ndarray, values: np.ndarray
) -> None:
    """Walks each tree with both rows, and forks where they part on a feature that is still free."""
    count = rows.shape[1]
    source = np.zeros(count, np.uint8)
    path = np.empty(count, np.int32)  # the features that are not free, in the order of their forks
    # Per fork whose background side is still to be walked: node, forks before, those from the row.
    forks = np.empty((count, 3), np.int64)
    shares = np.empty(count)
    for root in roots:
        for i in range(len(rows)):
            for j in range(len(background)):
                # `share` is the weight over the binomial coefficient (depth choose own).
                at, depth, own, pending, share = np.int64(root), 0, 0, 0, weights[j]
                while True:
                    feature = nodes[at, 0]
                    if feature != LEAF:
                        mine = nodes[at, 2 + (rows[i, feature] > nodes[at, 1])]
                        other = nodes[at, 2 + (background[j, feature] > nodes[at, 1])]
                        if mine != other and source[feature] == _FREE:
                            forks[pending, 0], forks[pending, 1] = other, depth
                            forks[pending, 2], shares[pending] = own, share
                            source[feature], path[depth] = _FROM_ROW, feature
                            pending, depth, own = pending + 1, depth + 1, own + 1
                            share *= own / depth
                        at = other if source[feature] == _FROM_BACKGROUND else mine
                        continue
                    gain, loss = share / max(own, 1), -share / max(depth - own, 1)
                    for k in range(depth):
                        from_row = source[path[k]] == _FROM_ROW
                        values[i, path[k]] += nodes[at, 1] * (gain if from_row else loss)
                    for k in range(forks[pending - 1, 1] if pending else 0, depth):
                        source[path[k]] = _FREE
                    if not pending:
                        break
                    pending -= 1
                    at, depth, own = forks[pending, 0], forks[pending, 1] + 1, forks[pending, 2]
                    source[path[depth - 1]] = _FROM_BACKGROUND
                    share = shares[pending] * (depth - own) / depth
