"""Features whose level is not learned: what a protocol or the policy finds.

They are graded by one more tree and one more region, so the verifier, the certificate and the C
cover them as they do the rest.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks.registry import FIXED_LEVELS
from iceman_edge.detector.features import Features
from iceman_edge.ensemble.model import LEAF, Ensemble, Tree
from iceman_edge.ensemble.tables import HIGHEST, LOWEST, Ints
from iceman_edge.levels import LIKELY_FALSE_ALARM
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import TOTAL_WEIGHT, Regions

# A new tester's IDs are unknown, and come in bursts.
_EXPLAINED = ("unknown_id", "crowding")


def _places(features: Features) -> list[int]:
    return [features.names.index(name) for name in FIXED_LEVELS] if features.profile else []


def are_learned(rows: Ints, features: Features) -> NDArray[np.bool_]:
    """Whether each row's level is left to the fitted trees."""
    return rows[:, _places(features)].sum(axis=1) == 0


def with_fixed_levels(grader: Grader, features: Features) -> Grader:
    """The same grader wherever those features are 0."""
    if not (places := _places(features)):
        return grader
    regions = _only_where_zero(grader.false_alarms, places)
    for name, level in FIXED_LEVELS.items():
        if level == LIKELY_FALSE_ALARM:
            regions = _with_box(regions, features.names, name)
    # Evasions matter only where these are 0, so their boxes need not ask.
    evasions = _only_boxes_at_zero(grader.evasions, places, HIGHEST)
    return Grader(_with_veto(grader.ensemble, places), evasions, regions)


def _with_veto(ensemble: Ensemble, places: Sequence[int]) -> Ensemble:
    """A first tree that outvotes all the others."""
    decisive = max(1 - ensemble.bias - int(ensemble.remaining()[0][0]), 1)
    tree: Tree = 0
    for place in places:
        tree = (place, 0, tree, decisive)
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


def _with_box(regions: Regions, names: Sequence[str], feature: str) -> Regions:
    """Where nothing but `feature` is out of the ordinary."""
    origin = np.array([[name == feature for name in names]], np.int32)
    high = np.where([[name in (feature, *_EXPLAINED) for name in names]], HIGHEST, 0)
    return replace(
        regions,
        low=np.vstack([regions.low, np.where(origin, 1, LOWEST)]),
        high=np.vstack([regions.high, high]),
        origin=np.vstack([regions.origin, origin]),
        support=np.append(regions.support, 0),
    )
