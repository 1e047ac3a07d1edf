"""Frames as the bytes of the C structure, for an emulator or a board."""

from dataclasses import replace

import numpy as np

from iceman_edge.detector.channels import ChannelMatcher
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures, FrameFeatures
from iceman_edge.errors import InputError
from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES, Frames

UNTIMED = 0x80  # a flag of the C frame, where `Frames` has `timed`


def data_bytes(detector: Detector) -> int:
    """The size of the C frame's payload."""
    if isinstance(detector.features, BusFeatures):
        return detector.features.profile.width
    if isinstance(detector.features, FrameFeatures):
        return FD_BYTES if detector.features.width > CLASSIC_BYTES else CLASSIC_BYTES
    raise InputError("the detector is for flow tables; only one for CAN frames can become C")


def record_type(detector: Detector) -> np.dtype:
    header = [("length", "u1"), ("flags", "u1"), ("channel", "u1")]
    data = ("data", "u1", (data_bytes(detector),))
    return np.dtype([("time_us", "<u4"), ("id", "<u4"), data, *header], align=True)


def to_records(detector: Detector, frames: Frames) -> np.ndarray:
    """The frames on a 32-bit clock, with the detector's channel numbers."""
    if isinstance(detector.features, BusFeatures):
        frames = ChannelMatcher(detector.channels).renumber(frames)
    width = data_bytes(detector)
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
