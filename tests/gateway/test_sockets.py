"""The SocketCAN receiver, on loopback UDP: the same calls, timestamps and drop counts."""

import random
import socket

import can
import numpy as np
import pytest
from can.interfaces.socketcan.socketcan import build_can_frame

from iceman_edge.alerts.events import Scored, now
from iceman_edge.captures.messages import from_messages
from iceman_edge.captures.protocol import FD_LENGTHS
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.datagrams import Datagrams
from iceman_edge.gateway.links import link
from iceman_edge.gateway.sources import SocketSource
from tests.gateway.parts import Recorder, until


@pytest.fixture
def wire():
    with (
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        Datagrams.prepare(receiver)
        receiver.bind(("127.0.0.1", 0))
        sender.connect(receiver.getsockname())
        yield sender, receiver


def any_message(chance, kinds):
    kind, extended = chance.choice(kinds), chance.random() < 0.5
    length = chance.choice(FD_LENGTHS if kind == "fd" else range(9))
    return can.Message(
        arbitration_id=chance.getrandbits(29 if extended else 11),
        is_extended_id=extended,
        is_remote_frame=kind == "remote",
        is_error_frame=kind == "error",
        is_fd=kind == "fd",
        bitrate_switch=kind == "fd" and chance.random() < 0.5,
        error_state_indicator=kind == "fd" and chance.random() < 0.5,
        dlc=length,
        data=chance.randbytes(length),
    )


def test_frames_decode_as_python_can_encodes_them(wire):
    (sender, receiver), chance = wire, random.Random(0)
    datagrams = Datagrams(receiver, "can0")
    # FD first, so that its bytes lie in the buffers that shorter frames use later.
    for kinds in (["fd", "data", "remote", "error"], ["data", "remote", "error"]):
        messages, start = [any_message(chance, kinds) for _ in range(100)], now()
        for message in messages:
            sender.send(build_can_frame(message))
        got, drops = until(datagrams.read)
        wanted = from_messages(messages)
        for column in ("id", "flags", "length", "data"):
            assert np.array_equal(getattr(got, column), getattr(wanted, column)), column
        assert np.all((start <= got.time) & (got.time <= now()))
        assert not drops.any()
    assert datagrams.read() is None


def test_each_drop_is_counted_once_and_in_its_place(wire, detector):
    (sender, receiver), seen = wire, Recorder()
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 20_000)
    source, channel = SocketSource(receiver, "can0"), Channel("can0", detector, {}, seen.write)
    for burst in range(3):
        for number in range(200 * burst, 200 * (burst + 1)):
            sender.send(build_can_frame(can.Message(arbitration_id=number)))
        source.pump(channel, 1)
    # No frame follows the last drops, to tell of them.
    assert not source.pump(channel, 0)
    expected = 0
    for item in seen.items:
        if isinstance(item, Scored):
            assert item.frames.id.tolist() == list(range(expected, expected + len(item.levels)))
            expected += len(item.levels)
        elif item.action == "frames_lost":
            expected += item.details["frames_lost"]
    assert expected == channel.counts.frames + channel.counts.frames_lost == 600
    assert seen.actions() == ["frames_lost"] * 3


def test_loopback_is_no_vcan():
    assert link("lo").kind == ""
