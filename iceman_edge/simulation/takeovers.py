"""Attacks that last: a sender is taken over for a while, or is echoed."""

from dataclasses import replace

import numpy as np

from iceman_edge.frames import REMOTE, SECOND, Frames
from iceman_edge.profile.keys import frame_keys, group_rows

_LASTS = SECOND
_LEAST_FRAMES, _MOST_FRAMES = 3, 40
_KINDS = ("zeros", "filled", "random", "stuck", "flipped", "pinned", "echoed")


def with_takeovers(clean: Frames, clock: np.ndarray, random: np.random.Generator) -> Frames:
    """An unbroken stretch in which each ID is attacked now and then. `clock` times its frames."""
    data, echoed, delays = clean.data.copy(), [np.zeros(0, np.intp)], [np.zeros(0)]
    for rows in group_rows(frame_keys(clean)).values():
        rows = rows[(clean.flags[rows] & REMOTE == 0) & (clean.length[rows] > 0)][1:]
        for start in range(clock[0] + random.integers(_LASTS), clock[-1], 3 * _LASTS):
            own = rows[slice(*np.searchsorted(clock[rows], [start, start + _LASTS]))]
            if len(own) < _LEAST_FRAMES:
                continue
            width, kind = clean.length[own].min(), _KINDS[random.integers(len(_KINDS))]
            if kind == "echoed":
                echoed.append(own)
                delays.append(np.full(len(own), random.uniform(0.3, 0.7) * _LASTS / len(own)))
                continue
            own = own[:_MOST_FRAMES]
            if kind == "random":
                data[own, :width] = random.integers(256, size=(len(own), width))
            elif kind == "stuck":
                data[own, :width] = data[own[0], :width]
            elif kind == "pinned":
                data[own[:, None], random.permutation(width)[:3]] = random.integers(256)
            elif kind == "flipped":
                data[own, random.integers(width)] ^= np.uint8(1 << random.integers(8))
            else:
                data[own, :width] = random.choice([255, int(random.integers(256))]) * (
                    kind == "filled"
                )
    copies, late = np.concatenate(echoed), np.concatenate(delays).astype(np.int64)
    echoes = replace(clean[copies], attack=np.ones(len(copies), bool))
    echoes.time[:] += late * clean.timed
    taken = replace(clean, data=data, attack=(data != clean.data).any(axis=1))
    order = np.argsort(np.append(clock, clock[copies] + late), kind="stable")
    return Frames.concatenate([taken, echoes])[order]
