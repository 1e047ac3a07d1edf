"""A detector for programs that read the bus themselves."""

import threading
import time
from collections.abc import Callable, Mapping

import can

from iceman_edge.alerts.events import Alert, Counts, Event, Health, Scored
from iceman_edge.captures.channels import Channels
from iceman_edge.detector.detector import Detector
from iceman_edge.gateway.buses import cause
from iceman_edge.gateway.channel import SILENCE_SECONDS, Channel
from iceman_edge.gateway.rehearsal import rehearse, require_fit
from iceman_edge.gateway.workshop import WORKSHOP_MINUTES, deadline_after

IDLE_SECONDS = 0.25


class Listener(can.Listener):
    """Scores each message, and calls back when an incident opens or closes, or health changes.

    The callbacks run in the thread that delivers messages, or in a timer's when the bus is quiet,
    one at a time. They should return quickly. `channel_map` gives, for `Message.channel`, the
    channel of the training captures; one channel on each side needs none.
    """

    def __init__(
        self,
        detector: Detector,
        on_alert: Callable[[Alert], object] = lambda alert: None,
        on_health: Callable[[Health], object] = lambda health: None,
        *,
        channel_map: Mapping[str, str] | None = None,
        silence: float = SILENCE_SECONDS,
    ) -> None:
        require_fit(detector, detector.channels or ["can0"], {})
        rehearse(detector)
        self._detector, self._on_alert, self._on_health = detector, on_alert, on_health
        self._map, self._silence = dict(channel_map or {}), silence
        self._channels: dict[object, Channel] = {}
        self._failed_early, self._workshop_until = False, 0.0
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_time, name="iceman", daemon=True).start()

    @property
    def counts(self) -> list[Counts]:
        """Running totals for each channel heard so far."""
        return [channel.counts for channel in list(self._channels.values())]

    def score(self, message: can.Message) -> int:
        """Take the next message, and return its level."""
        with self._lock:
            channel = self._channels.get(message.channel) or self._add(message.channel)
            return channel.score(message)

    def workshop(self, minutes: float = WORKSHOP_MINUTES) -> None:
        """Record diagnostics at level 3 for so long, from now. 0 ends it."""
        self._detector.require_workshop_mode()
        with self._lock:
            self._workshop_until = deadline_after(minutes)
            for channel in self._channels.values():
                channel.workshop(self._workshop_until)

    def on_message_received(self, msg: can.Message) -> None:
        self.score(msg)

    def on_error(self, exc: Exception) -> None:
        """Keep the thread of a `can.Notifier` alive while its interface is down."""
        if not isinstance(exc, can.CanError):
            raise NotImplementedError  # python-can's way to say that it was not handled
        # The notifier would try again at once. The wait also shows which buses are still well.
        before = {counts.channel: counts.frames for counts in self.counts}
        time.sleep(IDLE_SECONDS)
        with self._lock:
            for channel in self._channels.values():
                if before.get(channel.counts.channel) == channel.counts.frames:
                    channel.down(cause(exc))
            if not self._channels and not self._failed_early:
                self._failed_early = True
                self._on_health(Health("interface_down", f"the interface is down: {cause(exc)}"))

    def stop(self) -> None:
        """Close the incidents that are open."""
        with self._lock:
            self._stopped.set()
            for channel in self._channels.values():
                channel.finish()

    def _add(self, key: object) -> Channel:
        spelling = Channels()
        spelling.index(key)
        name = str(key) if str(key) in self._map else spelling.names[0]
        require_fit(self._detector, [*(counts.channel for counts in self.counts), name], self._map)
        channel = Channel(name, self._detector, self._map, self._emit, silence=self._silence)
        channel.workshop(self._workshop_until)
        return self._channels.setdefault(key, channel)

    def _emit(self, item: Event | Scored) -> None:
        if isinstance(item, Alert):
            self._on_alert(item)
        elif isinstance(item, Health):
            self._on_health(item)

    def _keep_time(self) -> None:
        seen: dict[Channel, int] = {}
        while not self._stopped.wait(IDLE_SECONDS):
            with self._lock:
                for channel in self._channels.values():
                    if seen.get(channel) == channel.counts.frames and not self._stopped.is_set():
                        channel.idle()
                    seen[channel] = channel.counts.frames
