"""From a row of features to its level."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import Ints, as_rows, require
from iceman_edge.regions.program import UNPROVED, level_of, levels_of, pack
from iceman_edge.regions.table import Regions

__all__ = ["UNPROVED", "Grader", "level_of"]


class Grader:
    """An ensemble and its regions.

    A row that the ensemble calls benign is level 2 when near `evasions`; one that it calls an
    attack is level 3 when near `false_alarms`. `shortcuts` is a single tree, walked first, whose
    leaves hold the level that the verifier proved for every row that reaches them, or UNPROVED.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        evasions: Regions | None = None,
        false_alarms: Regions | None = None,
        shortcuts: Ensemble | None = None,
    ) -> None:
        self.ensemble = ensemble
        self.n_features = ensemble.n_features
        self.evasions = evasions or Regions.empty(self.n_features)
        self.false_alarms = false_alarms or Regions.empty(self.n_features)
        self.shortcuts = shortcuts or Ensemble.from_trees([UNPROVED], 0, self.n_features)
        for part in (self.evasions, self.false_alarms, self.shortcuts):
            require(part.n_features == self.n_features, "the parts differ in their features")
        require(len(self.shortcuts.roots) == 1, "shortcuts are a single tree")
        values = self.shortcuts.value
        require(((values >= 0) & (values <= UNPROVED)).all(), "a shortcut leads to no level")

    @cached_property
    def votes(self) -> tuple[Ensemble, Ensemble, Ensemble]:
        """The three tests as ensembles: attack, near an evasion, near a false alarm."""
        return self.ensemble, self.evasions.as_ensemble(), self.false_alarms.as_ensemble()

    @cached_property
    def program(self) -> Ints:
        """Everything that `level_of` needs, in one array."""
        return pack(self.votes, self.shortcuts)

    def levels(self, rows: ArrayLike) -> NDArray[np.uint8]:
        return levels_of(self.program, as_rows(rows, self.n_features))

    def placed(self, places: Sequence[int], n_features: int) -> "Grader":
        """The same grader on longer rows, in which its feature f stands at `places[f]`."""
        require(len(set(places)) == len(places) == self.n_features, "features and trees differ")

        def moved(trees: Ensemble) -> Ensemble:
            feature = np.where(
                trees.feature < 0, trees.feature, np.take(places, trees.feature, mode="clip")
            )
            return replace(trees, feature=feature, n_features=n_features)

        regions = (part.placed(places, n_features) for part in (self.evasions, self.false_alarms))
        return Grader(moved(self.ensemble), next(regions), next(regions), moved(self.shortcuts))

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{part}.{name}": array
            for part in ("ensemble", "evasions", "false_alarms", "shortcuts")
            for name, array in getattr(self, part).arrays().items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Grader":
        """Check everything that a kernel relies on.

        Shortcuts are not proved again: the file's digest guards them, as it guards the leaves.
        """

        def part(prefix: str) -> dict[str, np.ndarray]:
            return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}

        return cls(
            Ensemble.from_arrays(part("ensemble.")),
            Regions.from_arrays(part("evasions.")),
            Regions.from_arrays(part("false_alarms.")),
            Ensemble.from_arrays(part("shortcuts.")),
        )
