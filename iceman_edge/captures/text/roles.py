"""What a column of a table can hold, and the headers that say so."""

import re

from iceman_edge import frames
from iceman_edge.captures.sheet import plain_name

SKIP, TIME, ID, LENGTH, PAYLOAD, CHANNEL, LABEL = range(7)
EXTENDED, REMOTE, ERROR, FD, BITRATE_SWITCH, ERROR_PASSIVE, TYPE = range(7, 14)
# Once a table is planned, the column of byte N has the role BYTE + N.
BYTE = 14

# Beside the flags of a frame: an error whose ID and data are not SocketCAN's class and details.
BARE_ERROR = 0x80

# The columns that hold a yes or no, and the flag that a yes sets.
FLAGS = {
    EXTENDED: frames.EXTENDED,
    REMOTE: frames.REMOTE,
    ERROR: frames.ERROR,
    FD: frames.FD,
    BITRATE_SWITCH: frames.BITRATE_SWITCH,
    ERROR_PASSIVE: frames.ERROR_PASSIVE,
}

UNIT_NAMES = {
    "s": "s|secs?|seconds|epoch",
    "ms": "ms|msec|millis|milliseconds",
    "us": "us|μs|usec|micros|microseconds",
    "ns": "ns|nsec|nanos|nanoseconds",
}
TIME_NAME = "(?:(?:abs)?time(?:stamp|offset)?|ts|t|datetime)"

# Patterns for plain names. Where several columns fit a role, the earlier pattern wins.
HEADERS = {
    TIME: (f"{TIME_NAME}(?:{'|'.join(UNIT_NAMES.values())})?",),
    ID: (
        "(?:can|arbitration|arb)(?:id|identifier)(?:hex|dec)?",
        "(?:frame|message|msg)?(?:id|identifier)(?:hex|dec)?|aid",
    ),
    LENGTH: ("(?:data)?(?:len|length)", "dlc"),
    BYTE: (r"(?:data|byte|databyte|payload|d|b|db)\d\d?",),
    PAYLOAD: ("(?:data|payload)(?:field|bytes)?(?:hex|dec)?", "(?:data|payload)bin"),
    CHANNEL: ("(?:bus)?channel|bus|interface",),
    LABEL: ("label|(?:is)?(?:attack|anomaly|malicious|injected)", "class|flag|target"),
    EXTENDED: ("(?:is)?extended(?:id)?|ide|xtd",),
    REMOTE: ("(?:is)?remote(?:frame)?|rtr",),
    ERROR: ("(?:is)?error(?:frame)?",),
    FD: ("(?:is)?fd|edl|fdf",),
    BITRATE_SWITCH: ("bitrateswitch|brs",),
    ERROR_PASSIVE: ("errorpassive|errorstateindicator|esi",),
}


def roles_by_name(names: list[str]) -> list[int]:
    """The role of each column that has a usual name. Only bytes take more than one column."""
    roles, plain = [SKIP] * len(names), [plain_name(name) for name in names]
    for role, patterns in HEADERS.items():
        found = [
            column
            for pattern in patterns
            for column, name in enumerate(plain)
            if re.fullmatch(pattern, name)
        ]
        if role != PAYLOAD or BYTE not in roles:
            for column in found if role == BYTE else found[:1]:
                roles[column] = role
    return roles


def names_a_can_id(names: list[str]) -> bool:
    """Whether a header could only be that of a table of frames."""
    return any(re.fullmatch(HEADERS[ID][0], plain_name(name)) for name in names)
