"""Whether a frame comes before it is due, and whether its message has had surplus frames."""

import numpy as np

from iceman_edge.checks.acceptance import UNEXCUSED
from iceman_edge.checks.check import Check, Column, Slot, Tables, observed
from iceman_edge.checks.history import MAX_PERIOD
from iceman_edge.checks.schedule import bounds, learning, steps
from iceman_edge.checks.schedule.rules import MAX_ALLOWANCE
from iceman_edge.checks.wording import Sighting, duration


def describe(seen: Sighting) -> list[str]:
    frame, message = seen.frame, seen.message
    if not message or not frame.early + frame.ahead + frame.repeat + frame.crowding:
        return []
    expected = ("" if message.cyclic else "at least ") + duration(message.period)
    if frame.early or frame.ahead == UNEXCUSED:
        return [f"arrived after {duration(frame.gap)}, expected {expected}"]
    if frame.repeat:
        return [f"repeats its last frame after {duration(frame.gap)}, expected {expected}"]
    return ["came amid more frames than it is sent"] if frame.crowding else []


def why_off(tables: Tables) -> np.ndarray:
    messages = tables.messages
    cases = [messages["period"] == 0, messages["tolerance"] == MAX_PERIOD]
    return np.select(cases, ["no timestamps", "it comes in bursts of any size"], "")


CHECK = Check(
    "schedule",
    version=3,
    features={
        "early": "came too early for its schedule",
        "ahead": "came ahead of its usual jitter",
        "crowding": "more frames than its sender sends",
        "repeat": "repeats the frame just before it",
    },
    columns={
        "messages": {
            # The most in clean traffic: two under the widest margins, and two under narrow ones.
            "most_lead": observed(np.maximum, MAX_PERIOD),
            "most_loose_crowd": observed(np.maximum, 255),
            "most_crowd": observed(np.maximum, 255),
            "most_odd_frames": observed(np.maximum, 255),
            "jitter": Column(MAX_PERIOD),  # how far ahead of its schedule a frame is known to come
            "tolerance": Column(MAX_PERIOD),  # further ahead than this, it is surplus
            "spacing": Column(MAX_PERIOD),  # unless it may be sent on change, and waits this long
            "odd_limit": Column(),  # odd frames that end the excuse of sending on change; or 0
            "allowance": Column(MAX_ALLOWANCE),  # crowding that is normal here
            "unit_shift": Column(24),  # timing counts in units of 1 << unit_shift
            "burst": Column(),  # three frames within this many units are a flood
        }
    },
    state={
        "messages": {
            "slack": Slot(0xFFFFFFFF, reset=True),  # the time until the next is due + MAX_BACKLOG
            "pause": Slot(),  # before the last frame, in units
            "marks": Slot(reset=True),  # of the last frame
            "overdue": Slot(),  # frames, which may follow back to back
            "crowd": Slot(),
            "odd_frames": Slot(),
        }
    },
    # Three for `refine` to observe, and the last two pauses together, in units.
    notes=("usual_lead", "crowd", "odd_frames", "pauses"),
    small_notes=("pauses",),
    flags=("too_soon", "packed", "hurried"),
    derive=learning.derive,
    refine=learning.refine,
    measure=steps.measure,
    update=steps.update,
    bound=bounds.bound,
    bound_update=bounds.bound_update,
    bound_state={"messages": ("logged_gap",)},
    bound_notes=("due", "trails", "reverts"),
    describe=describe,
    why_off=why_off,
    c_bytes=1150,
)
