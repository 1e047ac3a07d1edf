"""Features whose level is not learned: what a protocol or the policy finds, and excuses.

They are graded by one more tree and a region each, so the verifier, the certificate and the C
cover them as they do the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks.registry import EXCUSES, FIXED_LEVELS
from iceman_edge.detector.features import Features
from iceman_edge.ensemble.model import LEAF, Ensemble, Tree
from iceman_edge.ensemble.tables import HIGHEST, LOWEST, Ints, ints
from iceman_edge.levels import LIKELY_FALSE_ALARM
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import TOTAL_WEIGHT, Regions

# A new tester's IDs are unknown, and come in bursts.
_TESTERS: dict[str, Mapping[str, int]] = {
    name: dict.fromkeys(("unknown_id", "crowding"), HIGHEST)
    for name, level in FIXED_LEVELS.items()
    if level == LIKELY_FALSE_ALARM
}


def _places(features: Features) -> list[int]:
    return [features.names.index(name) for name in FIXED_LEVELS] if features.profile else []


def are_learned(rows: Ints, features: Features) -> NDArray[np.bool_]:
    """Whether each row's level is left to the fitted trees."""
    return rows[:, _places(features)].sum(axis=1) == 0


def with_fixed_levels(grader: Grader, features: Features) -> Grader:
    """The same grader wherever those features are 0."""
    if not (places := _places(features)):
        return grader
    regions = _whatever_excuses(_only_where_zero(grader.false_alarms, places), features)
    for name, most in (_TESTERS | EXCUSES).items():
        regions = _with_box(regions, features.names, name, most)
    # Evasions matter only where these are 0, so their boxes need not ask.
    evasions = _whatever_excuses(_only_boxes_at_zero(grader.evasions, places, HIGHEST), features)
    for name, most in EXCUSES.items():
        # What the trees pass is not made urgent where it would be excused if they flagged it.
        meets = (evasions.low <= _box(features.names, name, most)[1]).all(axis=1)
        high = evasions.high.copy()
        high[meets, features.names.index(name)] = 0
        evasions = replace(evasions, high=high)
    return Grader(with_veto(grader.ensemble, dict.fromkeys(places, 0)), evasions, regions)


def with_veto(ensemble: Ensemble, limits: Mapping[int, int]) -> Ensemble:
    """A first tree that outvotes all the others where a feature is above its limit."""
    decisive = max(1 - ensemble.bias - int(ensemble.remaining()[0][0]), 1)
    tree: Tree = 0
    for place, limit in limits.items():
        tree = (place, limit, tree, decisive)
    veto = Ensemble.from_trees([tree], 0, ensemble.n_features)
    columns = {}
    for name in ("feature", "threshold", "value", "left", "right", "roots"):
        own = getattr(ensemble, name)
        moved = own + len(veto.feature) * (own != LEAF) * (name in ("left", "right", "roots"))
        columns[name] = np.append(getattr(veto, name), moved)
    return Ensemble(**columns, bias=ensemble.bias, n_features=ensemble.n_features)


def _only_boxes_at_zero(regions: Regions, places: list[int], most: int) -> Regions:
    """The boxes in which these features can be 0, where they may now be up to `most`."""
    kept = (regions.low[:, places] <= 0).all(axis=1)
    low, high = regions.low[kept], regions.high[kept]
    low[:, places], high[:, places] = LOWEST, most
    origin, support = regions.origin[kept], regions.support[kept]
    return replace(regions, low=low, high=high, origin=origin, support=support)


def _whatever_excuses(regions: Regions, features: Features) -> Regions:
    """They were built on rows without excuses."""
    places, low, high = (
        list(map(features.names.index, EXCUSES)),
        regions.low.copy(),
        regions.high.copy(),
    )
    low[:, places], high[:, places] = LOWEST, HIGHEST
    return replace(regions, low=low, high=high)


def _only_where_zero(regions: Regions, places: list[int]) -> Regions:
    boxes = _only_boxes_at_zero(regions, places, 0)
    if not len(regions.intervals):
        return boxes
    intervals = regions.intervals[~np.isin(regions.intervals[:, 0], places)]
    # A score has no "and", so each of these features weighs as much as all the others.
    scale = int(regions.weights.sum()) * (len(places) + 1) // TOTAL_WEIGHT + 1
    weights = regions.weights // scale
    weights[places] = heavy = int(weights.sum())
    intervals = np.concatenate([intervals, [(place, LOWEST, 0) for place in places]])
    intervals = intervals[np.argsort(intervals[:, 0], kind="stable")]
    return boxes.with_score(intervals, weights, regions.threshold // scale + heavy * len(places))


def _box(names: Sequence[str], feature: str, most: Mapping[str, int]) -> tuple[Ints, Ints]:
    """Where `feature` is set, and no other is beyond what that explains."""
    most = {**most, **dict.fromkeys((feature, *EXCUSES), HIGHEST)}
    low = [1 if name == feature else LOWEST for name in names]
    return ints(low), ints([most.get(name, 0) for name in names])


def are_excused(rows: Ints, features: Features) -> NDArray[np.bool_]:
    excused = np.zeros(len(rows), bool)
    for name, most in EXCUSES.items() if features.profile else ():
        low, high = _box(features.names, name, most)
        excused |= ((low <= rows) & (rows <= high)).all(axis=1)
    return excused


def _with_box(
    regions: Regions, names: Sequence[str], feature: str, most: Mapping[str, int]
) -> Regions:
    low, high = _box(names, feature, most)
    return replace(
        regions,
        low=np.vstack([regions.low, low]),
        high=np.vstack([regions.high, high]),
        origin=np.vstack([regions.origin, np.maximum(low, 0)]),
        support=np.append(regions.support, 0),
    )
