"""Attacks made up on the user's own clean traffic, so that training needs no labels.

The tracker follows each ID on its own, so many IDs can be under attack at once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iceman_edge.checks.reordering import steady_clock
from iceman_edge.frames import EXTENDED, REMOTE, UNTIMED_SPACING, Frames
from iceman_edge.profile.clocks import unbroken_stretches
from iceman_edge.profile.keys import frame_keys, group_rows
from iceman_edge.profile.profile import Profile
from iceman_edge.simulation.lies import checked_signals, with_lies
from iceman_edge.simulation.surprises import with_surprises
from iceman_edge.simulation.takeovers import with_takeovers

_EPISODE = 12  # real frames of one ID that an attack runs beside
_REST = 24  # and that pass before the next, for the tracker to settle
_MOST_FLOODED, _SLOW_SPACING = 40, 30_000
_STRETCHES, _LONG_STRETCHES = 8, 3
_SAMPLED_FRAMES, _FEWER_FRAMES = 80_000, 24_000
_SAMPLED_EPISODES = 1000


class _Victim(NamedTuple):
    """One ID's frames during an attack, and all its payloads."""

    times: np.ndarray
    payloads: np.ndarray
    period: float
    history: np.ndarray


# The times and payloads to inject.
_Injection = tuple[np.ndarray, np.ndarray]


