"""How long a cyclic message has come too often, with frames that change nothing.

The schedule excuses extra frames of a message that may be sent on change. A sender repeats a change
quickly, if at all, so this counts the time that the repeats last, not their number. Nor is the
cyclic frame after a change a repeat.
"""

import numpy as np

from iceman_edge.checks.check import (
    MOST,
    Check,
    Column,
    Frame,
    Payload,
    Slot,
    State,
    Tables,
    observed,
)
from iceman_edge.checks.history import LEAST_CYCLES, SLOW_PERIOD
from iceman_edge.checks.payload import previous_of
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Sighting, duration
from iceman_edge.checks.words import is_same
from iceman_edge.jit import inner

EXCESS_SHIFT = 10  # Excess counts in units of about a millisecond,
DOUBLING_SHIFT = 7  # and the feature in 128 of those.
MAX_EXCESS = 0xFFFF
# Frames that a coarse clock stamps alike were in truth some time apart. With more blur than this,
# they may be a backlog of any length.
BATCH = 64_000
CYCLE_PLAY = 2  # in the schedule's units, of which a period has 16 to 31
# What the last frame was: in its turn; an extra one that changed nothing; or one sent on change.
REGULAR, COPY, CHANGE = range(3)

_LEAST_LIMITS = 300_000, 700_000  # half a period, within these


def learn(tables: Draft, traffic: Traffic) -> None:
    tables.messages["unchanged_frames"] = [
        (sent.data[1:] == sent.data[:-1]).all(axis=1).sum() for sent in traffic.messages
    ]


def refine(tables: Draft, traffic: Traffic) -> None:
    if traffic.timed.any():
        tables.messages["most_excess"] = tables.peaks(traffic, again=False)["excess"]


def derive(tables: Tables) -> None:
    messages = tables.messages
    least = np.clip(messages["period"] // 2, *_LEAST_LIMITS) >> EXCESS_SHIFT
    steady = (messages["cyclic"] > 0) & (messages["gaps"] >= LEAST_CYCLES)
    # One that was seen to repeat for longer, as for a button that is held, may do so for any time.
    steady &= messages["most_excess"] <= least
    messages["excess_limit"] = np.clip(3 * messages["most_excess"] // 2, least, MAX_EXCESS) * steady
    resting = messages["unchanged_frames"] >= messages["frames"] // 4
    messages["tells_changes"] = steady & resting & (messages["period"] >= SLOW_PERIOD)


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message, past = tables.messages[frame.message], state.messages[frame.message]
    if not (message.excess_limit and frame.timed):
        return
    period, gap, last, counts = message.period, frame.gap, past.last_kind, False
    extra, past.last_kind = gap + (gap >> 4) < period, REGULAR
    if extra or message.tells_changes:
        if is_same(payload, previous_of(message, state)):
            counts = extra and last != CHANGE
            past.last_kind = COPY if counts else REGULAR
        elif message.tells_changes:
            past.last_kind = CHANGE
        else:
            # What comes one period after the frame before the last is the cyclic frame.
            cyclic = abs(frame.pauses + 1 - (period >> message.unit_shift)) <= CYCLE_PLAY
            counts = last == COPY
            past.last_kind = REGULAR if counts or cyclic else CHANGE
    # At twice the rate, three quarters of the time that passes are excess.
    spent = gap + (gap >> 2)
    if spent >= period:
        left = min(past.excess, message.excess_limit + (MOST << DOUBLING_SHIFT))
        past.excess = max(left - (spent - period >> EXCESS_SHIFT), 0)
    elif counts:
        gained = (
            min(period - spent, gap - (gap >> 2) + frame.blur * (frame.blur <= BATCH))
            >> EXCESS_SHIFT
        )
        past.excess = frame.excess = min(past.excess + gained, MAX_EXCESS)
        # Where the schedule excuses nothing, it also knows better which frames to blame.
        excuses = message.odd_limit | message.allowance | state.channels[frame.channel].stall_left
        if past.excess > message.excess_limit and excuses:
            frame.doubling = min((past.excess - message.excess_limit >> DOUBLING_SHIFT) + 1, MOST)


def describe(seen: Sighting) -> list[str]:
    if not seen.frame.doubling or seen.frame.early:
        return []
    return [f"keeps coming unchanged, more often than every {duration(seen.message.period)}"]


def why_off(tables: Tables) -> np.ndarray:
    messages = tables.messages
    cases = [messages["excess_limit"] > 0, messages["cyclic"] == 0, messages["most_excess"] > 0]
    return np.select(
        cases, ["", "it is not cyclic", "it repeats itself at length"], "too few frames"
    )


CHECK = Check(
    "doubling",
    version=3,
    features={"doubling": "has come too often for a while, without a change"},
    columns={
        "messages": {
            "most_excess": observed(np.maximum, MAX_EXCESS),
            "unchanged_frames": observed(np.add),
            "excess_limit": Column(MAX_EXCESS),
            # It is slow and often rests, so a change is news, and never half of a doubled pair.
            "tells_changes": Column(1),
        }
    },
    state={"messages": {"excess": Slot(MAX_EXCESS), "last_kind": Slot(CHANGE)}},
    notes=("excess",),
    learn=learn,
    derive=derive,
    refine=refine,
    measure=measure,
    describe=describe,
    why_off=why_off,
    optional=True,
    c_bytes=400,
)
