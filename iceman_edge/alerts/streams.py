"""Sinks that write lines to a file or a standard stream.

They write to descriptors, not to `sys.stdout`: a thread that is blocked inside a buffered stream
holds its lock, and the program could then never exit.
"""

import os
import select
import stat
from collections.abc import Callable
from pathlib import Path

from iceman_edge.alerts import levels_csv
from iceman_edge.alerts.dispatch import Sink
from iceman_edge.alerts.events import Event, Health, Scored
from iceman_edge.errors import printable


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


class LogFile:
    """A file that grows by whole records, and starts anew when it is rotated away."""

    def __init__(self, path: Path, header: bytes = b"") -> None:
        self.path, self._name, self._header = path, os.fsencode(path), header
        self._descriptor = self._open()
        self._is_new = True

    def _open(self) -> int:
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self._opened = os.fstat(descriptor)
        return descriptor

    def clear(self) -> None:
        if stat.S_ISREG(self._opened.st_mode):
            os.ftruncate(self._descriptor, 0)

    def append(self, records: bytes) -> None:
        status = self._status()
        regular = stat.S_ISREG(status.st_mode)
        empty = status.st_size == 0 if regular else self._is_new
        try:
            write_all(self._descriptor, self._header + records if empty else records)
        except OSError:
            if regular:
                os.ftruncate(self._descriptor, status.st_size)
            raise
        self._is_new = False

    def _status(self) -> os.stat_result:
        """Of the file to write to, in one system call: after each, the GIL must be won back."""
        try:
            if os.path.samestat(status := os.stat(self._name), self._opened):  # noqa: PTH116
                return status
        except FileNotFoundError:
            pass
        stale, self._descriptor = self._descriptor, self._open()
        os.close(stale)
        return self._opened

    def close(self) -> None:
        os.close(self._descriptor)


class Stream(Sink):
    """One line per event on a descriptor that is already open."""

    def __init__(self, name: str, descriptor: int, line: Callable[[Event], str]) -> None:
        self.name, self._descriptor, self._line = name, descriptor, line

    def write(self, event: Event) -> None:
        write_all(self._descriptor, f"{self._line(event)}\n".encode())


class SinkWarnings(Stream):
    """The trouble of other sinks, which may leave no other way to hear of it."""

    def __init__(self, descriptor: int) -> None:
        super().__init__("stderr", descriptor, self._warning)

    def accepts(self, event: Event) -> bool:
        if not isinstance(event, Health):
            return False
        return event.action.startswith("sink_") or bool(event.details.get("sinks"))

    @staticmethod
    def _warning(event: Event) -> str:
        assert isinstance(event, Health)
        return f"iceman: {printable(event.message)}"


class EventFile(Sink):
    """One line per event, appended to a file."""

    def __init__(self, path: Path, line: Callable[[Event], str]) -> None:
        self.name, self._file, self._line = str(path), LogFile(path), line

    def write(self, event: Event) -> None:
        self._file.append(f"{self._line(event)}\n".encode())

    def close(self) -> None:
        self._file.close()


class LevelsFile(Sink):
    """One CSV row per frame, as `scan --levels` writes them.

    The old rows go only once watching has started, so that a bus that cannot be opened costs none.
    """

    takes_frames = True

    def __init__(self, path: Path) -> None:
        self.name, self._file = str(path), LogFile(path, levels_csv.HEADER)

    def accepts(self, event: Event) -> bool:
        return event.action == "started"

    def write(self, event: Event) -> None:
        self._file.clear()

    def write_frames(self, scored: Scored) -> None:
        self._file.append(levels_csv.format_levels(scored.frames, scored.levels))

    def close(self) -> None:
        try:
            self._file.append(b"")
        finally:
            self._file.close()
