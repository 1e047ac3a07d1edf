"""Checks the captures for a bus profile, and leaves out what would harm it."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from iceman_edge.frames import SECOND, Frames
from iceman_edge.training.screening.buses import require_one_bus
from iceman_edge.training.screening.doubles import doubled
from iceman_edge.training.screening.stretches import Cut, find_cuts, remainder


def screened(
    captures: Sequence[Frames], names: Sequence[str]
) -> tuple[list[Frames], list[dict[str, Any]]]:
    """What to train on, and a note for the report on each thing that was left out."""
    require_one_bus(captures, names)
    # A detector is passed on to others, who need not learn the trainer's folders from it.
    files = [PurePath(name).name for name in names]
    captures, notes = list(captures), []
    for at, frames in enumerate(captures):
        copies = doubled(frames)
        if frames.attack is not None:
            copies &= ~frames.attack
        if copies.any():
            captures[at] = frames[~copies]
            count = int(copies.sum())
            notes.append({"file": files[at], "kind": "doubled", "frames": count})
    cuts = sorted(find_cuts(captures), key=lambda cut: (cut.capture, cut.rows.start))
    notes += [_note(cut, captures[cut.capture], files[cut.capture]) for cut in cuts]
    pieces = [
        piece
        for at, frames in enumerate(captures)
        for piece in remainder(frames, [cut.rows for cut in cuts if cut.capture == at])
    ]
    return pieces, notes


def _note(cut: Cut, frames: Frames, file: str) -> dict[str, Any]:
    start, end = (frames.time[[cut.rows.start, cut.rows.stop - 1]] / SECOND).tolist()
    return {
        "file": file,
        "kind": "stretch",
        "frames": cut.rows.stop - cut.rows.start,
        "first_frame": cut.rows.start,
        "start": start if frames.timed else None,
        "end": end if frames.timed else None,
        "offset": round(start - int(frames.time[0]) / SECOND, 6) if frames.timed else None,
        "channel": frames.channels[cut.channel],
        "ids": cut.ids,
        "reason": cut.reason,
    }
