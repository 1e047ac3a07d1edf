"""The checksums that vehicles commonly put in a payload.

Each kind folds a payload into a residue that is the same for every valid frame. The residue absorbs
initial values, final XORs and ID terms, which are constant for one message. Of an ID that is fed to
a CRC after the payload, only the number of bytes remains: the trailer.
"""

from typing import NamedTuple

import numpy as np

from iceman_edge.checks.check import Payload
from iceman_edge.jit import inline, wide


class Crc(NamedTuple):
    size: int  # in bytes
    polynomial: int
    reflected: bool = False
    swapped: bool = False  # sent in the other byte order than the register shifts out


# Detector files hold these numbers, so a new kind goes at the end. FIRST_CRC + i is the ith CRC.
NONE, SUM, NEGATED_SUM, NIBBLE_SUM, NEGATED_NIBBLE_SUM, NIBBLE_XOR, FIRST_CRC = range(7)
CRCS = (
    Crc(1, 0x01),  # plain XOR
    Crc(1, 0x1D),  # SAE J1850; AUTOSAR profiles 1 and 11
    Crc(1, 0x2F),  # Volkswagen; AUTOSAR profiles 2 and 22
    Crc(1, 0x07),  # SMBus
    Crc(1, 0x85),  # Nissan
    Crc(2, 0x1021),  # CCITT, high byte first; AUTOSAR profile 6
    Crc(2, 0x1021, swapped=True),  # Hyundai's CAN FD; AUTOSAR profile 5
    Crc(2, 0x8005, reflected=True),  # ARC and Modbus
    Crc(4, 0xF4ACFB13, reflected=True, swapped=True),  # AUTOSAR profile 4
)
BYTE_XOR = FIRST_CRC
KINDS = FIRST_CRC + len(CRCS)
NIBBLE_KINDS = (NIBBLE_SUM, NEGATED_NIBBLE_SUM, NIBBLE_XOR)


def _crc_table(crc: Crc) -> np.ndarray:
    """The byte that leaves the register next is kept lowest, so that one loop serves every CRC."""
    table, bits = np.arange(256, dtype=np.int64), 8 * crc.size
    if crc.reflected:
        mirrored = int(f"{crc.polynomial:0{bits}b}"[::-1], 2)
        for _ in range(8):
            table = table >> 1 ^ (table & 1) * mirrored
        return table
    table <<= bits - 8
    for _ in range(8):
        table = table << 1 ^ (table >> bits - 1) * (1 << bits | crc.polynomial)
    return table.astype(f"u{crc.size}").byteswap()


CRC_TABLES = np.array([_crc_table(crc) for crc in CRCS], np.uint32)
SIZES = np.array([1] * FIRST_CRC + [crc.size for crc in CRCS])
# XORed with a byte's offset in the checksum, this gives its place in the residue.
LANE_FLIPS = np.array([0] * FIRST_CRC + [(crc.size - 1) * crc.swapped for crc in CRCS])


@inline
def covers(message: np.record, b: int) -> bool:
    """Whether the checksum is in a byte, or protects it."""
    return b < message.width - message.checksum_tail and not wide(message.checksum_skips) >> b & 1


@inline
def lane_of(message: np.record, b: int) -> int:
    """The residue's lowest bit for a byte of the checksum itself; -1 for any other byte."""
    offset = b - message.checksum_byte
    own = 0 <= offset < SIZES[message.checksum]
    return 8 * (offset ^ LANE_FLIPS[message.checksum]) if own else -1


@inline
def residue(message: np.record, payload: Payload) -> int:
    kind, total, sent = message.checksum, 0, 0
    if kind >= FIRST_CRC:
        for b in range(message.width):
            lane = lane_of(message, b)
            if lane >= 0:
                sent |= wide(payload[b]) << lane
            elif covers(message, b):
                total = total >> 8 ^ wide(CRC_TABLES[kind - FIRST_CRC, (total ^ payload[b]) & 0xFF])
        for _ in range(message.checksum_trailer):
            total = total >> 8 ^ wide(CRC_TABLES[kind - FIRST_CRC, total & 0xFF])
        return total ^ sent
    sent = wide(payload[message.checksum_byte])
    for b in range(message.width):
        # A byte's high nibble does not disturb the low four bits of the total.
        value = wide(payload[b]) * covers(message, b)
        if kind == NIBBLE_XOR:
            total ^= value ^ value >> 4
        else:
            total += value if kind <= NEGATED_SUM else value + (value >> 4)
    if kind <= NEGATED_SUM:
        return (total - 2 * sent if kind == SUM else total) & 0xFF
    return (total - 2 * (sent >> message.checksum_shift) if kind == NIBBLE_SUM else total) & 15


@inline
def data_id_of(message: np.record, payload: Payload) -> int:
    """Which of its data IDs a frame uses. Low bits of a counter choose it."""
    return wide(payload[message.data_id_byte]) >> message.data_id_shift & message.data_ids - 1
