"""An attacker who knows the detector, and rewrites the attacks in a capture to slip past it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.faults import blindness_of
from iceman_edge.attacker import bus_attack, row_attack
from iceman_edge.attacker.legitimate import are_legitimate, real_neighbours
from iceman_edge.budgets.budget import Budget
from iceman_edge.checks.reordering import steady_clock
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import Data, FrameFeatures
from iceman_edge.ensemble import floats
from iceman_edge.ensemble.tables import Ints, distinct
from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import ERROR, Frames
from iceman_edge.levels import LIKELY_FALSE_ALARM, is_urgent
from iceman_edge.regions.certificate import MISSED, PROVED, UNDECIDED, Certificate, certify
from iceman_edge.regions.examples import Examples
from iceman_edge.regions.grader import Grader
from iceman_edge.validation import checked

Mask = NDArray[np.bool_]

MAX_EFFORT = 1000


def plain(detector: Detector) -> Detector:
    """The detector's ensemble without its regions."""
    return replace(detector, grader=Grader(detector.grader.ensemble))


def labels_of(data: Data) -> Mask:
    """Which rows are attacks. Error frames never are, nor rows without labels."""
    if data.attack is None:
        return np.zeros(len(data), bool)
    return data.attack & (data.flags & ERROR == 0) if isinstance(data, Frames) else data.attack


@dataclass(frozen=True, eq=False)
class Evasion:
    """Rewritten data, and how it fared. The arrays follow the attack rows of the original.

    `places` says where each is in `data`: a frame that moves in time can pass those of other IDs.
    """

    data: Data
    places: NDArray[np.intp]
    certificate: Certificate
    changed: Mask
    legitimate: Mask
    levels: NDArray[np.uint8]

    @property
    def evaded(self) -> Mask:
        """Caught as it was, not caught now, and still an attack."""
        return (self.certificate.status != MISSED) & ~is_urgent(self.levels) & ~self.legitimate

    @property
    def counts(self) -> dict[str, int]:
        """Of the `caught` rows, some are `proved`, some `evaded`, and the rest are `open`.

        `demoted` counts the evasions at level 3. `exposed` counts rows that were missed as they
        were, and are caught now because of what was done to others.
        """
        status, evaded = self.certificate.status, self.evaded
        masks = {
            "attacks": np.ones(len(status), bool),
            "caught": status != MISSED,
            "proved": status == PROVED,
            "evaded": evaded,
            "demoted": evaded & (self.levels == LIKELY_FALSE_ALARM),
            "open": self.certificate.exposed & ~evaded,
            "exposed": (status == MISSED) & is_urgent(self.levels),
            "changed": self.changed,
        }
        return {name: int(mask.sum()) for name, mask in masks.items()}

    def rescanned(self, detector: Detector, data: Data) -> "Evasion":
        """The same attack, judged by scanning a copy of `data`, such as one read from its file."""
        return replace(self, levels=detector.score(data)[self.places])


def attack(
    detector: Detector, data: Data, budget: Budget | None = None, effort: float = 1, seed: int = 0
) -> Evasion:
    """Rewrite labelled attacks within a budget, by default the detector's own.

    The search against bus features is a heuristic, whose work `effort` multiplies.
    """
    data = data if isinstance(data, FlowTable) else checked(data)
    if not labels_of(data).any():
        raise InputError("nothing is labelled as an attack, so there is nothing to rewrite")
    return Target(detector, data, budget or detector.budget).attack(detector, effort, seed)


class Target:
    """Labelled data under a budget, for any detector with the features of the one given."""

    def __init__(self, detector: Detector, data: Data, budget: Budget) -> None:
        self._features, self._data, self._budget = detector.features, data, budget
        self._fitted = self._features.fitted(data)
        self._rows = np.flatnonzero(labels_of(data))

    @cached_property
    def _examples(self) -> tuple[Examples, Ints]:
        """The attack rows with their bounds, and the distinct clean rows."""
        features, data = self._features, self._fitted
        attack = labels_of(data)
        rows = features.rows(data)
        # Features with a memory are bounded amid all other frames, and the rest row by row.
        context = slice(None) if features.profile else attack
        ends = features.bounds(data[context], self._budget, attack[context])
        low, high = (end[attack[context]] for end in ends)
        clean = rows[~attack]
        return Examples(rows[attack], attack[attack], low, high), clean[distinct(clean).first]

    def attack(self, detector: Detector, effort: float = 1, seed: int = 0) -> Evasion:
        if not (0 < effort <= MAX_EFFORT and 0 <= seed < 2**31):
            raise InputError(
                f"effort is above 0 and up to {MAX_EFFORT}, and the seed 0 to {2**31 - 1}"
            )
        certificate = self._certified(detector)
        if isinstance(self._data, FlowTable):
            data, places, changed, legitimate = self._flows(detector.grader, certificate, seed)
        else:
            found = self._payloads(detector.grader, certificate, effort, seed)
            data, places, changed, legitimate = self._frames(*found)
        return Evasion(data, places, certificate, changed, legitimate, detector.score(data)[places])

    def _certified(self, detector: Detector) -> Certificate:
        """The bounds know nothing of lost frames, so from the first loss on nothing is proved."""
        certificate, data = certify(detector.grader, *self._examples), self._data
        if not (self._features.profile and isinstance(data, Frames)):
            return certificate
        after = np.logical_or.accumulate(blindness_of(data) > 0)[self._rows]
        if not after.any():
            return certificate
        scanned = np.where(is_urgent(detector.score(data)[self._rows]), UNDECIDED, MISSED)
        return Certificate(np.where(after, scanned, certificate.status).astype(np.uint8))

    def _flows(
        self, grader: Grader, certificate: Certificate, seed: int
    ) -> tuple[Data, NDArray[np.intp], Mask, Mask]:
        attacks, clean = self._examples
        rows = row_attack.evade_flows(grader, attacks, clean, certificate.exposed, seed)
        table = self._features.fitted(self._data)
        table.values[self._rows] = floats.decode(rows)
        changed = (rows != attacks.rows).any(axis=1)
        return table, self._rows, changed, changed & row_attack.among(rows, clean)

    def _payloads(
        self, grader: Grader, certificate: Certificate, effort: float, seed: int
    ) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        frames, budget = self._fitted, self._budget
        if self._features.profile:
            known = (self._examples[0], certificate)
            return bus_attack.evade(
                self._features.profile, grader, frames, budget, *known, effort, seed
            )
        features = cast(FrameFeatures, self._features)
        payloads = row_attack.evade_frames(
            features, grader, frames, budget, certificate.exposed, seed
        )
        return np.zeros(len(payloads), np.int64), payloads

    def _frames(
        self, shifts: NDArray[np.int64], payloads: NDArray[np.uint8]
    ) -> tuple[Data, NDArray[np.intp], Mask, Mask]:
        frames, rows = cast(Frames, self._data), self._rows
        payloads, originals = payloads[:, : frames.data.shape[1]].copy(), frames.data[rows]
        changed = (shifts != 0) | (payloads != originals).any(axis=1)
        kin = frames[np.isin(frames.id, frames.id[rows])].without_errors()
        neighbours = real_neighbours(kin, labels_of(kin))[labels_of(kin)]
        legitimate = are_legitimate(payloads, originals, neighbours)
        rewritten = replace(frames, time=frames.time.copy(), data=frames.data.copy())
        rewritten.time[rows] += shifts
        rewritten.data[rows] = payloads
        clock = steady_clock(frames.time)
        clock[rows] += shifts
        order = np.argsort(clock, kind="stable")
        return rewritten[order], np.argsort(order, kind="stable")[rows], changed, legitimate
