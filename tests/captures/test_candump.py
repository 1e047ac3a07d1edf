import gzip
import io
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

import can
import numpy as np
import pytest

from iceman_edge.captures import read_batches, read_capture, source
from iceman_edge.captures.messages import from_messages
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.errors import InputError
from iceman_edge.frames import BITRATE_SWITCH, ERROR, ERROR_PASSIVE, EXTENDED, FD, REMOTE, Frames
from tests.captures.traffic import FD_KINDS, read_text, rows, saved, traffic

GOOD = "(1.0) can0 123#11\n"


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        ("123#1122", (0x123, 0, 2, "1122")),
        ("123#", (0x123, 0, 0, "")),
        ("123#11.22.aa", (0x123, 0, 3, "1122aa")),
        ("00000001#11", (1, EXTENDED, 1, "11")),
        ("FFF#11", (0xFFF, EXTENDED, 1, "11")),
        ("20000040#0000000000000000", (0x40, ERROR, 8, "00" * 8)),
        ("123#R", (0x123, REMOTE, 0, "")),
        ("123#R5", (0x123, REMOTE, 5, "")),
        ("123#R8_E", (0x123, REMOTE, 8, "")),
        ("123#1122334455667788_E", (0x123, 0, 8, "1122334455667788")),
        ("123##1" + "ab" * 64, (0x123, FD | BITRATE_SWITCH, 64, "ab" * 64)),
        ("123##611", (0x123, FD | ERROR_PASSIVE, 1, "11")),
        ("123#11 T", (0x123, 0, 1, "11")),
        ("123#R R", (0x123, REMOTE, 0, "")),
        (" 123   [2]  11 22", (0x123, 0, 2, "1122")),
        (" 123   [2]  41 20   'A '", (0x123, 0, 2, "4120")),
        (" 123   [3]  remote request", (0x123, REMOTE, 3, "")),
        (" 123   {E}  11 22 33 44 55 66 77 88", (0x123, 0, 8, "1122334455667788")),
        (" 20000004   [8]  00 08 00 00 00 00 00 00   ERRORFRAME", (4, ERROR, 8, "0008" + "00" * 6)),
        (" 123  [32] " + " 5A" * 32, (0x123, FD, 32, "5a" * 32)),
        (" TX B -  B23  [01]  11", (0xB23, FD | BITRATE_SWITCH | EXTENDED, 1, "11")),
        (" RX - -  123   [0] ", (0x123, 0, 0, "")),
    ],
)
def test_every_form_of_line(tmp_path, line, frame):
    frames = read_text(tmp_path, f"(1.5) vcan3 {line}\n")
    assert rows(frames) == [(1_500_000, "vcan3", *frame)]
    assert frames.attack is None


@pytest.mark.parametrize(
    "line",
    [
        "(1.0) can0 123#112",
        "(1.0) can0 123#11g2",
        "(1.0) can0 123#112233445566778899",
        "(1.0) can0 123##1" + "00" * 9,
        "(1.0) can0 123##1" + "00" * 65,
        "(1.0) can0 123#R9",
        "(1.0) can0 40000000#00",
        "(1.0) can0 123456789#00",
        "(1.0) can0 #00",
        "(1.0) can0 123",
        "(1.0) can0",
        "(1.0",
        "(x) can0 123#00",
        "(1e30) can0 123#00",
        "(2024-02-30 00:00:00.0) can0 123#00",
        "can0 123#00",
        "(1.0) can0 123#00 1",
        "(1.0) can0 123 [2] 11",
        "(1.0) can0 123 [1] 11 22",
        "(1.0) can0 123 [2] 11 2",
        "(1.0) can0 123 [9] 11 22 33 44 55 66 77 88 99",
        "(1.0) can0 123#00(2.0) can0 123#00",
        "(1.0) can0 123#00\0\0\0",
    ],
)
def test_damage_is_named_after_the_frames_before_it(tmp_path, line):
    batches = read_batches(saved(tmp_path, f"{GOOD * 2}\n{line}\n{GOOD}"))
    assert len(next(batches)) == 2
    with pytest.raises(InputError, match=r"capture.txt, line 4: .*read before it: 2\)"):
        next(batches)


def test_python_can_reads_what_we_write_and_we_read_what_it_writes(tmp_path):
    frames = traffic(kinds=(0, EXTENDED, *FD_KINDS))
    messages = list(can.CanutilsLogReader(io.StringIO(format_frames(frames).decode())))
    assert rows(from_messages(messages)) == rows(frames)
    with can.CanutilsLogWriter(tmp_path / "theirs.log") as writer:
        for message in messages:
            writer(message)
    assert rows(read_capture(tmp_path / "theirs.log")) == rows(frames)


