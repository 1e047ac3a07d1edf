"""Training rows for the bus features, each measured against a profile that has not seen it.

The captures are dealt into five folds. A fold is measured against the profile of the other
four, so clean rows show the novelty that the finished detector will meet. The last is held out.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.budgets.budget import Budget
from iceman_edge.checks import signals
from iceman_edge.checks.check import MOST
from iceman_edge.checks.findings import fired
from iceman_edge.checks.identity import KNOWN_SENDER, STRANGER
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
from iceman_edge.training import priors
from iceman_edge.training.folds import FOLDS, Piece, deal, joined
from iceman_edge.training.sets import (
    QuietTraffic,
    TrainingSet,
    clean_part,
    join,
    select,
    thinned,
    unmoved,
)
from iceman_edge.validation import checked

LEAST_FRAMES = 500

_UNKNOWN_ID = FEATURES.index("unknown_id")
_OF_SIGNALS = np.array([name in signals.CHECK.features for name in FEATURES])
_WARM_UP = 100_000  # frames that the tracker sees before a block of a labelled capture
_MOVED_CLEAN_SHARE = 0.02
# A false alarm counts as many missed frames; but a run of them is one surprise, not thousands.
_CLEAN_WEIGHT = 20
_MOST_SURPRISES = 12
_MOST_ALIKE = 20_000  # Boosting overshoots, and never recovers, where one class is very rare.
_STRAY_WEIGHT = 0.2
_LEAST_TAUGHT = 20  # labelled frames that it takes to overrule "a change of state"


class _Fold(NamedTuple):
    clean: Ints
    made_up: list[Examples]
    real: list[Examples]

    def examples(self) -> Examples:
        # A few clean frames that a fold had too little data for must not teach a check away.
        clean = self.clean[~priors.are_suspect(self.clean)]
        return join([unmoved(clean), *self.made_up, *self.real])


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
            rows = np.concatenate([features.rows(block) for block in blocks])
            strangers = rows[:, _UNKNOWN_ID] == STRANGER
            made_up = [
                _attacks(features, sample, slice(None), budget, random, move_clean)
                for sample in attacked_samples(blocks, random)
            ]
            made_up += [
                _attacks(whole, sample, slice(None), budget, random)
                for sample in lying_samples(whole.profile, list(map(whole.fitted, blocks)), random)
            ]
            real = list(_real_attacks(features, captures, fold, budget, random))
            folds.append(_Fold(_condensed(rows[~strangers]), made_up, real))
            advance(1)
    *early, last = folds
    training, harmless = join([fold.examples() for fold in early]), _harmless(early)
    quiet = replace(QuietTraffic.of(blocks, rows, strangers), checks=fired(rows))
    weights = _weights(training, harmless)
    least = priors.least_suspect()
    most = np.full_like(least, MOST)
    must_catch = Examples(most, np.ones(len(least), bool), least, most)
    return TrainingSet(whole, training, weights, last.examples(), quiet, harmless, must_catch, True)


def by_evidence(rows: Ints) -> list[Ints]:
    """The rows that a signal check speaks against, and the others."""
    lying = rows[:, _OF_SIGNALS].any(axis=1)
    return [rows[lying], rows[~lying]]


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
    wanted = frames.attack | (movable & ~priors.are_suspect(rows))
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


def _harmless(folds: Sequence[_Fold]) -> Ints:
    """The rows to treat as benign: changes of state, as far as this bus and its labels agree."""
    clean = np.concatenate([fold.clean for fold in folds])
    clean, harmless = clean[distinct(clean).first], priors.changes_of_state()
    # A known sender's new ID is flagged, unless clean traffic shows that this bus has such frames.
    lone = KNOWN_SENDER * (np.arange(len(FEATURES), dtype=np.int32) == _UNKNOWN_ID)
    harmless = np.concatenate([harmless, clean[(clean == lone).all(axis=1)]])
    if real := [examples.rows for fold in folds for examples in fold.real]:
        attacks = np.concatenate(real)
        groups = distinct(attacks)
        for row in attacks[groups.first[groups.counts >= _LEAST_TAUGHT]]:
            if not (clean >= row).all(axis=1).any():
                harmless = harmless[~(harmless >= row).all(axis=1)]
    return harmless


def _weights(examples: Examples, harmless: Ints) -> NDArray[np.float64]:
    """An attack that looks harmless would teach only false alarms, and gets none."""
    groups = distinct(np.concatenate([harmless, examples.rows]))
    group = groups.group[len(harmless) :]
    looks_harmless = groups.first[group] < len(harmless)
    surprises = np.bincount(group, ~examples.attack)[group]
    most = np.where(looks_harmless, _MOST_ALIKE, _MOST_SURPRISES)
    damping = most / np.maximum(surprises, most)
    # A relation that a fold lacked the data to refute must not blind the trees to all the others.
    strays = ~examples.attack & examples.rows[:, _OF_SIGNALS].any(axis=1)
    damping[strays] = min(_STRAY_WEIGHT, _MOST_SURPRISES / max(strays.sum(), 1))
    return np.where(examples.attack, ~looks_harmless, _CLEAN_WEIGHT * damping)
