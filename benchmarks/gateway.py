"""The live path: how fast it drains a socket, how soon alerts leave, and whether memory grows.

All three run the loop and the sinks of `iceman watch`, with the default detector trained on ROAD's
first fuzzing capture, and with the clean frames of its second as traffic.

Drain. On real vcan (the machine's own, or else an emulated guest's, where only the ratio means
anything), a socket is filled before its reader starts. `watch` scores every frame and writes JSON
Lines; the peer is a bare loop of python-can's `recv`. The frames were sent back to back, so the
detector flags many, which is its slow case. Runs alternate, and the best of each counts.

Latency. Another process sends 9,000 SocketCAN frames a second over loopback UDP, and tampers with
one in 200. They are read by the SocketCAN receiver, whose system calls are the same there, and then
through a python-can bus, as from any other adapter. On arrival they get the capture's timestamps,
since at this pace every frame would be early. The time runs from just before the `send` of the
frame that opens an incident until its JSON line has been written to a file. A bare `recv` loop on
the same traffic shows how often the machine itself is late: it needs two idle cores.

Memory. A source that stands in for the socket supplies batches of 512: the capture, and as many
frames with random 29-bit IDs and bytes, in turns. JSON Lines, kept frames and metrics are on.
"""

import itertools
import multiprocessing
import os
import select
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import can
import numpy as np
from can.interfaces.socketcan.socketcan import build_can_frame, dissect_can_frame

from benchmarks.common import DATA, Row, arguments, show
from hil.vcan.rig import Rig
from iceman_edge.alerts import ecs
from iceman_edge.alerts.events import Alert, Event, now
from iceman_edge.alerts.evidence import Evidence
from iceman_edge.alerts.streams import EventFile
from iceman_edge.captures import read_capture, write_capture
from iceman_edge.captures.messages import to_messages
from iceman_edge.captures.protocol import MAX_EXTENDED_ID
from iceman_edge.frames import EXTENDED, SECOND, Frames
from iceman_edge.gateway.buses import BusSettings
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.datagrams import BATCH, FD_SIZE, Datagrams
from iceman_edge.gateway.service import Gateway, as_process
from iceman_edge.gateway.sources import SO_RCVBUFFORCE, BusSource, SocketSource, Source

BUFFER_BYTES = 64 << 20
VCAN = BusSettings("vcan0", {"interface": "socketcan", "channel": "vcan0"})
VIRTUAL = BusSettings("car", {"interface": "virtual", "channel": "car"})
RATE = 9000
LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 60


@contextmanager
def running(gateway: Gateway) -> Iterator[None]:
    thread = threading.Thread(target=gateway.run)
    with as_process(gateway):
        thread.start()
        try:
            yield
        finally:
            gateway.stop()
            thread.join()


def laps(capture: Frames) -> Iterator[Frames]:
    """The capture again and again, with a clock that runs on from now."""
    time = capture.time - capture.time[0]
    for start in itertools.count(now(), int(time[-1]) + 1_000_000):
        yield replace(capture, time=time + start)


def drain_rates(detector: str, capture: str) -> list[float]:
    """Frames a second of `watch` and of python-can. This runs on the rig."""
    packets = [build_can_frame(message) for message in to_messages(read_capture(capture))]

    def fill() -> float:
        with socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW) as sender:
            sender.bind((VCAN.name,))
            for packet in packets:
                sender.send(packet)
        return time.perf_counter()

    def watch() -> float:
        times = []

        class Filled(Gateway):
            def open(self, bus: BusSettings, channel: Channel) -> Source:
                source = super().open(bus, channel)
                times.append(fill())
                return source

        gateway = Filled(Path(detector), [VCAN], buffer=BUFFER_BYTES)
        gateway.dispatcher.add(EventFile(Path(os.devnull), ecs.line))
        counts = gateway.channels[0].counts
        with running(gateway):
            while counts.frames + counts.frames_lost < len(packets):
                time.sleep(0.002)
            gateway.dispatcher.flush()
            seconds = time.perf_counter() - times[0]
        if counts.frames_lost:
            raise RuntimeError("the socket cannot hold the capture: run this as root")
        return seconds

    def peer() -> float:
        with can.Bus(VCAN.name, "socketcan") as bus:
            bus.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES)  # type: ignore[attr-defined]
            start = fill()
            for _ in packets:
                bus.recv()
            return time.perf_counter() - start

    return (len(packets) / np.min([(watch(), peer()) for _ in range(3)], axis=0)).tolist()


