"""A log's incidents as a list: numbered in time order, with those that recur counted."""

import re
from array import array
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iceman_edge.alerts.incidents import Incident
from iceman_edge.levels import is_urgent

_FIGURES = re.compile(r"(?:\b\d+\b[., ]*)+")  # IDs and other hexadecimal codes are not among them
_SUBJECT = re.compile(r"^0x\w+( \(PGN[^)]*\))?")


def likeness(incident: Incident) -> Hashable:
    """Incidents are alike if they have the same IDs and, figures aside, the same reason."""
    # Which of several IDs comes first, or is missed first, is chance.
    reason = "" if incident.frame is None else _FIGURES.sub("", incident.reason)
    if incident.several_ids:
        reason = _SUBJECT.sub("", reason.replace(f" {incident.name}".rstrip(), "", 1))
    return incident.kind, incident.level, incident.channel, frozenset(incident.ids), reason


@dataclass(slots=True)
class Recurrence:
    """Incidents that are alike: the first one's ticket, the last one's start, and their frames."""

    first: int
    last: int
    times: int = 0
    count: int = 0
    most: int = 0


class Listing:
    """It keeps no incident: only a time for each, and a `Recurrence` for those that are alike."""

    def __init__(self) -> None:
        self._starts = array("q")
        self._recurrences: dict[int, Recurrence] = {}

    def open(self, incident: Incident) -> int:
        """Returns a ticket. They count from 0, and settle the order of equal times."""
        self._starts.append(incident.start)
        return len(self._starts) - 1

    def close(self, incident: Incident, ticket: int) -> Recurrence:
        key = hash(likeness(incident))
        found = self._recurrences.setdefault(key, Recurrence(ticket, incident.start))
        found.times, found.last = found.times + 1, max(found.last, incident.start)
        found.count, found.most = found.count + incident.count, max(found.most, incident.count)
        return found

    def numbers(self) -> list[int]:
        """Each ticket's number. A silence opens seconds after its start, so the two differ."""
        return (np.argsort(np.argsort(self._starts, kind="stable")) + 1).tolist()


class Entry(NamedTuple):
    """`repeats` is the number of the first incident like it, if that is another."""

    number: int
    incident: Incident
    recurrence: Recurrence
    repeats: int | None


def listed(incidents: Sequence[Incident]) -> list[Entry]:
    """Closed incidents, given in the order in which they opened."""
    listing, entries = Listing(), []
    recurrences = [listing.close(incident, listing.open(incident)) for incident in incidents]
    numbers = listing.numbers()
    for number, incident, recurrence in zip(numbers, incidents, recurrences, strict=True):
        first = numbers[recurrence.first]
        entries.append(Entry(number, incident, recurrence, None if first == number else first))
    return sorted(entries, key=lambda entry: entry.number)


def shared(logs: Sequence[Sequence[Incident]]) -> list[tuple[Incident, list[int]]]:
    """The first of each kind of incident that several logs have, and their numbers.

    Urgent ones come first, and then the commonest.
    """
    if len(logs) < 2:
        return []
    kinds: dict[Hashable, tuple[Incident, list[int]]] = {}
    for number, incidents in enumerate(logs):
        for key, incident in {likeness(one): one for one in reversed(incidents)}.items():
            kinds.setdefault(key, (incident, []))[1].append(number)
    found = (kind for kind in kinds.values() if len(kind[1]) > 1)
    return sorted(found, key=lambda kind: (not is_urgent(kind[0].level), -len(kind[1])))
