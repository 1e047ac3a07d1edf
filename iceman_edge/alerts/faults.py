"""What error frames say: that frames were lost, that the bus is in trouble, or nothing much."""

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts import incidents
from iceman_edge.alerts.incidents import Flagged, Grouper, Incident, Update
from iceman_edge.captures.protocol import ERROR_FLAG
from iceman_edge.checks.wording import duration
from iceman_edge.frames import CLASSIC_BYTES, ERROR, SECOND, Frames
from iceman_edge.jit import kernel, wide
from iceman_edge.levels import ATTACK

# From linux/can/error.h: classes in the ID, and the controller's status in the second byte.
CONTROLLER, BUS_OFF, RESTARTED = 0x04, 0x40, 0x100
RX_OVERFLOW = 0x01

# So many errors in a row make a sender error-passive, which is half way to bus-off.
STORM_FRAMES, STORM_WITHIN = 16, SECOND
_STORM, _OFF = 1, 2  # subjects


@kernel
def blindness(identifier: int, flags: int, length: int, status: int) -> int:
    """The classes of an error frame that mean lost frames. CONTROLLER stands for its overflow."""
    if not flags & ERROR or length != CLASSIC_BYTES:
        return 0
    return identifier & (BUS_OFF | RESTARTED | (CONTROLLER if status & RX_OVERFLOW else 0))


@kernel
def _blindness_of(
    ids: np.ndarray, flags: np.ndarray, length: np.ndarray, data: np.ndarray
) -> NDArray[np.int16]:
    found = np.empty(len(ids), np.int16)
    for row in range(len(ids)):
        found[row] = blindness(wide(ids[row]), wide(flags[row]), wide(length[row]), data[row, 1])
    return found


def blindness_of(frames: Frames) -> NDArray[np.int16]:
    return _blindness_of(frames.id, frames.flags, frames.length, frames.data)


def losses(frames: Frames, watched: NDArray[np.bool_]) -> list[int]:
    """Where frames were lost, as counts of the data frames before. `watched` is by channel."""
    seen = watched[frames.channel]
    lost = (blindness_of(frames) > 0) & seen
    if not lost.any():
        return []
    return np.unique(np.cumsum(seen & (frames.flags & ERROR == 0))[lost]).tolist()


class Faults:
    """One channel's error storms and bus-offs."""

    def __init__(self) -> None:
        self._grouper = Grouper()
        self._earlier = np.full(STORM_FRAMES - 1, -(1 << 62))  # the times of the last error frames

    def __bool__(self) -> bool:
        return bool(self._grouper)

    def add(self, errors: Frames, clock: np.ndarray, positions: np.ndarray, update: Update) -> None:
        times = np.concatenate([self._earlier, clock])
        self._earlier = times[len(clock) :].copy()
        spans = np.abs(clock - times[: len(clock)])
        off = blindness_of(errors) & BUS_OFF > 0
        if not len(rows := np.flatnonzero(off | (spans <= STORM_WITHIN))):
            return

        def describe(at: int, surged: bool) -> Incident:
            row = rows[at]
            frame, time = errors[np.array([row])], errors.time.item(row)
            subject = (frame.channels[frame.channel[0]], ERROR_FLAG | frame.id.item(), True, "")
            kind, reason, start, count = incidents.BUS_OFF, "the controller went bus-off", time, 1
            if not off[row]:
                span = int(spans[row]) * errors.timed
                pace = f"within {duration(span)}" if errors.timed else "close together"
                kind = incidents.ERROR_STORM
                reason = f"a storm of error frames: {STORM_FRAMES} came {pace}"
                # Before a surge, the earlier ones belong to the storm that was open.
                start, count = (time, 1) if surged else (time - span, STORM_FRAMES)
            position = int(positions[row])
            return Incident(kind, ATTACK, *subject, start, time, count, reason, frame, position)

        none, levels = np.zeros(len(rows), np.int64), np.full(len(rows), ATTACK, np.uint8)
        flagged = Flagged(clock[rows], levels, none, none, np.where(off[rows], _OFF, _STORM))
        self._grouper.add(flagged, describe, update)

    def expire(self, now: int | None) -> list[Incident]:
        return self._grouper.expire(now)
