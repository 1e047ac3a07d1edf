"""Training rows for the bus features, each measured against a profile that has not seen it.

The captures are dealt into five folds. A fold is measured against the profile of the other
four, so clean rows show the novelty that the finished detector will meet. The last is held out.
"""

import logging
from collections.abc import Iterator, Sequence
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
from iceman_edge.progress import progress
from iceman_edge.regions.examples import Examples
from iceman_edge.simulation.synthesis import attacked_samples, lying_samples
from iceman_edge.training import evidence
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


class _Fold(NamedTuple):
    trial: Trial
    clean: Ints
    votes: list[Votes]  # for harmless rows
    takeovers: list[Votes]
    made_up: list[Examples]
    real: list[Examples]

    def examples(self) -> Examples:
        return join([unmoved(self.clean), *self.made_up, *self.real])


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
    folds = []
    with progress("Learning the bus", FOLDS + 1) as advance:
        whole = BusFeatures(with_policy(learn_profile(clean, dbc), policy))
        advance(1)
        for fold in (dealt := deal([len(frames) for frames in parts])):
            blocks = _cut(parts, fold)
            rest = _cut(parts, [piece for other in dealt if other is not fold for piece in other])
            features = BusFeatures(with_policy(learn_profile(rest, dbc), policy, partial=True))
            real = _real_attacks(features, captures, fold, budget, random)
            rows = np.concatenate([features.rows(block) for block in blocks])
            folds.append(
                _fold(Trial(features, blocks), rows, whole, budget, random, move_clean, real)
            )
            advance(1)
    *early, last = folds
    training = join([fold.examples() for fold in early])
    quiet = QuietTraffic.of(blocks, rows, rows[:, _UNKNOWN_ID] == STRANGER)
    trials = [fold.trial for fold in folds]
    return TrainingSet(
        whole, training, _lesson(early, training, whole), last.examples(), quiet, trials, True
    )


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
    votes = [
        _real_surprises(features, rows, np.concatenate([block.id for block in blocks])),
        *evidence.surprises(whole, blocks, random),
        *(evidence.bystanders(features, sample) for sample in injected),
    ]
    clean = _condensed(rows[rows[:, _UNKNOWN_ID] != STRANGER])
    takeovers = evidence.takeovers(whole, fitted, random)
    return _Fold(trial, clean, votes, takeovers, made_up, list(real))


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


def _condensed(clean: Ints) -> Ints:
    """Every unusual row, and a sample of the ordinary ones."""
    unusual = clean.any(axis=1)
    return np.concatenate([clean[unusual], thinned(clean[~unusual])])


def _real_surprises(features: BusFeatures, rows: Ints, keys: np.ndarray) -> Votes:
    """A run of them in one message is one surprise, not thousands."""
    unusual = np.flatnonzero(rows.any(axis=1))
    unusual = unusual[
        ~are_excused(rows[unusual], features) & (rows[unusual, _UNKNOWN_ID] != STRANGER)
    ]
    once = distinct(rows[unusual], keys[unusual, None].astype(np.int32)).first
    return Votes.of(rows[unusual[once]], evidence.REAL_WEIGHT)


def _lesson(folds: Sequence[_Fold], training: Examples, features: BusFeatures) -> Lesson:
    training = select(training, are_learned(training.rows, features))
    clean, attacks = ([votes] for votes in evidence.simulated())
    attacks.append(Votes.of(training.rows[training.attack]))
    labelled = [training.rows[:0]]
    for fold in folds:
        clean += fold.votes
        attacks += fold.takeovers
        labelled += [examples.rows[examples.attack] for examples in fold.real]
    seen, real = Votes.of(training.rows[~training.attack]), Votes.of(np.concatenate(labelled))
    return lesson_of(Votes.together(clean), Votes.together(attacks), seen, real)
