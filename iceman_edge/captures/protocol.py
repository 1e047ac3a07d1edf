"""What CAN allows of a frame."""

from iceman_edge.frames import CLASSIC_BYTES, FD_BYTES

MAX_STANDARD_ID = 0x7FF
MAX_EXTENDED_ID = 0x1FFFFFFF
# The bytes that each DLC stands for in CAN FD.
FD_LENGTHS = (*range(CLASSIC_BYTES + 1), 12, 16, 20, 24, 32, 48, FD_BYTES)
