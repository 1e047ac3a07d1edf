"""Labelled rows with their budgets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iceman_edge.ensemble.tables import Ints, distinct, ints, require


@dataclass(frozen=True, eq=False)
class Examples:
    """An attacker can move each row anywhere in its box, `low <= rows <= high`.

    Only the paper's rule reads the boxes of clean rows.
    """

    rows: Ints
    attack: NDArray[np.bool_]
    low: Ints
    high: Ints

    def __post_init__(self) -> None:
        for name in ("rows", "low", "high"):
            object.__setattr__(self, name, ints(getattr(self, name)))
        object.__setattr__(self, "attack", np.asarray(self.attack, bool))
        same = self.rows.ndim == 2 and self.rows.shape == self.low.shape == self.high.shape
        require(same and self.attack.shape == (len(self),), "the examples' arrays differ in shape")
        inside = (self.low <= self.rows).all() and (self.rows <= self.high).all()
        require(inside, "a row lies outside its own budget")

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True, eq=False)
class Tally:
    """Examples of one class with their repeats counted. `first` is where each first appeared."""

    rows: Ints
    low: Ints
    high: Ints
    counts: NDArray[np.int64]
    first: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Tally":
        return Tally(*(column[chosen] for column in vars(self).values()))

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        both = Tally(*map(np.concatenate, pairs))
        groups = distinct(both.rows, both.low, both.high)
        joined = both[groups.first]
        joined.counts[:] = np.bincount(groups.group, both.counts)
        return joined

    @property
    def total(self) -> int:
        return int(self.counts.sum())


def tally(examples: Examples, offset: int = 0, clean_boxes: bool = True) -> tuple[Tally, Tally]:
    """The attack rows and the clean rows. Without `clean_boxes`, a clean row's box is itself."""
    tallies = []
    for attack in (True, False):
        at = np.flatnonzero(examples.attack == attack)
        rows = examples.rows[at]
        if attack or clean_boxes:
            low, high = examples.low[at], examples.high[at]
            groups = distinct(rows, low, high)
        else:
            low, high, groups = rows, rows, distinct(rows)
        first = groups.first
        tallies.append(
            Tally(rows[first], low[first], high[first], groups.counts, at[first] + offset)
        )
    return tallies[0], tallies[1]