def drain(detector: Path, capture: Frames) -> list[Row]:
    log = detector.with_name("drive.log")
    write_capture(capture, log)
    rig = Rig(detector.parent)
    try:
        rig.warm("hil.vcan.warmup:warm", detector, log)
        rig.add_bus(VCAN.name)
        ours, peer = rig.call("benchmarks.gateway:drain_rates", str(detector), str(log))
    finally:
        rig.close()
    row = {
        "SocketCAN": "emulated guest" if rig.emulated else "this machine",
        "watch, frames/s": ours,
        "python-can recv, frames/s": peer,
        "ratio": ours / peer,
    }
    return [row]


def play(port: int, packets: list[bytes]) -> np.ndarray:
    """Send at `RATE`, and note when. Every process has the same monotonic clock."""
    sent = np.zeros(len(packets))
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect((LOOPBACK, port))
        start = time.monotonic()
        for index, packet in enumerate(packets):
            # Even a sleep of zero lasts half a frame's time.
            if (wait := start + index / RATE - time.monotonic()) > 0:
                time.sleep(wait)
            sent[index] = time.monotonic()
            sender.send(packet)
    return sent


def another_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def loopback() -> socket.socket:
    receiver = socket.socket(type=socket.SOCK_DGRAM)
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    with suppress(PermissionError):
        receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES)
    receiver.bind((LOOPBACK, 0))
    return receiver


class Restamped(SocketSource):
    """The SocketCAN receiver, with the given times in place of the kernel's."""

    def __init__(self, receiver: socket.socket, times: np.ndarray) -> None:
        Datagrams.prepare(receiver)
        super().__init__(receiver, VIRTUAL.name)
        self._times = times

    def _deliver(self, channel: Channel, frames: Frames, drops: np.ndarray) -> None:
        count = len(drops)
        frames.time[:], self._times = self._times[:count], self._times[count:]
        super()._deliver(channel, frames, drops)


class Adapter(can.BusABC):
    """A python-can bus that reads such a socket as its SocketCAN back end would."""

    def __init__(self, receiver: socket.socket, times: np.ndarray) -> None:
        super().__init__(VIRTUAL.name)
        self._socket, self._stamps = receiver, iter((times / SECOND).tolist())

    def _recv_internal(self, timeout: float | None) -> tuple[can.Message | None, bool]:
        if not select.select([self._socket], [], [], timeout)[0]:
            return None, True
        word, _, _, data = dissect_can_frame(self._socket.recv(FD_SIZE))
        identifier, extended = word & MAX_EXTENDED_ID, word > MAX_EXTENDED_ID
        return can.Message(next(self._stamps), identifier, extended, data=data), True

    def send(self, msg: can.Message, timeout: float | None = None) -> None:
        raise NotImplementedError


SOURCES: dict[str, Callable[[socket.socket, np.ndarray], Source]] = {
    "SocketCAN": Restamped,
    "python-can": lambda receiver, times: BusSource(Adapter(receiver, times)),
}


def bare_delays(packets: list[bytes]) -> np.ndarray:
    received = np.zeros(len(packets))
    with loopback() as receiver, another_process() as sender:
        receiver.settimeout(PATIENCE_SECONDS)
        sent = sender.submit(play, receiver.getsockname()[1], packets)
        for index in range(len(packets)):
            receiver.recv(FD_SIZE)
            received[index] = time.monotonic()
    return received - sent.result()


def alert_delays(detector: Path, kind: str, times: np.ndarray, packets: list[bytes]) -> Row:
    written: list[tuple[int, float]] = []

    class Timed(EventFile):
        def write(self, event: Event) -> None:
            super().write(event)
            if isinstance(event, Alert) and event.opened:
                written.append((event.incident.position - 1, time.monotonic()))

    gateway = Gateway(detector, [VIRTUAL])
    gateway.dispatcher.add(Timed(detector.with_name("latency.jsonl"), ecs.line))
    with loopback() as receiver, another_process() as sender:
        source = SOURCES[kind](receiver, times)
        gateway.open = lambda bus, channel: source  # type: ignore[method-assign]
        port = receiver.getsockname()[1]
        # Handing the packets over takes the interpreter for a while, but before the first is sent.
        with running(gateway):
            cpu = time.process_time()
            sent = sender.submit(play, port, packets).result()
            cpu = time.process_time() - cpu
    if gateway.channels[0].counts.frames != len(packets):
        raise RuntimeError("frames were lost: run this as root, or raise net.core.rmem_max")
    delays = np.array([end - sent[index] for index, end in written])
    median, high = np.percentile(delays, [50, 99]) * 1000
    return {
        "receiver": kind,
        "frames/s": len(sent) / (sent[-1] - sent[0]),
        "CPU, us a frame": 1e6 * cpu / len(sent),
        "alerts": len(delays),
        "median, ms": median,
        "99th percentile, ms": high,
        "within 1 ms, %": 100 * np.mean(delays < 0.001),
    }


