"""Training rows for the bus features, each measured against a profile that has not seen it.

Every capture is cut into five blocks of time. A block is measured against the profile of the other
four, so clean rows show the novelty that the finished detector will meet. The last is held out.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from iceman_edge.bus import signs as s
from iceman_edge.bus.budget import Budget
from iceman_edge.bus.dbc import Database
from iceman_edge.bus.learning import learn_profile
from iceman_edge.bus.synthesis import attacked_samples
from iceman_edge.detector.features import BusFeatures
from iceman_edge.ensemble.tables import Ints, distinct, ints
from iceman_edge.errors import InputError
from iceman_edge.frames import Frames
from iceman_edge.progress import progress
from iceman_edge.regions.examples import Examples
from iceman_edge.training.material import (
    Material,
    QuietTraffic,
    clean_part,
    join,
    select,
    thinned,
    unmoved,
)

FOLDS = 5
LEAST_FRAMES = 500

_WARM_UP = 100_000  # frames that the tracker sees before a block of a labelled capture
_MOVED_CLEAN_SHARE = 0.02
# A false alarm counts as many missed frames; but a run of them is one surprise, not thousands.
_CLEAN_WEIGHT = 20
_MOST_SURPRISES = 3


def bus_material(
    captures: Sequence[Frames],
    dbc: Database | None,
    budget: Budget,
    random: np.random.Generator,
    move_clean: bool,
) -> Material:
    """With `move_clean`, a sample of the clean rows has budget boxes too."""
    clean = [frames for frames in map(clean_part, captures) if len(frames)]
    if (count := sum(map(len, clean))) < LEAST_FRAMES:
        raise InputError(
            f"a bus profile needs at least {LEAST_FRAMES} clean frames, and there are {count}"
        )
    folds = []
    with progress("Learning the bus", FOLDS + 1) as advance:
        whole = BusFeatures(learn_profile(clean, dbc))
        advance(1)
        for fold in range(FOLDS):
            blocks = [frames[_block(frames, fold)] for frames in clean]
            blocks = [block for block in blocks if len(block)]
            rest = [part for frames in clean for part in _around(frames, fold) if len(part)]
            features = BusFeatures(learn_profile(rest, dbc))
            rows = np.concatenate([features.rows(block) for block in blocks])
            strangers = rows[:, s.UNKNOWN_ID] == s.STRANGER
            made_up = [
                _attacks(features, sample, slice(None), budget, random, move_clean)
                for sample in attacked_samples(blocks, random)
            ]
            real = list(_real_attacks(features, captures, fold, budget, random))
            folds.append(_weighed(rows[~strangers], join(made_up), real))
            advance(1)
    training = join([examples for examples, _ in folds[:-1]])
    weights = np.concatenate([weights for _, weights in folds[:-1]])
    # A known sender's new ID is flagged, unless clean traffic shows that this bus has such frames.
    lone = s.KNOWN_SENDER * (np.arange(s.COUNT) == s.UNKNOWN_ID)
    if (training.rows[~training.attack] == lone).all(axis=1).any():
        weights[training.attack & (training.rows == lone).all(axis=1)] = 0
    quiet = QuietTraffic.of(blocks, rows, strangers)
    return Material(whole, training, weights, folds[-1][0], quiet, _harmless_rows(), True)


def _block(frames: Frames, fold: int) -> slice:
    return slice(len(frames) * fold // FOLDS, len(frames) * (fold + 1) // FOLDS)


def _around(frames: Frames, fold: int) -> tuple[Frames, Frames]:
    block = _block(frames, fold)
    return frames[: block.start], frames[block.stop :]


def _attacks(
    features: BusFeatures,
    frames: Frames,
    block: slice,
    budget: Budget,
    random: np.random.Generator,
    move_clean: bool = False,
) -> Examples:
    """The attack rows in a block of labelled frames; and a few clean ones, if they are to move."""
    assert frames.attack is not None
    movable = frames.attack | (random.random(len(frames)) < _MOVED_CLEAN_SHARE * move_clean)
    rows = features.rows(frames)
    examples = Examples(rows, frames.attack, *features.bounds(frames, budget, movable))
    wanted = frames.attack | (movable & ~s.are_suspect(rows))
    return select(examples, np.arange(len(frames))[block][wanted[block]])


def _real_attacks(
    features: BusFeatures,
    captures: Sequence[Frames],
    fold: int,
    budget: Budget,
    random: np.random.Generator,
) -> Iterator[Examples]:
    for frames in captures:
        block = _block(frames, fold)
        if frames.attack is not None and frames.attack[block].any():
            start = max(block.start - _WARM_UP, 0)
            own = slice(block.start - start, None)
            yield _attacks(features, frames[start : block.stop], own, budget, random)


def _weighed(
    clean: Ints, made_up: Examples, real: list[Examples]
) -> tuple[Examples, NDArray[np.float64]]:
    """One fold's examples and their weights."""
    unusual = clean.any(axis=1)
    clean = np.concatenate([clean[unusual], thinned(clean[~unusual])])
    groups = distinct(clean)
    damping = np.minimum(_MOST_SURPRISES / groups.counts[groups.group], 1)
    weights = [
        _CLEAN_WEIGHT * np.where(s.are_suspect(clean), damping, 1),
        # A made-up attack that looks like a change of state teaches only false alarms.
        made_up.attack & s.are_suspect(made_up.rows),
        *(np.ones(len(examples)) for examples in real),
    ]
    return join([unmoved(clean), made_up, *real]), np.concatenate(weights)


@cache
def _harmless_rows() -> Ints:
    """Every row that the tracker puts down to a change of state."""
    sizes = {
        s.AHEAD: s.UNEXCUSED + 1,
        s.CROWDING: s.MOST + 1,
        s.JUMPS: s.MOST + 1,
        s.STRANGE_BYTES: s.MANY_DOUBTS,
        s.WILD_BYTES: s.MANY_WILD,
        s.WRONG_COUNTER: 2,
        s.OUT_OF_BOUNDS: s.MOST + 1,
    }
    grid = np.indices([sizes.get(sign, 1) for sign in range(s.COUNT)], np.int32)
    rows = ints(grid.reshape(s.COUNT, -1).T)
    return rows[~s.are_suspect(rows)]
