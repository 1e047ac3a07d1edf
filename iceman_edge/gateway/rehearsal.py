"""Getting a detector ready for live channels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from iceman_edge.alerts import ecs
from iceman_edge.alerts.events import Event, Scored
from iceman_edge.alerts.faults import blindness_of
from iceman_edge.alerts.incidents import count_incidents
from iceman_edge.alerts.wording import text_line
from iceman_edge.checks.findings import found
from iceman_edge.checks.registry import FEATURES
from iceman_edge.detector.detector import Detector
from iceman_edge.frames import CLASSIC_BYTES, EXTENDED, FD, SECOND, Frames
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.filters import Filters

_MESSAGES, _REPEATS = 24, 3


def require_fit(detector: Detector, names: Sequence[str], channel_map: Mapping[str, str]) -> None:
    detector.monitor(channel_map).process(replace(Frames.zeros(1), channels=tuple(names)))


def rehearse(detector: Detector) -> None:
    """Raise some alerts for nobody.

    No real frame then waits for a kernel to compile, or for code that runs for the first time.
    """
    frames = _fuzzing(detector)
    Channel(frames.channels[0], detector, {}, _word, Filters(["0:0"])).process(frames)
    channel = Channel(frames.channels[0], detector, {}, _word)
    for row in range(len(frames)):
        channel.process(frames[row : row + 1])
    channel.finish()
    # These run only if something is flagged, which a detector need not do.
    blindness_of(frames)
    none = np.zeros(0, np.int64)
    found(np.zeros((0, len(FEATURES)), np.int32), none, none.astype(np.uint8), none)
    count_incidents(none, none.astype(np.uint8), none, none)


def _word(item: Event | Scored) -> None:
    if not isinstance(item, Scored):
        ecs.line(item)
        text_line(item)


def _fuzzing(detector: Detector) -> Frames:
    """A few random frames of one ID after another: known ones of the first channel, and ID 0."""
    profile, rows = detector.features.profile, np.arange(_MESSAGES * _REPEATS)
    frames = Frames.zeros(len(rows), detector.features.data_bytes)
    frames.time[:], frames.length[:] = rows // _REPEATS * 3 * SECOND + rows, CLASSIC_BYTES
    if profile:
        messages = profile.tables.messages[profile.tables.messages["channel"] == 0]
        # Sentences on signals have the most code.
        known = messages[np.argsort(-messages["signals"])][: _MESSAGES - 1].repeat(_REPEATS)
        frames.id[: len(known)], frames.length[: len(known)] = known["id"], known["width"]
        frames.flags[: len(known)] = EXTENDED * known["extended"]
    frames.flags[frames.length > CLASSIC_BYTES] |= FD
    used = np.arange(frames.data.shape[1]) < frames.length[:, None]
    frames.data[used] = np.random.default_rng(0).integers(256, size=used.sum())
    return replace(frames, channels=detector.channels[:1])
