"""The records of a bus profile, as the kernels and the generated C read them. Times are in us."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.frames import EXTENDED, MAX_CHANNELS, Frames
from iceman_edge.jit import inline, kernel, wide

NO_MESSAGE = -1
REMOTE_FORM = 16
MAX_PERIOD = 60_000_000
NEVER = 2**31 - 1


def _record(*fields: str) -> np.dtype:
    return np.dtype([(name, "<i4") for name in fields])


MESSAGE = _record(
    "channel",
    "extended",
    "id",
    "forms",  # bit n: length code n is normal; bit REMOTE_FORM: so are remote frames
    "width",  # payload bytes that are tracked
    "cyclic",
    "period",  # of an event-driven message, the shortest usual spacing; 0 without timestamps
    "jitter",  # how far ahead of its schedule a frame is known to come
    "tolerance",  # further ahead than this, it is surplus
    "spacing",  # unless it may be sent on change, and comes after at least this pause
    "patience",  # odd frames before sending on change is no longer an excuse; 0 if it never is
    "allowance",  # crowding that is normal here
    "shift",  # timing features count in units of 1 << shift
    "burst",  # three frames within this many units are a flood
    "stale",  # after a longer pause the history is void
    "silence",  # a longer pause is an incident; 0 if the message may stop
    "hold",  # frames for which a wild value is refused before it is the new normal
    "counter_byte",
    "counter_shift",
    "counter_mask",  # after the shift; 0 without a counter
    "counter_step",
    "counter_modulus",
    "checksum",  # a kind from bus.checksums; 0 without one
    "checksum_byte",
    "checksum_shift",
    "checksum_residue",
    "mux_byte",
    "mux_mask",  # 0 without a multiplexer
    "first_page",  # this page serves every multiplexer value that has none of its own
    "pages",
)
PAGE = _record("mux_value", "first_rule", "first_limit", "limits")
RULE = _record(
    "low",
    "high",
    "constant_mask",
    "constant_bits",
    "step",  # a larger move, modulo 256, is a jump
    "leap",  # a jump to further than this outside low..high is wild; 255 if the byte has no habit
)
# A DBC signal's bounds, on its most significant byte: (data[byte] - low) & mask <= span.
LIMIT = _record("byte", "mask", "low", "span")


class Tables(NamedTuple):
    """Messages are sorted by channel, format and ID. A page has one rule for each tracked byte."""

    messages: np.ndarray
    pages: np.ndarray
    rules: np.ndarray
    limits: np.ndarray
    senders: np.ndarray  # per channel and low byte, whether a known 29-bit ID ends so


def with_senders(messages: np.ndarray, *others: np.ndarray) -> Tables:
    """Complete the tables. In J1939 and its kin, an ID's low byte is its sender's address."""
    senders = np.zeros((MAX_CHANNELS, 256), np.bool_)
    extended = messages[messages["extended"] == 1]
    senders[extended["channel"], extended["id"] & 0xFF] = True
    return Tables(messages, *others, senders)  # type: ignore[call-arg]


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


@inline
def length_code(length: int) -> int:
    """The data length code of the shortest frame that holds `length` bytes."""
    if length <= 8:
        return length
    return (length + 27) >> 2 if length <= 24 else (length + 191) >> 4
