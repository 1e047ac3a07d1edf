"""Running totals for Prometheus to scrape."""

from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from iceman_edge.alerts.dispatch import Outlet, Sink
from iceman_edge.alerts.events import HEALTH_SEVERITY, Counts, Event, Health
from iceman_edge.errors import InputError

try:
    from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
except ImportError:
    raise InputError("metrics need prometheus_client: install the `metrics` extra") from None

LOOPBACK = "127.0.0.1"
CHANNEL_TOTALS = {
    "frames": "Data and remote frames received",
    "error_frames": "Error frames received",
    "frames_lost": "Frames that the kernel dropped before they were read",
    "incidents": "Incidents opened",
}


def parse_address(address: str) -> tuple[str, int]:
    """`PORT` or `HOST:PORT`. Without a host, only this machine can connect."""
    try:
        parts = urlsplit(f"//{address}" if ":" in address else f"//:{address}")
        if parts.port is None:
            raise ValueError("no port")
    except ValueError:
        raise InputError(f"{address}: a metrics address is PORT or HOST:PORT") from None
    return parts.hostname or LOOPBACK, parts.port


class Metrics(Sink):
    """No label holds a CAN ID, so that a flood of IDs cannot grow the set of series."""

    name = "metrics"

    def __init__(self, address: str, counts: Sequence[Counts], outlets: Sequence[Outlet]) -> None:
        self._counts, self._outlets = counts, outlets
        self._health = dict.fromkeys(HEALTH_SEVERITY, 0)
        self._detector = ""
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        host, port = parse_address(address)
        try:
            self._server, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise InputError(f"cannot serve metrics at {address}: {error.strerror}") from None
        self.address = self._server.server_address[:2]

    def accepts(self, event: Event) -> bool:
        return isinstance(event, Health)

    def write(self, event: Event) -> None:
        assert isinstance(event, Health)
        self._health[event.action] += 1
        self._detector = event.details.get("detector", self._detector)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        for name, meaning in CHANNEL_TOTALS.items():
            total = CounterMetricFamily(f"iceman_{name}", meaning, labels=["channel"])
            for counts in self._counts:
                total.add_metric([counts.channel], getattr(counts, name))
            yield total

        scored = CounterMetricFamily(
            "iceman_scored", "Frames by level", labels=["channel", "level"]
        )
        active = GaugeMetricFamily("iceman_active", "1 while frames arrive", labels=["channel"])
        for counts in self._counts:
            active.add_metric([counts.channel], counts.state == "active")
            for level, count in enumerate(counts.levels.tolist()):
                scored.add_metric([counts.channel, str(level)], count)

        health = CounterMetricFamily("iceman_health_events", "Health events", labels=["action"])
        for action, count in self._health.items():
            health.add_metric([action], count)

        lost = CounterMetricFamily("iceman_sink_lost", "Not delivered", labels=["sink", "unit"])
        for outlet in self._outlets:
            for unit, count in outlet.lost.items():
                lost.add_metric([outlet.sink.name, unit], count)

        detector = GaugeMetricFamily("iceman_detector_info", "The detector in use", labels=["hash"])
        detector.add_metric([self._detector], 1)
        yield from (scored, active, health, lost, detector)
