"""Between python-can's messages and frames."""

from collections.abc import Iterator, Sequence

import can
import numpy as np

from iceman_edge.captures.channels import Channels
from iceman_edge.captures.protocol import MAX_EXTENDED_ID, MAX_STANDARD_ID
from iceman_edge.errors import InputError
from iceman_edge.frames import (
    BITRATE_SWITCH,
    CLASSIC_BYTES,
    ERROR,
    ERROR_PASSIVE,
    EXTENDED,
    FD,
    FD_BYTES,
    REMOTE,
    SECOND,
    Frames,
)


def flags_of(message: can.Message) -> int:
    """The value of `Frames.flags` for one message."""
    if message.is_error_frame:
        return ERROR
    flags = EXTENDED if message.is_extended_id or message.arbitration_id > MAX_STANDARD_ID else 0
    if message.is_remote_frame:
        return flags | REMOTE
    if message.is_fd or len(message.data) > CLASSIC_BYTES:
        flags |= FD | BITRATE_SWITCH * message.bitrate_switch
        flags |= ERROR_PASSIVE * message.error_state_indicator
    return flags


def from_messages(messages: Sequence[can.Message], channels: Channels | None = None) -> Frames:
    """One batch. Pass the same `channels` each time to keep indices stable across batches."""
    channels = Channels() if channels is None else channels
    indices = {name: channels.index(name) for name in dict.fromkeys(_names(messages))}
    lengths = [min(m.dlc, CLASSIC_BYTES) if m.is_remote_frame else len(m.data) for m in messages]
    longest = max(lengths, default=0)
    if longest > FD_BYTES:
        raise InputError(f"a message has {longest} bytes; CAN FD carries at most {FD_BYTES}")
    width = FD_BYTES if longest > CLASSIC_BYTES else CLASSIC_BYTES
    data = bytearray().join([message.data.ljust(width, b"\0") for message in messages])
    # Scaling only the fraction keeps every microsecond of a time since 1970.
    fraction, whole = np.modf(np.array([message.timestamp for message in messages], np.float64))
    return Frames(
        time=whole.astype(np.int64) * SECOND + np.rint(fraction * SECOND).astype(np.int64),
        id=np.array([message.arbitration_id & MAX_EXTENDED_ID for message in messages], np.uint32),
        flags=np.array([flags_of(message) for message in messages], np.uint8),
        length=np.array(lengths, np.uint8),
        channel=np.array([indices[name] for name in _names(messages)], np.uint8),
        data=np.frombuffer(data, np.uint8).reshape(-1, width),
        channels=channels.names,
    )


def _names(messages: Sequence[can.Message]) -> list[str]:
    return ["" if message.channel is None else str(message.channel) for message in messages]


def to_messages(frames: Frames) -> Iterator[can.Message]:
    for start in range(0, len(frames), 4096):
        part = frames[start : start + 4096]
        columns = (part.time, part.id, part.flags, part.length, part.channel)
        rows = zip(*(column.tolist() for column in columns), part.data, strict=True)
        for time, identifier, flags, length, channel, data in rows:
            yield can.Message(
                timestamp=time / SECOND,
                arbitration_id=identifier,
                is_extended_id=bool(flags & EXTENDED),
                is_remote_frame=bool(flags & REMOTE),
                is_error_frame=bool(flags & ERROR),
                is_fd=bool(flags & FD),
                bitrate_switch=bool(flags & BITRATE_SWITCH),
                error_state_indicator=bool(flags & ERROR_PASSIVE),
                channel=frames.channels[channel],
                dlc=length,
                data=bytearray(data[:length].tobytes()),
            )