def test_times_are_exact(tmp_path):
    rng = np.random.default_rng(0)
    texts = ["9e-06", "1.5E+3", "0.7200019999999999", "-0.000001", "1700000000.1234565", "7", ".5"]
    for _ in range(2000):
        whole, fraction = ("".join(rng.choice([*"0123456789"], rng.integers(1, 11))) for _ in "ab")
        texts.append(f"{whole}.{fraction}")
    frames = read_text(tmp_path, GOOD + "".join(f"({text}) can0 1#\n" for text in texts))
    exact = [int((Decimal(text) * 10**6).to_integral_value(ROUND_HALF_UP)) for text in texts]
    assert frames.time[1:].tolist() == exact
    assert rows(read_text(tmp_path, format_frames(frames))) == rows(frames)


def test_dates_are_utc(tmp_path):
    times = np.random.default_rng(0).integers(0, 5 * 10**15, 2000).tolist()
    dates = (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time) for time in times)
    text = "".join(f" ({date:%Y-%m-%d %H:%M:%S.%f})  can0  123   [0]\n" for date in dates)
    assert read_text(tmp_path, text).time.tolist() == times


def test_a_screen_without_times_and_with_error_details(tmp_path):
    frames = read_text(
        tmp_path,
        "  can0  20000004   [8]  00 08 00 00 00 00 00 00   ERRORFRAME\n"
        "\tcontroller-problem{tx-error-warning}\n\terror-counter-tx-rx{{96}{0}}\n"
        "  can0  123   [1]  11\n",
    )
    assert (frames.timed, frames.flags.tolist()) == (False, [ERROR, 0])


def test_gaps_are_not_taken_for_a_clock(tmp_path):
    gaps = np.random.default_rng(0).integers(1, 999, 100)
    text = "".join(f" (000.{gap:06})  can0  123   [0]\n" for gap in gaps)
    with pytest.raises(InputError, match="--time-deltas"):
        read_text(tmp_path, text)
    assert (read_text(tmp_path, text, time_deltas=True).time == gaps.cumsum()).all()


def test_labels_after_the_frame(tmp_path):
    text = "(1.0) can0 1#00 False\tFalse\n(2.0) can0 1#00   1\tFalse\n(3.0) can0 1#00 T 0\n"
    assert read_text(tmp_path, text).attack.tolist() == [False, True, False]
    with pytest.raises(InputError, match="line 4: the label is missing"):
        read_text(tmp_path, text + GOOD)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("block", [97, 1000])
def test_blocks_may_end_anywhere(tmp_path, monkeypatch, newline, block):
    monkeypatch.setattr(source, "BLOCK_BYTES", block)
    frames = traffic()
    text = (format_frames(frames) + b"damage\n").replace(b"\n", newline)
    batches = []
    with pytest.raises(InputError, match="line 301"):
        batches.extend(read_batches(saved(tmp_path, text)))
    assert len(batches) > 10
    assert all(batches[-1].channels[: len(one.channels)] == one.channels for one in batches)
    assert rows(Frames.concatenate(batches)) == rows(frames)


