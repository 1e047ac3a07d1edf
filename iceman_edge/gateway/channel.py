"""One live channel: scores its frames, and knows when it cannot see them all."""

import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from time import monotonic

import can
import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.events import Alert, Counts, Event, Health, Scored
from iceman_edge.alerts.faults import BUS_OFF, CONTROLLER, RESTARTED, blindness, blindness_of
from iceman_edge.captures.messages import flags_of, from_messages
from iceman_edge.captures.protocol import MAX_EXTENDED_ID
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.monitor import Update
from iceman_edge.frames import ERROR, FD_BYTES, REMOTE, SECOND, Frames
from iceman_edge.gateway.clock import HOST_STEP, Calendar, Clock
from iceman_edge.gateway.filters import Filters
from iceman_edge.gateway.growth import Growth
from iceman_edge.gateway.throttle import Throttle
from iceman_edge.gateway.workshop import change
from iceman_edge.jit import kernel, wide
from iceman_edge.levels import BENIGN

SILENCE_SECONDS = 2.0
_READ_HOST_CLOCK = 4096  # once in so many frames
_FEW = 8  # So many frames are scored sooner one by one than as a batch.


class Channel:
    """Its methods may be called from any thread. Whatever follows from them goes to `emit`."""

    def __init__(
        self,
        name: str,
        detector: Detector,
        channel_map: Mapping[str, str],
        emit: Callable[[Event | Scored], object],
        filters: Filters | None = None,
        silence: float = SILENCE_SECONDS,
    ) -> None:
        self.counts = Counts(name)
        self.emits_frames = True
        self._names, self._emit, self._silence = (name,), emit, silence
        self._filters = filters or Filters()
        self._monitor, self._hash = detector.monitor(channel_map), detector.hash
        self._monitor.filter_by(self._filters.passes)
        self._throttle, self._clock, self._calendar = Throttle(emit), Clock(), Calendar()
        self._alive, self._growth = monotonic(), Growth(emit)
        self._workshop_until = 0.0
        self._levels = np.zeros(0, np.uint8)  # of the last frames taken
        self._totals = self.counts.levels.data  # Indexing an array takes several times as long.
        self._lock = threading.RLock()

    def process(self, frames: Frames) -> None:
        """Take a batch of this channel's frames."""
        with self._lock:
            count = len(frames)
            done = self._score_few(frames) if count <= _FEW else 0
            if done:
                if done == count:
                    return
                frames = frames[done:]
            self._check_host_clock()
            self._check_workshop()
            while len(frames):
                plain = self._plain_frames(frames)
                if plain == len(frames):
                    self._score(frames)
                    break
                if plain:
                    self._score(frames[:plain])
                self._take_odd_frame(frames[plain : plain + 1])
                frames = frames[plain + 1 :]
            self._throttle.release()

    def process_messages(self, messages: Sequence[can.Message]) -> None:
        """The same for messages, with the timestamps of their adapter."""
        with self._lock:
            if not (self.emits_frames or self._filters):
                for message in messages:
                    self.score(message)
                return
            times, steps = zip(*(self._calendar.date(m.timestamp) for m in messages), strict=True)
            restarts = [row for row, step in enumerate(steps) if step and row]
            for start, stop in pairwise([0, *restarts, len(messages)]):
                self._process_batch(messages[start:stop], times[start:stop], steps[start])

    def _process_batch(
        self, messages: Sequence[can.Message], times: Sequence[int], step: int
    ) -> None:
        if step:
            self._report_step("the frames' clock", step)
            self._start_afresh()
        batch = from_messages(messages)
        time, channel = np.array(times, np.int64), np.zeros(len(batch), np.uint8)
        columns = (time, batch.id, batch.flags, batch.length, channel, batch.data)
        self.process(Frames(*columns, channels=self._names))

    def score(self, message: can.Message) -> int:
        """Take one message, and return its level. An ordinary frame skips the cost of a batch.

        This is for a caller that holds a lock, and needs neither filters nor `Scored`.
        """
        time, step = self._calendar.date(message.timestamp)
        identifier, data = message.arbitration_id & MAX_EXTENDED_ID, message.data
        level = None if step else self._score_one(time, flags_of(message), identifier, data)
        if level is None:
            self._process_batch([message], [time], step)
            return self._levels.item()
        return level

    def _score_few(self, frames: Frames) -> int:
        """Take frames up to the first that is not ordinary, and return their number."""
        passes = self._filters.passes(frames).tolist() if self._filters else [True] * len(frames)
        levels, done = list[int](), 0
        for row in range(len(frames) * frames.timed):
            header = frames.time.item(row), frames.flags.item(row), frames.id.item(row)
            data = bytearray(frames.data[row, : frames.length.item(row)])
            if (level := self._score_one(*header, data, passes[row])) is None:
                break
            levels, done = levels + [level] * passes[row], row + 1
        if levels:
            self._levels = np.array(levels, np.uint8)
            if self.emits_frames:
                whole = len(levels) == len(frames)
                kept = frames if whole else frames[np.flatnonzero(passes[:done])]
                self._emit(Scored(kept, self._levels))
        return done

    def _score_one(
        self, time: int, flags: int, identifier: int, data: bytearray, passes: bool = True
    ) -> int | None:
        """None for a frame that is not ordinary, and so was not taken."""
        clock, counts, length = self._clock, self.counts, len(data)
        if (
            flags & (ERROR | REMOTE)
            or length > FD_BYTES
            or clock.last is None
            or clock.awaited_step
            or counts.state != "active"
            or (self._workshop_until and monotonic() >= self._workshop_until)
        ):
            return None
        # A step of the host's clock would show in the gap, unless the adapter has its own.
        if not (0 <= (gap := time - clock.last) < HOST_STEP and counts.frames % _READ_HOST_CLOCK):
            self._check_host_clock()
            shortest, longest = clock.usual_gaps()
            if clock.awaited_step or not shortest <= gap <= longest:
                return None
        if passes:
            name = counts.channel
            update = self._monitor.process_one(name, time, flags, identifier, length, data)
            level = update.levels.item() if update else BENIGN
            self._totals[level] += 1
        else:
            update, level = self._monitor.tick(time), BENIGN
        clock.last = time
        clock.heard = self._alive = monotonic()
        counts.frames += 1
        if update:
            self._publish(update)
        self._throttle.release()
        return level

    def idle(self) -> None:
        """No frame is waiting."""
        with self._lock:
            self._check_host_clock()
            self._check_workshop()
            if self._clock.awaited_step:
                self._forget_time()
            elif self._clock.last is not None:
                self._publish(self._monitor.tick(self._clock.now()))
            self._check_silence()
            self._throttle.release()

    def workshop(self, deadline: float) -> None:
        """Expect diagnostics until then, on the monotonic clock. A time that has passed ends it."""
        with self._lock:
            deadline *= deadline > monotonic()
            if deadline or self._workshop_until:
                self._workshop_until = deadline
                self._monitor.workshop(bool(deadline))
                self._emit(change(self.counts.channel, deadline))

    def _check_workshop(self) -> None:
        if self._workshop_until and monotonic() >= self._workshop_until:
            self.workshop(0)

    def lost(self, count: int) -> None:
        """So many frames were dropped after the last one processed."""
        with self._lock:
            self.counts.frames_lost += count
            self._monitor.reset()
            self.report("frames_lost", "the receive buffer overran", frames_lost=count)

    def down(self, reason: str) -> None:
        with self._lock:
            self._monitor.reset()
            self._calendar = Calendar()
            self._enter("down", "interface_down", f"the interface is down: {reason}")

    def up(self) -> None:
        with self._lock:
            if self.counts.state == "down":
                self._clock, self._alive = Clock(), monotonic()
                self._publish(self._monitor.finish())
                self._enter("active", "interface_up", "the interface is up")

    def report(self, action: str, message: str, **details: object) -> None:
        with self._lock:
            self._throttle.report(Health(action, message, self.counts.channel, details))

    def use(self, detector: Detector, channel_map: Mapping[str, str]) -> None:
        """Score with another detector from the next frame on."""
        monitor = detector.monitor(channel_map)
        with self._lock:
            self._publish(self._monitor.finish())
            monitor.take_over(self._monitor)
            monitor.workshop(bool(self._workshop_until))
            monitor.filter_by(self._filters.passes)
            self._monitor, self._hash = monitor, detector.hash

    def finish(self) -> None:
        with self._lock:
            self._publish(self._monitor.finish())
            self._throttle.flush()

    def _plain_frames(self, frames: Frames) -> int:
        if self.counts.state == "down":
            self.up()
        last = frames.time.item(0) if self._clock.last is None else self._clock.last
        shortest, longest = self._clock.usual_gaps()
        columns = (frames.time, frames.id, frames.flags, frames.length, frames.data)
        return _count_plain(*columns, last, shortest, longest, self.counts.state == "active")

    def _take_odd_frame(self, frame: Frames) -> None:
        shortest, longest = self._clock.usual_gaps()
        gap = 0 if self._clock.last is None else frame.time.item() - self._clock.last
        if not shortest <= gap <= longest:
            if not self._clock.awaited_step:
                self._report_step("the frames' clock", gap)
            self._start_afresh()
        faults = blindness_of(frame).item()
        if faults & BUS_OFF:
            self._enter("bus-off", "bus_off", "the controller is bus-off")
        elif faults & RESTARTED or not frame.flags.item() & ERROR:
            self._alive = monotonic()
            self._enter("active", "bus_active", "the bus is active again")
        if faults & CONTROLLER:
            self.report(
                "controller_overrun", "the controller dropped frames, and did not count them"
            )
        self._score(frame)

    def _forget_time(self) -> None:
        self._clock.last, self._clock.awaited_step = None, 0
        self._publish(self._monitor.finish())

    def _start_afresh(self) -> None:
        self._forget_time()
        self._monitor.reset()

    def _score(self, frames: Frames) -> None:
        counts, kept = self.counts, self._filters.apply(frames)
        last = frames.time.item(-1)
        update = self._monitor.process(kept) if len(kept) else self._monitor.tick(last)
        errors = _tally(kept.flags, update.levels, counts.levels)
        self._levels = update.levels
        counts.error_frames += errors
        counts.frames += len(frames) - errors
        self._clock.hear(last)
        # A bus on which there are only errors is as good as silent.
        if errors < len(frames):
            self._alive = monotonic()
        else:
            self._check_silence()
        self._publish(update)
        if len(kept):
            self._emit(Scored(kept, update.levels))

    def _publish(self, update: Update) -> None:
        # The monitor goes on counting in an open incident, while a sink's thread may read it.
        for incident in update.opened:
            self.counts.incidents += 1
            self._emit(Alert(incident.copy(), True, self._hash))
        for incident in update.closed:
            self._emit(Alert(incident, False, self._hash))
        self._growth.follow(update, self._clock.last or 0)

    def _enter(self, state: str, action: str, message: str) -> None:
        if self.counts.state != state:
            self.counts.state = state
            self.report(action, message)

    def _check_silence(self) -> None:
        if self.counts.state == "active" and monotonic() - self._alive > self._silence:
            self._enter("silent", "bus_silent", f"no frame for {self._silence:g} s")

    def _check_host_clock(self) -> None:
        if step := self._clock.host_step():
            self._monitor.reset()
            self._calendar.follow(step)
            self._report_step("the host's clock", step)

    def _report_step(self, clock: str, step: int) -> None:
        seconds = step / SECOND
        self.report("clock_step", f"{clock} stepped by {seconds:+.3f} s", step_seconds=seconds)


@kernel
def _count_plain(
    time: NDArray[np.int64],
    ids: NDArray[np.uint32],
    flags: NDArray[np.uint8],
    length: NDArray[np.uint8],
    data: NDArray[np.uint8],
    last: int,
    shortest: int,
    longest: int,
    active: bool,
) -> int:
    """How many frames come before the first that changes the channel's health."""
    for row in range(len(time)):
        if (
            not shortest <= time[row] - last <= longest
            or blindness(wide(ids[row]), wide(flags[row]), wide(length[row]), data[row, 1])
            or not (active or flags[row] & ERROR)
        ):
            return row
        last = time[row]
    return len(time)


@kernel
def _tally(flags: NDArray[np.uint8], levels: NDArray[np.uint8], totals: NDArray[np.int64]) -> int:
    """Add to the totals by level. Returns the number of error frames, which have none."""
    errors = 0
    for row in range(len(flags)):
        if flags[row] & ERROR:
            errors += 1
        else:
            totals[levels[row]] += 1
    return errors
