"""Rows of made-up traffic, as evidence for what is harmless and what is not."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks import counter, limits, payload, signals
from iceman_edge.checks.check import MOST
from iceman_edge.checks.findings import OWNERS
from iceman_edge.checks.registry import EXCUSES, FEATURES, FIXED_LEVELS
from iceman_edge.checks.tracker import Tracker
from iceman_edge.dbc.database import read_dbc
from iceman_edge.detector.features import BusFeatures
from iceman_edge.ensemble.tables import Ints, distinct
from iceman_edge.frames import Frames
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import synthesis, vehicle

# What a clean frame counts for, in attack frames: a real frame beside an attack, a real surprise,
# which counts once for each message that had it, and a made-up one, which is harmless by design.
BYSTANDER_WEIGHT, REAL_WEIGHT, SURPRISE_WEIGHT = 2, 10, np.inf

OF_SIGNALS = np.isin(FEATURES, list(signals.CHECK.features))
_ACCUSING = ~np.isin(FEATURES, list(EXCUSES))
UNLEARNED = np.isin(FEATURES, list(FIXED_LEVELS))
# A made-up surprise can also look like something else by chance, such as all bytes alike.
_SURPRISING = np.isin(
    FEATURES, ["ahead", *(n for c in (payload, counter, limits) for n in c.CHECK.features)]
)
_OUT_OF_BOUNDS = FEATURES.index("out_of_bounds")
_SIMULATED_SECONDS, _USUAL_ODD_LIMIT = 40, 8


class Votes(NamedTuple):
    """Rows, and how much each counts for."""

    rows: Ints
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Ints, weight: float | np.ndarray = 1) -> "Votes":
        """Distinct rows, without their excuses."""
        rows = without_excuses(rows)
        groups = distinct(rows)
        weights = np.broadcast_to(weight, len(rows))
        return cls(rows[groups.first], np.bincount(groups.group, weights).astype(float))

    @classmethod
    def together(cls, parts: Sequence["Votes"]) -> "Votes":
        return cls.of(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def of_signals(self) -> Any:
        """Whether a signal check speaks against each row."""
        return self.rows[:, OF_SIGNALS].any(axis=1)

    def where(self, chosen: Any) -> "Votes":
        return Votes(self.rows[chosen], self.weights[chosen])


def without_excuses(rows: Ints) -> Ints:
    return rows * _ACCUSING


def by_check(rows: Ints) -> list[Ints]:
    """For each check, the rows that only it speaks against; and then all rows."""
    rows = without_excuses(rows)
    return [*(rows[~rows[:, check != OWNERS].any(axis=1)] for check in np.unique(OWNERS)), rows]


def bystanders(features: BusFeatures, attacked: Frames) -> Votes:
    """The real frames that kept their place beside injected ones."""
    assert attacked.attack is not None
    frames, profile = features.fitted(attacked), features.profile
    rows = Tracker(profile.tables).features(frames, profile.find(frames), ("takes_slot",))
    echoed = rows[:, FEATURES.index("doubling")] > 0  # which blames a frame and its copy alike
    return Votes.of(rows[~attacked.attack & (rows[:, -1] > 0) & ~echoed, :-1], BYSTANDER_WEIGHT)


def surprises(
    features: BusFeatures, clean: Sequence[Frames], random: np.random.Generator
) -> list[Votes]:
    samples = synthesis.surprising_samples(
        features.profile, list(map(features.fitted, clean)), random
    )
    votes = []
    for sample in samples:
        rows = features.rows(sample)[sample.attack] * _SURPRISING
        rows[rows[:, _OUT_OF_BOUNDS] > 0, _OUT_OF_BOUNDS] = MOST  # A byte can hold many signals.
        votes.append(Votes.of(rows, SURPRISE_WEIGHT))
    return votes


def takeovers(
    features: BusFeatures, clean: Sequence[Frames], random: np.random.Generator
) -> list[Votes]:
    samples = synthesis.taken_over_samples(clean, random)
    return [Votes.of(features.rows(sample)[sample.attack]) for sample in samples]


@cache
def simulated() -> tuple[Votes, Votes]:
    """Clean and attack rows of the simulated vehicle. Features mean the same on any bus.

    They show the trees the checks that a short capture gives no chance to fire, or that an update
    switches on later.
    """
    random, drive = np.random.default_rng(0), vehicle.simulate(_SIMULATED_SECONDS)
    features = BusFeatures(learn_profile([drive], read_dbc(vehicle.DBC)))
    injected = list(synthesis.attacked_samples([drive], random))
    clean, attacks = list[Votes](), list[Votes]()
    # The second time, as if each message could be sent on change.
    for odd_limit in (0, _USUAL_ODD_LIMIT):
        own = features.profile.tables.messages["odd_limit"]
        np.maximum(own, odd_limit, out=own)
        clean += surprises(features, [drive] * 3, random)
        clean += [bystanders(features, sample) for sample in injected]
        attacks += [Votes.of(features.rows(sample)[sample.attack]) for sample in injected]
        attacks += takeovers(features, [drive] * 3, random)
    together = Votes.together(attacks)
    return Votes.together(clean), together.where(~together.of_signals)
