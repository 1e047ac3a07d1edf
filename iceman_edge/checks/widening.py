"""Bounds for the features that `judge` sets, since it does not run on intervals."""

from typing import NamedTuple

import numpy as np

from iceman_edge.checks.reordering import Reach
from iceman_edge.frames import Frames


class Bounds(NamedTuple):
    """A capture's least and most features, as records. They are `exact` until an attack begins."""

    frames: Frames
    indices: np.ndarray
    reach: Reach
    low: np.ndarray
    high: np.ndarray
    exact: np.ndarray
    tracked: np.ndarray

    def open(self, feature: str, rows: np.ndarray) -> None:
        """In these rows, a feature that is 0 or 1 may be either."""
        self.high[feature] |= rows & ~self.exact
