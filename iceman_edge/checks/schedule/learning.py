"""The schedule's margins: what the tracker meets in clean traffic, with room to spare."""

import numpy as np

from iceman_edge.checks.acceptance import SURPLUS
from iceman_edge.checks.check import Tables
from iceman_edge.checks.history import LEAST_CYCLES, MAX_PERIOD, ON_CHANGE_SPACING
from iceman_edge.checks.schedule.rules import MAX_ALLOWANCE, MAX_ODD_LIMIT
from iceman_edge.checks.traffic import Draft, Traffic

_SLOW = 80_000  # Slow messages are often also sent on change, which a short capture need not show.
_LEAST_ODD_LIMIT = 8


def refine(tables: Draft, traffic: Traffic) -> None:
    """Each pass needs the margins that the one before it gave."""
    if traffic.timed.any():
        messages = tables.messages
        _widest(messages)
        peaks = tables.peaks(traffic)
        messages["most_lead"], messages["most_loose_crowd"] = peaks["usual_lead"], peaks["crowd"]
        _narrow_tolerance(messages)
        peaks = tables.peaks(traffic)
        messages["most_crowd"], messages["most_odd_frames"] = peaks["crowd"], peaks["odd_frames"]


def derive(tables: Tables) -> None:
    messages = tables.messages
    _widest(messages)
    _narrow_tolerance(messages)
    crowd, odd_frames = messages["most_crowd"], messages["most_odd_frames"]
    # Where even the widest margin is used up, as in diagnostic transfers, timing shows nothing.
    unruly = (crowd >= MAX_ALLOWANCE) | (odd_frames >= MAX_ODD_LIMIT)
    messages["tolerance"][unruly] = messages["jitter"][unruly] = MAX_PERIOD
    messages["burst"][unruly] = 0
    stray = SURPLUS * ((messages["cyclic"] == 0) & (messages["period"] > 0))  # events can coincide
    messages["allowance"] = np.clip(2 * crowd, stray, MAX_ALLOWANCE)
    messages["odd_limit"] = np.minimum(2 * odd_frames + _LEAST_ODD_LIMIT, messages["odd_limit"])


def _widest(messages: np.ndarray) -> None:
    period, cyclic = messages["period"], messages["cyclic"] == 1
    only_declared = messages["gaps"] < LEAST_CYCLES
    messages["tolerance"], messages["burst"] = period // 2 * cyclic, 0
    messages["jitter"] = messages["tolerance"] * only_declared
    messages["spacing"] = np.where(cyclic, np.minimum(ON_CHANGE_SPACING, period // 2), period)
    on_change = (period > 0) & (~cyclic | only_declared | (period >= _SLOW))
    messages["odd_limit"] = MAX_ODD_LIMIT * on_change
    messages["allowance"] = MAX_ALLOWANCE * (period > 0)
    messages["unit_shift"] = np.maximum(np.frexp(period)[1] - 5, 0)


def _narrow_tolerance(messages: np.ndarray) -> None:
    period, cyclic = messages["period"], messages["cyclic"] == 1
    lead = np.maximum(messages["most_lead"], messages["jitter"])
    tolerance = np.clip(3 * lead // 2 + period // 8, period // 4, 5 * period // 8)
    messages["tolerance"] = tolerance * cyclic
    messages["jitter"] = np.minimum(lead + period // 32, messages["tolerance"])
    # A fast message with more than a stray surplus frame is sent on change after all.
    messages["odd_limit"][messages["most_loose_crowd"] > 2 * SURPLUS] = MAX_ODD_LIMIT
    messages["burst"] = np.where(cyclic, period - tolerance, 4 * period) >> messages["unit_shift"]
