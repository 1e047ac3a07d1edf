"""Sending a capture to a bus, with its own timing."""

import errno
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import can
import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.wording import counted
from iceman_edge.captures import ReadOptions, read_batches
from iceman_edge.captures.messages import to_messages
from iceman_edge.errors import InputError
from iceman_edge.files import is_regular
from iceman_edge.frames import FD, Frames
from iceman_edge.gateway.buses import BusSettings, cause, check_map
from iceman_edge.gateway.filters import Filters
from iceman_edge.gateway.links import link
from iceman_edge.gateway.schedule import Schedule
from iceman_edge.progress import progress

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0
RETRY_SECONDS = 0.001


@dataclass
class Routes:
    """Which frames go to which bus. With a map, the channels that it leaves out are not sent."""

    buses: Sequence[BusSettings]
    given: dict[str, str] = field(default_factory=dict)
    filters: Filters = field(default_factory=Filters)

    def select(self, frames: Frames) -> tuple[Frames, NDArray[np.intp]]:
        """The frames to send, and the index of each one's bus."""
        table = np.array([self._target(name, len(frames.channels)) for name in frames.channels])
        frames = self.filters.apply(frames.without_errors())
        frames = frames[table[frames.channel] >= 0]
        targets = table[frames.channel]
        for target in np.unique(targets[frames.flags & FD != 0]):
            _require_fd(self.buses[target])
        return frames, targets

    def _target(self, channel: str, channel_count: int) -> int:
        names = [bus.name for bus in self.buses]
        unmapped = names[0] if channel_count == len(names) == 1 else channel
        name = self.given.get(channel, "") if self.given else unmapped
        if name and name not in names:
            raise InputError(
                f"there is no bus {name} for the capture's channel {channel}: "
                f"add it with -c, or choose channels as with --map {channel}={names[0]}"
            )
        return names.index(name) if name else -1

    def survey(self, batches: Iterable[Frames]) -> int:
        """Count the frames to send, so that a bad capture is refused before any has left."""
        total = 0
        channels: Sequence[str] = []
        for batch in batches:
            total, channels = total + len(self.select(batch)[0]), batch.channels
        check_map(self.given, channels)
        return total


@dataclass
class Report:
    frames: int = 0
    skipped: int = 0
    retries: int = 0
    seconds: float = 0.0
    max_lag: float = 0.0

    def __str__(self) -> str:
        skipped = f"; skipped {self.skipped:,}" if self.skipped else ""
        sent = f"Sent {counted(self.frames, 'frame')} in {self.seconds:.3f} s"
        return f"{sent}, at most {self.max_lag * 1000:.1f} ms late{skipped}."


def _require_fd(bus: BusSettings) -> None:
    """Some back ends would cut an FD frame to eight bytes without a word."""
    asked = bus.config.get("fd") or isinstance(bus.config.get("timing"), can.BitTimingFd)
    if not asked and bus.interface not in ("socketcan", "virtual"):
        raise InputError(f"{bus.name}: the capture holds CAN FD frames, which need --fd")


def is_virtual(bus: BusSettings) -> bool:
    """By the kernel's word, not by the name: any adapter can be called vcan0."""
    if bus.interface != "socketcan":
        return bus.interface == "virtual"
    try:
        return link(bus.name).kind == "vcan"
    except OSError as error:
        raise bus.cannot_open(error) from error


def require_virtual(buses: Sequence[BusSettings]) -> None:
    for bus in buses:
        if not is_virtual(bus):
            raise InputError(
                f"{bus.interface} channel {bus.name} is not a virtual bus, and replayed frames can "
                "brake, steer or disable a vehicle; on a safe bench, add --allow-real-bus"
            )


def replay_capture(path: str, options: ReadOptions, routes: Routes, schedule: Schedule) -> Report:
    total = routes.survey(read_batches(path, options)) if is_regular(path) else None
    with progress("Sending", total) as advance:
        return _replay(read_batches(path, options), routes, schedule, advance)


def _replay(
    batches: Iterable[Frames], routes: Routes, schedule: Schedule, advance: Callable[[float], None]
) -> Report:
    report = Report()
    with ExitStack() as stack:
        buses = [stack.enter_context(_open(bus)) for bus in routes.buses]
        started = math.nan
        for message, target, due in _timetable(batches, routes, schedule, report):
            if not report.frames:
                started = time.monotonic()
            wait = started + due - time.monotonic()
            if wait > 0:
                time.sleep(wait)
            report.max_lag = max(report.max_lag, -wait)
            _send(buses[target], routes.buses[target].name, message, report)
            report.frames += 1
            report.seconds = time.monotonic() - started
            advance(1)
    if schedule.jumps:
        log.warning("the capture's clock jumps (%d times): those gaps were cut", schedule.jumps)
    return report


def _open(bus: BusSettings) -> can.BusABC:
    # On SocketCAN, `fd` only permits FD frames. Elsewhere it sets up the controller.
    return bus.open(fd=True) if bus.interface == "socketcan" else bus.open()


def _timetable(
    batches: Iterable[Frames], routes: Routes, schedule: Schedule, report: Report
) -> Iterator[tuple[can.Message, int, float]]:
    for batch in batches:
        frames, targets = routes.select(batch)
        report.skipped += len(batch) - len(frames)
        if len(frames):
            due = schedule.due(frames).tolist()
            yield from zip(to_messages(frames), targets.tolist(), due, strict=True)


def _send(bus: can.BusABC, name: str, message: can.Message, report: Report) -> None:
    """Send one frame, waiting while the transmit queue is full."""
    message.channel = None  # Some back ends would take the capture's channel for an address.
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            bus.send(message, timeout=0.1)
            return
        except (can.CanError, OSError) as error:
            # SocketCAN's errors say whether to wait. Other back ends have codes of their own.
            code = error.__cause__.errno if isinstance(error.__cause__, OSError) else None
            if code == errno.EINVAL and message.is_fd:
                problem = "the interface does not carry CAN FD"
            elif code not in (None, errno.ENOBUFS, errno.EAGAIN):
                problem = cause(error.__cause__)  # type: ignore[arg-type]
            elif time.monotonic() > deadline:
                problem = f"{cause(error)}; is another node there to acknowledge frames?"
            else:
                report.retries += 1
                time.sleep(RETRY_SECONDS)
                continue
            sent = counted(report.frames, "frame")
            raise InputError(f"{name}: stopped after {sent}: {problem}") from error
