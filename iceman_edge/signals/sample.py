"""A sample of clean traffic, as one array of the detector file. docs/formats.md has the layout."""

import zlib
from collections.abc import Iterator

import numpy as np

from iceman_edge.errors import InputError
from iceman_edge.frames import FD_BYTES
from iceman_edge.signals.grid import STEP
from iceman_edge.signals.sampling import BLOCK, MOST_BLOCKS
from iceman_edge.signals.streams import MOST_PERIOD, Track

Key = tuple[int, int, int]  # of a message: its channel, whether it is extended, and its ID
Sample = list[tuple[Key, Track]]

NONE = np.zeros(0, np.int32)

_MOST_BYTES = 256 << 20
_MOST_TICKS, _MOST_COUNT = BLOCK * (2 * MOST_BLOCKS + 1), 1 << 30
_HEAD = 8  # words


def pack(sample: Sample) -> np.ndarray:
    if not sample:
        return NONE
    packed = zlib.compress(b"".join(part for own in sample for part in _parts(*own)), 4)
    return np.frombuffer(packed + bytes(-len(packed) % 4), "<i4")


def _parts(key: Key, track: Track) -> Iterator[bytes]:
    """Column by column, and as differences, which compress well."""
    count, width = track.payloads.shape
    yield np.array([*key, track.page, track.page_mask, track.period, count, width], "<u4").tobytes()
    yield track.described.tobytes()
    words = [np.diff(track.clock // STEP, prepend=0), np.diff(track.stretch, prepend=0)]
    rows = [np.column_stack([*words, track.strides]).astype("<u4").view(np.uint8), track.hidden]
    rows.append(np.diff(track.payloads, axis=0, prepend=np.zeros((1, width), np.uint8)))
    yield np.hstack(rows).T.tobytes()


def unpack(packed: np.ndarray) -> Sample:
    """The digest of a file does not show forgery, so sizes are checked."""
    sample, reader = [], zlib.decompressobj()
    try:
        rest = np.frombuffer(reader.decompress(packed.astype("<i4").tobytes(), _MOST_BYTES), "u1")
        while len(rest):
            head = rest[: 4 * _HEAD].view("<u4").tolist()
            channel, extended, identifier, page, page_mask, period, count, width = head
            start = 4 * _HEAD + width
            described, end = rest[4 * _HEAD : start], start + count * (12 + 2 * width)
            rows, rest = rest[start:end].reshape(12 + 2 * width, count).T.copy(), rest[end:]
            ticks, stretches, strides = rows[:, :12].copy().view("<u4").astype(np.int64).T
            sound = count and period and 0 < width <= FD_BYTES and page <= page_mask <= 0xFF
            sound = sound and ticks.sum() < _MOST_TICKS and period <= MOST_PERIOD
            if not (sound and stretches.sum() + strides.sum() < _MOST_COUNT) or strides[-1:].any():
                raise ValueError("a size is out of range")
            payloads = np.cumsum(rows[:, 12 + width :], axis=0, dtype=np.uint8)
            frames = (STEP * np.cumsum(ticks), np.cumsum(stretches), strides, payloads)
            track = Track(page, page_mask, period, described, *frames, rows[:, 12 : 12 + width])
            sample.append(((channel, extended, identifier), track))
    except (zlib.error, ValueError) as error:
        raise InputError(f"the detector's sample of signals is not valid: {error}") from error
    return sample
