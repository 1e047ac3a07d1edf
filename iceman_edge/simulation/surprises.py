"""Harmless surprises, made up on clean traffic.

A vehicle enters states that no short capture shows. Without examples of that, the trees would
learn that whatever is new is an attack. Each surprise is as large as its kind can be, since what is
smaller is harmless too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iceman_edge.checks.history import SLOW_PERIOD
from iceman_edge.checks.reordering import steady_clock
from iceman_edge.checks.signals.learning import reserved_bits
from iceman_edge.frames import REMOTE, Frames
from iceman_edge.profile.keys import group_rows
from iceman_edge.profile.profile import Profile
from iceman_edge.simulation.lies import repair

_STATE = 6  # frames for which each lasts
_REST = 60  # and that pass before the next, for the tracker to settle
_MOST_EPISODES = 12  # of one message
_NEW_VALUES = 3  # flags, modes or counts that can change to something unseen at once
_NO_HABIT = 255


class _Episode(NamedTuple):
    """A message's frames, which are changed in place. `spare` lists the bytes that are not yet."""

    message: np.void
    rules: np.ndarray
    payloads: np.ndarray
    spare: list[int]

    def put(self, byte: int, value: int) -> None:
        free = ~reserved_bits(self.message)[byte]
        self.payloads[:, byte] ^= (self.payloads[:, byte] ^ np.uint8(value & 0xFF)) & free
        self.spare.remove(byte)


def _switch(episode: _Episode, count: int) -> None:
    """Bytes that never moved smoothly, such as flags and modes, take new values."""
    for byte in [b for b in episode.spare if episode.rules["far"][b] == _NO_HABIT][:count]:
        episode.put(byte, int(episode.payloads[0, byte]) + 127)


def _overshoot(episode: _Episode) -> int:
    """A measurement leaps out of its range, as when its sensor is switched off."""
    for byte in [b for b in episode.spare if episode.rules["far"][b] != _NO_HABIT][:1]:
        low, high = int(episode.rules["low"][byte]), int(episode.rules["high"][byte])
        episode.put(byte, 0 if low > 255 - high else 255)
    return 2


def _restart(episode: _Episode) -> int:
    """A fast counter stands still for two frames, and goes on from another count."""
    message, counts = episode.message, episode.payloads[:, episode.message["counter_byte"]]
    if message["counter_step"] and message["period"] < SLOW_PERIOD:
        mask, shift = int(message["counter_mask"]), int(message["counter_shift"])
        old, modulus = counts.astype(np.int64) >> shift & mask, message["counter_modulus"]
        new = np.append([old[0] - message["counter_step"]] * 2, old[2:] + modulus // 2) % modulus
        counts ^= ((old ^ new) << shift).astype(np.uint8)
    return 1


def _recall(episode: _Episode) -> None:
    """All other bytes pass at once to the far end of what they have been."""
    for byte in list(episode.spare):
        low, high = int(episode.rules["low"][byte]), int(episode.rules["high"][byte])
        if not reserved_bits(episode.message)[byte]:
            episode.put(byte, low if 2 * int(episode.payloads[0, byte]) > low + high else high)


def _surprise(episode: _Episode, random: np.random.Generator) -> int:
    """Returns how much earlier than it did the first frame comes."""
    hurried, left = random.random() < 0.4, _NEW_VALUES
    if hurried:
        # Only a message that is sent on change is early for a reason.
        left = _NEW_VALUES - 1 if episode.message["odd_limit"] else 0
    if left and (kind := random.integers(3)):
        left -= (_overshoot, _restart)[kind - 1](episode)
    _switch(episode, left)
    _recall(episode)
    return int(episode.message["period"]) // 5 * hurried


def with_surprises(profile: Profile, clean: Frames, random: np.random.Generator) -> Frames:
    """An unbroken stretch, fitted to the profile, in which each message has some surprises.

    The labels mark their frames.
    """
    tables, data, delays = profile.tables, clean.data.copy(), np.zeros(len(clean), np.int64)
    surprising = np.zeros(len(clean), bool)
    for index, rows in group_rows(np.where(clean.flags & REMOTE, -1, profile.find(clean))).items():
        message = tables.messages[index]
        width = int(message["width"])
        rows = rows[clean.length[rows] == width]
        if index < 0 or not width or message["mux_mask"]:
            continue
        rules = tables.rules[tables.pages["first_rule"][message["first_page"]] :][:width]
        starts = range(random.integers(1, 2 * _STATE), len(rows) - _STATE, _STATE + _REST)
        for own in (rows[start : start + _STATE] for start in starts[:_MOST_EPISODES]):
            episode = _Episode(
                message, rules, data[own, :width], random.permutation(width).tolist()
            )
            delays[own[0]] = -_surprise(episode, random)
            data[own, :width], surprising[own[:-1]] = episode.payloads, True
        payloads = data[rows]
        repair(tables, index, payloads)
        data[rows] = payloads
    delays *= clean.timed
    moved = replace(clean, data=data, time=clean.time + delays, attack=surprising)
    return moved[np.argsort(steady_clock(clean.time) + delays, kind="stable")]
