"""The slow lie: it creeps away from the truth, and stays just inside what the detector passes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iceman_edge.checks.reordering import steady_clock
from iceman_edge.checks.signals.tracing import Trace, trace
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.guarantee import Guarantee
from iceman_edge.frames import SECOND, UNTIMED_SPACING, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.simulation.lies import falsify

_WINDOW = 10 * SECOND
_CREEP = 0.5  # of the window, to reach the lie's full size
_HALVINGS = 9


class SlowLie(NamedTuple):
    """`size` is the most by which it kept from the witnesses, beyond the band's widening, for as
    many frames as the guarantee names and without an alert. `data` is the capture with the lie.
    """

    guarantee: Guarantee
    size: int
    data: Frames

    @property
    def breaks(self) -> bool:
        return self.size > self.guarantee.lie


def lasting_lie(guarantee: Guarantee, course: Trace, urgent: np.ndarray) -> int:
    """The largest that passed before the first frame that is `urgent`."""
    end = int(np.append(urgent, True).argmax())
    sizes = np.abs(course.said - course.implied) - course.slack
    sizes = np.where(course.relation == guarantee.relation, sizes, 0)[course.rows < end]
    if len(sizes) < guarantee.frames:
        return 0
    return max(int(sliding_window_view(sizes, guarantee.frames).min(axis=1).max()), 0)


def slow_lies(detector: Detector, clean: Frames, stated: list[Guarantee]) -> Iterator[SlowLie]:
    """For each guarantee whose witnesses are heard in the capture, which is fitted."""
    profile = detector.features.profile
    assert profile is not None
    indices = profile.find(clean)
    clock = steady_clock(clean.time) if clean.timed else UNTIMED_SPACING * np.arange(len(clean))
    for guarantee in stated:
        course = trace(guarantee.signal, clean, indices)
        heard = clock[course.rows[course.relation == guarantee.relation]]
        if len(heard) >= guarantee.frames:
            start = heard[
                (np.searchsorted(heard, heard + _WINDOW) - np.arange(len(heard))).argmax()
            ]
            window = slice(*np.searchsorted(clock, [start - SECOND, start + _WINDOW]))
            size, told, forged = _search(detector, guarantee, clean[window], indices[window])
            data, attack = clean.data.copy(), np.zeros(len(clean), bool)
            data[window], attack[window] = told, forged
            yield SlowLie(guarantee, size, replace(clean, data=data, attack=attack))


def _search(
    detector: Detector, guarantee: Guarantee, frames: Frames, indices: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """Bisects for the size, in each direction. It asks the detector, and not the guarantee."""
    signal, record = guarantee.signal, guarantee.signal.signal
    relation = signal.bus.tables.relations[guarantee.relation]
    course, noisy = trace(signal, frames, indices), is_urgent(detector.score(frames))
    own = Trace(*(column[course.relation == guarantee.relation] for column in course))
    creep = np.minimum(np.arange(len(own.rows)) / max(_CREEP * len(own.rows), 1), 1)
    sign = np.where(own.readings < record.zero, -1, 1) if relation["magnitude"] else 1
    best, told = 0, frames.data
    for direction in (1, -1):
        passed, caught = 0, int(relation["band"]) + record.high - record.low + 1
        for _ in range(_HALVINGS):
            size, data = (passed + caught) // 2, frames.data.copy()
            aim = np.maximum(own.implied + direction * (size + own.slack), 0)
            falsify(signal, data, own.rows, own.readings + sign * creep * (aim - own.said))
            lying = replace(frames, data=data)
            urgent = is_urgent(detector.score(lying)) & ~noisy
            passed, caught = (passed, size) if urgent.any() else (size, caught)
            if not urgent.any() and size > best:
                lasted = lasting_lie(guarantee, trace(signal, lying, indices), urgent)
                best, told = (lasted, data) if lasted > best else (best, told)
    return best, told, (told != frames.data).any(axis=1)
