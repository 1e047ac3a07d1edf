"""The values that a frame can have."""

from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES

MAX_STANDARD_ID = 0x7FF
MAX_EXTENDED_ID = 0x1FFFFFFF
# The bits of a SocketCAN ID that are flags.
EXTENDED_FLAG, REMOTE_FLAG, ERROR_FLAG = 0x80000000, 0x40000000, 0x20000000
# Beyond the year 5000, and far from overflowing as microseconds.
MAX_SECONDS = 10**11
# The bytes that each DLC stands for in CAN FD.
FD_LENGTHS = (*range(CLASSIC_BYTES + 1), 12, 16, 20, 24, 32, 48, FD_BYTES)
