"""Keeps a flapping fault from becoming a storm of health events."""

import time
from collections.abc import Callable
from dataclasses import replace

from iceman_edge.alerts.events import Health
from iceman_edge.alerts.wording import counted

BURST = 3
PERIOD_SECONDS = 10.0


class Throttle:
    """Passes a few events of each action at once, then one a period that stands for the rest.

    Events leave in the order in which each last happened, so the last one tells the present state.
    """

    def __init__(
        self, emit: Callable[[Health], object], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._emit, self._clock = emit, clock
        self._held: dict[str, Health] = {}
        # When each action will have its whole burst again.
        self._rested: dict[str, float] = {}

    def report(self, event: Health) -> None:
        if earlier := self._held.pop(event.action, None):
            sums = {"times": earlier.details.get("times", 1) + 1}
            if "frames_lost" in event.details:
                sums["frames_lost"] = earlier.details["frames_lost"] + event.details["frames_lost"]
            event = replace(event, details=event.details | sums)
        self._held[event.action] = event
        self.release()

    def release(self) -> None:
        """Emit what is held, if any of it is due."""
        if self._held:
            horizon = self._clock() + (BURST - 1) * PERIOD_SECONDS
            if any(self._rested.get(action, 0) <= horizon for action in self._held):
                self.flush()

    def flush(self) -> None:
        held, self._held, now = self._held, {}, self._clock()
        for action, event in held.items():
            rested = max(self._rested.get(action, 0), now) + PERIOD_SECONDS
            self._rested[action] = min(rested, now + BURST * PERIOD_SECONDS)
            message = event.message
            if lost := event.details.get("frames_lost"):
                message += f": {counted(lost, 'frame')} lost"
            if times := event.details.get("times"):
                message += f" ({times:,} times)"
            self._emit(replace(event, message=message))
