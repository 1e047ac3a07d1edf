"""The sinks that `watch` was asked for."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from iceman_edge.alerts import ecs
from iceman_edge.alerts.dispatch import Sink
from iceman_edge.alerts.events import Counts
from iceman_edge.alerts.evidence import Evidence
from iceman_edge.alerts.streams import EventFile, LevelsFile, SinkWarnings, Stream
from iceman_edge.alerts.syslog import syslog_sink
from iceman_edge.alerts.wording import text_line
from iceman_edge.errors import InputError
from iceman_edge.gateway.service import Gateway

STDOUT, STDERR = 1, 2
LOCAL_SYSLOG = "/dev/log"
KEEP_MEGABYTES = 500.0


@dataclass(frozen=True)
class Outputs:
    json: bool = False
    jsonl: Path | None = None
    syslog: str | None = None
    metrics: str | None = None
    levels: Path | None = None
    keep: Path | None = None
    keep_megabytes: float = KEEP_MEGABYTES

    def attach(self, gateway: Gateway) -> None:
        counts, dispatcher = [channel.counts for channel in gateway.channels], gateway.dispatcher
        sinks: list[Sink] = []
        if self.syslog:
            sinks.append(syslog_sink(self.syslog))
        if self.metrics:
            from iceman_edge.alerts.metrics import Metrics

            sinks.append(Metrics(self.metrics, counts, dispatcher.outlets))
        if self.keep:
            if not math.isfinite(self.keep_megabytes):
                raise InputError("--keep-limit must be a number of megabytes")
            sinks.append(Evidence(self.keep, int(self.keep_megabytes * 1e6)))
        if self.jsonl:
            sinks.append(EventFile(self.jsonl, ecs.line))
        if self.levels:
            sinks.append(LevelsFile(self.levels))
        first, *others = self._standard_streams(counts)
        gateway.stdout = dispatcher.add(first)
        for sink in [*others, *sinks]:
            dispatcher.add(sink)

    def _standard_streams(self, counts: list[Counts]) -> list[Sink]:
        if os.isatty(STDOUT) and not self.json:
            from iceman_edge.alerts.terminal import Terminal

            return [Terminal(STDOUT, counts)]
        return [
            Stream("stdout", STDOUT, ecs.line if self.json else text_line),
            SinkWarnings(STDERR),
        ]
