"""Reads damaged copies of small files: `python -m tests.captures.fuzzing SEED ROUNDS`.

Each must give valid frames or a one-line InputError. Run it with NUMBA_BOUNDSCHECK=1 and a cache of
its own, so that a stray index in a kernel is an IndexError.
"""

import logging
import random
import sys
import tempfile
from pathlib import Path

import can

from iceman_edge.captures import ReadOptions, read_capture
from iceman_edge.captures.messages import to_messages
from iceman_edge.captures.protocol import FD_LENGTHS, MAX_EXTENDED_ID
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.captures.text.table import format_header, format_rows
from iceman_edge.errors import InputError
from iceman_edge.flows.table import is_flow_table, read_flows
from iceman_edge.frames import FD, REMOTE
from tests.captures.test_binary import BLF, pcap, pcapng, socketcan
from tests.captures.test_flows import TABLE
from tests.captures.test_formats import ASC, TRC_1, TRC_2
from tests.captures.test_loggers import CLX000, FILES
from tests.captures.test_tables import LAYOUTS
from tests.captures.traffic import rows, saved, traffic

PIECES = [*(bytes([byte]) for byte in b"\n\r\t \0\xff\"',;.#_-()[]{}RxeE019F")]
PIECES += [b"0" * 130, b"9" * 20, b"e99", b"0x", b"##", b"2024-01-01 ", b"AB " * 70, b"nan", b'""']
SCREEN = (
    " (2024-01-01 10:00:00.5)  can0  RX B E  123  [12] " + " 11" * 12 + "\n"
    " (1.0)  can0  123   [2]  remote request\n (2.0)  can0  123   {9} "
    + " 41" * 8
    + "  'AAAAAAAA'\n"
)
WINDOWS = b"start,end,id,data\n0,1.5,1A0 10,XX11\n"


def samples(folder):
    frames = traffic(8, labelled=True)
    with can.BLFWriter(folder / "sample.blf", compression_level=0) as writer:
        for message in to_messages(frames):
            writer(message)
    texts = [*LAYOUTS.values(), SCREEN, ASC, TRC_1, TRC_2, TABLE, 'id,data\n1a,"[200, 10]"\n']
    texts.append("id,data,time\n1a,0b,2024-02-29T10:00:00.5+02:00\n")
    binary = [format_header(frames) + format_rows(frames), (folder / "sample.blf").read_bytes()]
    texts += [text for text, _ in FILES.values()] + [CLX000.format("31T235959999", "59999")]
    binary += [BLF, pcap(socketcan(">")), pcapng("<")]
    return [text.encode() for text in texts] + binary + [format_frames(frames)] * 4 + [WINDOWS]


def damaged(sample, rng):
    data = bytearray(sample)
    for _ in range(rng.choice([1, 1, 2, 5])):
        # Damage at the very end is the likeliest to lead a kernel out of its text.
        at = rng.randint(max(len(data) - rng.choice([20, len(data)]), 0), len(data))
        piece = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), rng.randbytes(1)])
        data[at : at + rng.choice([0, 1, 1, 4, len(data)])] = piece
    return data


def check(frames):
    for _, _, identifier, flags, length, data in rows(frames):
        assert identifier <= MAX_EXTENDED_ID
        assert length in FD_LENGTHS
        assert length <= 8 or flags & (FD | REMOTE) == FD
        assert flags & REMOTE or len(data) == 2 * length


def fuzz(seed, rounds, folder):
    rng, originals = random.Random(seed), samples(folder)
    capture = saved(folder, LAYOUTS["road"], "capture.csv")
    read = 0
    for _ in range(rounds):
        sample = rng.choice(originals)
        path = saved(folder, damaged(sample, rng))
        try:
            if sample is WINDOWS:
                check(read_capture(capture, ReadOptions(labels=path)))
            elif is_flow_table(path):
                read_flows(path)
            else:
                check(read_capture(path, ReadOptions(skip_damaged=rng.random() < 0.5)))
            read += 1
        except InputError as error:
            assert "\n" not in str(error)  # noqa: PT017 (an error is allowed, not required)
        except Exception as error:
            error.add_note(repr(path.read_bytes()))
            raise
        path.unlink()  # Writing over a file waits for the disk.
    return read


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        print(fuzz(int(sys.argv[1]), int(sys.argv[2]), Path(scratch)))
