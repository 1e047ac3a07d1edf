"""Getting a detector ready for live channels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from iceman_edge.alerts.faults import blindness_of
from iceman_edge.alerts.incidents import count_incidents
from iceman_edge.checks.findings import found
from iceman_edge.checks.registry import FEATURES
from iceman_edge.detector.detector import Detector
from iceman_edge.frames import Frames
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.filters import Filters


def rehearse(detector: Detector, names: Sequence[str], channel_map: Mapping[str, str]) -> None:
    """Refuse a detector that does not fit these channels, and load the kernels that it needs.

    No real frame then waits for one to compile.
    """
    frame = replace(Frames.zeros(1), channels=tuple(names))
    detector.monitor(channel_map).process(frame)
    channel = Channel(names[0], detector, channel_map, lambda item: None, Filters(["0:0"]))
    channel.process(replace(frame, channels=(names[0],)))
    detector.monitor().process_one(detector.channels[0], 0, 0, 0, 0, bytearray())
    blindness_of(frame)
    none = np.zeros(0, np.int64)
    found(np.zeros((0, len(FEATURES)), np.int32), none, none.astype(np.uint8))
    count_incidents(none, none.astype(np.uint8), none, none)
