"""The feature rows behind a monitor's levels, and single frames kept for explanation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from iceman_edge.checks.tracker import CLOCK_MASK, new_state, page_of, track_all
from iceman_edge.detector.channels import ChannelMatcher
from iceman_edge.detector.features import BusFeatures, FrameFeatures
from iceman_edge.ensemble.tables import Ints
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import Frames
from iceman_edge.profile.clocks import is_coarse
from iceman_edge.profile.tables import NO_MESSAGE


class Past(NamedTuple):
    """What the tracker knew when a frame came."""

    message: int  # its index in the profile
    gap: int = 0  # microseconds since the message's last frame
    page: int = 0
    believed: bytes | None = None  # the last payload that was taken for real


@dataclass(frozen=True, eq=False)
class Case:
    """One frame or flow. `position` counts from 1, and only the bus features have a `past`."""

    position: int
    level: int
    row: Ints
    data: Frames | FlowTable
    past: Past | None = None


class RowStream:
    """Measures, batch by batch, the frames that a monitor scores. A monitor keeps no rows."""

    def __init__(
        self, features: FrameFeatures | BusFeatures, channel_map: Mapping[str, str] | None
    ) -> None:
        self._features, self._coarse = features, False
        if isinstance(features, BusFeatures):
            self._matcher = ChannelMatcher(features.channels, channel_map)
            self._state = new_state(features.profile.tables)

    def measure(self, frames: Frames, stops: Iterable[int]) -> tuple[Ints, dict[int, Past]]:
        """Each frame's row, and the past of the frames at the indices `stops`."""
        if isinstance(self._features, FrameFeatures):
            return self._features.rows(frames), {}
        profile = self._features.profile
        self._coarse = self._coarse or is_coarse(frames)
        channel = self._matcher.numbers(frames.channels).astype(np.uint8)[frames.channel]
        frames = replace(frames, channel=channel, data=frames.payload(profile.width))
        indices, timed = profile.find(frames), frames.timed and not self._coarse
        parts, pasts, start = [], {}, 0
        for stop in [*sorted(stops), len(frames)]:
            found, *columns = (part[start:stop] for part in (indices, *frames.headers, frames.data))
            parts.append(track_all(profile.tables, self._state, found, timed, *columns))
            if stop < len(frames):
                pasts[stop] = self._past(int(indices[stop]), frames.time[stop], frames.data[stop])
            start = stop
        return np.concatenate(parts) if pasts else parts[0], pasts

    def _past(self, index: int, time: int, payload: np.ndarray) -> Past:
        if index == NO_MESSAGE:
            return Past(index)
        assert isinstance(self._features, BusFeatures)
        tables, state = self._features.profile.tables, self._state
        message, pages = tables.messages.view(np.recarray)[index], tables.pages.view(np.recarray)
        # Run as Python, because compiling it for this one call would take longer.
        page = int(page_of.py_func(message, pages, int(payload[message.mux_byte])))  # type: ignore[attr-defined]
        believed = state.reference[pages[page].first_rule :][: message.width].tobytes()
        gap = int(time - state.tracks[index]["time"]) & CLOCK_MASK
        return Past(index, gap, page, believed if state.held[page] else None)
