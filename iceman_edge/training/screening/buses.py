"""Refuses captures that would merge different buses into one profile."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from iceman_edge.checks.length import length_code
from iceman_edge.errors import InputError
from iceman_edge.frames import FD_BYTES, Frames
from iceman_edge.profile.keys import frame_keys, group_rows, message_keys
from iceman_edge.profile.profile import Profile
from iceman_edge.training.screening.timeline import is_on_demand, name_of

_LEAST_FRAMES = 8  # of a regular message
_LEAST_MESSAGES = 4  # that it takes to tell a bus
_LEAST_SHARED = 0.5  # of the regular messages of either capture


class _Habit(NamedTuple):
    lengths: frozenset[int]
    regular: bool


_Habits = dict[int, _Habit]


def require_one_bus(captures: Sequence[Frames], names: Sequence[str]) -> None:
    """A bus in another state has fewer messages or more, but those that it shares are alike.

    Two captures also belong together where a third one has the messages of both.
    """
    for channel, label in enumerate(captures[0].channels if len(captures) > 1 else ()):
        habits = {at: _habits(frames, channel) for at, frames in enumerate(captures)}
        habits = {at: own for at, own in habits.items() if len(_regular(own)) >= _LEAST_MESSAGES}
        bus_of = {at: at for at in habits}
        for a, b in combinations(habits, 2):
            if bus_of[a] != bus_of[b] and _are_alike(habits[a], habits[b]):
                joined, into = bus_of[b], bus_of[a]
                bus_of = {at: into if bus == joined else bus for at, bus in bus_of.items()}
        if len(buses := sorted(set(bus_of.values()))) > 1:
            a, b = buses[:2]
            where = f" on {label}" if len(captures[0].channels) > 1 else ""
            raise InputError(
                f"{names[a]} and {names[b]} are of different buses{where}: "
                f"{_difference(habits[a], habits[b])}; train a detector for each, or give them as "
                "channels of one capture (--keep-all merges them anyway)"
            )


def require_bus_of(profile: Profile, frames: Frames, name: str) -> None:
    """The capture numbers its channels as the profile does."""
    messages = profile.tables.messages
    for channel, label in enumerate(profile.channels):
        own = messages[messages["channel"] == channel]
        known = {
            key: _Habit(_lengths(forms), count >= _LEAST_FRAMES)
            for key, (forms, count) in zip(
                message_keys(own).tolist(), own[["forms", "frames"]].tolist(), strict=True
            )
            if not is_on_demand(key)
        }
        habits = _habits(frames, channel)
        telling = min(len(_regular(known)), len(_regular(habits))) >= _LEAST_MESSAGES
        if telling and not _are_alike(known, habits):
            where = f" on {label}" * (len(profile.channels) > 1)
            raise InputError(
                f"the detector and {name} are of different buses{where}: "
                f"{_difference(known, habits)} (--keep-all merges them anyway)"
            )


def _lengths(forms: int) -> frozenset[int]:
    return frozenset(n for n in range(FD_BYTES + 1) if forms >> length_code.py_func(n) & 1)  # type: ignore[attr-defined]


def _habits(frames: Frames, channel: int) -> _Habits:
    own = frames.channel == channel
    own = own if frames.attack is None else own & ~frames.attack
    lengths = frames.length[own]
    return {
        key: _Habit(frozenset(np.unique(lengths[rows]).tolist()), len(rows) >= _LEAST_FRAMES)
        for key, rows in (group_rows(frame_keys(frames)[own]).items() if own.any() else ())
        if not is_on_demand(key)
    }


def _regular(habits: _Habits) -> set[int]:
    return {key for key, habit in habits.items() if habit.regular}


def _shared(a: _Habits, b: _Habits) -> tuple[set[int], set[int]]:
    """The IDs that both have, with a length in common and without."""
    alike = {key for key in a.keys() & b.keys() if a[key].lengths & b[key].lengths}
    return alike, a.keys() & b.keys() - alike


def _are_alike(a: _Habits, b: _Habits) -> bool:
    alike, unlike = _shared(a, b)
    share = max(len(alike & own) / len(own) for own in (_regular(a), _regular(b)))
    return share >= _LEAST_SHARED and 4 * len(unlike) <= len(alike)


def _difference(a: _Habits, b: _Habits) -> str:
    alike, unlike = _shared(a, b)
    text = f"of their {len(a)} and {len(b)} IDs, they share {len(alike) + len(unlike)}"
    if unlike:
        text += f", and {len(unlike)} of those, such as {name_of(min(unlike))}, with other lengths"
    return text
