"""A channel's clock: what date it stands for, when it steps, and what it would read now."""

import time

from iceman_edge.frames import SECOND

# NTP daemons slew smaller errors away, and step only larger ones.
HOST_STEP = 20_000
# Timestamps from several processors or receive queues can be a little out of order.
MAX_REORDER = 100_000
# An adapter may hold frames back, so only a leap this far ahead of the host's time is a step.
MAX_LEAD = 3600 * SECOND
YEAR_2000 = 946_684_800 * SECOND
# Adapters count in 32 bits: gs_usb microseconds, and others 10, 100 or 1,000 of them at a time.
WRAP = 1 << 32
# What a wrap may be off by: frames wait in queues, and crystals differ by a share of the pause.
MAX_DELAY, MAX_DRIFT = 10 * SECOND, 2e-4


def host_offset() -> int:
    """Wall time less monotonic time, in microseconds. Only a step or a suspend changes it."""
    while True:
        before, wall, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        if after - before < HOST_STEP * 100:  # Else this thread was put aside between the readings.
            return (wall - before) // 1000


class Calendar:
    """Dates an adapter's timestamps, which may count from power-on, wrap, or start again."""

    def __init__(self) -> None:
        self._origin, self._heard = 0, 0.0
        self._last: int | None = None

    def date(self, timestamp: float) -> tuple[int, int]:
        """The time of the next frame, and the step with which the count started again, or zero."""
        stamp, heard = round(timestamp * SECOND), time.monotonic()
        last, pause = self._last, (heard - self._heard) * SECOND
        self._last, self._heard = stamp, heard
        if last is None or (stamp < YEAR_2000) != (last < YEAR_2000):
            self._anchor(stamp)
        elif stamp < last - MAX_REORDER or pause > WRAP // 2:
            # Only the host knows how often the count wrapped while the bus slept.
            behind = last + pause - stamp
            wraps = round(behind / WRAP)
            if 0 < wraps <= 1000 and abs(behind - wraps * WRAP) < MAX_DELAY + MAX_DRIFT * pause:
                self._origin += wraps * WRAP
            elif stamp < YEAR_2000 and (stamp < last or wraps):
                self._anchor(stamp)
                return stamp + self._origin, stamp - last
        return stamp + self._origin, 0

    def follow(self, host_step: int) -> None:
        """The host's clock was set, so a date that was taken from it is wrong by as much."""
        if self._last is not None and self._last < YEAR_2000:
            self._origin += host_step

    def _anchor(self, stamp: int) -> None:
        self._origin = time.time_ns() // 1000 - stamp if stamp < YEAR_2000 else 0


class Clock:
    """Frames that wait in a queue were stamped before a step of the host's clock that is noticed
    now. So a step is remembered until it shows in their times, or the queue runs empty.
    """

    def __init__(self) -> None:
        self.last: int | None = None
        self.heard = time.monotonic()
        self.awaited_step = 0
        self._offset = host_offset()

    def host_step(self) -> int:
        """How far the host's clock has stepped since the last call, or zero."""
        before, self._offset = self._offset, host_offset()
        step = self._offset - before
        if abs(step) < HOST_STEP:
            return 0
        self.awaited_step = step
        return step

    def usual_gaps(self) -> tuple[int, int]:
        """The range of times between two frames that is no step."""
        step = self.awaited_step
        if step > 0:
            return -MAX_REORDER, step * 9 // 10
        # Silence explains any pause that the host has lived through.
        longest = int(self._quiet_seconds() * SECOND) + MAX_LEAD
        return (0 if step else -MAX_REORDER), longest

    def hear(self, frame_time: int) -> None:
        self.last, self.heard = frame_time, time.monotonic()

    def _quiet_seconds(self) -> float:
        return time.monotonic() - self.heard

    def now(self) -> int:
        return (self.last or 0) + int(self._quiet_seconds() * SECOND)
