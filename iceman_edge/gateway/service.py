"""The live loop: a receiving thread per channel, and a supervisor that signals steer."""

import errno
import gc
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from iceman_edge.alerts.dispatch import Dispatcher, Outlet, losses
from iceman_edge.alerts.events import Health
from iceman_edge.alerts.wording import counted
from iceman_edge.detector.detector import Detector
from iceman_edge.errors import InputError, describe
from iceman_edge.gateway import systemd
from iceman_edge.gateway.buses import BusSettings, check_map
from iceman_edge.gateway.channel import SILENCE_SECONDS, Channel
from iceman_edge.gateway.filters import Filters
from iceman_edge.gateway.rehearsal import rehearse, require_fit
from iceman_edge.gateway.sources import Source, SourceLost, open_source
from iceman_edge.gateway.workshop import WORKSHOP_MINUTES, deadline_after

BUFFER_BYTES = 16 << 20
POLL_SECONDS = 0.1
CHECK_SECONDS = 0.25
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.1, 5.0
# How long a stop waits for frames that have already arrived. A flood never ends by itself.
DRAIN_SECONDS = 5.0
RELOAD, STOP, ENTER_WORKSHOP, LEAVE_WORKSHOP = "reload", "stop", "enter", "leave"


class Receiver(threading.Thread):
    """Feeds one channel, and opens its source anew, with back-off, whenever that is lost."""

    def __init__(
        self, channel: Channel, opener: Callable[[], Source], make_way: Callable[[], None]
    ) -> None:
        super().__init__(name=channel.counts.channel, daemon=True)
        self.channel, self._opener, self._make_way = channel, opener, make_way
        self.source: Source | None = opener()
        self.crash: Exception | None = None
        self.rounds = 0
        self._stopping = threading.Event()
        self._retry = FIRST_RETRY_SECONDS

    def run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._step(POLL_SECONDS)
            deadline = time.monotonic() + DRAIN_SECONDS
            while self.source and self._step(0) and time.monotonic() < deadline:
                pass
        except Exception as error:
            self.crash = error
        finally:
            self.close()

    def _step(self, timeout: float) -> bool:
        self.rounds += 1
        if self.source is None:
            self.channel.idle()
            self._stopping.wait(self._retry)
            self._retry = min(2 * self._retry, LONGEST_RETRY_SECONDS)
            with suppress(InputError):
                self.source = self._opener()
            return False
        incidents = self.channel.counts.incidents
        try:
            more = self.source.pump(self.channel, timeout)
        except SourceLost as error:
            self.close()
            self.channel.down(str(error))
            return False
        if self.channel.counts.incidents > incidents:
            self._make_way()
        self._retry = FIRST_RETRY_SECONDS
        return more

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        if self.source:
            self.source.close()
            self.source = None


