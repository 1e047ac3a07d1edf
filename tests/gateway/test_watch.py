import os
import pty
import signal
import socket
import subprocess
import sys
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import can
import pytest

from iceman_edge.alerts.events import now
from iceman_edge.captures import read_capture
from iceman_edge.captures.messages import to_messages
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures, FrameFeatures
from iceman_edge.frames import SECOND, Frames
from iceman_edge.gateway.buses import BusSettings
from iceman_edge.gateway.service import Gateway
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from tests.gateway.parts import Recorder, any_of, json_lines, until


def virtual(name):
    return BusSettings(name, {"interface": "virtual", "channel": name})


@contextmanager
def running(*arguments, takes_frames=True):
    gateway, seen = Gateway(*arguments, silence=600), Recorder()
    seen.takes_frames = takes_frames
    gateway.dispatcher.add(seen)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(gateway.run)
        try:
            until(lambda: seen.health("started") or run.done())
            yield gateway, seen
        finally:
            gateway.stop()
            run.result()


def send(name, frames):
    with can.Bus(name, "virtual", preserve_timestamps=True) as bus:
        for message in to_messages(frames):
            bus.send(message)


def test_stopping_scores_what_has_arrived_and_closes_incidents(detector, detector_file, attacked):
    with running(detector_file, [virtual("car")]) as (_, seen):
        send("car", attacked)
    assert seen.levels() == detector.score(attacked).tolist()
    assert [alert.incident.channel for alert in seen.alerts(opened=False)] == ["car"]
    assert seen.actions() == ["started", "stopped"]
    assert seen.health()[-1].details["channels"][0]["frames"] == len(attacked)


@pytest.mark.parametrize("takes_frames", [True, False])
def test_an_adapter_that_counts_from_power_on_gets_the_hosts_date(
    detector_file, attacked, takes_frames
):
    with running(detector_file, [virtual("car")], takes_frames=takes_frames) as (_, seen):
        send("car", replace(attacked, time=attacked.time - attacked.time[0]))
    (alert,) = seen.alerts()
    assert abs(alert.incident.start - now()) < 600 * SECOND
    assert seen.actions() == ["started", "stopped"]
    assert seen.health()[-1].details["channels"][0]["levels"] == [len(attacked) - 20, 20, 0, 0]


def test_channels_map_to_those_of_training(detector, drive, tmp_path):
    first = vehicle.simulate(30)
    second = replace(first, id=first.id + 1, channels=("body",))
    features = BusFeatures(learn_profile([Frames.concatenate([first, second])]))
    Detector(features, detector.grader).save(tmp_path / "two.iceman")
    buses, renamed = [virtual("a"), virtual("b")], replace(drive, id=drive.id + 1)
    with running(tmp_path / "two.iceman", buses, {"a": "body", "b": "can0"}) as (gateway, seen):
        send("a", renamed)
        send("b", renamed)
    assert {alert.incident.channel for alert in seen.alerts()} == {"b"}
    assert [channel.counts.levels[0] for channel in gateway.channels] == [len(drive), 0]


def test_a_reload_loses_no_frame_and_a_bad_file_changes_nothing(detector, detector_file, drive):
    strict = Detector(FrameFeatures(), any_of([0], 10))
    with running(detector_file, [virtual("car")]) as (gateway, seen):
        detector_file.write_bytes(detector_file.read_bytes()[:-9])
        gateway.reload()
        send("car", drive[:300])
        until(lambda: seen.health("reload_failed") and len(seen.levels()) == 300)
        strict.save(detector_file)
        gateway.reload()
        send("car", drive[300:600])
        until(lambda: seen.health("reloaded"))
        send("car", drive[600:])
    levels = seen.levels()
    assert len(levels) == len(drive)
    assert levels == sorted(levels)
    assert (levels[299], levels[600]) == (0, 1)
    assert "car.iceman" in seen.health("reload_failed")[0].message
    hashes = [event.details.get("detector") for event in seen.health()]
    assert hashes == [detector.hash, detector.hash, strict.hash, None]
    assert {alert.detector for alert in seen.alerts()} == {strict.hash}


@contextmanager
def serial_adapter(device):
    """The far end of a pseudo-terminal, which python-can takes for an slcan adapter."""
    adapter, port = pty.openpty()
    tty.setraw(port)
    device.symlink_to(os.ttyname(port))
    try:
        yield adapter
    finally:
        device.unlink()
        os.close(port)
        os.close(adapter)


