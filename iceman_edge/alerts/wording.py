"""Events in words."""

import time
from collections.abc import Iterable

from iceman_edge.alerts.events import Alert, Event
from iceman_edge.alerts.incidents import FRAMES, SILENCE, Incident
from iceman_edge.alerts.listing import Recurrence
from iceman_edge.errors import printable
from iceman_edge.frames import SECOND, format_id
from iceman_edge.levels import NAMES

_MOST_NAMED = 8


def sentence(event: Event) -> str:
    if not isinstance(event, Alert):
        return f"{event.channel}: {event.message}" if event.channel else event.message
    incident = event.incident
    subject = f"{incident.channel}: {kind_of(incident)}"
    if incident.members:
        name = f" ({incident.name})" if incident.name else ""
        subject += f" on {format_id(incident.id, incident.extended)}{name}"
    ids = f" [{id_list(incident)}]" if incident.several_ids else ""
    if event.opened:
        return f"{subject}: {incident.reason}{ids}"
    frames = "" if incident.kind == SILENCE else f", {frame_count(incident, incident.count)}"
    return f"{subject} ended after {(incident.end - incident.start) / SECOND:.3f} s{frames}{ids}"


def kind_of(incident: Incident) -> str:
    return NAMES[incident.level] if incident.kind == FRAMES else incident.kind


def frame_count(incident: Incident, count: int) -> str:
    return counted(count, "frame" if incident.kind == FRAMES else "error frame")


def extent_of(incident: Incident) -> str:
    """How many frames a closed incident had, and how long it lasted."""
    frames = [frame_count(incident, incident.count)] * (incident.kind != SILENCE)
    lasted = incident.end - incident.start
    return " in ".join(frames + [f"{lasted / SECOND:,.3f} s"] * (lasted > 0))


def id_list(incident: Incident) -> str:
    """How many IDs it has, and the first of them."""
    ids = incident.ids
    count = "over " * incident.more_ids + counted(len(ids), "ID")
    what = " fell silent together" if incident.kind == SILENCE else ""
    return f"{count}{what}: {', '.join(ids[:_MOST_NAMED])}{', ...' * (len(ids) > _MOST_NAMED)}"


def remarks_on(incident: Incident, recurrence: Recurrence | None, timed: bool) -> list[str]:
    """What a list of incidents adds to the reason: its other IDs, and how often it came back."""
    remarks = [id_list(incident)] if incident.several_ids else []
    if recurrence and recurrence.times > 1:
        last = f", last at {recurrence.last / SECOND:.6f}" if timed else ""
        total = f"{frame_count(incident, recurrence.count)} in all, at most {recurrence.most:,}"
        sizes = "" if incident.kind == SILENCE else f": {total} at a time"
        remarks.append(f"{recurrence.times:,} times{last}{sizes}")
    return remarks


def bracketed(remarks: Iterable[str]) -> str:
    return "".join(f" [{remark}]" for remark in remarks if remark)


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
