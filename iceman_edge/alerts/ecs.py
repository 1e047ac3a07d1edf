"""Events as JSON: Elastic Common Schema names where one fits, and a `can` object for the rest."""

import json
from functools import lru_cache
from typing import Any

import numpy as np

from iceman_edge.alerts.events import CRITICAL, ERROR, INFO, NOTICE, WARNING, Alert, Event, Health
from iceman_edge.alerts.grouping import MOST_LISTED
from iceman_edge.alerts.wording import sentence
from iceman_edge.frames import BITRATE_SWITCH, EXTENDED, FD, REMOTE, Frames, format_id
from iceman_edge.levels import NAMES, RECOMMENDATIONS

LOG_LEVELS = {
    CRITICAL: "critical",
    ERROR: "error",
    WARNING: "warning",
    NOTICE: "notice",
    INFO: "info",
}


def line(event: Event) -> str:
    """One line of ASCII, without its newline."""
    return json.dumps(document(event), separators=(",", ":"))


def document(event: Event) -> dict[str, Any]:
    time, fields = _alert(event) if isinstance(event, Alert) else _health(event)
    return {
        "@timestamp": timestamp(time),
        "message": sentence(event),
        **fields,
        "log": {"level": LOG_LEVELS[event.severity]},
        "observer": {"type": "ids", "product": "iceman-edge"},
        "ecs": {"version": "8.11.0"},
    }


@lru_cache(maxsize=1)  # an alert names its time three times
def timestamp(time: int) -> str:
    return f"{np.datetime64(int(time), 'us')}Z"


def _alert(alert: Alert) -> tuple[int, dict[str, Any]]:
    incident = alert.incident
    event = {
        "kind": "alert",
        "category": ["intrusion_detection"],
        "type": ["info"],
        "action": alert.action,
        "reason": incident.reason,
        "start": timestamp(incident.start),
    }
    if not alert.opened:
        event["end"] = timestamp(incident.end)
    can = {
        "channel": incident.channel,
        "id": format_id(incident.id, incident.extended),
        "extended": incident.extended,
        "several_ids": incident.several_ids,
        "ids": incident.ids[:MOST_LISTED],
        "more_ids": incident.more_ids or len(incident.members) > MOST_LISTED,
        "name": incident.name,
        "kind": incident.kind,
        "level": incident.level,
        "level_name": NAMES[incident.level],
        "recommendation": RECOMMENDATIONS[incident.level],
        "count": incident.count,
        "frame": None if incident.frame is None else _frame(incident.frame),
        "detector": alert.detector,
    }
    return incident.start if alert.opened else incident.end, {"event": event, "can": can}


def _frame(frame: Frames) -> dict[str, Any]:
    flags, length = frame.flags.item(), frame.length.item()
    return {
        "time": timestamp(frame.time.item()),
        "id": format_id(frame.id.item(), bool(flags & EXTENDED)),
        "length": length,
        "data": "" if flags & REMOTE else frame.data.tobytes()[:length].hex().upper(),
        "remote": bool(flags & REMOTE),
        "fd": bool(flags & FD),
        "bitrate_switch": bool(flags & BITRATE_SWITCH),
    }


def _health(health: Health) -> tuple[int, dict[str, Any]]:
    can = {"channel": health.channel} if health.channel else {}
    event = {"kind": "event", "action": health.action}
    return health.time, {"event": event, "can": can | health.details}
