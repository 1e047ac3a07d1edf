"""Where a capture's clock can be trusted."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from iceman_edge.checks.silence import LOG_GAP
from iceman_edge.frames import Frames

_COARSE_TICK = 5000
_SAMPLE = 4096
_LEAST_FRAMES = 256


def is_coarse(frames: Frames) -> bool:
    """Whether the clock ticks too slowly to time a message, as with whole-second timestamps."""
    if not frames.timed or len(frames) < _LEAST_FRAMES:
        return False
    steps = np.abs(np.diff(frames.time[:_SAMPLE]))
    ticks = steps[steps > 0]
    return 2 * len(ticks) < len(steps) and bool((ticks >= _COARSE_TICK).all())


def with_usable_clock(frames: Frames) -> Frames:
    return replace(frames, timed=False) if is_coarse(frames) else frames


def unbroken_stretches(frames: Frames) -> Iterator[Frames]:
    """Each channel's traffic, cut where its clock jumps or the log has a gap."""
    for channel in range(len(frames.channels)):
        traffic = frames if len(frames.channels) == 1 else frames[frames.channel == channel]
        # Loggers with several receive buffers step back a little without any break.
        jumps = np.abs(np.diff(traffic.time)) > LOG_GAP
        for start, stop in pairwise([0, *(np.flatnonzero(jumps & frames.timed) + 1), len(traffic)]):
            if stop > start:
                yield traffic[start:stop]
