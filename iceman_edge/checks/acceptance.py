"""Whether a frame is taken for the real sender's, which is another question than the alarm.

A frame that looks injected moves neither the schedule nor the reference payload, so the next real
frame is measured against the last real one. The rule is fixed and monotone, and never asks the
trees: so features exist before any model does, and the same rule runs on intervals.
"""

from iceman_edge.checks.check import (
    Check,
    Frame,
    Payload,
    Payloads,
    Readings,
    State,
    States,
    Tables,
)
from iceman_edge.checks.history import is_spaced
from iceman_edge.jit import inline, inner

EXCUSED, UNEXCUSED = 1, 2  # values of `ahead`
SURPLUS = 4  # the crowding that one surplus frame adds
# Vehicles change state in ways that no short capture shows. Below these, a change that comes on
# time is put down to that.
MANY_SURPRISES = 4
SEVERAL_SURPRISES = 3
MANY_FAR_BYTES = 2


@inline
def is_rejected(frame: Frame) -> bool:
    """Whether a payload alone is beyond a change of state, or came beside the real ones."""
    surprises = frame.unseen_bytes + frame.far_bytes + frame.wrong_counter
    return (
        (surprises >= MANY_SURPRISES)
        | (frame.far_bytes >= MANY_FAR_BYTES)
        | (frame.wrong_checksum + frame.repeat > 0)
        | (frame.crowding > 0) & (surprises + frame.out_of_bounds > 0)
        | (frame.crowding > SURPLUS) & (frame.jumps > 0)
        | (frame.ahead >= UNEXCUSED) & (surprises > 0)
        | (frame.ahead >= EXCUSED) & (surprises >= SEVERAL_SURPRISES)
    )


@inner
def _place(tables: Tables, frame: Frame, early: int, rejected: int) -> None:
    """A rejected payload that keeps coming in its turn is, in the end, the new normal."""
    apart = not frame.timed or is_spaced(tables.messages[frame.message], frame.gap)
    frame.takes_slot = not (early or rejected)
    frame.in_turn = not early and (apart or not rejected)


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    frame.rejected = is_rejected(frame)
    _place(tables, frame, frame.too_soon, frame.rejected)


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    for side in range(2):
        frames[1 - side].rejected = is_rejected(frames[1 - side])
        _place(tables, frames[side], frames[1 - side].too_soon, frames[1 - side].rejected)


CHECK = Check(
    "acceptance",
    version=1,
    flags=("rejected", "takes_slot", "in_turn"),
    measure=measure,
    bound=bound,
    c_bytes=250,
)
