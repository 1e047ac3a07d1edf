"""Whether a frame has a length that its message has had. Only such frames are tracked."""

import numpy as np

from iceman_edge.checks.check import Check, Column, Frame, Payload, State, Tables, fixed, observed
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Sighting
from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES, REMOTE
from iceman_edge.jit import inline, inner

REMOTE_FORM = 16  # Other forms are data length codes.
_FORMS = (2 << REMOTE_FORM) - 1


@inline
def length_code(length: int) -> int:
    """The data length code of the shortest frame that holds `length` bytes."""
    if length <= 8:
        return length
    return (length + 27) >> 2 if length <= 24 else (length + 191) >> 4


def learn(tables: Draft, traffic: Traffic) -> None:
    for message, sent in zip(tables.messages, traffic.messages, strict=True):
        message["width"] = sent.data.shape[1]
        lengths = np.flatnonzero(np.bincount(sent.length)).tolist()
        if not lengths and sent.declared:
            lengths = [sent.declared.length]
        codes = {length_code.py_func(length) for length in lengths}  # type: ignore[attr-defined]
        message["forms_seen"] = sum(1 << code for code in codes) | sent.remote << REMOTE_FORM


def derive(tables: Tables) -> None:
    """A message whose length varies, such as a transport segment, may take any."""
    seen = tables.messages["forms_seen"]
    lengths = seen & (1 << REMOTE_FORM) - 1
    up_to_longest = (1 << np.maximum(np.frexp(lengths)[1], CLASSIC_BYTES + 1)) - 1
    tables.messages["forms"] = seen | up_to_longest * (np.bitwise_count(lengths) > 1)


def has_one_length(message: np.void) -> bool:
    return int(message["forms_seen"] & (1 << REMOTE_FORM) - 1).bit_count() <= 1


@inner
def screen(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if frame.tracked:
        form = REMOTE_FORM if frame.flags & REMOTE else length_code(frame.length)
        frame.wrong_length = ~tables.messages[frame.message].forms >> form & 1
        frame.tracked = form != REMOTE_FORM and not frame.wrong_length


def describe(seen: Sighting) -> list[str]:
    if not seen.frame.wrong_length:
        return []
    if seen.frame.flags & REMOTE:
        return ["came as a remote frame, which it never did before"]
    return [f"has {seen.frame.length} bytes, expected {seen.message.width}"]


CHECK = Check(
    "length",
    version=1,
    features={"wrong_length": "a length that its ID never had"},
    columns={
        "messages": {
            "forms_seen": observed(np.bitwise_or, _FORMS),
            "forms": Column(_FORMS, hex=True),  # a bit for each normal form
            "width": Column(FD_BYTES, merge=np.maximum),  # payload bytes that are tracked
        }
    },
    learn=learn,
    derive=derive,
    screen=screen,
    bound=fixed,
    describe=describe,
    c_bytes=200,
)