class Gateway:
    """Add sinks to `dispatcher`, then `run`. Any thread or signal handler may reload or stop it."""

    def __init__(
        self,
        detector: Path,
        buses: Sequence[BusSettings],
        channel_map: dict[str, str] | None = None,
        filters: Filters | None = None,
        silence: float = SILENCE_SECONDS,
        buffer: int = BUFFER_BYTES,
        workshop_minutes: float = WORKSHOP_MINUTES,
        workshop: bool = False,
    ) -> None:
        deadline_after(workshop_minutes)
        self._workshop_minutes, self._begins_in_workshop = workshop_minutes, workshop
        if not silence > 0:
            raise InputError("--silence must be above zero")
        if not 0 < buffer < 1 << 30:
            raise InputError("--buffer must be above zero and below 1 GiB")
        self.path, self._buses, self._buffer = detector, buses, buffer
        self._names, self._map = [bus.name for bus in buses], channel_map or {}
        check_map(self._map, self._names)
        loaded = self._load()
        self._hash = loaded.hash
        if workshop:
            loaded.require_workshop_mode()
        self.dispatcher = Dispatcher()
        self.channels = [
            Channel(name, loaded, self._map, self.dispatcher.emit, filters, silence)
            for name in self._names
        ]
        self.stdout: Outlet | None = None
        self._requests: queue.SimpleQueue[str] = queue.SimpleQueue()

    def reload(self) -> None:
        self._requests.put(RELOAD)

    def stop(self) -> None:
        self._requests.put(STOP)

    def enter_workshop(self) -> None:
        self._requests.put(ENTER_WORKSHOP)

    def leave_workshop(self) -> None:
        self._requests.put(LEAVE_WORKSHOP)

    def _set_workshop(self, on: bool) -> None:
        for channel in self.channels:
            channel.workshop(deadline_after(self._workshop_minutes * on))

    def open(self, bus: BusSettings, channel: Channel) -> Source:
        return open_source(bus, self._buffer, channel)

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self.dispatcher.close)
            receivers = []
            with ExitStack() as opened:
                for bus, channel in zip(self._buses, self.channels, strict=True):
                    channel.emits_frames = any(o.sink.takes_frames for o in self.dispatcher.outlets)
                    opener = partial(self.open, bus, channel)
                    receivers.append(Receiver(channel, opener, self.dispatcher.make_way))
                    opened.callback(receivers[-1].close)
                opened.pop_all()
            self._announce("started", f"watching {', '.join(self._names)} with")
            self._set_workshop(self._begins_in_workshop)
            for receiver in receivers:
                receiver.start()
            stack.callback(self._finish, receivers)
            systemd.notify("READY=1")
            self._supervise(receivers)

    def _supervise(self, receivers: list[Receiver]) -> None:
        rounds = [0] * len(receivers)
        while True:
            request = None
            with suppress(queue.Empty):
                request = self._requests.get(timeout=CHECK_SECONDS)
            if request == STOP or self._reader_left():
                return
            if request == RELOAD:
                self._reload()
            elif request:
                self._set_workshop(request == ENTER_WORKSHOP)
            for receiver in receivers:
                if receiver.crash:
                    raise receiver.crash
            self.dispatcher.check()
            # A receiver that hangs in a driver starves the watchdog, and systemd starts afresh.
            if all(
                receiver.rounds > seen for receiver, seen in zip(receivers, rounds, strict=True)
            ):
                rounds = [receiver.rounds for receiver in receivers]
                systemd.notify("WATCHDOG=1")

    def _reader_left(self) -> bool:
        """Whether stdout is a closed pipe, or a terminal that has hung up."""
        failure = self.stdout.failure if self.stdout else None
        return failure is not None and failure.errno in (errno.EPIPE, errno.EIO)

    def _load(self) -> Detector:
        detector = Detector.load(self.path)
        require_fit(detector, self._names, self._map)
        rehearse(detector)
        return detector

    def _reload(self) -> None:
        try:
            detector = self._load()
        except (InputError, OSError) as error:
            self._announce("reload_failed", f"{describe(error)}; keeping")
            return
        for channel in self.channels:
            channel.use(detector, self._map)
        self._hash = detector.hash
        self._announce("reloaded", "now using")

    def _announce(self, action: str, words: str) -> None:
        message = f"{words} detector {self._hash[:12]}"
        self.dispatcher.emit(Health(action, message, details={"detector": self._hash}))

    def _finish(self, receivers: list[Receiver]) -> None:
        systemd.notify("STOPPING=1")
        for receiver in receivers:
            receiver.stop()
        for receiver in receivers:
            receiver.join(2 * DRAIN_SECONDS)
            receiver.channel.finish()
        sinks = {name: lost for name, lost in self.dispatcher.flush().items() if any(lost.values())}
        if self._reader_left():
            sinks.pop("stdout", None)
        counts = [channel.counts for channel in self.channels]
        parts = [
            f"stopped after {counted(sum(c.frames for c in counts), 'frame')}",
            f"{sum(c.frames_lost for c in counts):,} lost",
            counted(sum(c.incidents for c in counts), "incident"),
            *(f"{name} missed {losses(lost)}" for name, lost in sinks.items()),
        ]
        details = {"channels": [c.as_dict() for c in counts], "sinks": sinks}
        self.dispatcher.emit(Health("stopped", ", ".join(parts), details=details))


@contextmanager
def as_process(gateway: Gateway) -> Iterator[None]:
    """Give this process over to a gateway: SIGHUP reloads it, SIGTERM and Ctrl-C stop it."""
    actions = {"SIGHUP": gateway.reload, "SIGINT": gateway.stop, "SIGTERM": gateway.stop}
    actions |= {"SIGUSR1": gateway.enter_workshop, "SIGUSR2": gateway.leave_workshop}
    with ExitStack() as stack:
        for name, action in actions.items():
            if number := getattr(signal, name, None):
                before = signal.signal(number, lambda *_, action=action: action())
                stack.callback(signal.signal, number, before)
        # A full collection would otherwise walk every object of numba while frames wait.
        gc.freeze()
        stack.callback(gc.unfreeze)
        yield
