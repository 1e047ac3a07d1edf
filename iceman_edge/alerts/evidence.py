"""The frames around each incident, kept as candump logs within a disk limit."""

import os
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from iceman_edge.alerts import ecs
from iceman_edge.alerts.dispatch import Sink
from iceman_edge.alerts.events import Alert, Event, Scored
from iceman_edge.alerts.streams import LogFile
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND, Frames

MARGIN = 5 * SECOND
# The margin of the busiest CAN FD bus. It bounds memory when the clock stands still.
MAX_RECENT_FRAMES = 150_000
# A long recording is cut into files, so that making room never costs more than this share.
FILES_PER_LIMIT = 8
MIN_LIMIT = 100_000
FILE_NAME = re.compile(r"incident-\d{8}T\d{6}\.\d{6}Z-[\w.-]*\.log", re.ASCII)


@dataclass
class _Channel:
    """Frames that are not on disk, and the span of times that is wanted there."""

    recent: deque[Frames] = field(default_factory=deque)
    count: int = 0
    start: int = 0
    end: int = -1
    path: Path | None = None

    def remember(self, frames: Frames) -> None:
        self.recent.append(frames)
        self.count += len(frames)
        oldest_wanted = frames.time[0] - MARGIN
        while len(self.recent) > 1 and (
            self.count > MAX_RECENT_FRAMES or self.recent[0].time[-1] < oldest_wanted
        ):
            self.count -= len(self.recent.popleft())


class Evidence(Sink):
    """Keeps five seconds either side of each opening. The oldest files make room for the newest.

    Incidents whose spans overlap share a file. Only files named by this sink are ever deleted.
    """

    takes_frames = True

    def __init__(self, folder: Path, limit: int) -> None:
        if limit < MIN_LIMIT:
            raise InputError(f"{folder}: the disk limit must be at least {MIN_LIMIT / 1e6} MB")
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise InputError(f"{folder}: cannot be written to")
        self.name, self._folder, self._limit = str(folder), folder, limit
        self._channels: dict[str, _Channel] = {}
        found = [path for path in folder.iterdir() if FILE_NAME.fullmatch(path.name)]
        # Oldest first.
        self._sizes = {path: path.stat().st_size for path in sorted(found)}
        self._used = sum(self._sizes.values())

    def accepts(self, event: Event) -> bool:
        return isinstance(event, Alert) and event.opened

    def write(self, event: Event) -> None:
        assert isinstance(event, Alert)
        name, start = event.incident.channel, event.incident.start
        channel = self._channels.setdefault(name, _Channel())
        if channel.start <= start and start - MARGIN <= channel.end:
            channel.end = max(channel.end, start + MARGIN)
        else:
            channel.start, channel.end, channel.path = start - MARGIN, start + MARGIN, None
        earlier = Frames.concatenate(list(channel.recent))
        channel.recent.clear()
        channel.count = 0
        self._take(name, earlier)

    def write_frames(self, scored: Scored) -> None:
        frames = scored.frames
        for index in np.unique(frames.channel):
            self._take(frames.channels[index], frames[frames.channel == index])

    def _take(self, name: str, frames: Frames) -> None:
        channel = self._channels.setdefault(name, _Channel())
        wanted = (channel.start <= frames.time) & (frames.time <= channel.end)
        if not wanted.all():
            channel.remember(frames[~wanted])
        if wanted.any():
            self._save(name, channel, frames[wanted])

    def _save(self, name: str, channel: _Channel, frames: Frames) -> None:
        lines, largest = format_frames(frames), self._limit // FILES_PER_LIMIT
        if len(lines) > largest:
            self._save(name, channel, frames[: len(frames) // 2])
            self._save(name, channel, frames[len(frames) // 2 :])
            return
        while self._used + len(lines) > self._limit:
            oldest = next(iter(self._sizes))
            oldest.unlink(missing_ok=True)
            self._used -= self._sizes.pop(oldest)
        if channel.path not in self._sizes or self._sizes[channel.path] + len(lines) > largest:
            channel.path = self._new_path(name, int(frames.time[0]))
        self._sizes.setdefault(channel.path, 0)
        log = LogFile(channel.path)
        try:
            log.append(lines)
        finally:
            log.close()
        self._sizes[channel.path] += len(lines)
        self._used += len(lines)

    def _new_path(self, channel: str, time: int) -> Path:
        stamp = re.sub("[-:]", "", ecs.timestamp(time))
        return self._folder / f"incident-{stamp}-{re.sub(r'[^A-Za-z0-9.-]', '_', channel)}.log"
