"""Announces the IDs that join an open incident, since its closing alert may never come."""

from collections.abc import Callable
from typing import NamedTuple

from iceman_edge.alerts.events import Health
from iceman_edge.alerts.grouping import MOST_LISTED
from iceman_edge.alerts.incidents import Incident, Update
from iceman_edge.alerts.wording import id_list
from iceman_edge.frames import SECOND

INTERVAL = 3 * SECOND


class _Told(NamedTuple):
    incident: Incident
    members: int
    time: int


class Growth:
    """One channel's open incidents, and how many IDs of each have been announced."""

    def __init__(self, emit: Callable[[Health], object]) -> None:
        self._emit = emit
        self._told: dict[int, _Told] = {}

    def follow(self, update: Update, now: int) -> None:
        for incident in update.opened:
            self._told[id(incident)] = _Told(incident, len(incident.members), now)
        for incident in update.closed:
            self._told.pop(id(incident), None)
        for key, (incident, members, time) in self._told.items():
            if len(incident.members) > members and abs(now - time) >= INTERVAL:
                self._told[key], ids = _Told(incident, len(incident.members), now), incident.ids
                message = f"the incident of {ids[0]} has grown [{id_list(incident)}]"
                details = {"id": ids[0], "ids": ids[:MOST_LISTED]}
                self._emit(Health("incident_grew", message, incident.channel, details))
