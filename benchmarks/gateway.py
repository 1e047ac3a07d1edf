"""The live path: how fast it drains a socket, how soon alerts leave, and whether memory grows.

All three run the loop and the sinks of `iceman watch`, with the default detector trained on ROAD's
first fuzzing capture, and with the clean frames of its second as traffic.

Drain. On real vcan (the machine's own, or else an emulated guest's, where only the ratio means
anything), a socket is filled before its reader starts. `watch` scores every frame and writes JSON
Lines; the peer is a bare loop of python-can's `recv`. The frames were sent back to back, so the
detector flags many, which is its slow case. Runs alternate, and the best of each counts.

Latency. A thread sends 9,000 frames a second on python-can's virtual bus, keeping the capture's
timestamps, and tampers with one frame in 200. The time runs from just before the `send` of the
frame that opens an incident until its JSON line has been written to a file. A bare `recv` loop on
the same traffic shows how often the machine itself is late: it needs an idle core.

Memory. A source that stands in for the socket supplies batches of 512: the capture, and as many
frames with random 29-bit IDs and bytes, in turns. JSON Lines, kept frames and metrics are on.
"""

import itertools
import multiprocessing
import os
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import can
import numpy as np
from can.interfaces.socketcan.socketcan import build_can_frame

from benchmarks.common import DATA, Row, arguments, show
from hil.vcan.rig import Rig
from iceman_edge.alerts import ecs
from iceman_edge.alerts.events import Alert, Event, now
from iceman_edge.alerts.evidence import Evidence
from iceman_edge.alerts.streams import EventFile
from iceman_edge.captures import read_capture, write_capture
from iceman_edge.captures.messages import to_messages
from iceman_edge.frames import EXTENDED, Frames
from iceman_edge.gateway.buses import BusSettings
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.datagrams import BATCH
from iceman_edge.gateway.service import Gateway, as_process
from iceman_edge.gateway.sources import SO_RCVBUFFORCE, Source

BUFFER_BYTES = 64 << 20
VCAN = BusSettings("vcan0", {"interface": "socketcan", "channel": "vcan0"})
VIRTUAL = BusSettings("car", {"interface": "virtual", "channel": "car"})
RATE = 9000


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


def drain(detector: Path, capture: Frames) -> Row:
    log = detector.with_name("drive.log")
    write_capture(capture, log)
    rig = Rig(detector.parent)
    try:
        rig.warm("hil.vcan.warmup:warm", detector, log)
        rig.add_bus(VCAN.name)
        ours, peer = rig.call("benchmarks.gateway:drain_rates", str(detector), str(log))
    finally:
        rig.close()
    return {
        "SocketCAN": "emulated guest" if rig.emulated else "this machine",
        "watch, frames/s": ours,
        "python-can recv, frames/s": peer,
        "ratio": ours / peer,
    }


def play(messages: list[can.Message], sent: np.ndarray) -> None:
    """Send at `RATE`, and note when."""
    with VIRTUAL.open(preserve_timestamps=True) as bus:
        start = time.perf_counter()
        for index, message in enumerate(messages):
            # Even a sleep of zero lasts half a frame's time.
            if (wait := start + index / RATE - time.perf_counter()) > 0:
                time.sleep(wait)
            sent[index] = time.perf_counter()
            bus.send(message)


def bare_delays(messages: list[can.Message]) -> np.ndarray:
    sent, received = np.zeros((2, len(messages)))
    with VIRTUAL.open() as bus:
        sender = threading.Thread(target=play, args=(messages, sent))
        sender.start()
        for index in range(len(messages)):
            bus.recv()
            received[index] = time.perf_counter()
        sender.join()
    return received - sent


def latency(detector: Path, capture: Frames, seconds: int = 30) -> Row:
    count, random = seconds * RATE, np.random.default_rng(0)
    frames = Frames.concatenate(list(itertools.islice(laps(capture), count // len(capture) + 1)))
    frames = frames[:count]
    frames.data[100::200] = random.integers(0, 256, frames.data[100::200].shape)
    sent, delays = np.zeros(count), []

    class Timed(EventFile):
        def write(self, event: Event) -> None:
            super().write(event)
            if isinstance(event, Alert) and event.opened:
                delays.append(time.perf_counter() - sent[event.incident.position - 1])

    gateway = Gateway(detector, [VIRTUAL])
    log = detector.with_name("latency.jsonl")
    gateway.dispatcher.add(Timed(log, ecs.line))
    messages = list(to_messages(frames))
    with running(gateway):
        while not log.stat().st_size:
            time.sleep(0.01)
        play(messages, sent)
    median, high = np.percentile(delays, [50, 99]) * 1000
    return {
        "virtual bus, frames/s": count / (sent[-1] - sent[0]),
        "frames scored": gateway.channels[0].counts.frames,
        "alerts": len(delays),
        "median, ms": median,
        "99th percentile, ms": high,
        "within 1 ms, %": 100 * np.mean(np.less(delays, 0.001)),
        "bare recv within 1 ms, %": 100 * np.mean(bare_delays(messages[: count // 3]) < 0.001),
    }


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


def memory(detector: Path, capture: Frames, total: int = 50_000_000) -> Row:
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
    return row | {"incidents": counts.incidents}


PARTS: dict[str, Callable[[Path, Frames], Row]] = {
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
        rows = []
        for name in [args.only] if args.only else PARTS:
            # A process each, free of what training and the other parts leave in memory.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rows.append(process.submit(PARTS[name], detector, capture).result())
    for table in [rows] if args.json else [[row] for row in rows]:
        show(table, args.json)


if __name__ == "__main__":
    main()
