"""Cuts the short stretches that are unlike the rest out of training captures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from iceman_edge.frames import Frames
from iceman_edge.training.screening.oddities import Oddity, oddities
from iceman_edge.training.screening.timeline import Timeline, name_of

_MARGIN = 1  # An attack begins and ends within seconds that show too little of it.
_MOST_NAMED = 3


class Cut(NamedTuple):
    """Rows of a capture, and what was odd there."""

    capture: int
    rows: slice
    channel: int
    ids: list[str]
    reason: str


def find_cuts(captures: Sequence[Frames]) -> Iterator[Cut]:
    """A capture that labels attacks is taken at its word."""
    for channel in range(len(captures[0].channels)):
        timeline = Timeline(captures, channel)
        for group in _overlapping(sorted(oddities(timeline), key=lambda odd: odd.first)):
            first, last = group[0].first - _MARGIN, max(odd.last for odd in group) + _MARGIN
            within = timeline.between(first, last)
            capture, rows = int(timeline.capture[within.start]), timeline.row[within]
            labels = captures[capture].attack
            if (labels is None or not labels.any()) and timeline.is_steady(first, last):
                yield Cut(capture, slice(int(rows[0]), int(rows[-1]) + 1), channel, *_said(group))


def _overlapping(found: list[Oddity]) -> list[list[Oddity]]:
    groups: list[list[Oddity]] = []
    for oddity in found:
        if groups and oddity.first - max(odd.last for odd in groups[-1]) <= 2 * _MARGIN + 2:
            groups[-1].append(oddity)
        else:
            groups.append([oddity])
    return groups


def _said(group: list[Oddity]) -> tuple[list[str], str]:
    """All the IDs, and a sentence on the first of the oddities that have most of them."""
    keys = sorted({key for oddity in group for key in oddity.keys})
    main = max(group, key=lambda oddity: len(oddity.keys))
    named = ", ".join(map(name_of, main.keys[:_MOST_NAMED]))
    more = len(main.keys) - _MOST_NAMED
    subject = f"{named} and {more:,} more IDs" if more > 0 else named
    return list(map(name_of, keys)), f"{subject} {main.reason}"


def remainder(frames: Frames, cuts: Sequence[slice]) -> list[Frames]:
    """The pieces between the cuts. They stay apart, so that nothing is learned across a cut."""
    kept = np.ones(len(frames), bool)
    for rows in cuts:
        kept[rows] = False
    edges = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
    return [frames[start:stop] for start, stop in edges.tolist()]
