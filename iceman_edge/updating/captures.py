"""Reads the captures of an update, and picks the stretches to learn from."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.captures import ReadOptions
from iceman_edge.captures.windows import benign_frames
from iceman_edge.checks.reordering import steady_clock
from iceman_edge.detector.channels import SKIP, ChannelMatcher
from iceman_edge.detector.detector import Detector
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.frames import ERROR, SECOND, UNTIMED_SPACING, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.training.screening.doubles import doubled
from iceman_edge.validation import checked

Source = StrPath | Frames

_CONTEXT = 3 * SECOND  # around a stretch that was picked: what it departed from, and returned to
_MARGIN = SECOND // 2  # around an attack, whose victims take a moment to recover


class Capture(NamedTuple):
    """`frames` number their channels as the detector does. `picked` is None if all were."""

    name: str
    frames: Frames
    picked: NDArray[np.bool_] | None


class Piece(NamedTuple):
    """Frames to learn from, and which of them were urgent. Their capture began at `origin`."""

    name: str
    origin: int
    frames: Frames
    urgent: NDArray[np.bool_]

    def place(self, row: int) -> str:
        if not self.frames.timed:
            return self.name
        return f"{self.name}, {(self.frames.time[row] - self.origin) / SECOND:.1f} s in"


def read_captures(
    detector: Detector,
    sources: Source | Iterable[Source],
    options: ReadOptions,
    channel_map: Mapping[str, str] | None,
) -> Iterator[Capture]:
    listed = [sources] if isinstance(sources, str | os.PathLike | Frames) else sources
    for number, source in enumerate(listed, 1):
        if not isinstance(source, str | os.PathLike | Frames):
            raise InputError("a detector is updated with CAN captures, as paths or as frames")
        name = f"capture {number}" if isinstance(source, Frames) else os.fspath(source)
        frames = source if isinstance(source, Frames) else detector.features.read(source, options)
        frames, picked = checked(frames, in_order=True), None
        if options.labels is not None and len(frames) and not isinstance(source, Frames):
            picked = benign_frames(frames, name, options.labels, options)
        numbers = ChannelMatcher(detector.channels, channel_map).numbers(frames.channels)
        kept = (numbers[frames.channel] != SKIP) & (frames.flags & ERROR == 0)
        if not kept.any():
            raise InputError(f"{name}: has no frames to learn from")
        frames = frames[kept]
        channels = numbers[frames.channel].astype(np.uint8)
        frames = replace(frames, channel=channels, channels=detector.channels)
        yield Capture(name, frames, None if picked is None else picked[kept])


def pieces_of(capture: Capture, detector: Detector) -> Iterator[Piece]:
    """Whole stretches are left out, not frames: the holes would teach pauses and jumps."""
    copies = doubled(capture.frames)
    frames = capture.frames[~copies] if copies.any() else capture.frames
    urgent, clock = is_urgent(detector.score(frames)), clock_of(frames)
    attacks = np.zeros(len(frames), bool) if frames.attack is None else frames.attack
    kept = np.ones(len(frames), bool)
    if capture.picked is not None:
        picked = capture.picked[~copies]
        kept = _near(clock, picked, _CONTEXT) & ~_near(clock, urgent & ~picked, 0)
    kept &= ~_near(clock, attacks, _MARGIN)
    edges = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
    for rows in (slice(*edge) for edge in edges.tolist()):
        if capture.picked is None or picked[rows].any():
            own = replace(frames[rows], attack=None)
            yield Piece(capture.name, int(frames.time[0]), own, urgent[rows])


def clock_of(frames: Frames) -> NDArray[np.int64]:
    """One that never steps back, and counts frames where there are no times."""
    return steady_clock(frames.time) if frames.timed else UNTIMED_SPACING * np.arange(len(frames))


def _near(clock: np.ndarray, marked: np.ndarray, distance: int) -> NDArray[np.bool_]:
    marks = clock[marked]
    return np.searchsorted(marks, clock - distance) < np.searchsorted(
        marks, clock + distance, "right"
    )
