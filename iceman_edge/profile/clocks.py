"""Where a capture's clock can be trusted."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from iceman_edge.checks.history import COARSE_STEP, LOG_GAP, TIE
from iceman_edge.frames import SECOND, Frames

_SAMPLE = 4096
_LEAST_STEPS = 4


def tick_of(time: np.ndarray) -> int:
    """The usual long step of a clock that is coarse, or of an adapter that batches; else 0."""
    steps = np.abs(np.diff(time[:_SAMPLE]))
    long = steps[steps >= COARSE_STEP]
    ties = (steps < TIE).sum()
    # A few long steps are pauses, unless time passes in no other way.
    ticking = len(long) >= _LEAST_STEPS or len(long) + ties == len(steps) > 2 * len(long) > 0
    return (
        int(np.median(long))
        if ticking and 3 * ties > len(steps) and 2 * long.sum() > steps.sum()
        else 0
    )


def unbroken_stretches(frames: Frames) -> Iterator[Frames]:
    """Each channel's traffic, cut where its clock jumps or the log has a gap."""
    for channel in range(len(frames.channels)):
        traffic = frames if len(frames.channels) == 1 else frames[frames.channel == channel]
        # Loggers with several receive buffers step back a little without any break.
        jumps = np.abs(np.diff(traffic.time)) > LOG_GAP + min(tick_of(traffic.time), SECOND)
        for start, stop in pairwise([0, *(np.flatnonzero(jumps & frames.timed) + 1), len(traffic)]):
            if stop > start:
                yield traffic[start:stop]
