"""What is proved about each known attack, for the ensemble and its regions together.

A proof covers one row and its budget box. It says nothing of other attacks or larger changes. A box
may hold points that no frame produces, so an EVADABLE row is not always open to a real attacker.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.tables import as_rows, distinct
from iceman_edge.levels import is_urgent
from iceman_edge.regions import search
from iceman_edge.regions.examples import Examples
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.obstacles import Obstacles
from iceman_edge.regions.verifier import find_evasions


class Status(IntEnum):
    PROVED = 0  # Every point within budget is at level 1 or 2.
    EVADABLE = 1  # Some point within budget is at level 0 or 3.
    CONFLICT = 2  # As EVADABLE, and one such point is a known clean row.
    UNDECIDED = 3  # The search ran out of work.
    MISSED = 4  # The row is at level 0 or 3 without any change.


PROVED, EVADABLE, CONFLICT, UNDECIDED, MISSED = Status


@dataclass(frozen=True, eq=False)
class Certificate:
    status: NDArray[np.uint8]  # per attack row

    @property
    def exposed(self) -> NDArray[np.bool_]:
        """Which rows are caught as they are, but not proved to stay so."""
        return (self.status != PROVED) & (self.status != MISSED)

    @property
    def counts(self) -> dict[str, int]:
        """The number of attack rows under "attacks", and of each status under its name."""
        counts = np.bincount(self.status, minlength=len(Status))
        return {"attacks": len(self.status), **{s.name.lower(): int(counts[s]) for s in Status}}


def certify(
    grader: Grader, attacks: Examples, clean_rows: ArrayLike, work: int | None = None
) -> Certificate:
    """Verify the rows of `attacks` that are labelled as attacks."""
    at = np.flatnonzero(attacks.attack)
    groups = distinct(attacks.rows[at], attacks.low[at], attacks.high[at])
    at = at[groups.first]
    low, high = attacks.low[at], attacks.high[at]

    clean = as_rows(clean_rows, grader.n_features)
    clean = clean[distinct(clean).first]
    clean = clean[~_caught(grader, clean)]
    status = np.full(len(at), PROVED, np.uint8)
    status[Obstacles.of(clean, clean).touched(low, high) >= 0] = CONFLICT
    status[~_caught(grader, attacks.rows[at])] = MISSED

    rest = np.flatnonzero(status == PROVED)
    outcome = find_evasions(grader, low[rest], high[rest], work=work).status
    status[rest[outcome == search.FOUND]] = EVADABLE
    status[rest[outcome == search.UNDECIDED]] = UNDECIDED
    return Certificate(status[groups.group])


def _caught(grader: Grader, rows: ArrayLike) -> NDArray[np.bool_]:
    return is_urgent(grader.levels(rows))
