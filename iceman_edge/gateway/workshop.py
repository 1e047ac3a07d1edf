"""Workshop mode on a live bus, where it must not outlast the visit."""

from time import monotonic

from iceman_edge.alerts.events import Health
from iceman_edge.checks.sessions import LONGEST_WORKSHOP
from iceman_edge.errors import InputError

WORKSHOP_MINUTES = 60.0


def deadline_after(minutes: float) -> float:
    if not 0 <= 60 * minutes <= LONGEST_WORKSHOP:
        raise InputError(f"workshop mode lasts 0 to {LONGEST_WORKSHOP // 60} minutes")
    return monotonic() + 60 * minutes


def change(channel: str, deadline: float) -> Health:
    """A deadline of 0 is the end."""
    if not deadline:
        return Health("workshop_ended", "workshop mode has ended", channel)
    minutes = round((deadline - monotonic()) / 60, 2)
    message = f"workshop mode for {minutes:g} minutes: diagnostics are only recorded"
    return Health("workshop_started", message, channel, {"minutes": minutes})
