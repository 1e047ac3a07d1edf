"""The geometry of the page's pictures: paths for SVG, and places along axes in percent."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from iceman_edge.frames import SECOND
from iceman_edge.levels import ATTACK, BENIGN, EVASION, LIKELY_FALSE_ALARM
from iceman_edge.reports.charts import Bar
from iceman_edge.reports.timeline import SILENCE, Bins, Timeline

_LEAST_HEIGHT = 4  # percent, so that one flagged frame among a million still shows
_TIME_UNITS = (("h", 3600 * SECOND), ("min", 60 * SECOND), ("s", SECOND), ("ms", 1000))


class Tick(NamedTuple):
    place: float
    label: str


def _round_steps(end: float, most: int) -> np.ndarray:
    """From 0 to `end`, in at most `most` steps of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(end / most))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * most >= end)
    return step * np.arange(math.floor(end / step + 1e-9) + 1)


def time_ticks(timeline: Timeline) -> list[Tick]:
    span = timeline.step * len(timeline.traffic)
    if not timeline.timed:
        steps = _round_steps(span, min(span, 6))
        return [Tick(100 * at / span, f"{at:,.0f}") for at in steps]
    unit, size = next((pair for pair in _TIME_UNITS if span >= 5 * pair[1]), _TIME_UNITS[-1])
    return [Tick(100 * at * size / span, f"{at:g} {unit}") for at in _round_steps(span / size, 8)]


def traffic_areas(traffic: Bins) -> Iterator[tuple[int, str]]:
    """Stacked areas from back to front, as (level, path). The busiest bin is 100 high."""
    order = [EVASION, ATTACK, LIKELY_FALSE_ALARM, BENIGN]
    counts = traffic[:, order]
    heights = 100 * counts / max(counts.sum(axis=1).max(), 1)
    heights[:, :-1] = np.maximum(heights[:, :-1], _LEAST_HEIGHT) * (counts[:, :-1] > 0)
    tops = np.maximum(100 - np.ceil(heights.cumsum(axis=1)), 0).astype(int)
    for at, level in reversed(list(enumerate(order))):
        if counts[:, at].any():
            top = np.where(counts[:, at] > 0, tops[:, at], 100)
            steps = "".join(f"V{top[start]}H{stop}" for start, stop in _runs(top))
            yield level, f"M0 100{steps}V100z"


def lane_marks(bins: Bins) -> Iterator[tuple[int, str]]:
    """As (level or SILENCE, path). A bin shows the most unusual thing in it."""
    shown = np.zeros(len(bins), int)
    for sort in (LIKELY_FALSE_ALARM, SILENCE, ATTACK, EVASION):
        shown[bins[:, sort] > 0] = sort
    runs = _runs(shown)
    for sort in np.unique(shown[shown > 0]).tolist():
        yield sort, "".join(f"M{start} 0H{stop}" for start, stop in runs if shown[start] == sort)


def _runs(values: np.ndarray) -> list[tuple[int, int]]:
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return list(pairwise(edges))


def bar_places(bars: Sequence[Bar]) -> tuple[float, list[tuple[float, float]]]:
    """Where zero lies, and each bar's start and width."""
    least, most = min(0, *(bar.value for bar in bars)), max(0, *(bar.value for bar in bars))
    scale = 100 / (most - least)
    places = [((min(bar.value, 0) - least) * scale, abs(bar.value) * scale) for bar in bars]
    return -least * scale, places


def line_points(shares: Sequence[float]) -> list[tuple[float, float]]:
    """From the top left, evenly spaced."""
    step = 100 / max(len(shares) - 1, 1)
    return [(at * step, 100 - 100 * share) for at, share in enumerate(shares)]
