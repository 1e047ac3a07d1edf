"""A channel's clock: when it steps, and what it would read now."""

import time

from iceman_edge.frames import SECOND

# NTP daemons slew smaller errors away, and step only larger ones.
HOST_STEP = 20_000
# Timestamps from several processors or receive queues can be a little out of order.
MAX_REORDER = 100_000
# An adapter may hold frames back, so only a leap this far ahead of the host's time is a step.
MAX_LEAD = 3600 * SECOND


def host_offset() -> int:
    """Wall time less monotonic time, in microseconds. Only a step or a suspend changes it."""
    while True:
        before, wall, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        if after - before < HOST_STEP * 100:  # Else this thread was put aside between the readings.
            return (wall - before) // 1000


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
