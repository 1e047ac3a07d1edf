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
from iceman_edge.evaluation.census import Census
from iceman_edge.files import StrPath, is_regular
from iceman_edge.frames import ERROR, Frames
from iceman_edge.levels import NAMES
from iceman_edge.scanning.overlapping import Work, scored

if TYPE_CHECKING:
    from iceman_edge.evaluation.survey import Collector, Survey

FLOW_HEADER = b"row,level\n"


@dataclass
class Result:
    """What one file held. With an `error`, that is only the part before it.

    `levels` counts the frames or flows at each level. `notes` say what could not be checked.
    `damaged` counts the damaged records that were skipped. `incidents` are in the order in which
    they opened.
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
    def shortfall(self) -> str | None:
        """Why it is not complete."""
        skipped = "damaged records were skipped" if self.damaged else None
        return "interrupted" if self.interrupted else self.error or skipped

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


@dataclass
class Log:
    """The state that the pieces of one log share. A flow table has no monitor."""

    monitor: Monitor | None
    collector: "Collector | None"
    results: list[Result] = field(default_factory=list)


@dataclass(frozen=True)
class Scanner:
    """With `surveys`, each result also holds what the HTML report needs."""

    detector: Detector
    options: ReadOptions = DEFAULTS
    channel_map: Mapping[str, str] | None = None
    surveys: bool = False
    workshop: bool = False

    def scan(
        self,
        path: StrPath,
        write_levels: Callable[[bytes], object] | None = None,
        announce: Callable[[Update], None] | None = None,
    ) -> Result:
        """Damage in the file ends the scan, and is part of the result.

        `write_levels` takes rows of CSV, and `announce` each batch's incidents as they happen.
        """
        log = self.begin(os.fspath(path))
        self.scan_piece(log, path, write_levels, announce)
        return self.end(log, announce)[0]

    def begin(self, name: str) -> Log:
        flows, collector = self.detector.features.noun == "flow", None
        if self.surveys:
            from iceman_edge.evaluation.survey import Collector

            collector = Collector(self.detector, name, self.channel_map, workshop=self.workshop)
        monitor = None if flows else self.detector.monitor(self.channel_map)
        if monitor:
            monitor.workshop(self.workshop)
        return Log(monitor, collector)

    def scan_piece(
        self,
        log: Log,
        path: StrPath,
        write_levels: Callable[[bytes], object] | None = None,
        announce: Callable[[Update], None] | None = None,
    ) -> Result:
        """The next file of a log. Its incidents are final only after `end`."""
        result = Result(os.fspath(path))
        log.results.append(result)
        if log.monitor:
            self._scan_frames(result, log.monitor, write_levels, announce, log.collector)
        else:
            self._scan_flows(result, write_levels, log.collector)
        return result

    def end(self, log: Log, announce: Callable[[Update], None] | None = None) -> list[Result]:
        """Close the incidents. The first result gets the survey of the whole log."""
        closing, results = log.monitor.finish() if log.monitor else None, log.results
        if closing and announce:
            announce(closing)
        if log.collector:
            survey = results[0].survey = log.collector.finish(closing)
            survey.notes = list(dict.fromkeys(note for r in results for note in r.notes))
            survey.error = next((r.shortfall for r in results if r.shortfall), None)
        return results

    def _scan_frames(
        self,
        result: Result,
        monitor: Monitor,
        write_levels: Callable[[bytes], object] | None,
        announce: Callable[[Update], None] | None,
        collector: "Collector | None",
    ) -> None:
        longest, earlier_jumps, omissions = 0, monitor.clock_jumps, Omissions()
        census = Census(self.detector.features.profile, self.channel_map)
        live = not is_regular(result.file)
        batches = scored(read_batches(result.file, self.options, omissions), monitor, live)
        channels: tuple[str, ...] = ()
        try:
            while (batch := self._next_batch(batches, result)) is not None:
                frames, update = batch
                longest, channels = max(longest, int(frames.length.max())), frames.channels
                census.add(frames)
                if write_levels:
                    write_levels(levels_csv.format_levels(frames, update.levels))
                if announce:
                    announce(update)
                if collector:
                    collector.add(frames, update)
        except KeyboardInterrupt:
            result.interrupted = True
        result.damaged = omissions.damaged
        if result.frames:
            result.notes = census.notes() + monitor.caveats(result.timed, longest)
            if jumps := monitor.clock_jumps - earlier_jumps:
                times = counted(jumps, "time")
                result.notes.append(f"its clock jumped back {times}, and timing started afresh")
            result.notes += self._map_notes(channels) + omissions.notes()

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

    def _map_notes(self, channels: tuple[str, ...]) -> list[str]:
        return [
            f"channel {name} was skipped: its frames were NOT checked, and count as level 0"
            if name in channels
            else f"--map names {name}, but it has no such channel"
            for name, trained in (self.channel_map or {}).items()
            if name not in channels or not trained
        ]

    def _next_batch(
        self, batches: Iterator[tuple[Frames, Work]], result: Result
    ) -> tuple[Frames, Update] | None:
        """Read and score a batch into `result`. Only faults of the input are caught here."""
        try:
            frames, work = next(batches)
        except StopIteration:
            return None
        except (InputError, OSError) as error:
            result.error = describe(error)
            return None
        try:
            update = work()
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
