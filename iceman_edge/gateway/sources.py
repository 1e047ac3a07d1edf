"""Where a channel's frames come from: a SocketCAN socket, or any other python-can bus."""

import errno
import select
import socket
import time
from contextlib import suppress
from typing import Protocol

import can
import numpy as np
from numpy.typing import NDArray

from iceman_edge.frames import Frames
from iceman_edge.gateway.buses import BusSettings, cause
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.datagrams import BATCH, LOW_HALF, Datagrams
from iceman_edge.gateway.links import link
from iceman_edge.gateway.listening import open_listening, require_listening

SO_RCVBUFFORCE = 33
CAN_RAW_ERR_FILTER = 2
EVERY_ERROR_CLASS = 0x1FFF_FFFF
GATHER_SECONDS = 0.0005


class SourceLost(Exception):
    """The source is of no more use, and must be opened anew."""


class Source(Protocol):
    def pump(self, channel: Channel, timeout: float) -> bool:
        """Wait for a batch, and tell `channel` what happened. True if more may be waiting."""

    def close(self) -> None: ...


def open_source(bus: BusSettings, buffer: int, channel: Channel) -> Source:
    if bus.interface != "socketcan":
        return BusSource(open_listening(bus) if bus.listens_only else bus.open())
    try:
        if not hasattr(socket, "AF_CAN"):
            raise OSError("SocketCAN needs Linux")
        if bus.listens_only:
            require_listening(bus.name)
        receiver = _can_socket(bus.name, buffer)
    except OSError as error:
        raise bus.cannot_open(error) from error
    # The kernel reports twice what it granted, to allow for its own overhead.
    granted = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2
    if granted < buffer:
        advice = f"raise the limit with `sysctl net.core.rmem_max={buffer}`"
        channel.report("small_buffer", f"the receive buffer is only {granted:,} bytes; {advice}")
    return SocketSource(receiver, bus.name)


def _can_socket(name: str, buffer: int) -> socket.socket:
    receiver = socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW)
    try:
        # Always, or FD frames would pass unseen.
        receiver.setsockopt(socket.SOL_CAN_RAW, socket.CAN_RAW_FD_FRAMES, 1)
        receiver.setsockopt(socket.SOL_CAN_RAW, CAN_RAW_ERR_FILTER, EVERY_ERROR_CLASS)
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)
        with suppress(PermissionError):
            receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, buffer)
        Datagrams.prepare(receiver)
        receiver.bind((name,))
    except OSError:
        receiver.close()
        raise
    return receiver


class SocketSource:
    """A socket that `Datagrams.prepare` has set up.

    It stays open while its interface is down, and so misses nothing when that comes up again.
    """

    def __init__(self, receiver: socket.socket, name: str) -> None:
        self._socket, self._name = receiver, name
        self._datagrams = Datagrams(receiver, name)
        self._poll = select.poll()
        self._poll.register(receiver, select.POLLIN)
        self._drops = 0
        self._fault: OSError | None = None

    def pump(self, channel: Channel, timeout: float) -> bool:
        ready = self._poll.poll(0 if self._fault else timeout * 1000)
        # Read first: if the queue then proves empty, these drops follow every frame seen so far.
        drops = self._drops if ready else self._datagrams.drops()
        try:
            batch = self._datagrams.read()
        except OSError as error:
            # The kernel reports a fault ahead of the frames that came before it.
            self._fault = error
            return True
        if batch:
            self._deliver(channel, *batch)
            if len(batch[0]) == BATCH or not self._fault:
                return True
        else:
            self._count_drops(channel, drops)
        self._check_link(channel)
        channel.idle()
        return bool(batch)

    def _deliver(self, channel: Channel, frames: Frames, drops: NDArray[np.int64]) -> None:
        if drops[-1] == self._drops:
            channel.process(frames)
            return
        starts = [0, *(np.flatnonzero(np.diff(drops)) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], len(frames)], strict=True):
            self._count_drops(channel, int(drops[start]))
            channel.process(frames[start:stop])

    def _count_drops(self, channel: Channel, drops: int) -> None:
        # The counter wraps, and a frame that was being queued as it was read carries an older one.
        lost = (drops - self._drops) & LOW_HALF
        if 0 < lost <= LOW_HALF // 2:
            self._drops = drops
            channel.lost(lost)

    def _check_link(self, channel: Channel) -> None:
        fault, self._fault = self._fault, None
        if fault and fault.errno != errno.ENETDOWN:
            self._count_drops(channel, self._datagrams.drops())
            raise SourceLost(cause(fault))
        if fault:
            channel.down(cause(fault))
        elif channel.counts.state == "down":
            try:
                if link(self._name).running:
                    channel.up()
            except OSError as error:
                raise SourceLost(cause(error)) from error

    def close(self) -> None:
        self._socket.close()


class BusSource:
    def __init__(self, bus: can.BusABC) -> None:
        self._bus = bus

    def pump(self, channel: Channel, timeout: float) -> bool:
        messages: list[can.Message] = []
        try:
            self._gather(messages, timeout)
        except Exception as error:  # Each back end has failures of its own.
            raise SourceLost(cause(error)) from error
        finally:
            if messages:
                channel.process_messages(messages)
        if not messages:
            channel.up()
            channel.idle()
        return bool(messages)

    def _gather(self, messages: list[can.Message], timeout: float) -> None:
        message = self._bus.recv(timeout)
        deadline = time.monotonic() + GATHER_SECONDS
        while message is not None:
            messages.append(message)
            message = self._bus.recv(0) if time.monotonic() < deadline else None
        if not messages and self._bus.state is can.BusState.ERROR:
            raise can.CanOperationError("the adapter reports bus-off")

    def close(self) -> None:
        with suppress(Exception):  # An adapter that was unplugged fails to shut down too.
            self._bus.shutdown()
