"""The same traffic in every format, and the vendor formats' own pitfalls."""

import json
import subprocess
from dataclasses import replace

import can
import pytest

from iceman_edge.captures import read_capture, write_capture
from iceman_edge.captures.messages import from_messages, to_messages
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.errors import InputError
from iceman_edge.frames import BITRATE_SWITCH, ERROR, ERROR_PASSIVE, EXTENDED, FD, REMOTE
from iceman_edge.regions.grader import Grader
from tests.captures.traffic import EVERY_KIND, read_text, rows, saved, traffic

NO_ERRORS = tuple(kind for kind in EVERY_KIND if kind != ERROR)
KINDS = {".log": EVERY_KIND, ".csv": EVERY_KIND, ".CSV.gz": EVERY_KIND, ".trc": (0, EXTENDED)}
KINDS |= dict.fromkeys([".asc", ".blf", ".blf.gz", ".mf4"], NO_ERRORS)


def from_zero(frames):
    return replace(frames, time=frames.time - frames.time[0])


@pytest.mark.parametrize("suffix", KINDS)
def test_round_trip(tmp_path, suffix):
    frames = traffic(kinds=KINDS[suffix])
    write_capture([frames[:100], frames[100:]], tmp_path / f"drive.1{suffix}")
    back = read_capture(tmp_path / f"drive.1{suffix}")
    assert rows(from_zero(back)) == rows(from_zero(frames))
    assert back.time[0] == (0 if suffix == ".asc" else frames.time[0])


@pytest.mark.parametrize("timed", [True, False])
def test_csv_keeps_labels_and_keeps_names_as_text(tmp_path, timed):
    frames = traffic(labelled=True, channels=("=1+1", 'a,"b"', "'x", "Antrieb ü"))
    frames = replace(frames, time=frames.time * timed, timed=timed)
    write_capture(frames, tmp_path / "out.csv")
    back = read_capture(tmp_path / "out.csv")
    assert (rows(back), back.timed) == (rows(frames), timed)
    assert (back.attack == frames.attack).all()
    assert "'=1+1" in (tmp_path / "out.csv").read_text()


def test_messages_round_trip():
    frames = traffic()
    assert rows(from_messages(list(to_messages(frames)))) == rows(frames)
    assert len(from_messages([])) == 0


def test_python_cans_csv(tmp_path):
    frames = traffic(kinds=(0, EXTENDED, REMOTE, ERROR), channels=("can0",))
    with can.CSVWriter(tmp_path / "theirs.csv") as writer:
        for message in to_messages(frames):
            writer(message)
    assert rows(read_capture(tmp_path / "theirs.csv")) == rows(frames)


@pytest.mark.tools
def test_what_can_utils_make_of_a_log(tmp_path):
    frames = traffic(kinds=(0, EXTENDED, REMOTE, FD))
    log = format_frames(frames)
    screen = subprocess.run(["log2long"], input=log, capture_output=True, check=True).stdout
    assert rows(read_text(tmp_path, screen)) == rows(frames)
    for options in ([], ["-f"]):
        command = ["log2asc", *options, "can0", "can1"]
        asc = subprocess.run(command, input=log, capture_output=True, check=True).stdout
        assert rows(read_text(tmp_path, asc)) == rows(from_zero(frames))


ASC = """date Mit Mär 6 09:30:00.000 2024
base dec  timestamps relative
   0.100000 1  256             Rx   d 2 10 255  Length = 0 BitCount = 0
   0.050000 1  Statistic: D 1 R 0 XD 0 XR 0 E 0 O 0 B 0.01%
   0.050000 1  256             TxRq d 1 1
   0.100001 2  256x            Tx   r
   0.100000 1  ErrorFrame
"""


def test_asc_with_relative_times_base_ten_and_a_short_german_header(tmp_path):
    assert rows(read_text(tmp_path, ASC.encode("latin-1"))) == [
        (100_000, "can0", 256, 0, 2, "0aff"),
        (300_001, "can1", 256, EXTENDED | REMOTE, 0, ""),
        (400_001, "can0", 0, ERROR, 0, ""),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "0.1 1 256 Rx d 3 1 2",
        "0.1 1 256 Rx d 1 300",
        "0.1 1 256 R",
        "0.1 1",
        "0.",
        "0.1 1 2.5 Rx d 0",
        "0.1 CANFD 1 Rx 256 1 0 9 12 1 2",
    ],
)
def test_asc_damage(tmp_path, line):
    with pytest.raises(InputError, match=r"line 8: .* before it: 3\)"):
        read_text(tmp_path, ASC + line + "\n")


TRC_2 = """;$FILEVERSION=2.1
;$STARTTIME=25569.5
;$COLUMNS=N,O,T,B,I,d,R,L,D
; a comment
 1   1.500 DT 1 0123 Rx - 2 0A FF
 2   2.000 ST 1    - Rx - 4 00 00 00 08
 3   2.500 ER 2    - Rx - 5 04 00 02 00 00
 4   3.000 FE 1 0123 Rx - 1 01
 5   3.500 BI 1 0123 Rx - 9 01 02 03 04 05 06 07 08 09 0A 0B 0C
 6   4.000 RR 1 00000123 Rx - 3
"""
TRC_1 = """;$FILEVERSION=1.1
;$STARTTIME=25569.5
 1)   1.5  Rx     0123  2  0A FF
 2)   2.0  Warng  FFFFFFFF  4  00 00 00 08  BUSHEAVY
 3)   2.5  Error  0008  4  00 19 08 00
"""


