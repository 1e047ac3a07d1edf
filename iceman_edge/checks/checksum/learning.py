"""Finds the checksum that every payload of a message has, where the payloads prove it.

A relation that holds by chance, or only while most bytes rest, would be a false alarm on the next
drive. So each family of checksums has its own measure of evidence.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations, product
from typing import Any

import numpy as np

from iceman_edge.checks.checksum import kinds as k
from iceman_edge.checks.traffic import Draft, Traffic, firsts
from iceman_edge.jit import kernel

LEAST_FRAMES = 24
MOST_DATA_IDS = 16

_SAMPLE = 512
_TRAILERS = (0, 1, 2, 4)
# Each independent change of a payload confirms a CRC by 8 bits or more. A 4-bit counter gives four;
# but where it chooses the data ID it confirms nothing, and other bits must change.
_LEAST_CHANGES, _LEAST_CHANGES_BESIDE_COUNTER = 4, 2
# With fewer distinct payloads, a 4-bit sum could fit by chance; so could one of many partial sums.
_LEAST_PAYLOADS, _LEAST_PARTIAL_SUMS = 24, 48
_MOST_SUBSET_BYTES = 8
_SKIP_BITS = 31

_FIELDS = (
    "checksum",
    "checksum_byte",
    "checksum_shift",
    "checksum_trailer",
    "checksum_skips",
    "checksum_tail",
    "data_ids",
    "data_id_byte",
    "data_id_shift",
)
_CANDIDATE = np.dtype([(name, "i8") for name in (*_FIELDS, "width")])


def learn(tables: Draft, traffic: Traffic) -> None:
    data_ids: list[int] = []
    for message, sent in zip(tables.messages, traffic.messages, strict=True):
        if not len(found := find(sent.data)):
            untested = _has_room(sent.data) and len(_sample(sent.data)) < _LEAST_PAYLOADS
            message["checksum_untested"] = untested
            continue
        for name in _FIELDS:
            message[name] = found[name][0]
        residues = _residues(found, sent.data)[0]
        if message["data_ids"]:
            data_ids += residues[: message["data_ids"]].tolist()
        else:
            message["checksum_residue_high"], message["checksum_residue"] = divmod(
                residues[0], 1 << 16
            )
    tables.messages["first_data_id"] = firsts(tables.messages["data_ids"])
    tables.create("data_ids", len(data_ids))["residue"] = data_ids


def _has_room(payloads: np.ndarray) -> bool:
    return len(payloads) >= LEAST_FRAMES and payloads.shape[1] > 1


def find(payloads: np.ndarray) -> np.ndarray:
    """One record with the columns of the checksum, or none."""
    if _has_room(payloads) and len(sample := _sample(payloads)) > 1:
        for search in (_crc, _whole_sum, _crc_with_data_ids, _partial_sum):
            if len(found := search(payloads, sample)):
                return found[:1]
    return np.zeros(0, _CANDIDATE)


def _sample(payloads: np.ndarray) -> np.ndarray:
    """Distinct payloads from all over, in which each byte varies if it ever does."""
    # Even steps could keep pace with a counter.
    spread = (np.arange(_SAMPLE) * (5**0.5 - 1) / 2 % 1 * len(payloads)).astype(np.intp)
    changes = (payloads != payloads[0]).argmax(axis=0)
    return _distinct(payloads[np.concatenate([np.arange(LEAST_FRAMES), spread, changes])])


def _distinct(rows: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(rows)
    return rows[np.unique(rows.view(f"V{rows.shape[1]}"), return_index=True)[1]]


def _varying(columns: np.ndarray) -> np.ndarray:
    return (columns != columns[0]).any(axis=0)


@kernel
def _residues(candidates: np.ndarray, payloads: np.ndarray) -> np.ndarray:
    """Per candidate and data ID, the residue of all payloads. The first is -1 if any differs."""
    found = np.full((len(candidates), MOST_DATA_IDS), -1, np.int64)
    for at in range(len(candidates)):
        candidate = candidates[at]
        for row in range(len(payloads)):
            key = k.data_id_of(candidate, payloads[row]) if candidate.data_ids else 0
            residue = k.residue(candidate, payloads[row])
            if 0 <= found[at, key] != residue:
                found[at, 0] = -1
                break
            found[at, key] = residue
    return found


def _holding(candidates: np.ndarray, *payloads: np.ndarray) -> np.ndarray:
    for rows in payloads:
        candidates = candidates[_residues(candidates, rows)[:, 0] >= 0]
    return candidates


def _candidates(width: int, names: str, rows: Iterable[tuple[int, ...]]) -> np.ndarray:
    columns = np.array(list(rows), np.int64).reshape(-1, len(names.split()))
    candidates = np.zeros(len(columns), _CANDIDATE)
    candidates["width"] = width
    for name, column in zip(names.split(), columns.T, strict=True):
        candidates[name] = column
    return candidates


@cache
def _crcs(width: int) -> np.ndarray:
    """Over all other bytes; failing that, over those before the CRC."""
    rows = [
        (kind, byte, trailer, tail * cut)
        for cut, trailer, kind in product((0, 1), _TRAILERS, range(k.BYTE_XOR + 1, k.KINDS))
        for byte, tail in enumerate(range(width - k.SIZES[kind], -1, -1))
        if not cut or (byte and tail)
    ]
    return _candidates(width, "checksum checksum_byte checksum_trailer checksum_tail", rows)


def _changes(rows: np.ndarray, groups: np.ndarray, enough: int) -> int:
    """How many independent ways rows of one group differ in: a rank over GF(2), up to `enough`."""
    basis: list[int] = []
    first: dict[int, int] = {}
    for row, group in zip(rows, groups.tolist(), strict=True):
        value = int.from_bytes(row.tobytes(), "big")
        change = value ^ first.setdefault(group, value)
        for known in basis:
            change = min(change, change ^ known)
        basis += [change] * (change > 0)
        if len(basis) == enough:
            break
    return len(basis)


def _proved(crcs: np.ndarray, payloads: np.ndarray, sample: np.ndarray, least: int) -> np.ndarray:
    """The first CRC that holds, of those that the payloads put to the test."""
    for crc in _holding(crcs[_varying(sample)[crcs["checksum_byte"]]], sample)[:, None]:
        (one,) = crc
        keys = sample[:, one["data_id_byte"]] >> one["data_id_shift"] & max(one["data_ids"] - 1, 0)
        covered = sample[:, : one["width"] - one["checksum_tail"]]
        if _changes(covered, keys, least) == least and len(_holding(crc, payloads)):
            return crc
    return crcs[:0]


def _crc(payloads: np.ndarray, sample: np.ndarray) -> np.ndarray:
    return _proved(_crcs(sample.shape[1]), payloads, sample, _LEAST_CHANGES)


def _counters(payloads: np.ndarray, sample: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Nibbles that count: the data IDs that each could choose from, its byte and its shift."""
    start = payloads[:_SAMPLE]
    for shift in (0, 4):
        counting = (np.diff(start >> shift & 15, axis=0) == 1).mean(axis=0) > 0.5
        for byte in np.flatnonzero(counting).tolist():
            yield 2, byte, shift  # AUTOSAR's first profile can alternate the halves of its ID.
            if len(np.unique(sample[:, byte] >> shift & 15)) == MOST_DATA_IDS:
                yield MOST_DATA_IDS, byte, shift


