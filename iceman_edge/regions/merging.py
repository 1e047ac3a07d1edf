"""Many small boxes into a few large ones that keep their distance from obstacles.

Merging two boxes also covers the empty space between them, where clean traffic that nobody has
seen yet may lie. So it is not enough that the result touches no obstacle: it must also stay
nearly as far from each obstacle as the nearest of its parts was. Boxes thus grow along
the clean traffic, and not towards it.
"""

import numpy as np
from numpy.typing import NDArray

from iceman_edge.ensemble.tables import Ints, distinct, ints
from iceman_edge.jit import inline, kernel
from iceman_edge.regions.examples import Tally
from iceman_edge.regions.obstacles import Obstacles, next_touched
from iceman_edge.regions.table import Regions

Floats = NDArray[np.float32]

_DISTANCE_KEPT = 0.75
_PROBES = 1024  # Distance is kept from this many obstacles: the commonest, and a spread of others.
_CANDIDATES_PER_REGION = 4
_TRIED_PER_BOX = 8192


def merge(
    seeds: Tally, preferred: NDArray[np.bool_], avoided: Tally, obstacles: Obstacles, limit: int
) -> Regions:
    """At most `limit` boxes over as many seeds as possible, `preferred` ones before the rest.

    No seed may touch an obstacle. `obstacles` indexes the boxes of `avoided`.
    """
    n_features = seeds.rows.shape[1]
    if not len(seeds) or not limit:
        return Regions.empty(n_features)
    groups = distinct(seeds.low, seeds.high)
    support = np.bincount(groups.group, seeds.counts).astype(np.int64)
    worth = np.bincount(groups.group, seeds.counts * np.where(preferred, seeds.total + 1.0, 1))
    seeds = seeds[groups.first]
    probes = _probes(avoided)
    top = np.concatenate([seeds.high, probes.high]).max(axis=0).astype(float)
    scale = 1 / np.maximum(top - np.concatenate([seeds.low, probes.low]).min(axis=0), 1)
    units = [(side * scale).astype(np.float32).T.copy() for side in (probes.low, probes.high)]

    grown: list[tuple[int, Ints, Ints, np.ndarray]] = []
    left = np.argsort(-worth, kind="stable")
    while len(left) and len(grown) < _CANDIDATES_PER_REGION * limit:
        start = left[0]
        low, high = seeds.low[start].copy(), seeds.high[start].copy()
        tried = ints(left[1:])
        tried = tried[
            np.argsort(_growth(seeds.low, seeds.high, tried, low, high, scale), stable=True)
        ]
        tried = tried[:: len(tried) // _TRIED_PER_BOX + 1].copy()
        _grow(seeds.low, seeds.high, tried, low, high, obstacles, units[0], units[1], scale)
        inside = _growth(seeds.low, seeds.high, ints(np.arange(len(seeds))), low, high, scale) == 0
        grown.append((start, low, high, np.flatnonzero(inside)))
        left = left[~inside[left]]

    chosen: list[tuple[Ints, Ints, Ints, int]] = []
    while len(chosen) < limit:
        gains = [worth[members].sum() for *_, members in grown]
        if not max(gains):
            break
        start, low, high, members = grown[int(np.argmax(gains))]
        chosen.append((low, high, seeds.rows[start], support[members].sum()))
        worth[members] = 0
    return Regions.of_boxes(*map(ints, zip(*chosen, strict=True)))


def _probes(avoided: Tally) -> Tally:
    order = np.argsort(-avoided.counts, kind="stable")
    common, others = order[: _PROBES // 2], order[_PROBES // 2 :]
    return avoided[np.append(common, others[:: 2 * len(others) // _PROBES + 1])]


@kernel
def _growth(
    lows: Ints, highs: Ints, chosen: Ints, low: Ints, high: Ints, scale: np.ndarray
) -> np.ndarray:
    """How far the box must grow to hold each chosen seed."""
    growth = np.empty(len(chosen))
    for i, seed in enumerate(chosen):
        total = 0.0
        for f in range(len(low)):
            total += scale[f] * (max(low[f] - lows[seed, f], 0) + max(highs[seed, f] - high[f], 0))
        growth[i] = total
    return growth


@inline
def _distances(
    low: Ints, high: Ints, probe_low: Floats, probe_high: Floats, scale: np.ndarray, out: Floats
) -> None:
    out[:] = 0
    for f in range(len(low)):
        start, end = np.float32(low[f] * scale[f]), np.float32(high[f] * scale[f])
        for p in range(len(out)):
            out[p] += max(max(start - probe_high[f, p], probe_low[f, p] - end), np.float32(0))


@kernel
def _grow(
    lows: Ints,
    highs: Ints,
    tried: Ints,
    low: Ints,
    high: Ints,
    obstacles: Obstacles,
    probe_low: Floats,
    probe_high: Floats,
    scale: np.ndarray,
) -> None:
    """Widen the box `low`, `high` over each seed in turn, if it can."""
    probes = probe_low.shape[1]
    nearest = np.empty(probes, np.float32)  # per probe, the distance to the nearest part
    own, joint = np.empty(probes, np.float32), np.empty(probes, np.float32)
    wide_low, wide_high = low.copy(), high.copy()
    _distances(low, high, probe_low, probe_high, scale, nearest)
    for seed in tried:
        grows = False
        for f in range(len(low)):
            wide_low[f], wide_high[f] = min(low[f], lows[seed, f]), max(high[f], highs[seed, f])
            grows |= (wide_low[f] < low[f]) | (wide_high[f] > high[f])
        if not grows or next_touched(obstacles, wide_low, wide_high, 0) >= 0:
            continue
        _distances(lows[seed], highs[seed], probe_low, probe_high, scale, own)
        _distances(wide_low, wide_high, probe_low, probe_high, scale, joint)
        too_near = False
        for p in range(probes):
            too_near |= joint[p] < _DISTANCE_KEPT * min(nearest[p], own[p])
        if not too_near:
            for p in range(probes):
                nearest[p] = min(nearest[p], own[p])
            for f in range(len(low)):
                low[f], high[f] = wide_low[f], wide_high[f]
