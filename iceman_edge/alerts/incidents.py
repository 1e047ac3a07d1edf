"""Incidents, and how flagged frames become them, so that a flood is one line."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts import grouping
from iceman_edge.frames import SECOND, Frames, format_id
from iceman_edge.levels import RECOMMENDATIONS

FRAMES, SILENCE, ERROR_STORM, BUS_OFF = "frames", "silence", "error storm", "bus-off"


@dataclass(slots=True)
class Member:
    """An ID of an incident. One that fell silent has the times of its own absence."""

    id: int
    extended: bool
    name: str = ""
    start: int = 0
    end: int = 0


@dataclass(slots=True)
class Incident:
    """Flagged frames with one cause, IDs that fell silent together, an error storm or a bus-off.

    `start` and `end` are in microseconds, and 0 without timestamps. `position` numbers the frame
    that opened it, from 1; error frames have the number of the frame before them. `id` is the first
    of `members`, or that of an error frame as candump writes it. `more_ids` says that `members` had
    no room for all. These two, `end` and `count` are final once it has closed.
    """

    kind: str
    level: int
    channel: str
    id: int
    extended: bool
    name: str
    start: int
    end: int
    count: int
    reason: str
    frame: Frames | None
    position: int = 0
    members: tuple[Member, ...] = ()
    more_ids: bool = False

    def __post_init__(self) -> None:
        if self.kind == FRAMES and not self.members:
            self.members = (Member(self.id, self.extended, self.name),)

    def copy(self) -> "Incident":
        """Several times as quick as `copy.copy`, which an alert would wait for."""
        return Incident(*_FIELDS_OF(self))

    @property
    def several_ids(self) -> bool:
        return len(self.members) > 1

    @property
    def ids(self) -> list[str]:
        return [format_id(member.id, member.extended) for member in self.members]

    def as_dict(self) -> dict[str, Any]:
        frame = self.frame
        return {
            "kind": self.kind,
            "level": self.level,
            "recommendation": RECOMMENDATIONS[self.level],
            "channel": self.channel,
            "id": format_id(self.id, self.extended),
            "several_ids": self.several_ids,
            "ids": self.ids,
            "more_ids": self.more_ids,
            "name": self.name,
            "start": self.start / SECOND,
            "end": self.end / SECOND,
            "position": self.position,
            "count": self.count,
            "reason": self.reason,
            "data": None if frame is None else frame.bytes_of(0).hex(),
        }


_FIELDS_OF = attrgetter(*(field.name for field in fields(Incident)))


class Update(NamedTuple):
    levels: NDArray[np.uint8]
    opened: list[Incident]
    closed: list[Incident]


class Flagged(NamedTuple):
    """Flagged frames of one channel, as columns.

    `keys` are IDs, with bit 31 for the 29-bit format. `checks` and `subjects` are as
    `checks.findings.found` gives them; a subject is 0 where no check named one.
    """

    clock: NDArray[np.int64]
    levels: NDArray[np.uint8]
    keys: NDArray[np.int64]
    checks: NDArray[np.int64]
    subjects: NDArray[np.int64]


class Grouper:
    """The open incidents of one channel. The result does not depend on how frames are batched."""

    def __init__(self) -> None:
        self._groups = grouping.new_groups()
        self._subjects, self._lasts = self._groups.slots["subject"], self._groups.slots["last"]
        self._open: dict[int, Incident] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def add(
        self, flagged: Flagged, describe: Callable[[int, bool], Incident], update: Update
    ) -> None:
        """`describe` makes the incident that a row opens, and is told whether a surge did it."""
        for event, slot, *values in grouping.group(*self._groups, *flagged):
            if event == grouping.CLOSED:
                update.closed.append(self._close(slot, *values))
            elif event != grouping.JOINED:
                self._open[slot] = describe(values[0], event == grouping.SURGED)
                update.opened.append(self._open[slot])
            else:
                extended, identifier = divmod(flagged.keys.item(values[0]), 1 << 31)
                self._open[slot].members += (Member(identifier, bool(extended)),)

    def expire(self, now: int | None) -> list[Incident]:
        """Close the incidents that have gone quiet, or with None all of them."""
        closed = []
        for at in list(self._open):
            if now is None or grouping.has_ended(
                self._subjects.item(at), self._lasts.item(at), now
            ):
                slot = self._groups.slots[at]
                slot["level"] = 0
                closed.append(self._close(at, *slot[["last", "count", "unlisted"]].item()))
        return closed

    def _close(self, slot: int, last: int, count: int, unlisted: int) -> Incident:
        incident = self._open.pop(slot)
        timed = incident.frame is not None and incident.frame.timed
        incident.end = max(last, incident.start) if timed else 0
        incident.count, incident.more_ids = incident.count + count - 1, bool(unlisted)
        return incident


def count_incidents(
    clock: np.ndarray,
    levels: np.ndarray,
    keys: np.ndarray,
    checks: np.ndarray,
    subjects: np.ndarray | None = None,
) -> int:
    """How many a new `Grouper` would open, given the columns of `Flagged`."""
    subjects = np.zeros(len(clock), np.int64) if subjects is None else subjects
    columns = (clock, levels, keys, checks.astype(np.int64), subjects)
    events = grouping.group(*grouping.new_groups(), *columns)
    return sum(event[0] in (grouping.OPENED, grouping.SURGED) for event in events)
