"""The host port, from the command line: candump text in, Python's levels out."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from iceman_edge import read_capture, train
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.errors import InputError
from iceman_edge.frames import ERROR, Frames
from tests.firmware import parts
from tests.firmware.parts import build_host, run

FORMS = """\
(1.000000) can0 123#1122334455667788
(1.000100) can0 00000123#11 R
(1.0002) can0 20000040#0000000000000000

# a comment
(1.0003004) can0 7FF#R
(1.000400) can0 FFF#R3 T
(1.000500) can0 456##1112233445566778899aabbcc
(1.000600) can0 001#
(1.000700) can0 321#11.22.33.44.55.66.77.88_E
 (001.000800)  can0  18FEF100   [8]  FF 00 FE 01 02 03 04 05
 (001.000900)  can0  RX - -  700   [2]  41 42   'AB'
 (001.001000)  can0  222   [4]  remote request
 (001.001100)  can0  20000004   [8]  00 04 00 00 00 00 00 00   ERRORFRAME
 (001.001200)  can0  TX B -  333  [12]  01 02 03 04 05 06 07 08 09 0A 0B 0C
(1.001300) can0 5A5#A5"""


def levels_of(program, log, *arguments):
    done = subprocess.run([program, *arguments], input=log, capture_output=True, check=True)
    assert set(done.stdout[1::2]) <= set(b"\n")
    return np.frombuffer(done.stdout, np.uint8)[::2] - ord("0")


def refusal(program, text, *arguments):
    done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 2
    return done.stderr


@pytest.fixture(scope="module")
def stateless(tmp_path_factory):
    detector = parts.frame_detector()
    return detector, build_host(detector, tmp_path_factory.mktemp("stateless"))


@pytest.fixture(scope="module")
def two_buses(tmp_path_factory):
    return parts.fd_detector(), build_host(parts.fd_detector(), tmp_path_factory.mktemp("two"))


@pytest.mark.parametrize(
    "options", [{}, {"features": "frame", "rule": "paper"}], ids=["default", "paper"]
)
@pytest.mark.parametrize(
    ("folder", "trained"), [("road", "fuzzing_attack_2"), ("survival", "spark_fuzzy")]
)
def test_every_frame_of_real_captures(tmp_path, iceman, shared, options, folder, trained):
    data = shared / "data" / folder
    training = read_capture(data / f"{trained}.csv")
    first = int(training.attack.argmax())
    detector = train(training[max(first - 10_000, 0) : first + 10_000], **options)
    detector.save(tmp_path / "car.iceman")
    assert (
        iceman("codegen", tmp_path / "car.iceman", "-o", tmp_path / "c", "--port", "host").status
        == 0
    )
    run("make", "-C", tmp_path / "c", "CFLAGS=-O0")
    flagged = 0
    for path in data.glob("*.csv"):
        frames = read_capture(path)
        levels = levels_of(tmp_path / "c" / "iceman_host", format_frames(frames))
        np.testing.assert_array_equal(levels, detector.score(frames))
        flagged += np.count_nonzero(levels)
    assert flagged


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_every_form_of_line(tmp_path, stateless, saved):
    detector, program = stateless
    (tmp_path / "forms.log").write_bytes(log := saved(FORMS).encode())
    expected = detector.score(read_capture(tmp_path / "forms.log").without_errors())
    assert len(expected) == 12
    np.testing.assert_array_equal(levels_of(program, log), expected)


def test_a_bus_off_is_an_event_with_its_channel_and_time(two_buses):
    log = "(7.5) drive 20000040#0000000000000000\n"
    event = json.loads(run(two_buses[1], "--events", input=log))
    found = event["event"]["action"], event["can"]["channel"], event["can"]["time_us"]
    assert found == ("bus-off", "drive", 7_500_000)


def test_the_screen_format_of_a_real_truck(tmp_path, shared):
    detector = parts.bus_detector(read_capture(shared / "data/j1939/normal.log"))
    program, log = build_host(detector, tmp_path), shared / "data/j1939/fuzz_1ms_ID_and_Data.log"
    expected = detector.score(read_capture(log).without_errors())
    np.testing.assert_array_equal(levels_of(program, log.read_bytes()), expected)


