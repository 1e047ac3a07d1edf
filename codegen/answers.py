"""The frames of the self-test, and the levels that Python gives them."""

from dataclasses import dataclass, replace

import numpy as np

from iceman_edge.captures.protocol import MAX_EXTENDED_ID, MAX_STANDARD_ID
from iceman_edge.checks.clock import FINE, FIRST_FINENESS
from iceman_edge.codegen.ctext import Array, wrapped
from iceman_edge.codegen.records import across_wrap, to_records
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import Features
from iceman_edge.frames import CLASSIC_BYTES, EXTENDED, FD, Frames
from iceman_edge.profile.profile import Profile
from iceman_edge.regions.grader import UNPROVED, Grader

_CANDIDATES = 2048


@dataclass(frozen=True)
class Answers:
    frames: str  # their initialisers
    levels: Array
    size: int


def known_answers(detector: Detector) -> Answers:
    # The legacy generator is the one whose numbers NumPy promises never to change.
    random = np.random.RandomState(0)
    if detector.features.profile:
        frames = _episode(detector.features.profile, random)
    else:
        frames = _samples(detector.features, detector.grader, random)
    frames = across_wrap(replace(frames, channels=detector.channels))
    records = to_records(detector, frames)
    lines = []
    for time, identifier, data, *header in records.tolist():
        payload = ", ".join(f"0x{byte:02X}U" for byte in data)
        rest = ", ".join(f"{value}U" for value in header)
        text = f"{{0x{time:08X}U, 0x{identifier:X}U, {{{payload}}}, {rest}}}"
        lines.append(wrapped(text.split(", "), " " * 5))
    return Answers("\n".join(lines), Array(detector.score(frames)), records.nbytes + len(records))


def _samples(features: Features, grader: Grader, random: np.random.RandomState) -> Frames:
    """Of frames beside thresholds and in regions, one for each level with and without shortcut."""
    width = features.data_bytes
    rows = random.randint(0, 256, (_CANDIDATES, grader.n_features), np.int32)
    for feature in range(grader.n_features):
        trees = (*grader.votes, grader.shortcuts)
        edges = np.concatenate([t.threshold[t.feature == feature] for t in trees] + [[0]])
        rows[:, feature] = random.choice(edges, _CANDIDATES) + random.randint(0, 2, _CANDIDATES)
    for regions in (grader.evasions, grader.false_alarms):
        inside = np.clip(rows[: len(regions.low)], regions.low, regions.high)
        rows = np.concatenate([rows, inside])
    frames = Frames.zeros(len(rows), width)
    frames.length[:] = width
    for name, values in zip(features.names, rows.T, strict=True):
        if name == "id":
            frames.id[:] = values.clip(0, MAX_EXTENDED_ID)
        elif name == "dlc":
            frames.length[:] = values.clip(0, width)
        else:
            frames.data[:, int(name[4:])] = values.clip(0, 255)
    frames.data[np.arange(width) >= frames.length[:, None]] = 0
    frames.flags[:] = EXTENDED * (frames.id > MAX_STANDARD_ID) | FD * (
        frames.length > CLASSIC_BYTES
    )
    rows = features.rows(frames)
    ways = 2 * grader.levels(rows) + (grader.shortcuts.margin(rows) == UNPROVED)
    return frames[np.unique(ways, return_index=True)[1]]


def _episode(profile: Profile, random: np.random.RandomState) -> Frames:
    """The fastest message on time, then foreign and in a flood, too short, and an unknown ID."""
    messages = profile.tables.messages
    # A stuck counter or a wrong checksum would flag every frame, whatever its time.
    guarded = messages["counter_mask"] + messages["checksum"] > 0
    order = np.lexsort((messages["period"], -messages["width"], guarded, -messages["cyclic"]))
    message = messages[order[0]]
    width, period = int(message["width"]), int(message["period"])
    first = profile.tables.pages[message["first_page"]]["first_rule"]
    # Until the clock has shown that it is fine, timing is given the benefit of the doubt.
    pauses = [period] * (FINE - FIRST_FINENESS + 1) + [period >> 4] * 5 + [period] * 2 + [100] * 4
    frames = Frames.zeros(len(pauses), profile.width)
    frames.time[:] = np.cumsum(pauses)
    frames.id[:], frames.channel[:], frames.length[:] = message["id"], message["channel"], width
    frames.flags[:] = EXTENDED * message["extended"] | FD * (width > CLASSIC_BYTES)
    frames.data[:, :width] = profile.tables.rules["low"][first : first + width]
    frames.data[[-13, -10], :width] = random.randint(0, 256, (2, width))
    frames.length[-5], frames.data[-5] = 0, 0
    frames.id[-4:] ^= random.randint(1, MAX_STANDARD_ID, 4).astype(np.uint32)
    return frames