def _crc_with_data_ids(payloads: np.ndarray, sample: np.ndarray) -> np.ndarray:
    crcs = _crcs(sample.shape[1])
    crcs = crcs[k.SIZES[crcs["checksum"]] == 1]
    for count, byte, shift in _counters(payloads, sample):
        crcs["data_ids"], crcs["data_id_byte"], crcs["data_id_shift"] = count, byte, shift
        # A counter that only alternates the ID confirms the CRC with its other bits.
        least = _LEAST_CHANGES_BESIDE_COUNTER + (count == 2)
        if len(found := _proved(crcs[crcs["checksum_byte"] != byte], payloads, sample, least)):
            return found
    return crcs[:0]


def _nibbles(rows: np.ndarray) -> np.ndarray:
    """Column 2b is the low nibble of byte b, and the next its high one."""
    return np.stack([rows & 15, rows >> 4], axis=2).reshape(len(rows), -1)


def _is_mixed(rows: np.ndarray) -> bool:
    """Whether a sum of these bytes is more than copies, complements or counters that cancel."""
    moves = rows - rows[0]
    lowest_bits = np.where(moves, moves & -moves, 255)
    row, b = np.unravel_index(lowest_bits.argmin(), moves.shape)
    if (moves * moves[row, b] == np.outer(moves[:, b], moves[row])).all():
        return False  # Every byte is a multiple of one, modulo 256.
    nibbles = _nibbles(rows)
    nibbles = nibbles[:, _varying(nibbles)].T
    unpaired: list[np.ndarray] = []
    for nibble in nibbles:
        for at, other in enumerate(unpaired):
            if not all(np.ptp(x & 15) for x in (nibble + other, nibble - other, nibble ^ other)):
                del unpaired[at]
                break
        else:
            unpaired.append(nibble)
    return len(unpaired) >= 3


