"""The column batch in which frames travel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

# Bits of `Frames.flags`.
EXTENDED = 1
REMOTE = 2
ERROR = 4
FD = 8
BITRATE_SWITCH = 16
ERROR_PASSIVE = 32

CLASSIC_BYTES = 8
FD_BYTES = 64
MAX_CHANNELS = 256
SECOND = 1_000_000
UNTIMED_SPACING = 500  # microseconds that a frame counts for, where there is no clock


@dataclass(frozen=True, slots=True, eq=False)
class Frames:
    """Frames in the order that they were seen, one C-contiguous array per field.

    `time` is in microseconds, and all zero unless `timed`. `data` is 8 or 64 bytes wide and zero
    past `length`; a remote frame has the length that it requests and no data. The `id` of an error
    frame is its SocketCAN error class. `channel` indexes `channels`. `attack` holds the labels, or
    is None where the source has none.
    """

    time: NDArray[np.int64]
    id: NDArray[np.uint32]
    flags: NDArray[np.uint8]
    length: NDArray[np.uint8]
    channel: NDArray[np.uint8]
    data: NDArray[np.uint8]
    attack: NDArray[np.bool_] | None = None
    channels: tuple[str, ...] = ("can0",)
    timed: bool = True

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.integer]) -> "Frames":
        """The frames that a slice, a mask or an array of indices selects."""
        columns = {name: _selected(column, rows) for name, column in self._columns()}
        return replace(self, **columns)  # type: ignore[arg-type]

    @property
    def headers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Time, channel, flags, ID and length, as the kernels take them."""
        return self.time, self.channel, self.flags, self.id, self.length

    def _columns(self) -> list[tuple[str, np.ndarray]]:
        names = ("time", "id", "flags", "length", "channel", "data", "attack")
        return [(name, column) for name in names if (column := getattr(self, name)) is not None]

    @classmethod
    def zeros(cls, count: int, width: int = CLASSIC_BYTES) -> "Frames":
        """Empty frames of ID 0, for the caller to fill in."""
        flags, length, channel = np.zeros((3, count), np.uint8)
        time, ids = np.zeros(count, np.int64), np.zeros(count, np.uint32)
        return cls(time, ids, flags, length, channel, np.zeros((count, width), np.uint8))

    @classmethod
    def one(
        cls, channel: str, time: int, identifier: int, flags: int, length: int, data: bytearray
    ) -> "Frames":
        """A batch of one frame, in as few calls of NumPy as may be: an alert waits for it."""
        width = FD_BYTES if length > CLASSIC_BYTES else CLASSIC_BYTES
        small = np.ndarray((3, 1), np.uint8, bytearray((flags, length, 0)))
        payload = np.ndarray((1, width), np.uint8, data.ljust(width, b"\0"))
        times, ids = np.array([time], np.int64), np.array([identifier], np.uint32)
        return cls(times, ids, small[0], small[1], small[2], payload, None, (channel,))

    @classmethod
    def concatenate(cls, batches: Sequence["Frames"]) -> "Frames":
        """Join batches, matching channels by name. Labels are kept if every batch has them."""
        if len(batches) <= 1:
            return batches[0] if batches else cls.zeros(0)
        channels = tuple(dict.fromkeys(name for batch in batches for name in batch.channels))
        width = max(batch.data.shape[1] for batch in batches)
        labels = [batch.attack for batch in batches if batch.attack is not None]
        return cls(
            time=np.concatenate([batch.time for batch in batches]),
            id=np.concatenate([batch.id for batch in batches]),
            flags=np.concatenate([batch.flags for batch in batches]),
            length=np.concatenate([batch.length for batch in batches]),
            channel=np.concatenate([batch.on_channels(channels).channel for batch in batches]),
            data=np.concatenate([batch.payload(width) for batch in batches]),
            attack=np.concatenate(labels) if len(labels) == len(batches) else None,
            channels=channels,
            timed=all(batch.timed for batch in batches),
        )

    def on_channels(self, channels: tuple[str, ...]) -> "Frames":
        """The same frames, with their channels numbered as in a list that has them all."""
        numbers = np.array([channels.index(name) for name in self.channels], np.uint8)
        return replace(self, channel=numbers[self.channel], channels=channels)

    def payload(self, width: int) -> NDArray[np.uint8]:
        """`data`, widened to that of CAN FD if it has fewer than `width` bytes."""
        have = self.data.shape[1]
        return np.pad(self.data, ((0, 0), (0, FD_BYTES - have))) if width > have else self.data

    def bytes_of(self, row: int) -> bytes:
        """What one frame carries. A remote frame carries nothing."""
        length = 0 if self.flags.item(row) & REMOTE else self.length.item(row)
        return self.data[row].tobytes()[:length]

    def without_errors(self) -> "Frames":
        """The data and remote frames."""
        errors = (self.flags & ERROR) != 0
        return self[~errors] if errors.any() else self


def _selected(column: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """`column[rows]`, which is slow to copy short rows."""
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "iu":
        return column.take(rows, axis=0)
    if isinstance(rows, np.ndarray) and column.ndim > 1 and rows.shape == column.shape[:1]:
        return column.compress(rows, axis=0)
    return np.ascontiguousarray(column[rows])


def format_id(identifier: int, extended: bool) -> str:
    """An ID as people write it: 0x316, or 0x0CF00400."""
    return f"0x{identifier:08X}" if extended else f"0x{identifier:03X}"
