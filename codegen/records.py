"""Frames as the bytes of the C structure, for an emulator or a board."""

from dataclasses import replace

import numpy as np

from iceman_edge.detector.channels import ChannelMatcher
from iceman_edge.detector.detector import Detector
from iceman_edge.frames import Frames

UNTIMED = 0x80  # a flag of the C frame, where `Frames` has `timed`


def record_type(detector: Detector) -> np.dtype:
    header = [("length", "u1"), ("flags", "u1"), ("channel", "u1")]
    data = ("data", "u1", (detector.features.data_bytes,))
    return np.dtype([("time_us", "<u4"), ("id", "<u4"), data, *header], align=True)


def to_records(detector: Detector, frames: Frames) -> np.ndarray:
    """The frames on a 32-bit clock, with the detector's channel numbers."""
    if detector.features.profile:
        frames = ChannelMatcher(detector.channels).renumber(frames)
    width = detector.features.data_bytes
    records = np.zeros(len(frames), record_type(detector))
    records["time_us"] = frames.time & 0xFFFFFFFF
    records["flags"] = frames.flags | (0 if frames.timed else UNTIMED)
    records["data"] = frames.payload(width)[:, :width]
    for name in ("id", "length", "channel"):
        records[name] = getattr(frames, name)
    return records


def across_wrap(frames: Frames) -> Frames:
    """The same frames, at times such that a 32-bit clock wraps half way through them."""
    return replace(frames, time=frames.time - frames.time[len(frames) // 2] + (1 << 40))
