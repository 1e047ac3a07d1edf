"""Notices a cyclic message that is missing while the rest of its bus runs.

A message's absence counts only while enough others run, its quorum. So a bus that sleeps, a flood
or a gap in the log raises nothing, and yet excuses no message that stays away afterwards.

Messages that training saw off while their bus ran are switched. When half of them stop together,
the key has been turned, and whatever stops with them is at level 3. So is what stops with most of
its bus while a few go on, unless training saw that: it may be sleep, or the loss of one large ECU.
So is a slow message under a logger that is losing frames in great numbers. Each rests, and turns
urgent if it does not come back with the others.
"""

import numpy as np

from iceman_edge.checks.check import Check, Column, Slot, Tables, observed
from iceman_edge.checks.history import LEAST_CYCLES
from iceman_edge.checks.silence.learning import EIGHTHS, FEW, MAX_LIMIT, derive, learn
from iceman_edge.checks.silence.listening import AWAKE, KEY_ON, LOST
from iceman_edge.checks.wording import Bus, duration


def reason(bus: Bus, index: int, pause: int) -> str:
    message = bus.tables.messages[index]
    usual = (
        f"expected every {duration(message['period'])}"
        if message["cyclic"]
        else "which is unlike it"
    )
    return f"{bus.subject(index)} sent nothing for {duration(pause)}, {usual}"


def why_off(tables: Tables) -> np.ndarray:
    messages = tables.messages
    cases = [messages["silence"] > 0, messages["cyclic"] == 0, messages["gaps"] < LEAST_CYCLES]
    return np.select(cases, ["", "it is not cyclic", "too few frames"], "it comes and goes")


CHECK = Check(
    "silence",
    version=2,
    columns={
        "messages": {
            "usually_running": observed(np.maximum),  # cyclic messages of its channel
            # Under each quorum: the longest that it was away, and that it took to start.
            **{
                f"{n}_{eighths}": observed(np.maximum)
                for n in ("absence", "delay")
                for eighths in EIGHTHS
            },
            f"absence_{FEW}": observed(np.maximum),
            "silence": Column(MAX_LIMIT),  # a longer absence is an incident; 0 if it may stop
            "quorum": Column(0xFFFF),  # absence counts while more messages than this run
            "starts_with_bus": Column(1),  # if not, it is missed only once it has been heard
            "outlasts": Column(1),  # it is missed even while only a few others run
            "switched": Column(1, rare=True),  # it goes off with the key
        },
        "channels": {"switched_on": Column(0xFFFF, rare=True)},  # so many run while the key is on
    },
    state={
        "messages": {"watch": Slot(LOST), "absence": Slot(0xFFFF)},
        "channels": {
            "last_time": Slot(0xFFFFFFFF),
            "checked_time": Slot(0xFFFFFFFF),
            "running": Slot(0xFFFF),
            "key": Slot(KEY_ON),
            "awake": Slot(AWAKE),
            # Of the check under way: its next message, and how many before that one run.
            "cursor": Slot(0xFFFF),
            "counted": Slot(0xFFFF),
            "switched": Slot(0xFFFF),
            "passed": Slot(0xFFFFFFFF),
            "sliced_time": Slot(0xFFFFFFFF),
        },
    },
    learn=learn,
    derive=derive,
    is_valid=lambda tables: tables.messages["starts_with_bus"] <= tables.messages["silence"],
    why_off=why_off,
    c_bytes=1050,
)