def test_trc_keeps_errors_and_fd_flags(tmp_path):
    noon = 43_200_000_000
    first = (noon + 1500, "can0", 0x123, 0, 2, "0aff")
    assert rows(read_text(tmp_path, TRC_1)) == [first, (noon + 2500, "can0", 0, ERROR, 0, "")]
    assert rows(read_text(tmp_path, TRC_2)) == [
        first,
        (noon + 2500, "can1", 0, ERROR, 0, ""),
        (noon + 3000, "can0", 0x123, FD | ERROR_PASSIVE, 1, "01"),
        (
            noon + 3500,
            "can0",
            0x123,
            FD | ERROR_PASSIVE | BITRATE_SWITCH,
            12,
            bytes(range(1, 13)).hex(),
        ),
        (noon + 4000, "can0", 0x123, REMOTE | EXTENDED, 3, ""),
    ]


@pytest.mark.parametrize("line", ["7 5.0 DT 1 0123 Rx - 3 01 02", "7 5.0 DT 1", "7 5.0 D", "7"])
def test_trc_damage(tmp_path, line):
    with pytest.raises(InputError, match=r"line 11: .* before it: 5\)"):
        read_text(tmp_path, TRC_2 + line + "\n")
    with pytest.raises(InputError, match="line 5: "):
        read_text(tmp_path, TRC_2.replace("; a comment\n", f"; a comment\n{line}\n"))


def test_blf_and_mf4_that_are_cut_short(tmp_path):
    write_capture(traffic(6000, kinds=(0,)), tmp_path / "whole.blf")
    whole = (tmp_path / "whole.blf").read_bytes()
    assert len(read_capture(tmp_path / "whole.blf")) == 6000
    for size in (len(whole) - 10, whole.index(b"LOBJ", 200), 100):
        with pytest.raises(InputError, match="cut short"):
            read_text(tmp_path, whole[:size])
    write_capture(traffic(kinds=(0,)), tmp_path / "whole.mf4")
    with pytest.raises(InputError, match="MF4 file is damaged"):
        read_text(tmp_path, (tmp_path / "whole.mf4").read_bytes()[:3000])


def test_a_blf_object_of_no_size_does_not_hang(tmp_path):
    with can.BLFWriter(tmp_path / "plain.blf", compression_level=0) as writer:
        writer(can.Message())
    data = bytearray((tmp_path / "plain.blf").read_bytes())
    at = data.rindex(b"LOBJ")
    data[at + 8 : at + 12] = bytes(4)
    with pytest.raises(InputError, match="impossible size"):
        read_text(tmp_path, data)


@pytest.mark.parametrize(
    ("name", "message"), [("out.log", "line 301"), ("out.xlsx", "suffix"), ("out.trc", "into TRC")]
)
def test_a_failed_conversion_leaves_the_old_file(tmp_path, iceman, name, message):
    log = saved(tmp_path, format_frames(traffic()) + b"damage\n")
    out = saved(tmp_path, "old", name)
    run = iceman("convert", log, "-o", out, "--force")
    assert (run.status, out.read_text(), len(list(tmp_path.iterdir()))) == (2, "old", 2)
    assert message in run.err


def test_losing_labels_is_reported(tmp_path, caplog):
    write_capture(traffic(labelled=True), tmp_path / "out.log")
    assert "labels are left out" in caplog.text


def test_inspect(tmp_path, iceman):
    log = saved(
        tmp_path,
        "(2.0) can0 001#11\n(1.0) can0 00000001#R\n(3.0) pt 001##011\n"
        "(4.0) can0 20000040#0000000000000000\n",
    )
    summary = json.loads(iceman("inspect", log, "--json").out)
    expected = {"frames": 3, "attack_frames": None, "error_frames": 1, "remote_frames": 1}
    expected |= {"fd_frames": 1, "ids": 2, "seconds": 3.0, "clock_steps_back": 1}
    expected |= {"channels": {"can0": 2, "pt": 1}, "busiest_ids": {"0x001": 2, "0x00000001": 1}}
    assert summary.items() >= expected.items()
    assert "3 (1 extended, 1 remote, 1 CAN FD)" in iceman("inspect", log).out


def test_convert_does_not_overwrite_its_input(tmp_path, iceman):
    log = saved(tmp_path, format_frames(traffic()), "drive.log")
    assert "also an input" in iceman("convert", log, "-o", log).err


def test_the_same_traffic_gives_the_same_levels(tmp_path):
    frames = traffic(kinds=(0, EXTENDED))
    # Attack where the first byte is high, so that a misread byte shows.
    ensemble = Ensemble.from_trees([(2, 127, -1, 1)], 0, 10)
    detector = Detector(FrameFeatures(), Grader(ensemble))
    expected = frames.data[:, 0] > 127
    for suffix in KINDS:
        write_capture(frames, tmp_path / f"drive{suffix}")
        assert (detector.score(read_capture(tmp_path / f"drive{suffix}")) == expected).all()
