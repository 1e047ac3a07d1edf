"""Random traffic, and ways to compare it."""

import numpy as np

from iceman_edge.captures import ReadOptions, read_capture
from iceman_edge.captures.protocol import FD_LENGTHS
from iceman_edge.frames import BITRATE_SWITCH, ERROR, ERROR_PASSIVE, EXTENDED, FD, REMOTE, Frames

FD_KINDS = (FD, FD | BITRATE_SWITCH, FD | ERROR_PASSIVE | EXTENDED)
EVERY_KIND = (0, EXTENDED, REMOTE, REMOTE | EXTENDED, ERROR, *FD_KINDS)


def traffic(count=300, kinds=EVERY_KIND, seed=0, channels=("can0", "can1"), labelled=False):
    rng = np.random.default_rng(seed)
    flags = rng.choice(kinds, count).astype(np.uint8)
    length = np.where(flags & FD, rng.choice(FD_LENGTHS, count), rng.integers(0, 9, count))
    length[flags == ERROR] = 8
    ids = np.where(flags & EXTENDED, 2 ** rng.integers(1, 30, count), 0x800)
    data = rng.integers(0, 256, (count, 64 if length.max() > 8 else 8), np.uint8)
    data[np.arange(data.shape[1]) >= np.where(flags & REMOTE, 0, length)[:, None]] = 0
    return Frames(
        time=1_700_000_000_000_000 + np.cumsum(rng.integers(1, 3000, count)),
        id=rng.integers(0, ids).astype(np.uint32),
        flags=flags,
        length=length.astype(np.uint8),
        channel=rng.integers(0, len(channels), count).astype(np.uint8),
        data=data,
        attack=rng.random(count) < 0.3 if labelled else None,
        channels=channels,
    )


def rows(frames):
    """(time, channel, ID, flags, length, data in hex) of each frame."""
    listed = []
    for at in range(len(frames)):
        flags, length = int(frames.flags[at]), int(frames.length[at])
        size = 0 if flags & REMOTE else length
        assert not frames.data[at, size:].any()
        channel, data = frames.channels[frames.channel[at]], frames.data[at, :size].tobytes().hex()
        listed.append((int(frames.time[at]), channel, int(frames.id[at]), flags, length, data))
    return listed


def saved(folder, text, name="capture.txt"):
    path = folder / name
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def read_text(folder, text, **options):
    return read_capture(saved(folder, text), ReadOptions(**options))
