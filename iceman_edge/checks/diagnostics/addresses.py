"""Which frames are diagnostics, and whose, by their IDs alone."""

from typing import Any

from iceman_edge.checks.check import Frame, Payload, State, Tables
from iceman_edge.checks.sessions import ANSWERS_ONLY, GUESSED, TRUSTED
from iceman_edge.frames import EXTENDED
from iceman_edge.jit import inner

# ISO 15765-4: one ID asks every ECU, and sixteen more are eight ECUs' pairs.
FUNCTIONAL_ID, LAST_OBD_ID = 0x7DF, 0x7EF
FIRST_MAKER_ID = 0x600
# ISO 15765-2: a 29-bit ID is a priority, one of these formats, the target and the source.
PHYSICAL_FORMAT, FUNCTIONAL_FORMAT = 0xDA, 0xDB
MIXED_FUNCTIONAL_FORMAT, MIXED_PHYSICAL_FORMAT = 0xCD, 0xCE
# With extended addressing, the first byte is the target. BMW's tester always has it, and Toyota's
# gateway for targets that cannot be mistaken for a frame's type.
TESTER_ADDRESS, ADDRESSING_ID = 0xF1, 0x6F1
GATEWAY_REQUEST_ID, GATEWAY_ANSWER_ID = 0x750, 0x758
FIRST_UNUSED_TYPE = 0x40


# These three serve arrays too.
@inner
def is_mixed(identifier: int, extended: bool) -> bool:
    form = identifier >> 16 & 0x3FF
    return extended & ((form == MIXED_FUNCTIONAL_FORMAT) | (form == MIXED_PHYSICAL_FORMAT))


@inner
def is_normal(identifier: int, extended: Any) -> bool:
    form = identifier >> 16 & 0x3FF
    obd = (identifier >= FUNCTIONAL_ID) & (identifier <= LAST_OBD_ID)
    return extended & ((form == PHYSICAL_FORMAT) | (form == FUNCTIONAL_FORMAT)) | ~extended & obd


@inner
def is_addressed(identifier: int, first_byte: int) -> bool:
    """Of an 11-bit ID that training never saw."""
    gateway = (identifier == GATEWAY_REQUEST_ID) | (identifier == GATEWAY_ANSWER_ID)
    answer = (identifier >> 8 == ADDRESSING_ID >> 8) & (first_byte == TESTER_ADDRESS)
    return (identifier == ADDRESSING_ID) | answer | gateway & (first_byte >= FIRST_UNUSED_TYPE)


@inner
def screen(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if frame.tracked:
        message = tables.messages[frame.message]
        frame.role, frame.addressed = message.role, message.addressed
        frame.tracked = not message.role
    elif tables.channels[frame.channel].sweeps:
        identifier, extended = frame.id, frame.flags & EXTENDED != 0
        frame.addressed = is_mixed(identifier, extended)
        frame.standard = frame.addressed or is_normal(identifier, extended)
        if extended and frame.standard:
            source = tables.senders[frame.channel << 8 | identifier & 0xFF]
            target = tables.senders[frame.channel << 8 | identifier >> 8 & 0xFF]
            frame.role = TRUSTED if source.tests else ANSWERS_ONLY if target.tests else GUESSED
        elif frame.standard:
            frame.role = ANSWERS_ONLY if tables.channels[frame.channel].asks_all else GUESSED
        elif not extended and identifier >= FIRST_MAKER_ID:
            frame.role, frame.addressed = GUESSED, is_addressed(identifier, payload[0])
        if frame.role > GUESSED:
            frame.unknown_id = frame.crowding = 0
