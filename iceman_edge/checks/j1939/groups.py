"""The parameter groups that J1939 itself judges: those of its parts 21, 73 and 81."""

import numpy as np

from iceman_edge.jit import inner

GLOBAL_ADDRESS, NULL_ADDRESS = 0xFF, 0xFE
FIRST_BROADCAST_FORMAT = 0xF0  # below it, an ID has a destination where others extend the PGN
PGN_MASK = 0x3FFFF
CLAIM_PGN, DM1_PGN, DM7_PGN, DM22_PGN = 0xEE00, 0xFECA, 0xE300, 0xC300

# Values of `duty`.
REQUESTS, MANAGES, CARRIES, CLAIMS, INFORMS, COMMANDS = range(1, 7)

# What a frame or a transfer of each does. Their names are the policy's.
SENT_COMMANDS = {
    DM7_PGN: ("DM7", "starts a test"),
    0xDF00: ("DM13", "stops or starts broadcasts"),
    0xD900: ("DM14", "accesses memory"),
    0xD700: ("DM16", "transfers memory"),
    0xD600: ("DM17", "loads boot data"),
    0xD400: ("DM18", "sends security data"),
    DM22_PGN: ("DM22", "clears a fault code"),
    0x9300: ("NameManagement", "changes a NAME"),
    0xFED8: ("CommandedAddress", "moves an ECU to another address"),
}
# To request one of these is to have it done.
REQUESTED_COMMANDS = {
    0xFECC: ("DM3", "clears earlier fault codes"),
    0xFED3: ("DM11", "clears active fault codes"),
    0xFCD3: ("DM55", "clears fault codes"),
}
NAMED = SENT_COMMANDS | REQUESTED_COMMANDS
SENT_PGNS, REQUESTED_PGNS = np.array(list(SENT_COMMANDS)), np.array(list(REQUESTED_COMMANDS))

# By PDU format. Acknowledgements and DM15, the answer to DM14, only inform.
DUTIES = np.zeros(FIRST_BROADCAST_FORMAT, np.uint8)
DUTIES[[pgn >> 8 for pgn in SENT_COMMANDS if pgn >> 8 < FIRST_BROADCAST_FORMAT]] = COMMANDS
DUTIES[[0xEA, 0xC9]], DUTIES[[0xE8, 0xD8]] = REQUESTS, INFORMS
DUTIES[0xEC], DUTIES[0xEB], DUTIES[CLAIM_PGN >> 8] = MANAGES, CARRIES, CLAIMS


# These two serve arrays too.
@inner
def pgn_of(identifier: int) -> int:
    addressed = identifier >> 16 & 0xFF < FIRST_BROADCAST_FORMAT
    return identifier >> 8 & (PGN_MASK - 0xFF * addressed)


@inner
def spot_of(pgn: int) -> tuple[int, int]:
    """A row of `senders` and a bit, which few PGNs of one bus share."""
    form = pgn >> 8 & 0xFF
    return pgn & 0xFF | form * (form < FIRST_BROADCAST_FORMAT), (form ^ pgn >> 13 & 8) & 15


@inner
def duty_of(pgn: int) -> int:
    """The active fault codes come in a frame or a transfer, as their number has it."""
    if pgn >> 8 < FIRST_BROADCAST_FORMAT:
        return DUTIES[pgn >> 8]
    return INFORMS if pgn == DM1_PGN else 0


@inner
def is_among(pgn: int, pgns: np.ndarray) -> bool:
    found = False
    for other in pgns:
        found |= other == pgn
    return found


def pgns_of(identifiers: np.ndarray) -> np.ndarray:
    return pgn_of.py_func(identifiers.astype(np.int64))  # type: ignore[attr-defined]


def duties_of(pgns: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(pgns, return_inverse=True)
    return np.array([duty_of.py_func(pgn) for pgn in distinct], np.uint8)[places]  # type: ignore[attr-defined]
