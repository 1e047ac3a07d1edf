"""Many SocketCAN frames per system call, decoded straight into columns.

Python has no `recvmmsg`, so it is called through ctypes. The layouts are those of 64-bit
little-endian Linux, and any other is refused.
"""

import ctypes
import errno
import os
import socket
import struct
import sys

import numpy as np
from numpy.typing import NDArray

from iceman_edge.captures.protocol import (
    ERROR_FLAG,
    EXTENDED_FLAG,
    MAX_EXTENDED_ID,
    MAX_STANDARD_ID,
    REMOTE_FLAG,
)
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
from iceman_edge.jit import kernel

BATCH = 512
SO_TIMESTAMP = 29
SO_RXQ_OVFL = 40
SO_MEMINFO = 55
MEMINFO = struct.Struct("32xI")  # Only the ninth counter: drops.

# struct canfd_frame. A classic frame is its first 16 bytes.
FRAME = np.dtype(
    [("id", "u4"), ("length", "u1"), ("flags", "u1"), ("reserved", "u2"), ("data", "u1", FD_BYTES)]
)
CANFD_BRS, CANFD_ESI = 1, 2
FD_SIZE = FRAME.itemsize

# struct mmsghdr, and its control messages, as 64-bit words. The kernel writes the timestamp, and
# after it the number of frames dropped so far, unless that is zero.
IOV, IOV_COUNT, CONTROL, CONTROL_SIZE, RECEIVED_SIZE = 2, 3, 4, 5, 7
HEADER_WORDS = 8
SECONDS, MICROSECONDS, DROPS = 2, 3, 6
CONTROL_WORDS = 7
LOW_HALF = 0xFFFF_FFFF


class Datagrams:
    """Reads a datagram socket that carries SocketCAN frames."""

    @staticmethod
    def prepare(receiver: socket.socket) -> None:
        """Ask for timestamps and drop counts, before the socket is bound."""
        if sys.maxsize < 1 << 32 or sys.byteorder != "little":
            raise OSError(
                "this needs a 64-bit little-endian Python; use `codegen --port socketcan` here"
            )
        receiver.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        receiver.setsockopt(socket.SOL_SOCKET, SO_RXQ_OVFL, 1)

    def __init__(self, receiver: socket.socket, channel: str) -> None:
        self._socket, self._channels = receiver, (channel,)
        self._frames = np.zeros(BATCH, FRAME)
        self._control = np.zeros((BATCH, CONTROL_WORDS), np.int64)
        self._vectors = np.column_stack([_addresses(self._frames), np.full(BATCH, FD_SIZE)])
        self._headers = np.zeros((BATCH, HEADER_WORDS), np.int64)
        self._headers[:, IOV], self._headers[:, IOV_COUNT] = _addresses(self._vectors), 1
        self._headers[:, CONTROL] = _addresses(self._control)
        self._headers[:, CONTROL_SIZE] = CONTROL_WORDS * 8
        self._address = ctypes.c_void_p(self._headers.ctypes.data)
        self._recvmmsg = ctypes.CDLL(None, use_errno=True).recvmmsg
        self._batch(0)  # Load the kernel now, not when the first frame waits.

    def read(self) -> tuple[Frames, NDArray[np.int64]] | None:
        """The frames that are waiting, each with the socket's 32-bit drop count as it arrived."""
        flags = socket.MSG_DONTWAIT.value
        count = self._recvmmsg(self._socket.fileno(), self._address, BATCH, flags, None)
        if count >= 0:
            return self._batch(count)
        code = ctypes.get_errno()
        if code not in (errno.EAGAIN, errno.EINTR):
            raise OSError(code, os.strerror(code))
        return None

    def drops(self) -> int:
        """The socket's drop count now."""
        counters = self._socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, MEMINFO.size)
        return int(MEMINFO.unpack(counters)[0])

    def _batch(self, count: int) -> tuple[Frames, NDArray[np.int64]]:
        *columns, drops = _decode(self._headers, self._control, self._frames, count)
        return Frames(*columns, channels=self._channels), drops  # type: ignore[misc,arg-type]


def _addresses(rows: np.ndarray) -> NDArray[np.int64]:
    return rows.ctypes.data + rows.strides[0] * np.arange(len(rows))


@kernel
def _decode(
    headers: NDArray[np.int64], control: NDArray[np.int64], frames: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """The columns of `Frames` and the drop counts. Leaves the headers ready for the next call."""
    width = CLASSIC_BYTES
    for row in range(count):
        if headers[row, RECEIVED_SIZE] & LOW_HALF == FD_SIZE:
            width = FD_BYTES
    time, drops = np.empty(count, np.int64), np.empty(count, np.int64)
    ids, flags = np.empty(count, np.uint32), np.empty(count, np.uint8)
    length, data = np.empty(count, np.uint8), np.zeros((count, width), np.uint8)
    for row in range(count):
        frame, bits, longest = frames[row], 0, CLASSIC_BYTES
        if frame.id & ERROR_FLAG:
            bits = ERROR
        elif frame.id & EXTENDED_FLAG:
            bits = EXTENDED
        ids[row] = frame.id & (MAX_EXTENDED_ID if bits else MAX_STANDARD_ID)
        if headers[row, RECEIVED_SIZE] & LOW_HALF == FD_SIZE:
            bits |= FD | (BITRATE_SWITCH if frame["flags"] & CANFD_BRS else 0)
            bits |= ERROR_PASSIVE if frame["flags"] & CANFD_ESI else 0
            longest = FD_BYTES
        elif frame.id & REMOTE_FLAG:
            bits |= REMOTE
        flags[row], length[row] = bits, min(frame.length, longest)
        for byte in range(0 if bits & REMOTE else length[row]):
            data[row, byte] = frame["data"][byte]
        time[row] = control[row, SECONDS] * SECOND + control[row, MICROSECONDS]
        has_drops = headers[row, CONTROL_SIZE] > DROPS * 8
        drops[row] = control[row, DROPS] & LOW_HALF if has_drops else 0
        headers[row, CONTROL_SIZE] = CONTROL_WORDS * 8
    return time, ids, flags, length, np.zeros(count, np.uint8), data, drops