def _only_sum(sums: np.ndarray, payloads: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The sum that holds, unless others do too: they would differ once more bytes vary."""
    moving = _varying(_nibbles(sample)).reshape(-1, 2)[sums["checksum_byte"]]
    own = moving[np.arange(len(sums)), sums["checksum_shift"] // 4]
    sums = sums[np.where(np.isin(sums["checksum"], k.NIBBLE_KINDS), own, moving.all(axis=1))]
    sums = _holding(sums, sample)
    # Most sums hold whichever byte is taken for the checksum: take the last that keeps changing.
    changes = np.count_nonzero(np.diff(payloads[: 8 * _SAMPLE], axis=0), axis=0)
    restless = np.minimum(changes, 0.8 * changes.max())
    sums = sums[np.lexsort((-sums["checksum_byte"], -restless[sums["checksum_byte"]]))]
    relations: dict[Any, int] = {}
    for at, (kind, skips) in enumerate(sums[["checksum", "checksum_skips"]].tolist()):
        signed = kind in (k.SUM, k.NIBBLE_SUM)
        relations.setdefault((kind, skips, at if signed else None), at)
    sums = _holding(sums[list(relations.values())], payloads)
    if k.BYTE_XOR in sums["checksum"]:
        sums = sums[sums["checksum"] != k.NIBBLE_XOR]  # which it implies
    return sums if len(sums) == 1 else sums[:0]


@cache
def _whole_sums(width: int) -> np.ndarray:
    rows = [
        (kind, byte, shift)
        for kind, byte in product(range(k.SUM, k.BYTE_XOR + 1), range(width))
        for shift in ((0, 4) if kind in k.NIBBLE_KINDS else (0,))
    ]
    return _candidates(width, "checksum checksum_byte checksum_shift", rows)


def _whole_sum(payloads: np.ndarray, sample: np.ndarray) -> np.ndarray:
    sums = _whole_sums(sample.shape[1])
    found = _only_sum(sums, payloads, sample) if len(sample) >= _LEAST_PAYLOADS else sums[:0]
    return found if len(found) and _is_mixed(sample) else sums[:0]


@cache
def _partial_sums(width: int) -> np.ndarray:
    """Over any three or more of a few bytes; of many, over a run with the checksum at one end."""
    if width <= _MOST_SUBSET_BYTES:
        subsets = [s for size in range(3, width) for s in combinations(range(width), size)]
        parts = [(byte, sum(1 << b for b in subset)) for subset in subsets for byte in subset]
    else:
        runs = [(a, b) for a, b in combinations(range(width + 1), 2) if 3 <= b - a < width]
        parts = [(byte, (1 << b) - (1 << a)) for a, b in runs for byte in (a, b - 1)]
    signed = [(byte, bits - (bits >> 63 << 64)) for byte, bits in parts]
    rows = [(kind, b, ~bits) for kind in (k.SUM, k.NEGATED_SUM, k.BYTE_XOR) for b, bits in signed]
    return _candidates(width, "checksum checksum_byte checksum_skips", rows)


def _partial_sum(payloads: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """It is sought among the bytes that vary, since only they can show what it covers."""
    varying, none = np.flatnonzero(_varying(sample)), np.zeros(0, _CANDIDATE)
    if len(sample) < _LEAST_PARTIAL_SUMS:
        return none
    narrow = np.ascontiguousarray(sample[:, varying])
    if not len(sums := _holding(_partial_sums(len(varying)), narrow)):
        return none
    if not len(found := _only_sum(sums, np.ascontiguousarray(payloads[:, varying]), narrow)):
        return none
    inside = found["checksum_skips"] >> np.arange(len(varying)) & 1 == 0
    own, width = varying[found["checksum_byte"][0]], sample.shape[1]
    # A byte at rest is taken to be like the varying ones on both sides of it. Between one that is
    # covered and one that is not, only the checksum itself shows where its bytes end.
    before = (np.searchsorted(varying, np.arange(width), "right") - 1).clip(0)
    after = np.searchsorted(varying, np.arange(width)).clip(max=len(varying) - 1)
    ends = own in varying[inside][[0, -1]]
    beside = ((varying[before] == own) | (varying[after] == own)) & ends
    covered = inside[before] & inside[after]
    skipped = np.flatnonzero(~covered[: np.flatnonzero(covered)[-1]])
    if (
        ((inside[before] != inside[after]) & ~beside).any()
        or (skipped >= _SKIP_BITS).any()
        or len(np.unique(sample[:, own])) < _LEAST_PARTIAL_SUMS
        or not _is_mixed(narrow[:, inside])
    ):
        return none
    found["width"], found["checksum_byte"] = width, own
    found["checksum_skips"], found["checksum_tail"] = (1 << skipped).sum(), covered[::-1].argmax()
    return found
