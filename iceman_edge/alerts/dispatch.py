"""Delivery to sinks. Each has a thread and a bounded queue, so that none can stall reception."""

import itertools
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from iceman_edge.alerts.events import Event, Health, Scored
from iceman_edge.alerts.wording import counted
from iceman_edge.frames import Frames

# A queue's room is counted in frames. These are what an event and a batch's own objects take.
QUEUE_ROOM = 1 << 18
EVENT_ROOM = 64
BATCH_ROOM = 8

BLOCKED_SECONDS = 2.0
# A sink that only just keeps up would otherwise fail and recover several times a second.
RECOVERY_SECONDS = 2.0
FLUSH_SECONDS = 5.0
REFRESH_SECONDS = 0.25
GATHER_SECONDS = 0.05
# Reception makes way for an alert for so long, unless the sink has more events than these waiting.
WAY_SECONDS, WAY_EVENTS = 0.001, 4

Item = Event | Scored


class Sink:
    """Where events go. One thread calls its methods, which may block, or fail with OSError."""

    name = "sink"
    takes_frames = False

    def accepts(self, event: Event) -> bool:
        return True

    def write(self, event: Event) -> None:
        raise NotImplementedError

    def write_frames(self, scored: Scored) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        """Called a few times a second, whether or not anything happens."""

    def close(self) -> None:
        """Called last, unless the sink is still blocked when the program ends."""


