"""What the trees of a bus detector are fitted on, drawn from rows that were measured."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from iceman_edge.checks.check import MOST
from iceman_edge.checks.registry import FEATURES
from iceman_edge.ensemble.tables import Ints, distinct
from iceman_edge.training.evidence import OF_SIGNALS, UNLEARNED, Votes
from iceman_edge.training.sets import Lesson

# Weights of rows. Boosting overshoots, and never recovers, where one class is very rare.
_ORDINARY, _HARMLESS, _BEYOND, _MOST_FOR_AN_ATTACK = 400_000, 2000, 20_000, 200
# And of frames that a signal check speaks against. A relation that a fold lacked the data to
# refute must not blind the trees to all the others.
_LIE, _STRAY, _ALL_STRAYS = 4, 16, 960
_LEAST_TAUGHT = 20  # attack frames that make a case


def lesson_of(clean: Votes, attacks: Votes, seen: Votes, labelled: Votes) -> Lesson:
    """`seen` counts the real clean frames, and `labelled` the real ones among the `attacks`."""
    harmless = harmless_rows(clean, attacks)
    for row in _taught(labelled, seen):
        harmless = harmless[~(harmless >= row).all(axis=1)]
    strays = seen.where(seen.of_signals)
    beyond = _beyond(
        np.where(OF_SIGNALS, strays.rows.max(axis=0, initial=0), harmless.max(axis=0)), attacks
    )
    limits = np.where(beyond.any(axis=0), beyond.max(axis=0, initial=0) - 1, MOST)
    # An attack that looks harmless would teach only false alarms.
    groups = distinct(np.concatenate([harmless, attacks.rows]))
    unlike = groups.first[groups.group[len(harmless) :]] >= len(harmless)
    attacks = attacks.where(unlike & (attacks.rows <= limits).all(axis=1))
    capped = np.minimum(attacks.weights, _MOST_FOR_AN_ATTACK)
    # Rows, whether they are attacks, their weights, and whether they are firm.
    parts: tuple[tuple[Any, ...], ...] = (
        (harmless, False, np.where(harmless.any(axis=1), _HARMLESS, _ORDINARY), True),
        (strays.rows, False, strays.weights * _share(strays), False),
        (attacks.rows, True, np.where(attacks.of_signals, _LIE * attacks.weights, capped), False),
        (beyond, True, float(_BEYOND), True),
    )
    columns = [(rows, *(np.broadcast_to(v, len(rows)) for v in rest)) for rows, *rest in parts]
    return Lesson(*map(np.concatenate, zip(*columns, strict=True)))


def _beyond(limits: Ints, attacks: Votes) -> Ints:
    """For each feature that only attacks take past its limit, the row with just the next value.

    Made-up attacks seldom raise one feature alone, and the trees would ask for company. A signal's
    features rest on less than the others, so each must have caught lies that no other did.
    """
    past = attacks.rows > limits
    past[:, FEATURES.index("signal_duration")] = False  # It never comes alone.
    alone = attacks.weights @ (past & (past.sum(axis=1) == 1)[:, None])
    wanted = np.where(OF_SIGNALS, alone >= _LEAST_TAUGHT, past.any(axis=0))
    return np.diag(limits + 1)[wanted].astype(np.int32)


def _share(strays: Votes) -> float:
    return min(_STRAY, _ALL_STRAYS / max(strays.weights.sum(), 1))


def _taught(labelled: Votes, seen: Votes) -> Iterator[Ints]:
    """Rows that many labelled attack frames have, and no real clean frame reaches."""
    for row in labelled.rows[labelled.weights >= _LEAST_TAUGHT]:
        if not (seen.rows >= row).all(axis=1).any():
            yield row


def harmless_rows(clean: Votes, attacks: Votes) -> Ints:
    """A smaller feature is never more suspect, so a clean row speaks for all rows below it too.

    It is believed where it outweighs the attacks that would then pass. Signals are left out.
    """
    clean = clean.where(~clean.rows[:, OF_SIGNALS | UNLEARNED].any(axis=1))
    reached = (attacks.rows <= clean.rows.max(axis=0, initial=0)).all(axis=1)
    attacks = attacks.where(reached & attacks.rows.any(axis=1))
    believed = [np.zeros(len(FEATURES), np.int32)]
    for at in np.argsort(clean.rows.sum(axis=1), kind="stable"):
        passing = (attacks.rows <= clean.rows[at]).all(axis=1)
        if clean.weights[at] > attacks.weights[passing].sum():
            believed.append(clean.rows[at])
            attacks = attacks.where(~passing) if passing.any() else attacks
    return _with_all_below(np.array(believed))


def _with_all_below(rows: Ints) -> Ints:
    for feature in np.flatnonzero(rows.any(axis=0)):
        counts = rows[:, feature] + 1
        rows = rows.repeat(counts, axis=0)
        rows[:, feature] = np.arange(len(rows)) - (np.cumsum(counts) - counts).repeat(counts)
        rows = rows[distinct(rows).first]
    return rows
