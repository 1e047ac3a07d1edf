"""A checksum in the payload. One that is wrong always counts, whichever bits changed."""

import numpy as np

from iceman_edge.checks.check import (
    NEVER,
    Check,
    Column,
    Frame,
    Payload,
    Payloads,
    Readings,
    Run,
    State,
    States,
    Tables,
)
from iceman_edge.checks.checksum import kinds as k
from iceman_edge.checks.checksum import learning
from iceman_edge.checks.multiplexer import within_width
from iceman_edge.checks.wording import Sighting
from iceman_edge.frames import FD_BYTES
from iceman_edge.jit import inline, inner, wide


@inner
def mismatch(tables: Tables, message: np.record, payload: Payload) -> int:
    """The bits in which the residue is wrong. `kinds.lane_of` tells which byte can mend each."""
    expected = wide(message.checksum_residue_high) << 16 | message.checksum_residue
    if message.data_ids:
        expected = tables.data_ids[message.first_data_id + k.data_id_of(message, payload)].residue
    return k.residue(message, payload) ^ expected


@inline
def fails(tables: Tables, message: np.record, payload: Payload, b: int) -> bool:
    """Whether one byte of the checksum is wrong. Each can be repaired on its own."""
    return mismatch(tables, message, payload) >> k.lane_of(message, b) & 0xFF != 0


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    if tables.messages[frame.message].checksum:
        frame.wrong_checksum = mismatch(tables, tables.messages[frame.message], payload) != 0


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    """A sum moves by no more than its bytes do, and an XOR in no other bits."""
    message, (low, high) = tables.messages[frames[0].message], payloads
    if not message.checksum:
        return
    kind, wrong, span, free = message.checksum, mismatch(tables, message, low), 0, 0
    for b in range(message.width):
        if low[b] != high[b] and k.covers(message, b):
            span += wide(high[b]) - wide(low[b])
            bits, lane = wide(low[b] ^ high[b]), k.lane_of(message, b)
            for shift in (1, 2, 4):
                bits |= bits >> shift
            plain = kind == k.BYTE_XOR or (kind >= k.FIRST_CRC and lane >= 0)
            free |= bits << max(lane, 0) if plain else -1
    if kind <= k.NEGATED_SUM:
        own = wide(high[message.checksum_byte]) - wide(low[message.checksum_byte])
        least = (wrong ^ message.checksum_residue) - own * (kind == k.SUM)
        frames[0].wrong_checksum = (message.checksum_residue - least) & 0xFF > span
    else:
        frames[0].wrong_checksum = wrong & ~free != 0
    frames[1].wrong_checksum = wrong != 0 or span > 0


def bytes_of(kind: int, first: int) -> range:
    """Those that a checksum occupies."""
    return range(first, first + k.SIZES[kind] * (kind != k.NONE))


def describe(seen: Sighting) -> list[str]:
    if not seen.frame.wrong_checksum:
        return []
    first, *more = bytes_of(seen.message.checksum, seen.message.checksum_byte)
    return [
        f"has a wrong checksum in {f'bytes {first} to {more[-1]}' if more else f'byte {first}'}"
    ]


def why_off(tables: Tables) -> np.ndarray:
    messages = tables.messages
    cases = {
        "": messages["checksum"] > 0,
        "too few frames": messages["frames"] < learning.LEAST_FRAMES,
        "its payload varied too little to show one": messages["checksum_untested"] > 0,
    }
    return np.select(list(cases.values()), list(cases), "none was found")


def is_valid(tables: Tables) -> bool:
    """A checksum covers its own bytes, and the counter that chooses its data ID."""
    used = tables.messages[tables.messages["checksum"] > 0]
    keyed = used[used["data_ids"] > 0]

    def covered(messages: np.ndarray, first: np.ndarray, size: np.ndarray | int) -> bool:
        skipped = messages["checksum_skips"].astype(np.int64) >> first & (1 << size) - 1
        inside = first + size <= messages["width"] - messages["checksum_tail"]
        return bool(inside.all() and not skipped.any())

    return (
        within_width(tables, "checksum_byte")
        and covered(used, used["checksum_byte"], k.SIZES[used["checksum"]])
        and covered(keyed, keyed["data_id_byte"], 1)
        and bool((keyed["checksum"] > k.BYTE_XOR).all())
        and bool((keyed["data_id_byte"] != keyed["checksum_byte"]).all())
        and bool((k.SIZES[keyed["checksum"]] == 1).all())
        and bool(len(tables.data_ids) == 0 or tables.data_ids["residue"].any())
        and len(tables.data_ids) == keyed["data_ids"].sum()
    )


def _crc_arrays(tables: Tables) -> dict[str, np.ndarray]:
    """The tables of the CRCs in use, where each begins, and how those of several bytes lie."""
    used = np.isin(np.arange(k.FIRST_CRC, k.KINDS), tables.messages["checksum"])
    if not used.any():
        return {}
    crcs = slice(k.FIRST_CRC, k.FIRST_CRC + np.flatnonzero(used)[-1] + 1)
    starts = 256 * np.maximum(np.cumsum(used) - 1, 0)
    arrays = {"crc_tables": k.CRC_TABLES[used], "crc_starts": starts[: crcs.stop - crcs.start]}
    if k.SIZES[crcs].max() > 1:
        arrays |= {"crc_sizes": k.SIZES[crcs], "crc_lane_flips": k.LANE_FLIPS[crcs]}
    return arrays


CHECK = Check(
    "checksum",
    version=2,
    features={"wrong_checksum": "a checksum that does not match"},
    columns={
        "messages": {
            "checksum": Column(k.KINDS - 1),
            "checksum_byte": Column(),  # its first
            "checksum_shift": Column(4),
            "checksum_residue": Column(0xFFFF, hex=True),
            "checksum_residue_high": Column(0xFFFF, hex=True, rare=True),
            "checksum_trailer": Column(4, rare=True),  # bytes that a CRC takes after the payload
            "checksum_skips": Column(NEVER, hex=True, rare=True),  # a bit for each byte left out
            "checksum_tail": Column(FD_BYTES, rare=True),  # bytes left out at the end
            "checksum_untested": Column(1, in_c=False),
            "first_data_id": Column(NEVER, rare=True),
            "data_ids": Column(learning.MOST_DATA_IDS, rare=True),  # 0 where the ID is constant
            "data_id_byte": Column(FD_BYTES - 1, rare=True),
            "data_id_shift": Column(4, rare=True),
        },
        "data_ids": {"residue": Column(hex=True, rare=True)},
    },
    runs={"data_ids": Run("messages", "first_data_id", "data_ids")},
    learn=learning.learn,
    is_valid=is_valid,
    measure=measure,
    bound=bound,
    describe=describe,
    why_off=why_off,
    optional=True,
    c_bytes=600,
    c_arrays=_crc_arrays,
)
