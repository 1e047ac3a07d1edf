"""Frames that were logged twice, as through two sockets or an adapter's echo."""

import numpy as np

from iceman_edge.frames import Frames
from iceman_edge.profile.keys import frame_keys, group_rows

_SAME_MOMENT = 20  # microseconds, in which no bus carries a second frame
_ECHO = 2000
_FINE_CLOCK = 0.01  # of different frames in a row, at most this share have the same time
_NEARLY_ALL = 0.9
_LEAST_IDS, _LEAST_PAIRS = 2, 50


def doubled(frames: Frames) -> np.ndarray:
    """Which frames are second copies.

    A coarse clock gives real repeats one time too, and some senders do repeat themselves. So copies
    are those that the clock proves, or those of a channel on which nearly every ID comes in pairs.
    """
    copies = np.zeros(len(frames), bool)
    for channel in range(len(frames.channels)):
        own = frames.channel == channel
        if own.any():
            copies[own] = _of_channel(frames if own.all() else frames[own])
    return copies


def _of_channel(frames: Frames) -> np.ndarray:
    instant, second = np.zeros((2, len(frames)), bool)
    words, paired = frames.data.view(np.uint64), []
    for rows in group_rows(frame_keys(frames)).values():
        alike = ~np.diff(words[rows], axis=0).any(axis=1)
        for column in (frames.length, frames.flags):
            alike &= np.diff(column[rows]) == 0
        gaps = np.abs(np.diff(frames.time[rows]))
        instant[rows[1:]] = alike & (gaps <= _SAME_MOMENT)
        starts = np.flatnonzero(np.append(True, ~alike | (gaps > _ECHO)))
        lengths = np.diff(starts, append=len(rows))
        second[rows] = (np.arange(len(rows)) - starts.repeat(lengths)) % 2
        paired.append(np.mean(lengths % 2 == 0) >= _NEARLY_ALL)
    ties = np.abs(np.diff(frames.time[~instant])) <= _SAME_MOMENT
    if frames.timed and ties.sum() <= _FINE_CLOCK * len(ties) and instant.sum() >= second.sum() / 2:
        return instant
    enough = len(paired) >= _LEAST_IDS and second.sum() >= _LEAST_PAIRS
    return second & (enough and np.mean(paired) >= _NEARLY_ALL)
