"""A payload that stands still, in a message that never did.

Some part of such a message always moves: a counter, a timer, a cipher or a sensor's noise. It need
not be known which. But a sensor that moved all through training can still come to rest, as wheels
do. It then has a value that training never had, so only a familiar payload counts.
"""

import numpy as np

from iceman_edge.checks import comparisons as c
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
from iceman_edge.checks.payload import of_page, previous_of
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Sighting
from iceman_edge.checks.words import is_same
from iceman_edge.jit import inner, wide

_LEAST_CHANGES = 200
_MOST_REPEATS = 2  # in a row: a sender may miss an update, and a logger may write a frame twice
_CHANGES_PER_REPEAT = 500
_PATIENCE, _LEAST_LIMIT, _MAX_LIMIT = 500_000, 4, 255 - MOST


def learn(tables: Draft, traffic: Traffic) -> None:
    for message, sent in zip(tables.messages, traffic.messages, strict=True):
        changes = np.flatnonzero((sent.data[1:] != sent.data[:-1]).any(axis=1))
        runs = np.diff(changes, prepend=-1, append=len(sent.data) - 1)
        message["changes"], message["most_repeats"] = len(changes), max(runs.max() - 1, 0)


def derive(tables: Tables) -> None:
    messages = tables.messages
    changes, period = messages["changes"], messages["period"] * messages["cyclic"]
    restless = (changes >= _LEAST_CHANGES) & (messages["most_repeats"] <= _MOST_REPEATS)
    restless &= messages["unchanged_frames"] <= changes // _CHANGES_PER_REPEAT
    limit = np.clip(_PATIENCE // np.maximum(period, 1), _LEAST_LIMIT, _MAX_LIMIT)
    messages["repeat_limit"] = limit * restless


@inner
def _is_familiar(tables: Tables, page: int, payload: Payload) -> bool:
    strange = 0
    for b, rule in enumerate(of_page(tables, tables.rules, page)):
        strange |= c.outside(rule, wide(payload[b]))
    return strange == 0


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message = tables.messages[frame.message]
    if not message.repeat_limit:
        return
    past = state.pages[message.first_page]
    if is_same(payload, previous_of(message, state)) and _is_familiar(tables, frame.page, payload):
        past.repeats = min(past.repeats + 1, message.repeat_limit + MOST)
        frame.frozen = max(past.repeats - message.repeat_limit, 0)
    else:
        past.repeats = 0


def describe(seen: Sighting) -> list[str]:
    return ["keeps sending one payload, though it always used to change"] * (seen.frame.frozen > 0)


def why_off(tables: Tables) -> np.ndarray:
    messages = tables.messages
    cases = [messages["repeat_limit"] > 0, messages["frames"] <= _LEAST_CHANGES]
    return np.select(cases, ["", "too few frames"], "it repeats payloads")


CHECK = Check(
    "freezing",
    version=1,
    features={"frozen": "frames on end with one payload, where it always changed"},
    columns={
        "messages": {
            "changes": observed(np.add),
            "most_repeats": observed(np.maximum),
            "repeat_limit": Column(_MAX_LIMIT),  # repeats that pass; 0 if this is off
        }
    },
    state={"pages": {"repeats": Slot()}},  # in a message's first, whose C record has a byte spare
    learn=learn,
    derive=derive,
    is_valid=lambda tables: tables.messages["width"][tables.messages["repeat_limit"] > 0].all(),
    measure=measure,
    describe=describe,
    why_off=why_off,
    optional=True,
    c_bytes=200,
)