def _forged(payloads: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Payloads with some bytes forced to one value, as by an attacker who sets a signal."""
    width = payloads.shape[1]
    chosen = random.permutation(width)[: random.choice([1, 2, 3, 4, width, width])]
    forged = payloads.copy()
    extreme = random.random() < 0.3
    forged[:, chosen] = (
        random.choice([0, 255]) if extreme else random.integers(256, size=len(chosen))
    )
    return forged


def _flood(victim: _Victim, random: np.random.Generator) -> _Injection:
    spacing = max(victim.period / random.uniform(2, 40), 130)
    times = victim.times[0] + victim.period * random.random() + spacing * np.arange(_MOST_FLOODED)
    times = times[times < victim.times[-1]]
    shape = (len(times), victim.payloads.shape[1])
    if random.random() < 0.3:
        return times, random.integers(256, size=shape)
    return times, _forged(np.broadcast_to(victim.payloads[0], shape), random)


def _fuzz(victim: _Victim, random: np.random.Generator) -> _Injection:
    times = random.uniform(victim.times[0], victim.times[-1], 2)
    return times, random.integers(256, size=(2, victim.payloads.shape[1]))


def _fabricate(victim: _Victim, random: np.random.Generator) -> _Injection:
    """Once a cycle: just after the real frame, or at some other phase."""
    just_after = random.random() < 0.6
    delay = random.uniform(130, 1500) if just_after else victim.period * random.uniform(0.1, 0.9)
    return victim.times + delay, _forged(victim.payloads, random)


def _replay(victim: _Victim, random: np.random.Generator) -> _Injection:
    count = min(random.choice([1, _EPISODE]), len(victim.times))
    start = random.integers(len(victim.history) - count + 1)
    times = victim.times[:count] + victim.period * random.random()
    return times, victim.history[start : start + count]


def _double(victim: _Victim, random: np.random.Generator) -> _Injection:
    return victim.times + victim.period * random.uniform(0.3, 0.7), victim.payloads


_INJECTORS: tuple[Callable[[_Victim, np.random.Generator], _Injection], ...]
_INJECTORS = (_flood, _fuzz, _fabricate, _replay, _double)


def _episodes(frames: Frames, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each attack, in random order: the rows that it runs beside, and all rows of their ID."""
    episodes = []
    for rows in group_rows(frame_keys(frames)).values():
        rows = rows[(frames.flags[rows] & REMOTE == 0) & (frames.length[rows] > 0)]
        first = random.integers(1, max(2, min(_REST, len(rows) - 1)))
        starts = range(first, len(rows) - 1, _EPISODE + _REST)
        episodes += [(rows[start : start + _EPISODE], rows) for start in starts]
    return [episodes[i] for i in random.permutation(len(episodes))]


def _copies(frames: Frames, row: int, times: np.ndarray) -> Frames:
    copies = frames[np.full(len(times), row)]
    copies.time[:] = times
    return copies


def _foreign_frames(frames: Frames, random: np.random.Generator) -> Iterator[Frames]:
    """Fuzzing of IDs and of lengths, and floods of one new ID: slow, and back to back."""
    starts = np.linspace(frames.time[0], frames.time[-1], 12, endpoint=False)
    for number, start in enumerate(starts):
        spacing = (250, 2000, _SLOW_SPACING)[number % 3]
        times = start + spacing * np.arange(4 * _MOST_FLOODED)
        times = times[times <= min(start + (starts[1] - starts[0]) / 2, frames.time[-1])]
        if not len(times):  # a short stretch whose clock steps back
            continue
        row = int(random.integers(len(frames)))
        burst = _copies(frames, row, times)
        extended = burst.flags[0] & EXTENDED
        ids = random.integers(1 << (29 if extended else 11), size=len(burst)).astype(np.uint32)
        if number % 2 == 0:
            burst.length[:] = random.integers(9, size=len(burst))
            # Some keep a real ID, and have only their length wrong.
            ids[::8] = np.where(burst.length[::8] == frames.length[row], ids[::8], burst.id[0])
        else:
            # On a J1939 bus, a flood may bear a real sender's address.
            kin = extended and spacing < _SLOW_SPACING
            ids[:] = ids[0] & 0x1FFFFF00 | burst.id[0] & 0xFF if kin else ids[0]
        burst.id[:] = ids
        burst.flags[:] &= ~np.uint8(REMOTE)
        carried = np.arange(burst.data.shape[1]) < burst.length[:, None]
        burst.data[:] = random.integers(256, size=burst.data.shape) * carried
        yield burst


def with_attacks(clean: Frames, random: np.random.Generator, most_episodes: int) -> Frames:
    """An unbroken stretch of clean traffic with attacks added, labelled."""
    time = clean.time if clean.timed else UNTIMED_SPACING * np.arange(len(clean))
    frames = replace(clean, time=time, data=clean.data.copy(), attack=np.ones(len(clean), bool))
    masqueraded = np.zeros(len(frames), bool)
    injected = list(_foreign_frames(frames, random))
    for rows, all_rows in _episodes(frames, random)[:most_episodes]:
        width, times = frames.length[rows].min(), time[rows]
        kind = random.integers(len(_INJECTORS) + 1)
        if kind == len(_INJECTORS):
            frames.data[rows, :width] = _forged(clean.data[rows, :width], random)
            masqueraded[rows] = (frames.data[rows] != clean.data[rows]).any(axis=1)
        elif times[-1] > times[0]:
            period = float(np.median(np.diff(times)))
            history = clean.data[all_rows[: 50 * _EPISODE], :width]
            victim = _Victim(times, clean.data[rows, :width], period, history)
            when, payloads = _INJECTORS[kind](victim, random)
            injected.append(_copies(frames, rows[0], when))
            injected[-1].data[:, :width] = payloads
    mixed = Frames.concatenate([replace(frames, attack=masqueraded), *injected])
    mixed = mixed[np.argsort(mixed.time, kind="stable")]
    return mixed if clean.timed else replace(mixed, time=np.zeros_like(mixed.time))


def _samples(
    clean: Sequence[Frames], most: int, random: np.random.Generator, frames: int = _SAMPLED_FRAMES
) -> list[Frames]:
    """A bounded amount of traffic, from the longest stretches of clean captures."""
    stretches = [stretch for frames in clean for stretch in unbroken_stretches(frames)]
    stretches = sorted(stretches, key=len, reverse=True)[:most]
    count = frames // max(len(stretches), 1)
    starts = [random.integers(max(len(stretch) - count, 0) + 1) for stretch in stretches]
    return [s[start : start + count] for s, start in zip(stretches, starts, strict=True)]


def _clock(frames: Frames) -> np.ndarray:
    return steady_clock(frames.time) if frames.timed else UNTIMED_SPACING * np.arange(len(frames))


def lying_samples(
    profile: Profile, clean: Sequence[Frames], random: np.random.Generator
) -> Iterator[Frames]:
    """The captures must be fitted to the profile."""
    for sample in _samples(clean, _LONG_STRETCHES, random) if checked_signals(profile) else ():
        yield with_lies(profile, sample, _clock(sample), random)


def taken_over_samples(clean: Sequence[Frames], random: np.random.Generator) -> Iterator[Frames]:
    for sample in _samples(clean, _LONG_STRETCHES, random, _FEWER_FRAMES):
        yield with_takeovers(sample, _clock(sample), random)


def surprising_samples(
    profile: Profile, clean: Sequence[Frames], random: np.random.Generator
) -> Iterator[Frames]:
    """Clean traffic with harmless surprises. The captures must be fitted to the profile."""
    for sample in _samples(clean, _LONG_STRETCHES, random, _FEWER_FRAMES):
        yield with_surprises(profile, sample, random)


def attacked_samples(clean: Sequence[Frames], random: np.random.Generator) -> Iterator[Frames]:
    samples = _samples(clean, _STRETCHES, random)
    for sample in samples:
        yield with_attacks(sample, random, _SAMPLED_EPISODES // len(samples))
