"""What differs from one adapter to the next: how it is kept quiet, and what its clock counts."""

import inspect
import os
import pty
import socket
import struct
import time
from dataclasses import replace
from importlib import import_module
from unittest.mock import Mock

import can
import pytest

from iceman_edge.alerts.events import now
from iceman_edge.captures.messages import to_messages
from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND
from iceman_edge.gateway import clock, links, listening
from iceman_edge.gateway.buses import BusSettings
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.clock import WRAP, Calendar
from iceman_edge.gateway.datagrams import Datagrams
from iceman_edge.gateway.listener import Listener
from iceman_edge.gateway.service import Gateway
from tests.gateway.parts import Recorder


@pytest.mark.parametrize(
    ("flags", "command"),
    [("", b"O"), ("--listen-only", b"L"), ("state=PASSIVE", b"L")],
)
def test_a_serial_adapter_is_told_to_listen(iceman, detector_file, monkeypatch, flags, command):
    adapter, device = pty.openpty()
    monkeypatch.setattr(Gateway, "_supervise", lambda *_: None)
    words = f"-i slcan -c {os.ttyname(device)} --bus-kwargs sleep_after_open=0 {flags}"
    assert iceman("watch", detector_file, *words.split()).status == 0
    assert set(os.read(adapter, 99).split()) - {b"C"} == {command}
    os.close(adapter)
    os.close(device)


@pytest.mark.parametrize(
    "interface", [name for name, given in listening.ARGUMENTS.items() if given]
)
def test_each_back_end_reads_the_argument_that_it_is_given(interface):
    module, name = can.interfaces.BACKENDS[interface]
    start = getattr(import_module(module), name).__init__
    [argument] = listening.ARGUMENTS[interface]
    named = argument in inspect.signature(start).parameters
    assert named or f'kwargs.get("{argument}"' in inspect.getsource(start)


def test_an_adapter_that_cannot_listen_only_is_never_opened(iceman, detector_file, monkeypatch):
    monkeypatch.setattr(can, "Bus", opener := Mock())
    run = iceman("watch", detector_file, "-i", "gs_usb", "-c", "0", "--listen-only")
    assert (run.status, "cannot make gs_usb listen only" in run.err) == (2, True)
    opener.assert_not_called()


def test_a_vector_channel_that_another_program_controls_is_refused(monkeypatch):
    monkeypatch.setattr(can, "Bus", Mock(return_value=(bus := Mock(mask=2, permission_mask=2))))
    settings = BusSettings("1", {"interface": "vector"})
    assert listening.open_listening(settings) is bus
    bus.permission_mask = 0
    with pytest.raises(InputError, match="another program"):
        listening.open_listening(settings)
    bus.shutdown.assert_called_once()


@pytest.mark.parametrize(
    ("kind", "mode", "quiet"),
    [(b"can", 0x22, True), (b"can", 0x20, False), (b"vcan", 0, True), (b"", 0x02, False)],
)
def test_socketcan_is_taken_at_the_kernels_word(
    iceman, detector_file, monkeypatch, kind, mode, quiet
):
    def attribute(number, content):
        return struct.pack("HH", 4 + len(content), number) + content + bytes(-len(content) % 4)

    data = attribute(4, bytes(4)) + attribute(5, struct.pack("II", 0, mode))
    reply = bytes(32) + attribute(18, attribute(1, kind + b"\0") + attribute(2, data))
    monkeypatch.setattr(listening, "link", lambda name: links.parse_link(reply))
    monkeypatch.setattr(
        "iceman_edge.gateway.sources._can_socket", Mock(side_effect=OSError("open"))
    )
    run = iceman("watch", detector_file, "-i", "socketcan", "-c", "car0", "--listen-only")
    assert run.err.endswith(": open\n" if quiet else "type can listen-only on`\n")


def test_socketcan_is_refused_where_its_structures_differ(monkeypatch):
    monkeypatch.setattr("sys.maxsize", 2**31 - 1)
    with socket.socket(socket.AF_UNIX) as receiver, pytest.raises(OSError, match="64-bit"):
        Datagrams.prepare(receiver)


def counted(frames, first):
    """Messages as a 32-bit counter of microseconds would stamp them."""
    return list(to_messages(replace(frames, time=(frames.time - frames.time[0] + first) % WRAP)))


@pytest.mark.parametrize("way", ["listener", "batch"])
@pytest.mark.parametrize("first", [5 * SECOND, WRAP - SECOND // 2])
def test_an_alert_has_the_hosts_date_before_and_after_a_wrap(detector, attacked, way, first):
    seen, messages = Recorder(), counted(attacked, first)
    if way == "listener":
        listener = Listener(detector, seen.write, seen.write, silence=600)
        for message in messages:
            listener(message)
        listener.stop()
    else:
        Channel("can0", detector, {}, seen.write).process_messages(messages)
    [alert] = seen.alerts()
    assert abs(alert.incident.start - now()) < 120 * SECOND
    assert not seen.health()


@pytest.mark.parametrize("in_batches", [False, True])
def test_an_adapter_that_restarts_is_a_clock_step(detector, drive, attacked, in_batches):
    channel = Channel("can0", detector, {}, (seen := Recorder()).write)
    channel.emits_frames = in_batches
    channel.process_messages(counted(drive[:300], 1000 * SECOND) + counted(attacked, 0))
    [alert] = seen.alerts()
    assert abs(alert.incident.start - now()) < 120 * SECOND
    assert seen.actions() == ["clock_step"]


@pytest.mark.parametrize(
    ("first", "period", "pause"),
    [(100, WRAP, 5000), (4000, WRAP, 3000), (100, WRAP, 50_000), (42_949, 10 * WRAP, 1)],
)
@pytest.mark.parametrize("epoch", [0, 1_700_000_000])
def test_wraps_are_counted_while_the_bus_sleeps(monkeypatch, first, period, pause, epoch):
    calendar, host = Calendar(), time.monotonic()
    before, _ = calendar.date(epoch + first)
    monkeypatch.setattr(time, "monotonic", lambda: host + pause * 1.0001)
    stamp = epoch + (first + pause) * SECOND % period / SECOND
    assert calendar.date(stamp) == (before + pause * SECOND, 0)


def test_a_message_without_a_timestamp_does_not_misdate_the_next():
    calendar, stamp = Calendar(), now() // SECOND
    times = [calendar.date(timestamp)[0] for timestamp in (stamp, 0, stamp + 1)]
    assert times[::2] == [stamp * SECOND, (stamp + 1) * SECOND]
    assert abs(times[1] - times[0]) < 120 * SECOND


def test_a_power_on_clock_follows_the_host_when_that_is_set(detector, attacked, monkeypatch):
    channel = Channel("can0", detector, {}, (seen := Recorder()).write)
    messages, offset, step = counted(attacked, 0), clock.host_offset(), 86_400 * SECOND
    channel.process_messages(messages[:50])
    monkeypatch.setattr(clock, "host_offset", lambda: offset + step)
    channel.process_messages(messages[50:100])
    channel.process_messages(messages[100:])
    [alert] = seen.alerts()
    assert abs(alert.incident.start - now() - step) < 120 * SECOND
    assert seen.actions() == ["clock_step"]
