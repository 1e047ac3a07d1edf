"""Messages that fall silent together, as those of one ECU do, are one incident."""

from collections import deque

from iceman_edge.alerts.incidents import SILENCE, Incident, Member, Update
from iceman_edge.checks import silence
from iceman_edge.checks.silence import listening
from iceman_edge.frames import SECOND
from iceman_edge.levels import ATTACK, LIKELY_FALSE_ALARM
from iceman_edge.profile.profile import Profile

TOGETHER = 3 * SECOND  # from an incident's start, so that one loss after another is no chain
MANY = 8  # IDs
_EXCUSES = {
    listening.SWITCHED_OFF: "; it stopped with the messages that go off with the key",
    listening.DESERTED: "; most of the bus stopped with it, as in sleep, but some of it runs on",
    listening.OVERLOOKED: "; the logger was losing many frames at the time",
}
_STAYS_AWAY = "; it did not return with the others"


def _takes(incident: Incident, heard: int, earliest: int, latest: int) -> bool:
    """A vehicle switches off in groups, seconds apart. A loss of many IDs may be the first."""
    staged = incident.level != ATTACK or len(incident.members) >= MANY
    soon = abs(incident.start - heard) <= 2 * listening.KEY_OFF_SPREAD
    return earliest <= incident.start <= latest or (staged and soon)


class Silences:
    """One channel's open silences. Each lasts until the last of its messages is back."""

    def __init__(self, channel: str) -> None:
        self._channel = channel
        self._open: list[Incident] = []
        self._absent: dict[int, tuple[Incident, Member]] = {}
        self.forced_off: deque[tuple[int, int]] = deque(maxlen=256)  # J1939 addresses, and when

    def __bool__(self) -> bool:
        return bool(self._open)

    def stopped(
        self,
        profile: Profile,
        kind: int,
        index: int,
        heard: int,
        now: int,
        position: int,
        update: Update,
    ) -> None:
        note = _EXCUSES.get(kind, "")
        level = LIKELY_FALSE_ALARM if note else ATTACK
        if index in self._absent:
            if level != ATTACK or self._absent[index][0].level == ATTACK:
                return
            self.returned(index, now, update)  # It leaves the incident that excused it.
            note = _STAYS_AWAY
        message = profile.tables.messages[index]
        subject = (int(message["id"]), bool(message["extended"]), profile.names[index])
        # It stopped at some time in the period after its last frame.
        earliest, latest = heard - TOGETHER, heard + int(message["period"]) + TOGETHER
        lost = [time for address, time in self.forced_off if address == subject[0] & 0xFF]
        if subject[1] and any(earliest <= time <= min(latest, now) for time in lost):
            return  # Its sender's loss is an incident already.
        alike = (i for i in reversed(self._open) if i.level == level)
        incident = next((i for i in alike if _takes(i, heard, earliest, latest)), None)
        if incident is None:
            reason = silence.reason(profile, index, now - heard) + note
            incident = Incident(
                SILENCE, level, self._channel, *subject, heard, now, 0, reason, None, position
            )
            self._open.append(incident)
            update.opened.append(incident)
        member = Member(*subject, heard, now)
        incident.members += (member,)
        self._absent[index] = incident, member

    def returned(self, index: int, now: int, update: Update) -> None:
        if index in self._absent:
            incident, member = self._absent.pop(index)
            member.end = max(now, member.start)
            if all(other is not incident for other, _ in self._absent.values()):
                incident.end = max(now, incident.start)
                self._open = [other for other in self._open if other is not incident]
                update.closed.append(incident)

    def advance(self, now: int) -> None:
        for incident in self._open:
            incident.end = max(now, incident.end)

    def finish(self) -> list[Incident]:
        for incident, member in self._absent.values():
            member.end = incident.end
        closed, self._open, self._absent = self._open, [], {}
        return closed