class Outlet:
    """One sink's queue and thread. Whatever it is given is either written or counted as lost."""

    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self.lost = Counter(events=0, frames=0)
        self.failure: OSError | None = None
        self.crash: Exception | None = None
        self._waiting = Counter(events=0, frames=0)
        self._room = QUEUE_ROOM
        self._busy_since: float | None = None
        self._queue: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._emptied = threading.Condition(self._lock)
        self._thread = threading.Thread(target=self._run, name=sink.name, daemon=True)
        self._thread.start()

    def put(self, item: Item) -> None:
        unit, count, room = _size(item)
        with self._lock:
            if room > self._room:
                self.lost[unit] += count
                return
            self._room -= room
            self._waiting[unit] += count
        self._queue.put(item)

    @property
    def blocked(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > BLOCKED_SECONDS

    def make_way(self, deadline: float) -> None:
        with self._lock:
            if 0 < self._waiting["events"] <= WAY_EVENTS and not self.sink.takes_frames:
                self._emptied.wait(deadline - time.monotonic())

    def flush(self, deadline: float) -> dict[str, int]:
        """Wait for the queue to empty. Returns the losses, with whatever is still waiting."""
        with self._lock:
            while self._room < QUEUE_ROOM and not self.blocked and time.monotonic() < deadline:
                self._emptied.wait(GATHER_SECONDS)
            return {unit: count + self._waiting[unit] for unit, count in self.lost.items()}

    def close(self, deadline: float) -> None:
        self._queue.put(None)
        while self._thread.is_alive() and not self.blocked and time.monotonic() < deadline:
            self._thread.join(0.05)

    def _run(self) -> None:
        try:
            refreshed = 0.0
            while self._deliver():
                if time.monotonic() - refreshed >= REFRESH_SECONDS:
                    refreshed = time.monotonic()
                    self._attempt(self.sink.refresh)
            self._attempt(self.sink.close)
        except Exception as error:
            self.crash = error

    def _deliver(self) -> bool:
        """Write what is waiting. False once the end of the queue is reached."""
        try:
            first = self._queue.get(timeout=REFRESH_SECONDS)
        except queue.Empty:
            return True
        if first is not None and not self.sink.takes_frames:
            self._write(first, EVENT_ROOM)
            return True
        if self.sink.takes_frames:
            # Waking for each frame of a busy bus would cost more than scoring it.
            time.sleep(GATHER_SECONDS)
        items = [first, *(self._queue.get() for _ in range(self._queue.qsize()))]
        for item, room in _merged([item for item in items if item is not None]):
            self._write(item, room)
        return all(item is not None for item in items)

    def _write(self, item: Item, room: int) -> None:
        write = self.sink.write_frames if isinstance(item, Scored) else self.sink.write
        written = self._attempt(write, item)
        unit, count, _ = _size(item)
        with self._lock:
            self._room += room
            self._waiting[unit] -= count
            if written:
                self.failure = None
            else:
                self.lost[unit] += count
            if self._room == QUEUE_ROOM:
                self._emptied.notify_all()

    def _attempt(self, action: Callable[..., None], *items: Item) -> bool:
        self._busy_since = time.monotonic()
        try:
            action(*items)
        except OSError as error:
            self.failure = error
            return False
        finally:
            self._busy_since = None
        return True


def _size(item: Item) -> tuple[str, int, int]:
    """The unit and number in which an item is counted, and the room that it takes."""
    if isinstance(item, Scored):
        return "frames", len(item.levels), len(item.levels) + BATCH_ROOM
    return "events", 1, EVENT_ROOM


def _merged(items: list[Item]) -> Iterator[tuple[Item, int]]:
    """Items and the room that they took, with neighbouring batches joined."""
    for _, group in itertools.groupby(items, type):
        run = list(group)
        if batches := [item for item in run if isinstance(item, Scored)]:
            frames = Frames.concatenate([batch.frames for batch in batches])
            levels = np.concatenate([batch.levels for batch in batches])
            yield Scored(frames, levels), len(levels) + BATCH_ROOM * len(batches)
        else:
            yield from ((event, EVENT_ROOM) for event in run)


class Dispatcher:
    """Hands events to every sink, and tells them of each other's trouble."""

    def __init__(self) -> None:
        self.outlets: list[Outlet] = []
        self._frame_outlets: list[Outlet] = []
        self._troubled: dict[Outlet, float] = {}  # and when each last was
        self._reported: dict[Outlet, Counter[str]] = {}

    def add(self, sink: Sink) -> Outlet:
        outlet = Outlet(sink)
        self._reported[outlet] = Counter()
        self.outlets.append(outlet)
        if sink.takes_frames:
            self._frame_outlets.append(outlet)
        return outlet

    def emit(self, item: Item) -> None:
        if isinstance(item, Scored):
            for outlet in self._frame_outlets:
                outlet.put(item)
        else:
            for outlet in self.outlets:
                if outlet.sink.accepts(item):
                    outlet.put(item)

    def make_way(self) -> None:
        """Pause until the sinks that keep up have written their events, or for `WAY_SECONDS`.

        A sink that shares the GIL with reception must win it back after each system call.
        """
        deadline = time.monotonic() + WAY_SECONDS
        for outlet in self.outlets:
            outlet.make_way(deadline)

    def check(self) -> None:
        """Report each sink that has got into trouble or out of it since the last call."""
        for outlet in self.outlets:
            if outlet.crash:
                raise outlet.crash
            name, failure, lost = outlet.sink.name, outlet.failure, outlet.lost.copy()
            losing, self._reported[outlet] = lost != self._reported[outlet], lost
            was_troubled = outlet in self._troubled
            if failure or losing or outlet.blocked:
                self._troubled[outlet] = time.monotonic()
            elif was_troubled and time.monotonic() - self._troubled[outlet] >= RECOVERY_SECONDS:
                del self._troubled[outlet]
            if was_troubled == (outlet in self._troubled):
                continue
            if was_troubled:
                action, news = "sink_recovered", f"works again; {losses(lost)} lost so far"
            elif failure:
                action, news = "sink_failed", f"fails: {failure.strerror or failure}"
            else:
                action, news = "sink_blocked", "does not keep up"
            details = {"sink": name, **{f"{unit}_lost": count for unit, count in lost.items()}}
            self.emit(Health(action, f"{name} {news}", details=details))

    def flush(self) -> dict[str, dict[str, int]]:
        """Let the sinks catch up. Returns what each has lost or has still not taken."""
        deadline = time.monotonic() + FLUSH_SECONDS
        return {outlet.sink.name: outlet.flush(deadline) for outlet in self.outlets}

    def close(self) -> None:
        deadline = time.monotonic() + FLUSH_SECONDS
        for outlet in self.outlets:
            outlet.close(deadline)


def losses(lost: dict[str, int]) -> str:
    parts = [counted(count, unit.removesuffix("s")) for unit, count in lost.items() if count]
    return " and ".join(parts) or "nothing"
