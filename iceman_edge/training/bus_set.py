"""Training rows for the bus features, each measured against a profile that has not seen it.

The captures are dealt into five folds. A fold is measured against the profile of the other
four, so clean rows show the novelty that the finished detector will meet. The last is held out.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from iceman_edge.budgets.budget import Budget
from iceman_edge.checks.identity import STRANGER
from iceman_edge.checks.registry import FEATURES
from iceman_edge.dbc.database import Database
from iceman_edge.detector.features import BusFeatures
from iceman_edge.ensemble.tables import Ints, distinct
from iceman_edge.errors import InputError
from iceman_edge.frames import EXTENDED, Frames
from iceman_edge.policy.applying import with_policy
from iceman_edge.policy.policy import Policy
from iceman_edge.profile.learning import learn_profile
from iceman_edge.profile.profile import Profile
from iceman_edge.progress import progress
from iceman_edge.regions.examples import Examples
from iceman_edge.signals.threads import one_blas_thread
from iceman_edge.simulation.synthesis import attacked_samples, lying_samples
from iceman_edge.training import evidence, memory
from iceman_edge.training.evidence import Votes
from iceman_edge.training.fixed_levels import are_excused, are_learned
from iceman_edge.training.folds import FOLDS, Piece, deal, joined
from iceman_edge.training.lesson import lesson_of
from iceman_edge.training.sets import (
    Lesson,
    QuietTraffic,
    TrainingSet,
    Trial,
    clean_part,
    join,
    select,
    thinned,
    unmoved,
)
from iceman_edge.validation import checked

LEAST_FRAMES = 500

_UNKNOWN_ID = FEATURES.index("unknown_id")
_WARM_UP = 100_000  # frames that the tracker sees before a block of a labelled capture
_MOVED_CLEAN_SHARE = 0.02
_LEARNERS = 2  # Each thread holds the frames twice over.


class _Fold(NamedTuple):
    trial: Trial
    clean: Ints
    votes: list[Votes]  # for harmless rows
    takeovers: list[Votes]
    made_up: list[Examples]
    real: list[Examples]

    def examples(self) -> list[Examples]:
        return [unmoved(self.clean), *self.made_up, *self.real]


def bus_set(
    captures: Sequence[Frames],
    dbc: Database | None,
    budget: Budget,
    random: np.random.Generator,
    move_clean: bool,
    policy: Policy | None = None,
) -> TrainingSet:
    """With `move_clean`, a sample of the clean rows has budget boxes too."""
    parts = list(map(clean_part, captures))
    clean = [frames for frames in parts if len(frames)]
    if (count := sum(map(len, clean))) < LEAST_FRAMES:
        raise InputError(
            f"a bus profile needs at least {LEAST_FRAMES} clean frames, and there are {count}"
        )
    if max(map(len, clean)) < FOLDS:
        raise InputError(f"the captures are too short: none has {FOLDS} clean frames")
    for frames in clean:
        checked(frames, in_order=True)
    if dbc and not any(_declares_any(dbc, frames) for frames in clean):
        logging.getLogger(__name__).warning(
            "no message of the DBC is in the captures, yet its IDs will pass as known; "
            "is it the DBC of this bus?"
        )
    folds, dealt = [], deal([len(frames) for frames in parts])
    rests = [
        _cut(parts, [p for other in dealt if other is not fold for p in other]) for fold in dealt
    ]
    with progress("Learning the bus", 2 * FOLDS + 1) as advance:
        complete, *partial = _profiles([clean, *rests], dbc, advance)
        whole = BusFeatures(with_policy(complete, policy))
        for fold, profile in zip(dealt, partial, strict=True):
            features = BusFeatures(with_policy(profile, policy, partial=True))
            blocks, real = (
                _cut(parts, fold),
                _real_attacks(features, captures, fold, budget, random),
            )
            rows = _rows(features, blocks)
            folds.append(
                _fold(Trial(features, blocks), rows, whole, budget, random, move_clean, real)
            )
            advance(1)
    *early, last = folds
    training = join([part for fold in early for part in fold.examples()])
    quiet = QuietTraffic.of(blocks, rows, rows[:, _UNKNOWN_ID] == STRANGER)
    trials = [fold.trial for fold in folds]
    return TrainingSet(
        whole, training, _lesson(early, training, whole), join(last.examples()), quiet, trials, True
    )


def _profiles(
    sets: Sequence[Sequence[Frames]], dbc: Database | None, advance: Callable[[float], None]
) -> Iterator[Profile]:
    """Only the first can be updated."""
    memory.release()
    with one_blas_thread(), ThreadPoolExecutor(_LEARNERS) as pool:
        for profile in pool.map(
            lambda captures: learn_profile(captures, dbc, captures is sets[0]), sets
        ):
            memory.release()
            advance(1)
            yield profile


def _fold(
    trial: Trial,
    rows: Ints,
    whole: BusFeatures,
    budget: Budget,
    random: np.random.Generator,
    move_clean: bool,
    real: Iterator[Examples],
) -> _Fold:
    """A fold's profile may lack checks that the `whole` one has, which the trees must know."""
    features, blocks = trial
    assert isinstance(features, BusFeatures)
    injected, fitted = list(attacked_samples(blocks, random)), list(map(whole.fitted, blocks))
    lying = lying_samples(whole.profile, fitted, random)
    made_up = [
        *(_attacks(features, s, slice(None), budget, random, move_clean) for s in injected),
        *(_attacks(whole, s, slice(None), budget, random) for s in lying),
    ]
    unusual, ids = np.flatnonzero(rows.any(axis=1)), np.concatenate([block.id for block in blocks])
    votes = [
        _real_surprises(features, rows[unusual], ids[unusual]),
        *evidence.surprises(whole, blocks, random),
        *(evidence.bystanders(features, sample) for sample in injected),
    ]
    clean = _condensed(rows, unusual)
    takeovers = evidence.takeovers(whole, fitted, random)
    return _Fold(trial, clean, votes, takeovers, made_up, list(real))


