import runpy
import time
from dataclasses import replace
from pathlib import Path

import can
import numpy as np
import pytest

from iceman_edge.captures import write_capture
from iceman_edge.captures.messages import to_messages
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.errors import InputError
from iceman_edge.frames import ERROR, EXTENDED, FD, FD_BYTES, REMOTE
from iceman_edge.gateway.listener import Listener
from iceman_edge.regions.grader import Grader
from iceman_edge.simulation import vehicle
from tests.gateway.parts import Recorder, until


@pytest.fixture
def seen():
    return Recorder()


def test_each_message_gets_the_level_of_a_scan(detector, attacked, seen):
    listener = Listener(detector, seen.write, seen.write, silence=600)
    levels = [listener.score(message) for message in to_messages(attacked)]
    listener.stop()
    assert levels == detector.score(attacked).tolist()
    assert listener.counts[0].levels.tolist() == np.bincount(levels, minlength=4).tolist()
    assert [item.action for item in seen.items] == ["incident_opened", "incident_closed"]
    assert seen.alerts(opened=False)[0].incident.count == 20


def unruly(drive):
    """A drive with a silence, wrong bytes, and every kind of frame."""
    rows, random = np.arange(len(drive)), np.random.default_rng(0)
    frames = drive[(drive.id != vehicle.BRAKE) | (rows < 100) | (rows > 800)]
    frames = replace(frames, data=frames.payload(FD_BYTES))
    frames.data[5::97, :2] = random.integers(0, 256, frames.data[5::97, :2].shape)
    frames.flags[11::200], frames.length[11::200], frames.data[11::200] = FD, FD_BYTES, 7
    frames.flags[13::200], frames.data[13::200] = REMOTE, 0
    frames.flags[17::200], frames.id[17::200] = EXTENDED, 0x1FFF_FFFF
    frames.flags[19::200], frames.id[19::200] = ERROR, 0x80
    return frames


@pytest.mark.parametrize("features", ["bus", "frame"])
def test_single_messages_give_the_incidents_of_one_batch(detector, drive, seen, features):
    if features == "frame":
        trees = [(0, 0, 0, 1), (1, 0x5FF, 0, 1), (2, 4, 0, (3, 200, 0, 1))]
        grader = Grader(Ensemble.from_trees(trees, 0, 4))
        detector = Detector(FrameFeatures(("byte63", "id", "dlc", "byte1")), grader)
    frames, monitor = unruly(drive), detector.monitor()
    listener = Listener(detector, seen.write, silence=600)
    levels = [listener.score(message) for message in to_messages(frames)]
    listener.stop()
    update = monitor.process(frames)
    assert levels == update.levels.tolist()
    assert len(update.opened) > 1
    assert (update.opened[-1].kind == "silence") == (features == "bus")
    wanted = [incident.as_dict() for incident in update.closed + monitor.finish().closed]
    got = [alert.incident.as_dict() for alert in seen.alerts(opened=False)]
    assert sorted(got, key=str) == sorted(wanted, key=str)


def test_a_notifiers_error_takes_the_channel_down_until_the_next_message(detector, drive, seen):
    listener, messages = Listener(detector, on_health=seen.write, silence=600), to_messages(drive)
    listener(next(messages))
    listener.on_error(can.CanOperationError("unplugged"))
    with pytest.raises(NotImplementedError):
        listener.on_error(ValueError())
    listener(next(messages))
    listener.stop()
    assert seen.actions() == ["interface_down", "interface_up"]


def test_a_slow_bus_is_scored_frame_by_frame(detector, drive, monkeypatch):
    slow = drive[drive.id == vehicle.GEARBOX]
    listener, (first, *rest) = Listener(detector, silence=600), to_messages(slow)
    listener(first)
    levels = detector.score(slow)[1:].tolist()
    monkeypatch.delattr("iceman_edge.detector.monitor.Monitor.process")
    assert [listener.score(message) for message in rest] == levels
    listener.stop()


def test_a_quiet_bus_is_noticed_without_a_message(detector, drive, seen):
    listener = Listener(detector, on_health=seen.write, silence=0.01)
    listener(next(to_messages(drive)))
    until(seen.actions)
    listener.stop()
    assert seen.actions() == ["bus_silent"]


def test_a_second_channel_needs_a_map(detector):
    listener = Listener(detector)
    listener.score(can.Message(channel="a"))
    with pytest.raises(InputError, match="channels a and b"):
        listener.score(can.Message(channel="b"))
    listener.stop()
    mapped = Listener(detector, channel_map={"a": "", "1": "can0"})
    assert [mapped.score(can.Message(channel=name)) for name in ("a", 1)] == [0, 1]
    mapped.stop()


class Unsteady(can.BusABC):
    """Gives these messages, and raises these errors, in turn."""

    def __init__(self, *script):
        super().__init__("unsteady")
        self.script = list(script)

    def _recv_internal(self, timeout):
        step = self.script.pop(0) if self.script else time.sleep(timeout)
        if isinstance(step, Exception):
            raise step
        return step, False

    def send(self, msg, timeout=None):
        raise AssertionError("the listener transmitted")


def test_a_notifier_outlives_an_interface_that_goes_down(detector, drive, seen):
    first, second = to_messages(drive[:2])
    down = can.CanOperationError("Network is down")
    listener = Listener(detector, seen.write, seen.write, silence=600)
    with (
        Unsteady(down, down, first, down, second) as bus,
        can.Notifier(bus, [listener], timeout=0.01),
    ):
        until(lambda: seen.health("interface_up"))
    assert seen.actions() == ["interface_down", "interface_down", "interface_up"]


def test_the_example(detector_file, attacked, tmp_path, capsys):
    write_capture(attacked, tmp_path / "drive.csv")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "listener.py"))
    example["main"](detector_file, tmp_path / "drive.csv")
    printed = capsys.readouterr().out
    assert "level 1 on ID 666" in printed
    assert f"{len(attacked)} frames, 1 incidents" in printed
