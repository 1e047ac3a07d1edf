"""What the bus as a whole is going through, which may explain a frame that is out of the ordinary.

These features accuse no frame, and the trees never see them. Each opens a false-alarm region for a
moment, and then stays shut for a while: so what lasts or comes back is urgent.
"""

from iceman_edge.checks.check import MOST, Check, Column, Slot
from iceman_edge.checks.circumstances import bounds, steps
from iceman_edge.checks.circumstances.steps import (
    CHANGE_REST,
    CHANGING,
    CHANGING_MESSAGES,
    LAG_SHIFT,
    MAX_LAG,
    RUN_OUT,
    STALL,
    STALL_REST,
    WAKING,
    WAKING_MESSAGES,
    WAKING_REST,
    WAKING_SPREAD,
)
from iceman_edge.checks.noise import ZEROS
from iceman_edge.checks.wording import Sighting

_ANY, _NO_FLOOD = MOST, MOST - 1
_TIMING = {"early": _ANY, "ahead": _ANY, "repeat": _ANY, "crowding": _NO_FLOOD}
_HELD_UP = _TIMING | {"jumps": 2, "unseen_bytes": 1}  # as a frame may have that is on time
_MOST_NEW_BYTES = 6  # A random payload has more.
_NEW_STATE = {"unseen_bytes": _MOST_NEW_BYTES} | dict.fromkeys(
    ("jumps", "far_bytes", "signal_jump", "signal_range"), _ANY
)
_START_UP = ("unknown_id", "out_of_bounds", "wrong_counter", "miscounts", "wrong_checksum")

# Of those that hold, the last names the incident.
_EXCUSES = {
    "new_state": _NEW_STATE | {"filled": ZEROS},
    "backlog": _HELD_UP | {"crowding": _ANY},
    "stalled": _HELD_UP,
    "waking": _TIMING | _NEW_STATE | dict.fromkeys(_START_UP, _ANY),
}
_SENTENCES = {
    "waking": "came while other ECUs were starting up",
    "new_state": "came as the vehicle started up or changed its state",
    **dict.fromkeys(("stalled", "backlog"), "may have been held up by the logger"),
}


def describe(seen: Sighting) -> list[str]:
    """Only of an excuse that covers all that is wrong with the frame."""
    if not (seen.frame.waking or seen.frame.stalled or seen.frame.new_state):
        return []
    from iceman_edge.checks.registry import FEATURES

    values = {name: getattr(seen.frame, name) for name in FEATURES if name not in _EXCUSES}
    return [
        sentence
        for excuse, sentence in _SENTENCES.items()
        if getattr(seen.frame, excuse)
        and all(value <= _EXCUSES[excuse].get(name, 0) for name, value in values.items())
    ][:1]


CHECK = Check(
    "circumstances",
    version=1,
    features={
        "new_state": "values jump just after the traffic began, or as those of other IDs do",
        "backlog": "several IDs at once are early, under a logger that batches",
        "stalled": "a logger that batches may be catching up",
        "waking": "several ECUs are starting up",
    },
    excuses=_EXCUSES,
    columns={"channels": {"lag_weight": Column(1 << LAG_SHIFT)}},  # of each fast message
    state={
        "channels": {
            "known_time": Slot(0xFFFFFFFF),  # of the last tracked frame
            "timers": Slot(RUN_OUT),
            # These count down, in microseconds.
            "unsettled": Slot(WAKING_REST),
            "spread_left": Slot(WAKING_SPREAD),
            "waking_left": Slot(WAKING),
            "stall_left": Slot(STALL),
            "stall_rest": Slot(STALL_REST),
            "change_left": Slot(CHANGING + CHANGE_REST),  # or of CHANGE_SPREAD, before the change
            "woken": Slot(WAKING_MESSAGES),
            # The messages in this stall: a bit for each, modulo 32, and how many bits are set.
            "held_up": Slot(0xFFFFFFFF),
            "held_count": Slot(32),
            "surprised": Slot(0xFFFFFFFF),  # the same, of a change
            "surprised_count": Slot(CHANGING_MESSAGES),
            "lag": Slot(MAX_LAG),
            "fell_behind": Slot(1),  # since the last stall began
        }
    },
    derive=steps.derive,
    screen=steps.screen,
    measure=steps.measure,
    bound=bounds.bound,
    widen=bounds.widen,
    describe=describe,
    c_bytes=980,
)
