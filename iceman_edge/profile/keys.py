"""One number for a channel and an ID, and the way from it to a message."""

import numpy as np
from numpy.typing import NDArray

from iceman_edge.checks.check import NO_MESSAGE
from iceman_edge.frames import EXTENDED, Frames
from iceman_edge.jit import inline, kernel, wide


def key_of(channel: np.ndarray, extended: np.ndarray, identifier: np.ndarray) -> NDArray[np.int64]:
    """One sortable number for a channel, a frame format and an ID."""
    return channel.astype(np.int64) << 32 | extended.astype(np.int64) << 31 | identifier


def frame_keys(frames: Frames) -> NDArray[np.int64]:
    return key_of(frames.channel, frames.flags & EXTENDED, frames.id)


def message_keys(messages: np.ndarray) -> NDArray[np.int64]:
    return key_of(messages["channel"], messages["extended"], messages["id"])


def group_rows(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each distinct key, in their order."""
    distinct = np.unique(keys)
    # Sixteen-bit ranks get NumPy's radix sort.
    ranks = np.searchsorted(distinct, keys).astype(np.min_scalar_type(len(distinct)))
    groups = np.split(np.argsort(ranks, kind="stable"), np.cumsum(np.bincount(ranks))[:-1])
    return dict(zip(distinct.tolist(), groups, strict=True))


@inline
def _bucket(key: int, size: int) -> int:
    return (key * 0x1E3779B97F4A7C15 >> 40) & (size - 1)


def build_directory(messages: np.ndarray) -> NDArray[np.int64]:
    """An open-addressed hash table of (key, message) rows, at most an eighth full."""
    directory = np.full((8 << len(messages).bit_length(), 2), NO_MESSAGE, np.int64)
    _fill(directory, message_keys(messages))
    return directory


@kernel
def _fill(directory: np.ndarray, keys: np.ndarray) -> None:
    for message, key in enumerate(keys):
        at = _bucket(key, len(directory))
        while directory[at, 1] != NO_MESSAGE:
            at = (at + 1) & (len(directory) - 1)
        directory[at, 0], directory[at, 1] = key, message


@inline
def find_message(directory: np.ndarray, channel: int, flags: int, identifier: int) -> int:
    key = wide(channel) << 32 | wide(flags & EXTENDED) << 31 | wide(identifier)
    at = _bucket(key, len(directory))
    while directory[at, 0] != key and directory[at, 1] != NO_MESSAGE:
        at = (at + 1) & (len(directory) - 1)
    return directory[at, 1]


@kernel
def find_messages(
    directory: np.ndarray, channel: np.ndarray, flags: np.ndarray, ids: np.ndarray
) -> NDArray[np.int32]:
    found = np.empty(len(ids), np.int32)
    for i in range(len(ids)):
        found[i] = find_message(directory, channel[i], flags[i], ids[i])
    return found
