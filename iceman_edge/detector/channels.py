"""Which channel of the training captures each channel of the input stands for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.errors import InputError
from iceman_edge.frames import Frames

SKIP = -1


def watched(names: tuple[str, ...], given: Mapping[str, str] | None) -> NDArray[np.bool_]:
    """For each channel, whether `given` leaves it to be scored."""
    return np.array([(given or {}).get(name) != "" for name in names])


class ChannelMatcher:
    """Channels match by name, and a lone channel fits a lone channel whatever either is called.

    `given` maps names to those of training, or to "" for a channel that is not to be scored.
    """

    def __init__(self, trained: tuple[str, ...], given: Mapping[str, str] | None = None) -> None:
        self._trained, self._given = trained, dict(given or {})
        for name in self._given.values():
            if name and name not in trained:
                raise InputError(f"the detector has no channel {name}, only {', '.join(trained)}")
        self._owners: dict[int, str] = {}

    def numbers(self, names: tuple[str, ...]) -> NDArray[np.int16]:
        """For each name, the number of its trained channel, or SKIP."""
        return np.array([self._number(name) for name in names], np.int16)

    def _number(self, name: str) -> int:
        lone = self._trained[0] if len(self._trained) == 1 else name
        target = self._given.get(name, lone)
        if not target:
            return SKIP
        if target not in self._trained:
            raise InputError(
                f"the detector knows the channels {', '.join(self._trained)}, not {name}; say "
                f"which it is with --map {name}={self._trained[0]}, or skip it with --map {name}="
            )
        number = self._trained.index(target)
        if (owner := self._owners.setdefault(number, name)) != name:
            other = owner if name == target else name
            raise InputError(
                f"the channels {owner} and {name} cannot both be the detector's {target}; "
                f"skip one, as with --map {other}="
            )
        return number

    def renumber(self, frames: Frames) -> Frames:
        """Frames of which none is skipped, with the channels of training."""
        if frames.channels == self._trained and not self._given:
            return frames
        used = np.unique(frames.channel)
        numbers = np.zeros(len(frames.channels), np.uint8)
        numbers[used] = self.numbers(tuple(frames.channels[at] for at in used))
        return replace(frames, channel=numbers[frames.channel], channels=self._trained)