def latency(detector: Path, capture: Frames, seconds: int = 30) -> list[Row]:
    count, random = seconds * RATE, np.random.default_rng(0)
    frames = Frames.concatenate(list(itertools.islice(laps(capture), count // len(capture) + 1)))
    frames = frames[:count]
    frames.data[100::200] = random.integers(0, 256, frames.data[100::200].shape)
    packets = [build_can_frame(message) for message in to_messages(frames)]
    bare = {"bare recv within 1 ms, %": 100 * np.mean(bare_delays(packets[: count // 3]) < 0.001)}
    return [{**alert_delays(detector, kind, frames.time, packets), **bare} for kind in SOURCES]


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def flooded(capture: Frames) -> Iterator[Frames]:
    random = np.random.default_rng(0)
    for lap, frames in enumerate(laps(capture)):
        if lap % 2:
            frames = replace(
                frames,
                id=random.integers(0, 1 << 29, len(frames), np.uint32),
                flags=np.full(len(frames), EXTENDED, np.uint8),
                data=random.integers(0, 256, frames.data.shape, np.uint8),
            )
        yield from (frames[start : start + BATCH] for start in range(0, len(frames), BATCH))


def memory(detector: Path, capture: Frames, total: int = 50_000_000) -> list[Row]:
    from iceman_edge.alerts.metrics import Metrics

    batches = flooded(replace(capture, channels=(VIRTUAL.name,)))

    class Flood:
        def pump(self, channel: Channel, timeout: float) -> bool:
            channel.process(next(batches))
            # No bus is this fast. Waiting lets the sinks take every frame, as they do on one.
            if channel.counts.frames % (128 * BATCH) < BATCH:
                gateway.dispatcher.flush()
            return False

        def close(self) -> None:
            pass

    gateway = Gateway(detector, [VIRTUAL])
    gateway.open = lambda bus, channel: Flood()  # type: ignore[method-assign]
    counts, dispatcher = gateway.channels[0].counts, gateway.dispatcher
    dispatcher.add(EventFile(detector.with_name("memory.jsonl"), ecs.line))
    dispatcher.add(Evidence(detector.with_name("kept"), 20_000_000))
    dispatcher.add(Metrics("0", [counts], dispatcher.outlets))
    row: dict[str, object] = {}
    with running(gateway):
        for frames in range(total // 5, total + 1, total // 5):
            samples = [resident_megabytes()]
            while counts.frames < frames:
                time.sleep(0.05)
                samples.append(resident_megabytes())
            row[f"peak MB up to {frames // 10**6} M frames"] = max(samples)
    return [row | {"incidents": counts.incidents}]


PARTS: dict[str, Callable[[Path, Frames], list[Row]]] = {
    "memory": memory,
    "latency": latency,
    "drain": drain,
}


def main() -> None:
    from iceman_edge import train

    parser = arguments(__doc__)
    parser.add_argument("--only", choices=list(PARTS), help="run one part")
    args = parser.parse_args()
    capture = read_capture(DATA / "road" / "fuzzing_attack_2.csv")
    assert capture.attack is not None
    capture = replace(capture[~capture.attack], attack=None)
    with tempfile.TemporaryDirectory() as folder:
        detector = Path(folder) / "road.iceman"
        train(DATA / "road" / "fuzzing_attack_1.csv").save(detector)
        tables = []
        for name in [args.only] if args.only else PARTS:
            # A process each, free of what training and the other parts leave in memory.
            with another_process() as process:
                tables.append(process.submit(PARTS[name], detector, capture).result())
    for table in [[row for rows in tables for row in rows]] if args.json else tables:
        show(table, args.json)


if __name__ == "__main__":
    main()
