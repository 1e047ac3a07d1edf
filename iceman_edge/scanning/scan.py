"""Scans one capture or flow table, in bounded memory."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts import levels_csv
from iceman_edge.alerts.incidents import Incident
from iceman_edge.alerts.wording import counted
from iceman_edge.captures import read_batches
from iceman_edge.captures.omissions import Omissions
from iceman_edge.captures.options import DEFAULTS, ReadOptions
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.monitor import Monitor, Update
from iceman_edge.errors import InputError, describe
from iceman_edge.files import StrPath
from iceman_edge.frames import ERROR, Frames
from iceman_edge.levels import NAMES

if TYPE_CHECKING:
    from iceman_edge.evaluation.survey import Collector, Survey

FLOW_HEADER = b"row,level\n"


@dataclass
class Result:
    """What one file held. With an `error`, that is only the part before it.

    `levels` counts the frames or flows at each level. `notes` say what could not be checked.
    `damaged` counts the damaged records that were skipped.
    """

    file: str
    levels: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(NAMES), np.int64))
    error_frames: int = 0
    incidents: list[Incident] = field(default_factory=list)
    timed: bool = False
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    interrupted: bool = False
    damaged: int = 0
    survey: "Survey | None" = None

    @property
    def frames(self) -> int:
        return int(self.levels.sum())

    @property
    def ended(self) -> bool:
        return not (self.error or self.interrupted)

    @property
    def complete(self) -> bool:
        return self.ended and not self.damaged

    @property
    def alerts(self) -> bool:
        return bool(self.incidents) or bool(self.levels[1:].any())

    def as_dict(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "frames": self.frames,
            "error_frames": self.error_frames,
            "levels": self.levels.tolist(),
            "incidents": len(self.incidents),
            "complete": self.complete,
            "damaged": self.damaged,
            "error": self.error,
            "notes": self.notes,
        }


@dataclass(frozen=True)
class Scanner:
    """With `surveys`, each result also holds what the HTML report needs."""

    detector: Detector
    options: ReadOptions = DEFAULTS
    channel_map: Mapping[str, str] | None = None
    surveys: bool = False

    def scan(
        self,
        path: StrPath,
        write_levels: Callable[[bytes], object] | None = None,
        announce: Callable[[Update], None] | None = None,
    ) -> Result:
        """Damage in the file ends the scan, and is part of the result.

        `write_levels` takes rows of CSV, and `announce` each batch's incidents as they happen.
        """
        result, collector, closing = Result(os.fspath(path)), None, None
        if self.surveys:
            from iceman_edge.evaluation.survey import Collector

            collector = Collector(self.detector, result.file, self.channel_map)
        if self.detector.features.noun == "flow":
            self._scan_flows(result, write_levels, collector)
        else:
            closing = self._scan_frames(result, write_levels, announce, collector)
        if collector:
            result.survey = collector.finish(closing)
            result.survey.notes = result.notes
            result.survey.error = "interrupted" if result.interrupted else result.error
            if result.ended and result.damaged:
                result.survey.error = "damaged records were skipped"
        return result

    def _scan_frames(
        self,
        result: Result,
        write_levels: Callable[[bytes], object] | None,
        announce: Callable[[Update], None] | None,
        collector: "Collector | None",
    ) -> Update:
        """Returns the incidents that closed at the end."""
        monitor, longest = self.detector.monitor(self.channel_map), 0
        omissions = Omissions()
        batches = read_batches(result.file, self.options, omissions)
        channels: tuple[str, ...] = ()
        try:
            while (scored := self._next_batch(batches, monitor, result)) is not None:
                frames, update = scored
                longest, channels = max(longest, int(frames.length.max())), frames.channels
                if write_levels:
                    write_levels(levels_csv.format_levels(frames, update.levels))
                if announce:
                    announce(update)
                if collector:
                    collector.add(frames, update)
        except KeyboardInterrupt:
            result.interrupted = True
        closing = monitor.finish()
        if announce:
            announce(closing)
        result.damaged = omissions.damaged
        if result.frames:
            result.notes = self._notes(result, monitor, longest) + self._map_notes(channels)
            result.notes += omissions.notes()
        return closing

    def _scan_flows(
        self,
        result: Result,
        write_levels: Callable[[bytes], object] | None,
        collector: "Collector | None",
    ) -> None:
        try:
            table = self.detector.features.read(result.file, self.options)
        except (InputError, OSError) as error:
            result.error = describe(error)
            return
        levels = self.detector.score(table)
        result.levels += np.bincount(levels, minlength=len(NAMES))
        if write_levels:
            write_levels(b"".join(b"%d,%d\n" % row for row in enumerate(levels.tolist(), 1)))
        if collector:
            collector.add_flows(table, levels)

    def _notes(self, result: Result, monitor: Monitor, longest: int) -> list[str]:
        notes = monitor.caveats(result.timed, longest)
        if monitor.clock_jumps:
            jumps = counted(monitor.clock_jumps, "time")
            notes.append(f"its clock jumped back {jumps}, and timing started afresh")
        return notes

    def _map_notes(self, channels: tuple[str, ...]) -> list[str]:
        return [
            f"channel {name} was skipped: its frames were NOT checked, and count as level 0"
            if name in channels
            else f"--map names {name}, but it has no such channel"
            for name, trained in (self.channel_map or {}).items()
            if name not in channels or not trained
        ]

    def _next_batch(
        self, batches: Iterator[Frames], monitor: Monitor, result: Result
    ) -> tuple[Frames, Update] | None:
        """Read and score a batch into `result`. Only faults of the input are caught here."""
        try:
            frames = next(batches, None)
        except (InputError, OSError) as error:
            result.error = describe(error)
            return None
        if frames is None:
            return None
        try:
            update = monitor.process(frames)
        except InputError as error:
            result.error = f"{result.file}: {error}"
            return None
        errors = int(np.count_nonzero(frames.flags & ERROR))
        flagged = np.bincount(update.levels[update.levels > 0], minlength=len(NAMES))
        flagged[0] = len(frames) - errors - flagged.sum()
        result.levels += flagged
        result.error_frames += errors
        result.incidents += update.opened
        result.timed = frames.timed
        return frames, update