def _rows(features: BusFeatures, blocks: Sequence[Frames]) -> Ints:
    parts = [features.rows(block) for block in blocks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _declares_any(dbc: Database, frames: Frames) -> bool:
    _, firsts = np.unique(frames.id, return_index=True)
    return any(dbc.find(int(frames.id[i]), bool(frames.flags[i] & EXTENDED)) for i in firsts)


def _cut(captures: Sequence[Frames], pieces: Sequence[Piece]) -> list[Frames]:
    parts = (captures[p.capture][p.rows(len(captures[p.capture]))] for p in joined(pieces))
    return [part for part in parts if len(part)]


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
    wanted = frames.attack | (movable & ~rows.any(axis=1))
    return select(examples, np.arange(len(frames))[block][wanted[block]])


def _real_attacks(
    features: BusFeatures,
    captures: Sequence[Frames],
    fold: Sequence[Piece],
    budget: Budget,
    random: np.random.Generator,
) -> Iterator[Examples]:
    for piece in fold:
        frames = captures[piece.capture]
        block = piece.rows(len(frames))
        if frames.attack is not None and frames.attack[block].any():
            start = max(block.start - _WARM_UP, 0)
            own = slice(block.start - start, None)
            yield _attacks(features, frames[start : block.stop], own, budget, random)


def _condensed(rows: Ints, unusual: np.ndarray) -> Ints:
    """Every unusual row of a known ID, and a sample of the ordinary ones, which are all zeros."""
    ordinary = np.broadcast_to(np.int32(0), (len(rows) - len(unusual), rows.shape[1]))
    known = unusual[rows[unusual, _UNKNOWN_ID] != STRANGER]
    return np.concatenate([rows[known], thinned(ordinary)])


def _real_surprises(features: BusFeatures, rows: Ints, keys: np.ndarray) -> Votes:
    """Of unusual rows. A run of them in one message is one surprise, not thousands."""
    real = np.flatnonzero(~are_excused(rows, features) & (rows[:, _UNKNOWN_ID] != STRANGER))
    once = distinct(rows[real], keys[real, None].astype(np.int32)).first
    return Votes.of(rows[real[once]], evidence.REAL_WEIGHT)


def _lesson(folds: Sequence[_Fold], training: Examples, features: BusFeatures) -> Lesson:
    learned = are_learned(training.rows, features)
    clean, attacks = ([votes] for votes in evidence.simulated())
    attacks.append(Votes.of(training.rows[learned & training.attack]))
    labelled = [training.rows[:0]]
    for fold in folds:
        clean += fold.votes
        attacks += fold.takeovers
        labelled += [examples.rows[examples.attack] for examples in fold.real]
    seen = Votes.of(training.rows[learned & ~training.attack])
    real = Votes.of(np.concatenate(labelled))
    return lesson_of(Votes.together(clean), Votes.together(attacks), seen, real)
