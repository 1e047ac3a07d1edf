"""When each frame of a replay is due."""

import logging

import numpy as np
from numpy.typing import NDArray

from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND, Frames

log = logging.getLogger(__name__)

DEFAULT_RATE = 2000.0
DEFAULT_MAX_GAP = 60.0
# Loggers interleave channels a little out of order. A longer step back is a clock that restarted.
MAX_REORDER = 1.0


class Schedule:
    """Takes the batches in order, and gives seconds after the first frame."""

    def __init__(
        self, speed: float = 1.0, rate: float | None = None, max_gap: float = DEFAULT_MAX_GAP
    ) -> None:
        for flag, value in {"--speed": speed, "--rate": rate, "--max-gap": max_gap}.items():
            if value is not None and not value > 0:
                raise InputError(f"{flag} must be above zero")
        self._speed, self._rate, self._max_gap = speed, rate, max_gap
        self._last_time: int | None = None
        self._last_due = 0.0
        self.jumps = 0

    def due(self, frames: Frames) -> NDArray[np.float64]:
        if not (frames.timed or self._rate):
            self._rate = DEFAULT_RATE
            log.warning("the capture has no times: using --rate %g", DEFAULT_RATE)
        if self._rate:
            steps = np.full(len(frames), 1 / self._rate)
        else:
            steps = np.diff(frames.time, prepend=self._last_time or 0) / SECOND
        if self._last_time is None:
            steps[0] = 0
        if not self._rate:
            self.jumps += int(np.count_nonzero((steps < -MAX_REORDER) | (steps > self._max_gap)))
            steps = np.where(steps < -MAX_REORDER, 0, np.minimum(steps, self._max_gap))
        due = self._last_due + np.cumsum(steps) / self._speed
        self._last_time, self._last_due = int(frames.time[-1]), float(due[-1])
        return due
