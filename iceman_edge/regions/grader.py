"""From a row of features to its level."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iceman_edge.ensemble.model import LEAF, Ensemble
from iceman_edge.ensemble.tables import Ints, as_rows, ints, require
from iceman_edge.jit import inline, kernel
from iceman_edge.levels import ATTACK, BENIGN, EVASION, LIKELY_FALSE_ALARM
from iceman_edge.regions.table import Regions

UNPROVED = 4  # The value of a shortcut leaf that leaves the row to the ensemble.

# A program starts with the offsets of three votes; the root of the shortcut tree follows them.
_ENSEMBLE, _EVASIONS, _FALSE_ALARMS, _SHORTCUT_ROOT = 0, 1, 2, 4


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
        """Everything that `level_of` needs, in one array.

        A node is four numbers, as in `Ensemble.nodes`, with offsets for children. A vote is the
        bias, and then per tree (least, most, root) as in `Ensemble.remaining`, with a last entry
        that always settles it.
        """
        header = np.zeros(_SHORTCUT_ROOT, np.int32)
        parts = [header, _placed(self.shortcuts, _SHORTCUT_ROOT)]
        for slot, vote in enumerate(self.votes):
            start = sum(map(len, parts))
            header[slot] = start + vote.nodes.size
            steps = np.column_stack([*vote.remaining(), np.append(start + 4 * vote.roots, 0)])
            table = np.append(vote.bias, steps)
            parts += [_placed(vote, start), np.pad(table, (0, -len(table) % 4))]
        return ints(np.concatenate(parts))

    def levels(self, rows: ArrayLike) -> NDArray[np.uint8]:
        return _levels(self.program, as_rows(rows, self.n_features))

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


def _placed(ensemble: Ensemble, start: int) -> Ints:
    nodes = ensemble.nodes.copy()
    nodes[:, 2:] = start + 4 * nodes[:, 2:]
    return nodes.ravel()


# Unsigned indices spare numba its test for negative ones.
@inline
def _leaf(program: Ints, root: int, row: Ints) -> int:
    at = root
    while program[np.uint32(at)] != LEAF:
        if row[np.uint32(program[np.uint32(at)])] <= program[np.uint32(at + 1)]:
            at = program[np.uint32(at + 2)]
        else:
            at = program[np.uint32(at + 3)]
    return program[np.uint32(at + 1)]


@inline
def _vote(program: Ints, slot: int, row: Ints) -> bool:
    total = program[program[slot]]
    step = program[slot] + 1
    while total + program[np.uint32(step)] <= 0 < total + program[np.uint32(step + 1)]:
        total += _leaf(program, program[np.uint32(step + 2)], row)
        step += 3
    return total + program[np.uint32(step)] > 0


@inline
def level_of(program: Ints, row: Ints) -> int:
    """The level of one row, for use inside kernels."""
    level = _leaf(program, _SHORTCUT_ROOT, row)
    if level != UNPROVED:
        return level
    if _vote(program, _ENSEMBLE, row):
        return LIKELY_FALSE_ALARM if _vote(program, _FALSE_ALARMS, row) else ATTACK
    return EVASION if _vote(program, _EVASIONS, row) else BENIGN


@kernel
def _levels(program: Ints, rows: Ints) -> NDArray[np.uint8]:
    levels = np.empty(len(rows), np.uint8)
    for i in range(len(rows)):
        levels[i] = level_of(program, rows[i])
    return levels
