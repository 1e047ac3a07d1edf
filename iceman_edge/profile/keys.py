"""One number for a channel and an ID, and the way from it to a message."""

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks.check import NO_MESSAGE
from iceman_edge.frames import EXTENDED, Frames
from iceman_edge.jit import inline, kernel, wide

_SAMPLE = 1 << 16


def key_of(channel: np.ndarray, extended: np.ndarray, identifier: np.ndarray) -> NDArray[np.int64]:
    """One sortable number for a channel, a frame format and an ID."""
    keys = channel.astype(np.int64)
    for bits, part in ((1, extended), (31, identifier)):
        keys <<= bits
        keys |= part
    return keys


def frame_keys(frames: Frames) -> NDArray[np.int64]:
    return key_of(frames.channel, frames.flags & EXTENDED, frames.id)


def message_keys(messages: np.ndarray) -> NDArray[np.int64]:
    return key_of(messages["channel"], messages["extended"], messages["id"])


def group_rows(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each distinct key, in their order."""
    distinct, ranks = _ranked(np.ascontiguousarray(keys, np.int64))
    ends, rows = np.zeros(len(distinct) + 1, np.intp), np.empty(len(keys), np.intp)
    _sort(ranks, ends, rows)
    return dict(zip(distinct.tolist(), np.split(rows, ends[:-2]), strict=True))


def _ranked(keys: NDArray[np.int64]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, and each key's place among them. A sample has nearly all of them."""
    distinct, ranks = np.unique(keys[:: len(keys) // _SAMPLE + 1]), np.empty(len(keys), np.int32)
    _find_keys(_directory(distinct), keys, ranks)
    if len(rare := keys[ranks == NO_MESSAGE]):
        distinct = np.union1d(distinct, rare)
        _find_keys(_directory(distinct), keys, ranks)
    return distinct, ranks


@kernel
def _sort(ranks: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    """Fill `rows` by counting. `places`, of zeros at first, ends as where each rank's rows end."""
    for row in range(len(ranks)):
        places[ranks[row] + 1] += 1
    for rank in range(1, len(places)):
        places[rank] += places[rank - 1]
    for row in range(len(ranks)):
        rows[places[ranks[row]]] = row
        places[ranks[row]] += 1


@inline
def _bucket(key: int, size: int) -> int:
    return (key * 0x1E3779B97F4A7C15 >> 40) & (size - 1)


def build_directory(messages: np.ndarray) -> NDArray[np.int64]:
    return _directory(message_keys(messages))


def _directory(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """An open-addressed hash table of (key, its place) rows, at most an eighth full."""
    directory = np.full((8 << len(keys).bit_length(), 2), NO_MESSAGE, np.int64)
    _fill(directory, keys)
    return directory


@kernel
def _fill(directory: np.ndarray, keys: np.ndarray) -> None:
    for message, key in enumerate(keys):
        at = _bucket(key, len(directory))
        while directory[at, 1] != NO_MESSAGE:
            at = (at + 1) & (len(directory) - 1)
        directory[at, 0], directory[at, 1] = key, message


@inline
def _find(directory: np.ndarray, key: int) -> int:
    at = _bucket(key, len(directory))
    while directory[at, 0] != key and directory[at, 1] != NO_MESSAGE:
        at = (at + 1) & (len(directory) - 1)
    return directory[at, 1]


@kernel
def _find_keys(directory: np.ndarray, keys: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(keys)):
        found[i] = _find(directory, keys[i])


@inline
def find_message(directory: np.ndarray, channel: int, flags: int, identifier: int) -> int:
    return _find(directory, wide(channel) << 32 | wide(flags & EXTENDED) << 31 | wide(identifier))


@kernel
def find_messages(
    directory: np.ndarray, channel: np.ndarray, flags: np.ndarray, ids: np.ndarray
) -> NDArray[np.int32]:
    found = np.empty(len(ids), np.int32)
    for i in range(len(ids)):
        found[i] = find_message(directory, channel[i], flags[i], ids[i])
    return found
