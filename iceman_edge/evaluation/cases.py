"""The feature rows behind a monitor's levels, and single frames kept for explanation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from iceman_edge.checks import registry
from iceman_edge.checks.tracker import Tracker, words_of
from iceman_edge.detector.channels import ChannelMatcher
from iceman_edge.detector.features import Features
from iceman_edge.ensemble.tables import Ints
from iceman_edge.evaluation.signal_plots import Plot, Plotter
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import Frames


class Past(NamedTuple):
    """What the tracker made of a frame, and what it knew when that came."""

    record: np.void  # the frame's, as `checks.registry.FRAME`
    reference: bytes | None = None  # the last payload that was accepted
    plot: Plot | None = None  # of its worst signal; filled by the time that the stream is finished

    @property
    def message(self) -> int:
        return int(self.record["message"])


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
        self, features: Features, channel_map: Mapping[str, str] | None, workshop: bool = False
    ) -> None:
        self._features = features
        if features.profile:
            self._matcher = ChannelMatcher(features.channels, channel_map)
            self._tracker = Tracker(features.profile.tables)
            self._tracker.state.channels["workshop"] = workshop
            self._plotter = Plotter(features.profile)

    def finish(self) -> None:
        if self._features.profile:
            self._plotter.finish()

    def reset(self) -> None:
        if self._features.profile:
            registry.reset(self._tracker.state)

    def measure(self, frames: Frames, stops: Iterable[int]) -> tuple[Ints, dict[int, Past]]:
        """Each frame's row, and the past of the frames at the indices `stops`."""
        if not (profile := self._features.profile):
            return self._features.rows(frames), {}
        channel = self._matcher.numbers(frames.channels).astype(np.uint8)[frames.channel]
        frames = replace(frames, channel=channel, data=frames.payload(profile.width))
        indices, state = profile.find(frames), self._tracker.state
        parts, pasts, start = [], {}, 0
        for stop in sorted(stops):
            parts.append(self._tracker.features(frames[start:stop], indices[start:stop]))
            held, kept = state.pages["held"].copy(), state.rules["byte"].astype("u1")
            start = stop + 1
            records = self._tracker.records(frames[stop:start], indices[stop:start])
            parts.append(words_of(records)[:, : parts[0].shape[1]])
            page = profile.tables.pages[records["page"][0]]
            known = records["tracked"][0] and held[records["page"][0]]
            reference = kept[page["first_rule"] :][: page["rules"]].tobytes() if known else None
            pasts[stop] = Past(records[0], reference)
        parts.append(self._tracker.features(frames[start:], indices[start:]))
        records_at = {stop: past.record for stop, past in pasts.items()}
        for stop, plot in self._plotter.add(frames, indices, records_at).items():
            pasts[stop] = pasts[stop]._replace(plot=plot)
        return np.concatenate(parts) if pasts else parts[0], pasts
