import runpy
import time
from pathlib import Path

import can
import numpy as np
import pytest

from iceman_edge.captures import write_capture
from iceman_edge.captures.messages import to_messages
from iceman_edge.errors import InputError
from iceman_edge.gateway.listener import Listener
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
