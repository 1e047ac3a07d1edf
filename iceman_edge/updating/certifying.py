"""Proves again what a detector's report claims, for a new profile."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iceman_edge.budgets.budget import Budget
from iceman_edge.detector.features import BusFeatures
from iceman_edge.detector.guarantee import Grades, prove
from iceman_edge.ensemble.tables import Ints
from iceman_edge.frames import Frames
from iceman_edge.regions.certificate import certify
from iceman_edge.regions.examples import Examples
from iceman_edge.regions.grader import Grader
from iceman_edge.simulation.synthesis import attacked_samples, lying_samples
from iceman_edge.training.sets import join, select


def guaranteeing(grader: Grader) -> Grader:
    """Trees that were fitted before any signal had a witness may let every lie pass.

    One more region then catches those that last. Such a grader has no shortcuts.
    """
    if prove(grader):
        return grader
    (low, high), old = Grades(1, 1).box(), grader.evasions
    evasions = replace(
        old,
        low=np.vstack([old.low, low]),
        high=np.vstack([old.high, high]),
        origin=np.vstack([old.origin, low]),
        support=np.append(old.support, 0),
    )
    return Grader(grader.ensemble, evasions, grader.false_alarms)


def certificate(
    features: BusFeatures,
    grader: Grader,
    budget: Budget,
    captures: Sequence[Frames],
    clean: Ints,
    random: np.random.Generator,
) -> dict[str, int]:
    """For attacks made up on the captures, whose own rows are `clean`."""
    fitted, attacks = list(map(features.fitted, captures)), []
    for sample in (
        *attacked_samples(fitted, random),
        *lying_samples(features.profile, fitted, random),
    ):
        assert sample.attack is not None
        bounds = features.bounds(sample, budget, sample.attack)
        attacks.append(
            select(Examples(features.rows(sample), sample.attack, *bounds), sample.attack)
        )
    return certify(grader, join(attacks), clean).counts
