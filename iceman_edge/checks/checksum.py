"""The checksums that vehicles commonly put in a payload.

Each kind folds a payload into a residue that is the same for every valid frame. The residue absorbs
initial values, final XORs and ID terms, which are constant for one message.
"""

import numpy as np

from iceman_edge.checks.check import (
    Check,
    Column,
    Frame,
    Payload,
    Payloads,
    Readings,
    State,
    States,
    Tables,
)
from iceman_edge.checks.multiplexer import within_width
from iceman_edge.checks.traffic import Draft, Traffic
from iceman_edge.checks.wording import Sighting
from iceman_edge.jit import inline, kernel

NONE, SUM, NEGATED_SUM, NIBBLE_SUM, NEGATED_NIBBLE_SUM, NIBBLE_XOR, FIRST_CRC = range(7)
# Plain XOR (x^8 + 1), SAE J1850, AUTOSAR's 8H2F, SMBus, and 0x85. Kind FIRST_CRC + i uses the ith.
POLYNOMIALS = (0x01, 0x1D, 0x2F, 0x07, 0x85)
KINDS = FIRST_CRC + len(POLYNOMIALS)
NIBBLE_KINDS = (NIBBLE_SUM, NEGATED_NIBBLE_SUM, NIBBLE_XOR)

# With fewer distinct payloads, a 4-bit checksum could fit by chance.
_LEAST_PAYLOADS = 24
_SAMPLE = 64
_COLUMNS = {
    "checksum": Column(KINDS - 1),
    "checksum_byte": Column(),
    "checksum_shift": Column(4),
    "checksum_residue": Column(hex=True),
}


def _crc_table(polynomial: int) -> np.ndarray:
    table = np.arange(256)
    for _ in range(8):
        table = (table << 1 ^ np.where(table & 0x80, polynomial, 0)) & 0xFF
    return table


CRC_TABLES = np.array([_crc_table(polynomial) for polynomial in POLYNOMIALS], np.uint8)


@inline
def residue(kind: int, byte: int, shift: int, payload: np.ndarray, width: int) -> int:
    total = 0
    if kind >= FIRST_CRC:
        for b in range(width):
            if b != byte:
                total = CRC_TABLES[kind - FIRST_CRC, total ^ payload[b]]
        return total ^ payload[byte]
    if kind <= NEGATED_SUM:
        for b in range(width):
            total += payload[b]
        return (total - 2 * payload[byte] if kind == SUM else total) & 0xFF
    for b in range(width):
        high, low = payload[b] >> 4, payload[b] & 15
        total = total ^ high ^ low if kind == NIBBLE_XOR else total + high + low
    return (total - 2 * (payload[byte] >> shift) if kind == NIBBLE_SUM else total) & 15


@kernel
def _common_residue(kind: int, byte: int, shift: int, payloads: np.ndarray) -> int:
    """The residue that all payloads share, or -1."""
    width = payloads.shape[1]
    first = residue(kind, byte, shift, payloads[0], width)
    for payload in payloads:
        if residue(kind, byte, shift, payload, width) != first:
            return -1
    return first


def learn(tables: Draft, traffic: Traffic) -> None:
    for at, sent in enumerate(traffic.messages):
        if len(sent.data) >= _LEAST_PAYLOADS:
            tables.messages[list(_COLUMNS)][at] = _find(sent.data)


def _find(payloads: np.ndarray) -> tuple[int, int, int, int]:
    """The kind, byte, shift and residue of a checksum that every payload has."""
    width = payloads.shape[1]
    spread = payloads[:: max(1, len(payloads) // (8 * _SAMPLE))]
    varying = (payloads != payloads[0]).any(axis=0)
    # Two bytes that mirror each other fit a sum or an XOR without being a checksum.
    if varying.sum() < 3 or len({row.tobytes() for row in spread}) < _LEAST_PAYLOADS:
        return NONE, 0, 0, 0
    for kind in sorted(range(SUM, KINDS), key=lambda kind: kind in NIBBLE_KINDS):
        for byte in reversed(range(width)):
            for shift in (0, 4) if kind in NIBBLE_KINDS else (0,):
                if varying[byte] and (found := _common_residue(kind, byte, shift, payloads)) >= 0:
                    return kind, byte, shift, found
    return NONE, 0, 0, 0


@inline
def fails(message: np.record, payload: Payload) -> bool:
    return message.checksum_residue != residue(
        message.checksum, message.checksum_byte, message.checksum_shift, payload, message.width
    )


@inline
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if tables.messages[frame.message].checksum:
        frame.wrong_checksum = fails(tables.messages[frame.message], payload)


@inline
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    message, exact = tables.messages[frames[0].message], True
    for b in range(message.width):
        exact &= payloads[0][b] == payloads[1][b]
    if message.checksum:
        frames[0].wrong_checksum = exact and fails(message, payloads[0])
        frames[1].wrong_checksum = frames[0].wrong_checksum > 0 or not exact


def describe(seen: Sighting) -> list[str]:
    if not seen.frame.wrong_checksum:
        return []
    return [f"has a wrong checksum in byte {seen.message.checksum_byte}"]


def why_off(tables: Tables) -> np.ndarray:
    cases = [tables.messages["checksum"] > 0, tables.messages["frames"] < _LEAST_PAYLOADS]
    return np.select(cases, ["", "too few frames"], "none was found")


def _crc_arrays(tables: Tables) -> dict[str, np.ndarray]:
    """The tables of the polynomials in use, and for each kind of CRC where its own begins."""
    used = np.isin(np.arange(FIRST_CRC, KINDS), tables.messages["checksum"])
    starts = 256 * np.maximum(np.cumsum(used) - 1, 0)
    return {"crc_tables": CRC_TABLES[used], "crc_starts": starts} if used.any() else {}


CHECK = Check(
    "checksum",
    version=2,
    features={"wrong_checksum": "a checksum that does not match"},
    columns={"messages": _COLUMNS},
    learn=learn,
    is_valid=lambda tables: within_width(tables, "checksum_byte"),
    measure=measure,
    bound=bound,
    describe=describe,
    why_off=why_off,
    optional=True,
    c_bytes=400,
    c_arrays=_crc_arrays,
)
