"""Notices a capture of another bus than the detector's."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from iceman_edge.checks.diagnostics.addresses import FUNCTIONAL_FORMAT, PHYSICAL_FORMAT
from iceman_edge.detector.channels import SKIP, ChannelMatcher
from iceman_edge.frames import Frames
from iceman_edge.profile.keys import frame_keys, message_keys
from iceman_edge.profile.profile import Profile

SAMPLE = 50_000  # frames, from the start
_LEAST_IDS = 4
_NEARLY_ALL = 0.7  # Two vehicles share some IDs by chance.
_FIRST_TESTER_ID = 0x700
_ID_AND_FORMAT = 0xFFFFFFFF


class Census:
    """The IDs with which each channel of a capture begins."""

    def __init__(self, profile: Profile | None, channel_map: Mapping[str, str] | None) -> None:
        self._profile, self._map = profile, channel_map
        self._room = SAMPLE if profile else 0
        self._ids: dict[str, set[int]] = defaultdict(set)

    def add(self, frames: Frames) -> None:
        if self._room > 0:
            for key in np.unique(frame_keys(frames[: self._room].without_errors())).tolist():
                self._ids[frames.channels[key >> 32]].add(key & _ID_AND_FORMAT)
            self._room -= len(frames)

    def notes(self) -> list[str]:
        """Fuzzing brings unknown IDs too, but leaves the known ones there."""
        if not self._profile:
            return []
        keys, notes = message_keys(self._profile.tables.messages), []
        numbers = ChannelMatcher(self._profile.channels, self._map).numbers(tuple(self._ids))
        for (name, ids), number in zip(self._ids.items(), numbers.tolist(), strict=True):
            known = set((keys[keys >> 32 == number] & _ID_AND_FORMAT).tolist())
            seen = {key for key in ids if key in known or not _is_a_testers(key)}
            unknown, present = len(seen - known), len(seen & known)
            strange = unknown >= max(_LEAST_IDS, _NEARLY_ALL * len(seen))
            if number != SKIP and strange and 2 * present < len(known):
                few = f"only {present:,}" if present else "none"
                notes.append(
                    f"is {name} the right bus? {unknown:,} of its {len(seen):,} IDs are unknown, "
                    f"and it has {few} of the {len(known):,} that the detector knows"
                )
        return notes


def _is_a_testers(key: int) -> bool:
    """A tester brings IDs of its own to any bus."""
    extended, identifier = divmod(key, 1 << 31)
    if extended:
        return identifier >> 16 & 0x3FF in (PHYSICAL_FORMAT, FUNCTIONAL_FORMAT)
    return identifier >= _FIRST_TESTER_ID
