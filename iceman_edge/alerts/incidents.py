"""Groups flagged frames into incidents, so that a flood is one line."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.frames import SECOND, Frames, format_id
from iceman_edge.jit import inline, kernel
from iceman_edge.levels import NAMES, RECOMMENDATIONS

QUIET = 2 * SECOND  # an incident ends after this long without a flagged frame
MOST_OPEN = 8  # per channel; further IDs share one incident per level, as unknown IDs always do
POOLED = -1  # the subject of that shared incident

_SLOT = np.dtype([(name, "i8") for name in ("level", "subject", "mixed", "last", "count")])
_SLOTS = MOST_OPEN + len(NAMES) - 1


@dataclass(slots=True)
class Incident:
    """Flagged frames of one level and ID that follow each other closely, or one ID's silence.

    `start` and `end` are in microseconds, and 0 without timestamps. `position` numbers the frame
    that opened it, from 1. `several_ids` marks a pooled incident, whose `id` is only its first.
    `end`, `count` and `several_ids` are final once it has closed.
    """

    kind: str  # "frames" or "silence"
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
    several_ids: bool = False

    def as_dict(self) -> dict[str, Any]:
        frame = self.frame
        return {
            "kind": self.kind,
            "level": self.level,
            "recommendation": RECOMMENDATIONS[self.level],
            "channel": self.channel,
            "id": format_id(self.id, self.extended),
            "several_ids": self.several_ids,
            "name": self.name,
            "start": self.start / SECOND,
            "end": self.end / SECOND,
            "position": self.position,
            "count": self.count,
            "reason": self.reason,
            "data": None if frame is None else frame.data[0, : frame.length[0]].tobytes().hex(),
        }


class Grouper:
    """The open incidents of one channel. The result does not depend on how frames are batched."""

    def __init__(self) -> None:
        self._slots = np.zeros(_SLOTS, _SLOT)
        self._open: dict[int, Incident] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def add(
        self,
        clock: NDArray[np.int64],
        levels: NDArray[np.uint8],
        ids: NDArray[np.int64],
        pooled: NDArray[np.bool_],
        describe: Callable[[int], Incident],
    ) -> tuple[list[Incident], list[Incident]]:
        """Take flagged frames, and return the incidents that opened and that closed.

        `describe` makes the incident that the frame at an index opens.
        """
        opened, closed = [], []
        for slot, row, last, count, mixed in _group(self._slots, clock, levels, ids, pooled):
            if row >= 0:
                self._open[slot] = describe(row)
                opened.append(self._open[slot])
            else:
                closed.append(_updated(self._open.pop(slot), last, count, mixed))
        return opened, closed

    def expire(self, now: int | None) -> list[Incident]:
        """Close the incidents that have gone quiet, or with None all of them."""
        closed = []
        for slot in list(self._open):
            *_, mixed, last, count = self._slots[slot].item()
            if now is None or abs(now - last) > QUIET:
                self._slots["level"][slot] = 0
                closed.append(_updated(self._open.pop(slot), last, count, mixed))
        return closed


def count_incidents(*columns: np.ndarray) -> int:
    """How many a new `Grouper` would open, given the arrays that its `add` takes."""
    return sum(event[1] >= 0 for event in _group(np.zeros(_SLOTS, _SLOT), *columns))


def _updated(incident: Incident, last: int, count: int, mixed: int) -> Incident:
    timed = incident.frame is not None and incident.frame.timed
    incident.end = max(last, incident.start) if timed else 0
    incident.count, incident.several_ids = count, bool(mixed)
    return incident


@inline
def _find(slots: np.ndarray, level: int, subject: int) -> int:
    """The slot that holds an incident, or else a free one for it."""
    if subject != POOLED:
        free = -1
        for at in range(MOST_OPEN):
            if slots[at].level == level and slots[at].subject == subject:
                return at
            if slots[at].level == 0 and free < 0:
                free = at
        if free >= 0:
            return free
    return MOST_OPEN + level - 1


@kernel
def _group(
    slots: np.ndarray, clock: np.ndarray, levels: np.ndarray, ids: np.ndarray, pooled: np.ndarray
) -> list[tuple[int, int, int, int, int]]:
    """Events as (slot, the row that opens it or -1 as it closes, last time, count, mixed)."""
    events = [(0, 0, 0, 0, 0) for _ in range(0)]
    for row, now in enumerate(clock):
        for at, slot in enumerate(slots):
            if slot.level and abs(now - slot.last) > QUIET:
                events.append((at, -1, slot.last, slot.count, slot.mixed))
                slot.level = 0
        at = _find(slots, levels[row], POOLED if pooled[row] else ids[row])
        slot = slots[at]
        if not slot.level:
            slot.level, slot.subject, slot.mixed, slot.count = levels[row], ids[row], 0, 0
            events.append((at, row, now, 0, 0))
        slot.mixed |= ids[row] != slot.subject
        slot.last, slot.count = now, slot.count + 1
    return events