@pytest.mark.parametrize(
    "line",
    [
        "(2.0) can0 123#112",
        "(2.0) can0 123#112233445566778899",
        "(2.0) can0 123##1112233445566778899",
        "(2.0) can0 123456789#11",
        "(2.0) can0 123 [3] 11 22",
        "(2.0) can0 123 [1] 11 22",
        "(2.0) can0",
        "(2.0 can0 123#11",
        "(2.0) can0 123#11 (2.1) can0 123#11",
        "can0 123#11",
    ],
)
def test_a_line_that_python_refuses_is_named(tmp_path, stateless, line):
    (tmp_path / "bad.log").write_text(text := f"(1.0) can0 123#11\n{line}\n")
    with pytest.raises(InputError):
        read_capture(tmp_path / "bad.log")
    assert "line 2" in refusal(stateless[1], text)


def test_fd_on_two_channels_by_name_and_by_map(two_buses):
    detector, program = two_buses
    frames = parts.mangled(parts.fd_traffic(3, seed=2), 1)
    expected = detector.score(frames)
    np.testing.assert_array_equal(levels_of(program, format_frames(frames)), expected)
    renamed = format_frames(replace(frames, channels=("can0", "can1")))
    np.testing.assert_array_equal(levels_of(program, renamed, "can0=body", "can1=drive"), expected)
    skipped = levels_of(program, renamed, "can0=body", "can1=")
    np.testing.assert_array_equal(skipped, expected * (frames.channel == 0))


def test_lines_without_times(tmp_path, two_buses):
    detector, program = two_buses
    lines = format_frames(parts.mangled(parts.fd_traffic(2, seed=2), 1)).splitlines(keepends=True)
    (tmp_path / "untimed.log").write_bytes(log := b"".join(line.split(b") ")[1] for line in lines))
    expected = detector.score(read_capture(tmp_path / "untimed.log"))
    np.testing.assert_array_equal(levels_of(program, log), expected)


def test_channels_that_do_not_match_are_refused(two_buses):
    assert "no such channel" in refusal(two_buses[1], "(1.0) can9 123#11\n")
    assert "two channels" in refusal(two_buses[1], "(1.0) body 123#\n(1.0) b 123#\n", "b=body")


def test_an_overrun_resets_as_in_python(two_buses):
    detector, program = two_buses
    before = parts.fd_traffic(1, seed=1)
    again = replace(before[-40:], time=before.time[-40:] + 1000)
    error = replace(before[np.array([-1])], flags=np.array([ERROR], np.uint8))
    error.id[:], error.length[:], error.data[:] = 4, 8, np.arange(64) == 1
    frames = Frames.concatenate([before, error, again])
    expected = detector.score(frames)[frames.flags != ERROR].tolist()
    assert expected != detector.score(frames.without_errors()).tolist()
    assert list(map(int, run(program, input=format_frames(frames).decode()).split())) == expected


def test_events_are_json_lines(two_buses):
    flood = replace(Frames.zeros(300), channels=("drive",))
    flood.time[:], flood.id[:], flood.length[:] = 1_700_000_000_000_000 + np.arange(300), 0x7AB, 2
    flood.data[:, :2] = 0xCA, 0xFE
    text = run(two_buses[1], "--events", input=format_frames(flood).decode())
    first, rest = map(json.loads, text.splitlines())
    assert first["event"] == {"code": 0x8001, "action": "attack"}
    assert first["detector"] == two_buses[0].hash
    common = {"channel": "drive", "id": "0x7AB", "extended": False, "data": "CAFE"}
    common |= {"check": "identity", "detail": 0}
    assert first["can"] == {"time_us": flood.time[0], "opens": True, "count": 1, **common}
    assert rest["can"] == {"time_us": flood.time[1], "opens": False, "count": 299, **common}
