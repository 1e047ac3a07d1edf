"""Events in words."""

import time

from iceman_edge.alerts.events import Alert, Event
from iceman_edge.errors import printable
from iceman_edge.frames import SECOND, format_id
from iceman_edge.levels import NAMES


def sentence(event: Event) -> str:
    if not isinstance(event, Alert):
        return f"{event.channel}: {event.message}" if event.channel else event.message
    incident = event.incident
    what = "silence" if incident.kind == "silence" else NAMES[incident.level]
    name = f" ({incident.name})" if incident.name else ""
    name += " and other IDs" if incident.several_ids else ""
    subject = f"{incident.channel}: {what} on {format_id(incident.id, incident.extended)}{name}"
    if event.opened:
        return f"{subject}: {incident.reason}"
    frames = "" if incident.kind == "silence" else f", {counted(incident.count, 'frame')}"
    return f"{subject} ended after {(incident.end - incident.start) / SECOND:.3f} s{frames}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text_line(event: Event) -> str:
    """The local time and the sentence, with nothing that a terminal would act on."""
    if isinstance(event, Alert):
        when = event.incident.start if event.opened else event.incident.end
        label = "ALERT" if event.opened else "ended"
    else:
        when, label = event.time, "health"
    clock = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when // SECOND))
    return f"{clock}.{when % SECOND // 1000:03} {label:6} {printable(sentence(event))}"
