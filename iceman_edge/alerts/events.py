"""What a running detector tells its sinks."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.incidents import Incident
from iceman_edge.frames import Frames
from iceman_edge.levels import LIKELY_FALSE_ALARM, NAMES

# Syslog's severities.
CRITICAL, ERROR, WARNING, NOTICE, INFO = range(2, 7)

HEALTH_SEVERITY = {
    "started": INFO,
    "stopped": INFO,
    "small_buffer": WARNING,
    "frames_lost": WARNING,
    "controller_overrun": WARNING,
    "interface_down": ERROR,
    "interface_up": NOTICE,
    "bus_off": ERROR,
    "bus_silent": WARNING,
    "bus_active": NOTICE,
    "clock_step": WARNING,
    "incident_grew": WARNING,
    "workshop_started": WARNING,
    "workshop_ended": NOTICE,
    "reloaded": NOTICE,
    "reload_failed": ERROR,
    "sink_blocked": ERROR,
    "sink_failed": ERROR,
    "sink_recovered": NOTICE,
}


def now() -> int:
    """The host's time in microseconds."""
    return time.time_ns() // 1000


@dataclass(frozen=True, slots=True)
class Alert:
    """An incident as it stood when it opened or closed, and the hash of the detector."""

    incident: Incident
    opened: bool
    detector: str

    @property
    def action(self) -> str:
        return "incident_opened" if self.opened else "incident_closed"

    @property
    def severity(self) -> int:
        if not self.opened:
            return INFO
        return NOTICE if self.incident.level == LIKELY_FALSE_ALARM else CRITICAL


@dataclass(frozen=True, slots=True)
class Health:
    """A change in what the detector can see or deliver. `action` is a key of `HEALTH_SEVERITY`."""

    action: str
    message: str
    channel: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    time: int = field(default_factory=now)

    @property
    def severity(self) -> int:
        return HEALTH_SEVERITY[self.action]


Event = Alert | Health


@dataclass(frozen=True, slots=True)
class Scored:
    """Frames and their levels."""

    frames: Frames
    levels: NDArray[np.uint8]


@dataclass(slots=True)
class Counts:
    """One channel's running totals. Its receiver writes them, and anyone may read.

    `frames` is every data and remote frame received; `levels` counts those that passed the filters.
    `state` is "active", "silent", "bus-off" or "down".
    """

    channel: str
    state: str = "active"
    frames: int = 0
    error_frames: int = 0
    frames_lost: int = 0
    incidents: int = 0
    levels: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(NAMES), np.int64))

    def as_dict(self) -> dict[str, Any]:
        names = ("channel", "state", "frames", "error_frames", "frames_lost", "incidents")
        return {name: getattr(self, name) for name in names} | {"levels": self.levels.tolist()}