def test_an_unplugged_adapter_is_reopened(detector_file, tmp_path):
    device = tmp_path / "adapter"
    bus = BusSettings("usb", {"interface": "slcan", "channel": str(device), "sleep_after_open": 0})
    with ExitStack() as first:
        adapter = first.enter_context(serial_adapter(device))
        with running(detector_file, [bus]) as (_, seen):
            os.write(adapter, b"t66620102\r")
            until(seen.alerts)
            first.close()
            until(lambda: seen.health("interface_down"))
            with serial_adapter(device) as adapter:
                until(lambda: seen.health("interface_up"))
                os.write(adapter, b"t66620304\r")
                until(lambda: len(seen.alerts()) == 2)
                assert seen.actions() == ["started", "interface_down", "interface_up"]
                assert os.read(adapter, 1000) == b"O\r"  # "open", and no frame


OLD_LEVELS = "time,channel,id,level\n1.000000,can0,316,0\n"


def test_a_bus_that_cannot_be_opened_leaves_the_old_levels(iceman, detector_file, tmp_path):
    (levels := tmp_path / "levels.csv").write_text(OLD_LEVELS)
    run = iceman("watch", detector_file, "-i", "slcan", "-c", tmp_path / "no", "--levels", levels)
    assert (run.status, levels.read_text()) == (2, OLD_LEVELS)


def test_the_command_as_a_service(detector, detector_file, tmp_path):
    device, log, kept = tmp_path / "adapter", tmp_path / "log.jsonl", tmp_path / "kept"
    words = [sys.executable, "-X", "importtime", "-m", "iceman_edge", "watch", detector_file]
    words += ["-i", "slcan", "-c", device, "--bus-kwargs", "sleep_after_open=0", "--json"]
    words += ["--jsonl", log, "--keep", kept, "--levels", tmp_path / "levels.csv"]
    words += ["--filter", "100~7FF", "--silence", "600"]
    (tmp_path / "levels.csv").write_text(OLD_LEVELS)
    with (
        serial_adapter(device) as adapter,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        (tmp_path / "imports").open("w") as imports,
    ):
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(120)
        env = os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify")}
        watch = subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=imports)
        try:
            assert [manager.recv(99), manager.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            watch.send_signal(signal.SIGHUP)
            until(lambda: len(json_lines(log)) == 2)
            os.write(adapter, b"t1000\rt66620102\r")
            until(lambda: len(json_lines(log)) == 3)
            watch.terminate()
            printed = watch.communicate(timeout=60)[0]
        finally:
            watch.kill()
    assert watch.returncode == 0
    assert printed == log.read_bytes()
    actions = [record["event"]["action"] for record in json_lines(log)]
    assert actions == ["started", "reloaded", "incident_opened", "incident_closed", "stopped"]
    assert [read_capture(path).id.tolist() for path in kept.iterdir()] == [[0x666]]
    assert (tmp_path / "levels.csv").read_text().endswith(",666,1\n")
    assert (tmp_path / "levels.csv").read_text().count("\n") == 2
    imported = {line.split()[-1] for line in (tmp_path / "imports").read_text().splitlines()}
    assert "numba" in imported
    assert not imported & {"sklearn", "xgboost", "cantools", "matplotlib", "torch"}


@pytest.mark.parametrize("connect", [os.pipe, pty.openpty])
def test_a_closed_pipe_or_terminal_ends_it_quietly(detector_file, connect):
    words = [sys.executable, "-m", "iceman_edge", "watch", detector_file, "-i", "virtual"]
    reader, writer = connect()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        watch = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE, timeout=120)
    complaints = [line for line in watch.stderr.splitlines() if b"compiling" not in line]
    assert (watch.returncode, complaints) == (0, [])


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("-c a,b", "--map"),
        ("-c a --map b=can0", "no channel b"),
        ("-c a --map a=body", "no channel body"),
        ("-c a --silence 0", "--silence"),
        ("-c a --buffer 0", "--buffer"),
        ("-c a --keep {folder}/kept --keep-limit 0", "disk limit"),
        ("-c a --jsonl {folder}/absent/log", "absent/log"),
        ("-c a --levels {folder}/log --jsonl {folder}/log", "different files"),
        ("-c a --levels {folder}/car.iceman", "is also an input"),
        ("-i slcan -c {folder}/absent", "cannot open slcan channel"),
    ],
)
def test_bad_input_is_one_line(iceman, detector_file, tmp_path, words, advice):
    run = iceman("watch", detector_file, "-i", "virtual", *words.format(folder=tmp_path).split())
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert advice in run.err