def test_gzip_whole_and_cut_short(tmp_path):
    frames = traffic(3000)
    packed = gzip.compress(format_frames(frames))
    assert rows(read_capture(saved(tmp_path, packed, "drive.1.log.gz"))) == rows(frames)
    with pytest.raises(InputError, match=r"line 1\d\d\d: the gzip data .* before it: 1,"):
        read_text(tmp_path, packed[: len(packed) // 2])


def test_a_last_line_without_its_end(tmp_path, caplog):
    assert len(read_text(tmp_path, GOOD + "(2.0) can0 124#11")) == 2
    assert "the last line has no end" in caplog.text
    assert len(read_text(tmp_path, GOOD + "(2.0) can0 123#")) == 1
    assert "cut short was passed over" in caplog.text


def test_lost_frames_are_reported(tmp_path, caplog):
    assert len(read_text(tmp_path, f"{GOOD}DROPCOUNT: dropped 3 CAN frames\n{GOOD}")) == 2
    assert "lost frames" in caplog.text


def test_lines_on_standard_input_come_as_they_arrive(monkeypatch):
    ours, theirs = os.pipe()
    with os.fdopen(ours) as stdin, os.fdopen(theirs, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        batches = read_batches("-")
        writer.write(b"(1.0) can0 123#11\n(2.0) can")
        assert next(batches).id.tolist() == [0x123]
        writer.write(b"1 456#22\n")
        assert rows(next(batches)) == [(2_000_000, "can1", 0x456, 0, 1, "22")]
        writer.close()
        assert list(batches) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "no frames"),
        (b"# nothing yet\n", "no known format"),
        (GOOD.encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04rest", "zip archive"),
        (b"\x7fELF\0\0\0", "not UTF-8 text"),
        (GOOD + "x" * 70_000 + "\n" + GOOD, "line 2: the line is longer than 65,536"),
        (f"(1.0) {'c' * 200} 1#\n", "longer than 125 bytes"),
        ("".join(f"(1.0) can{n} 1#\n" for n in range(300)), "line 257: .* more than 256 channels"),
    ],
    ids=lambda value: value[:20],
)
def test_limits_and_other_files(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)


def test_a_gzip_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "FREE_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="unpacks to more than 200 times"):
        read_text(tmp_path, gzip.compress(GOOD.encode() * 1_000_000))


def test_a_log_loads_no_other_reader(tmp_path):
    code = (
        "import sys; from iceman_edge.captures import read_capture; read_capture(sys.argv[1]);"
        "assert not {'can', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, saved(tmp_path, GOOD)], check=True)


SCREEN = " (1.0)  can0  123   [2]  11 22\n"
PUTTY = "=~=~=~=~=~=~= PuTTY log 2025.01.02 03:04:05 =~=~=~=~=~=~=\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{PUTTY}1 22\n{SCREEN * 2}",
        f"{PUTTY} can0  123   [2]  11 22\n{SCREEN * 2}",
        f"{SCREEN} (1.0)  can0  12{PUTTY}n0  123   [2]  11 22\n{SCREEN}",
        f"{SCREEN} (1.0)  can0  12\n{PUTTY}{SCREEN}",
        f"Last login: today\npi@car:~ $ candump -ta can0\n{SCREEN * 2}^C\npi@car:~ $ ls\na b\n",
        f"{SCREEN * 2}^Z\n[1]+  Stopped   candump can0\n",
        f"{SCREEN}^C{SCREEN}",
        f"{SCREEN}{SCREEN.rstrip()}\x1a",
        f"{SCREEN * 2} (1.0)  can1  123   [2]  1",
        f"{SCREEN * 2}\0\0\0\0",
        SCREEN.replace("can0", "\x1b[1m\x1b[34mcan0\x1b[0m") * 2,
        "n0  123   [2]  11 22\n" + "  can0  123   [2]  11 22\n" * 2,
    ],
)
def test_what_a_terminal_saves_with_the_frames(tmp_path, caplog, text):
    frames = read_text(tmp_path, text)
    assert [row[1:] for row in rows(frames)] == [("can0", 0x123, 0, 2, "1122")] * 2
    assert frames.channels == ("can0",)
    assert "passed over" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        f"{PUTTY}{SCREEN}1 22\n{SCREEN}",
        f"{SCREEN}pi@car:~ $ candump can0\n" + "  can0  123   [2]  11 22\n" * 2,
        f" (1.0)  can0  123   [2]  11\n{SCREEN}",
    ],
)
def test_a_banner_does_not_excuse_damage(tmp_path, text):
    with pytest.raises(InputError, match=r"line \d: "):
        read_text(tmp_path, text)


def test_a_hash_among_the_letters_is_no_label(tmp_path):
    frames = read_text(tmp_path, " (1.0)  can0  123   [4]  61 23 20 31   'a# 1'\n")
    assert (len(frames), frames.attack) == (1, None)


@pytest.mark.parametrize("block", [1000, 1 << 20])
def test_skipping_damage_keeps_every_other_frame(tmp_path, monkeypatch, caplog, block):
    monkeypatch.setattr(source, "BLOCK_BYTES", block)
    frames = traffic()
    lines = format_frames(frames).splitlines(keepends=True)
    damage = [b"(1.0) junk 123#11 22\n", b"\0" * 200_000 + b"\n", b"(1.0) can0 123##1" + b"1" * 99]
    for at, line in zip((250, 100, 7), damage, strict=True):
        lines.insert(at, line.rstrip(b"\n") + b"\n")
    read = read_text(tmp_path, b"".join(lines), skip_damaged=True)
    assert (rows(read), set(read.channels)) == (rows(frames), {"can0", "can1"})
    assert "3 damaged records were skipped, starting at line 8" in caplog.text


@pytest.mark.parametrize("gaps", [[0] * 11 + [8000], [10_040, 9_970, 10_010], [2_000_000, 300]])
def test_gaps_of_every_pattern_are_noticed(tmp_path, gaps):
    with pytest.raises(InputError, match="--time-deltas"):
        read_text(tmp_path, "".join(f"({gap / 1e6:.6f}) can0 1#\n" for gap in gaps * 40))


def test_clocks_that_interleave_are_not_gaps(tmp_path):
    text = "".join(f"({step / 1000 + step % 2 / 20:.6f}) can0 1#\n" for step in range(400))
    assert len(read_text(tmp_path, text)) == 400
