import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import can
import numpy as np
import pytest

from iceman_edge.captures import ReadOptions, read_capture
from iceman_edge.captures.messages import from_messages
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND, Frames
from iceman_edge.gateway import replay
from iceman_edge.gateway.buses import BusSettings
from iceman_edge.gateway.schedule import DEFAULT_RATE, Schedule

LOG = """\
(5.000000) can0 123#1122
(5.010000) can0 20000040#0000000000000000
(5.100000) can0 18DAF110#R4
(5.200000) can0 321##1000102030405060708090A0B
"""
TWO_CHANNELS = "(1.0) body 100#01\n(1.0) drive 200#02\n(1.0) body 101#03\n"


@pytest.fixture
def log(tmp_path):
    def write(text):
        path = tmp_path / "drive.log"
        path.write_text(text)
        return path

    return write


@pytest.fixture
def bench():
    with can.Bus("bench", "virtual") as bus:
        yield bus


def heard(bus):
    return list(iter(lambda: bus.recv(0), None))


def at(*seconds):
    return replace(Frames.zeros(len(seconds)), time=(np.array(seconds) * SECOND).astype(np.int64))


def test_frames_leave_unchanged_and_never_early(iceman, log, bench):
    run = iceman("replay", log(LOG), "-i", "virtual", "-c", "bench", "--json")
    report, messages = json.loads(run.out), heard(bench)
    sent = [
        line.split()[2] for line in format_frames(from_messages(messages)).decode().splitlines()
    ]
    assert sent == ["123#1122", "18DAF110#R4", "321##1000102030405060708090A0B"]
    assert (report["frames"], report["skipped"]) == (3, 1)
    assert report["seconds"] >= 0.2


def test_a_data_set_without_times_is_sent_at_a_fixed_rate(iceman, shared, bench):
    path = shared / "data/ciciov2024/decimal_spoofing-GAS.csv.gz"
    run = iceman("replay", path, "-i", "virtual", "-c", "bench", "--rate", 50_000, "--json")
    frames, got = read_capture(path), from_messages(heard(bench))
    assert np.array_equal(got.id, frames.id)
    assert np.array_equal(got.data, frames.data)
    assert json.loads(run.out)["seconds"] >= (len(frames) - 1) / 50_000


def test_the_schedule_follows_the_capture_across_batches():
    schedule = Schedule(speed=2)
    assert schedule.due(at(100, 101)).tolist() == [0, 0.5]
    assert schedule.due(at(100.5, 104)).tolist() == [0.25, 2]


def test_the_schedule_cuts_clock_jumps():
    schedule = Schedule(max_gap=10)
    assert schedule.due(at(100, 5, 6, 2e9, 2e9 + 1)).tolist() == [0, 0, 1, 11, 12]
    assert schedule.jumps == 2


def test_the_schedule_has_a_rate_for_frames_without_times():
    frames = replace(Frames.zeros(3), timed=False)
    assert Schedule().due(frames) * DEFAULT_RATE == pytest.approx([0, 1, 2])
    assert Schedule(speed=math.inf).due(frames).tolist() == [0, 0, 0]


@pytest.mark.parametrize("flag", ["--speed", "--rate", "--max-gap"])
@pytest.mark.parametrize("value", ["0", "-1", "nan"])
def test_impossible_pacing_is_refused(iceman, log, flag, value):
    run = iceman("replay", log(LOG), "-i", "virtual", "-c", "bench", flag, value)
    assert run.status == 2
    assert flag in run.err


def test_a_bus_that_is_not_virtual_needs_a_flag(iceman, log):
    # pyserial's loop:// is a serial line that exists only inside this process.
    words = ("replay", log("(1.0) can0 123#11\n"), "-i", "serial", "-c", "loop://")
    refused = iceman(*words)
    assert refused.status == 2
    assert "--allow-real-bus" in refused.err
    assert iceman(*words, "--allow-real-bus").out.startswith("Sent 1 frame ")


def test_fd_frames_are_not_cut_to_fit_a_classic_adapter(iceman, log):
    run = iceman("replay", log(LOG), "-i", "serial", "-c", "loop://", "--allow-real-bus")
    assert run.status == 2
    assert "need --fd" in run.err


def test_a_damaged_capture_sends_nothing(iceman, log, bench):
    run = iceman("replay", log(LOG + "(5.3) can0 123#112\n"), "-i", "virtual", "-c", "bench")
    assert run.status == 2
    assert "line 5" in run.err
    assert heard(bench) == []


def test_channels_are_never_merged_unasked(iceman, log, bench):
    run = iceman("replay", log(TWO_CHANNELS), "-i", "virtual", "-c", "bench")
    assert run.status == 2
    assert "--map" in run.err
    assert heard(bench) == []


def test_a_map_picks_and_routes_channels(iceman, log, bench):
    words = ("replay", log(TWO_CHANNELS), "-i", "virtual", "-c", "bench,other")
    with can.Bus("other", "virtual") as other:
        iceman(*words, "--map", "body=bench", "--map", "drive=other")
        iceman(*words, "--map", "drive=bench")
        assert [message.arbitration_id for message in heard(other)] == [0x200]
    assert [message.arbitration_id for message in heard(bench)] == [0x100, 0x101, 0x200]
    assert "no channel chassis" in iceman(*words, "--map", "chassis=bench").err


def test_stdout_holds_only_the_result(iceman, log, bench):
    timing = ["f_clock=8000000", "brp=2", "tseg1=5", "tseg2=2", "sjw=2", "nof_samples=1"]
    words = ("-i", "virtual", "-c", "bench", "--speed", "inf", "--json")
    run = iceman("replay", log(LOG), *words, "--filter", "123~7FF", "--timing", *timing)
    assert json.loads(run.out)["frames"] == 2
    assert [message.arbitration_id for message in heard(bench)] == [0x18DAF110, 0x321]


def send(path):
    bus = BusSettings("narrow", {"interface": "virtual", "channel": "narrow"})
    return replay.replay_capture(str(path), ReadOptions(), replay.Routes([bus]), Schedule(math.inf))


def test_a_full_transmit_queue_is_waited_for(log):
    path = log("".join(f"(1.0) can0 {number:03X}#\n" for number in range(5)))
    with can.Bus("narrow", "virtual", rx_queue_size=1) as narrow, ThreadPoolExecutor() as pool:
        sending = pool.submit(send, path)
        first = narrow.recv(30)
        time.sleep(0.5)
        messages = [first, *(narrow.recv(30) for _ in range(4))]
        assert sending.result().retries > 0
    assert [message.arbitration_id for message in messages] == list(range(5))


def test_a_queue_that_never_empties_ends_the_replay(log, monkeypatch):
    monkeypatch.setattr(replay, "PATIENCE_SECONDS", 0)
    with (
        can.Bus("narrow", "virtual", rx_queue_size=1),
        pytest.raises(InputError, match=r"stopped after 1 frame: .*acknowledge"),
    ):
        send(log(LOG))
