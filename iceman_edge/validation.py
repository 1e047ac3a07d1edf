"""The check at every door of the API. Kernels test no bounds, so they rely on it."""

from dataclasses import replace

import numpy as np

from iceman_edge.errors import InputError
from iceman_edge.frames import (
    CLASSIC_BYTES,
    ERROR,
    ERROR_PASSIVE,
    EXTENDED,
    FD_BYTES,
    MAX_CHANNELS,
    REMOTE,
    Frames,
)
from iceman_edge.jit import kernel, wide

_TYPES: dict[str, np.dtype] = {
    "id": np.dtype(np.uint32),
    "time": np.dtype(np.int64),
    "flags": np.dtype(np.uint8),
    "length": np.dtype(np.uint8),
    "channel": np.dtype(np.uint8),
    "data": np.dtype(np.uint8),
    "attack": np.dtype(np.bool_),
}
_FAULTS = (
    ("time", "is out of range"),
    ("flags", "has bits that mean nothing"),
    ("id", "needs more than 11 bits without the flag EXTENDED, or more than 29"),
    ("length", "is more than data has columns"),
    ("channel", "is no index into channels"),
)
_TIME, _FLAGS, _ID, _LENGTH, _CHANNEL = range(len(_FAULTS))
_SOUND = -1
_LATEST = 1 << 62  # The difference of two times must not overflow.
# Loggers with several receive buffers step back too, but neither so often nor mostly.
_LEAST_STEPS_BACK, _MOSTLY = 64, 10


def checked(frames: Frames, in_order: bool = False) -> Frames:
    """The frames as `Frames` describes them, or `InputError`. Nothing given is changed.

    Columns of other integer types are converted, and bytes past a frame's length are cleared.
    `in_order` also refuses frames that are sorted newest first, of which none would ever be early.
    """
    frames = _with_sound_columns(frames)
    fault, row, stray_bytes, back, forward = _survey(
        *frames.headers, frames.data, len(frames.channels)
    )
    if fault != _SOUND:
        name, problem = _FAULTS[fault]
        raise InputError(f"frames.{name}[{row}] is {getattr(frames, name)[row]}, which {problem}")
    if in_order and frames.timed and back >= max(_LEAST_STEPS_BACK, _MOSTLY * forward):
        raise InputError("the frames are listed newest first; put them in the order of the bus")
    if stray_bytes:
        used = np.where(frames.flags & REMOTE, 0, frames.length)
        return replace(frames, data=frames.data * (np.arange(frames.data.shape[1]) < used[:, None]))
    return frames


def _with_sound_columns(frames: Frames) -> Frames:
    if not isinstance(frames, Frames):
        raise InputError(f"expected Frames, not {type(frames).__name__}")
    for name, kind in _TYPES.items():
        column = getattr(frames, name)
        if column is None and name == "attack":
            break
        if not (type(column) is np.ndarray and column.dtype == kind and column.flags.c_contiguous):
            column = _converted(name, column, kind)
            frames = replace(frames, **{name: column})  # type: ignore[arg-type]
        if name == "id":
            rows = (column.size,)
        shape = column.shape
        if name == "data" and shape[1:] not in ((CLASSIC_BYTES,), (FD_BYTES,)):
            raise InputError(f"frames.data has the shape {shape}, not 8 or 64 columns")
        if (shape[:1] if name == "data" else shape) != rows:
            raise InputError(f"frames.{name} has the shape {shape}, but there are {rows[0]} IDs")
    names = frames.channels
    if not (
        isinstance(names, tuple | list)
        and len(names) <= MAX_CHANNELS
        and all(isinstance(name, str) for name in names)
    ):
        raise InputError(f"frames.channels is not a tuple of at most {MAX_CHANNELS} names")
    if type(names) is not tuple or type(frames.timed) is not bool:
        return replace(frames, channels=tuple(names), timed=bool(frames.timed))
    return frames


def _converted(name: str, column: object, kind: np.dtype) -> np.ndarray:
    try:
        given = np.asarray(column)
    except ValueError as error:
        raise InputError(f"frames.{name} has rows of unequal length") from error
    if given.size and given.dtype.kind not in "biu":
        raise InputError(f"frames.{name} holds {given.dtype}, not {kind}")
    converted = given.astype(kind, order="C")
    if (converted != given).any():
        raise InputError(f"frames.{name} holds {given[converted != given][0]}, which is no {kind}")
    return converted


@kernel
def _survey(
    time: np.ndarray,
    channel: np.ndarray,
    flags: np.ndarray,
    ids: np.ndarray,
    length: np.ndarray,
    data: np.ndarray,
    channels: int,
) -> tuple[int, int, int, int, int]:
    """The first fault and its row; whether bytes follow a frame's end; steps back and forward."""
    stray = back = forward = 0
    width = data.shape[1]
    for row in range(len(ids)):
        fault = _SOUND
        if not -_LATEST < time[row] < _LATEST:
            fault = _TIME
        elif flags[row] >= 2 * ERROR_PASSIVE:
            fault = _FLAGS
        elif ids[row] >> (29 if flags[row] & (EXTENDED | ERROR) else 11):
            fault = _ID
        elif length[row] > width:
            fault = _LENGTH
        elif channel[row] >= channels:
            fault = _CHANNEL
        if fault != _SOUND:
            return fault, row, 0, 0, 0
        for byte in range(0 if flags[row] & REMOTE else wide(length[row]), width):
            stray |= data[row, np.uintp(byte)]
        if row:
            back += time[row] < time[row - 1]
            forward += time[row] > time[row - 1]
    return _SOUND, 0, stray, back, forward
