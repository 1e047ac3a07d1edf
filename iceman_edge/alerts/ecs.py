"""Events as JSON: Elastic Common Schema names where one fits, and a `can` object for the rest.

An alert is filled into a template, which is much quicker than encoding a dictionary. Every
text that is not ours goes through `quoted`.
"""

import json
from functools import lru_cache
from json.encoder import encode_basestring_ascii as quoted

import numpy as np

from iceman_edge.alerts.events import CRITICAL, ERROR, INFO, NOTICE, WARNING, Alert, Event, Health
from iceman_edge.alerts.grouping import MOST_LISTED
from iceman_edge.alerts.wording import sentence
from iceman_edge.frames import BITRATE_SWITCH, EXTENDED, FD, REMOTE, SECOND, Frames, format_id
from iceman_edge.levels import NAMES, RECOMMENDATIONS

LOG_LEVELS = {
    CRITICAL: "critical",
    ERROR: "error",
    WARNING: "warning",
    NOTICE: "notice",
    INFO: "info",
}
_TRUTH = {False: "false", True: "true"}


def line(event: Event) -> str:
    """One line of ASCII, without its newline."""
    time, fields = _alert(event) if isinstance(event, Alert) else _health(event)
    return (
        f'{{"@timestamp":"{timestamp(time)}","message":{quoted(sentence(event))},{fields},'
        f'"log":{{"level":"{LOG_LEVELS[event.severity]}"}},'
        '"observer":{"type":"ids","product":"iceman-edge"},"ecs":{"version":"8.11.0"}}'
    )


@lru_cache(maxsize=1)  # an alert names its time three times
def timestamp(time: int) -> str:
    minute, rest = divmod(time, 60 * SECOND)
    digits = str(rest).zfill(8)
    return f"{_hour(minute // 60)}:{str(minute % 60).zfill(2)}:{digits[:2]}.{digits[2:]}Z"


@lru_cache(maxsize=8)
def _hour(number: int) -> str:
    return str(np.datetime64(number, "h"))


def _alert(alert: Alert) -> tuple[int, str]:
    incident, level = alert.incident, alert.incident.level
    end = "" if alert.opened else f',"end":"{timestamp(incident.end)}"'
    ids = ",".join(map(quoted, incident.ids[:MOST_LISTED]))
    more_ids = incident.more_ids or len(incident.members) > MOST_LISTED
    return incident.start if alert.opened else incident.end, (
        '"event":{"kind":"alert","category":["intrusion_detection"],"type":["info"],'
        f'"action":"{alert.action}","reason":{quoted(incident.reason)},'
        f'"start":"{timestamp(incident.start)}"{end}}},'
        f'"can":{{"channel":{quoted(incident.channel)},'
        f'"id":"{format_id(incident.id, incident.extended)}",'
        f'"extended":{_TRUTH[incident.extended]},"several_ids":{_TRUTH[incident.several_ids]},'
        f'"ids":[{ids}],"more_ids":{_TRUTH[more_ids]},"name":{quoted(incident.name)},'
        f'"kind":"{incident.kind}","level":{level},"level_name":"{NAMES[level]}",'
        f'"recommendation":"{RECOMMENDATIONS[level]}","count":{incident.count},'
        f'"frame":{"null" if incident.frame is None else _frame(incident.frame)},'
        f'"detector":{quoted(alert.detector)}}}'
    )


def _frame(frame: Frames) -> str:
    flags = frame.flags.item()
    return (
        f'{{"time":"{timestamp(frame.time.item())}",'
        f'"id":"{format_id(frame.id.item(), flags & EXTENDED > 0)}",'
        f'"length":{frame.length.item()},"data":"{frame.bytes_of(0).hex().upper()}",'
        f'"remote":{_TRUTH[flags & REMOTE > 0]},"fd":{_TRUTH[flags & FD > 0]},'
        f'"bitrate_switch":{_TRUTH[flags & BITRATE_SWITCH > 0]}}}'
    )


def _health(health: Health) -> tuple[int, str]:
    can = {"channel": health.channel} if health.channel else {}
    fields = {"event": {"kind": "event", "action": health.action}, "can": can | health.details}
    return health.time, json.dumps(fields, separators=(",", ":"))[1:-1]
