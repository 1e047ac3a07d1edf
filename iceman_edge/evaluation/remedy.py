"""What clears an incident if its traffic was fine. A policy is offered only after it was tried."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.incidents import FRAMES, SILENCE, Incident
from iceman_edge.budgets.settings import EXTENDED_KEY
from iceman_edge.captures.rereading import Batches
from iceman_edge.checks import sessions
from iceman_edge.checks.tracker import Tracker
from iceman_edge.detector.channels import ChannelMatcher
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures
from iceman_edge.detector.monitor import Monitor
from iceman_edge.errors import InputError
from iceman_edge.frames import ERROR, SECOND
from iceman_edge.levels import BENIGN, LIKELY_FALSE_ALARM, is_urgent
from iceman_edge.policy.amending import Amendment, Unallowable, keys_of
from iceman_edge.policy.applying import with_policy
from iceman_edge.policy.policy import Policy
from iceman_edge.policy.writing import policy_text
from iceman_edge.profile.profile import Profile

_MOST_IDS = 16  # More are fuzzing, or a state of the vehicle that training should see.
_MOST_STUDIED = 50_000  # frames; the trial covers all
_LEAD = 5 * SECOND  # in which the request to an answer may lie


class _Part(NamedTuple):
    """Frames of an incident's IDs, and diagnostics. `own` are those that it counts."""

    records: np.ndarray
    heads: np.ndarray
    own: NDArray[np.bool_]
    levels: NDArray[np.uint8]
    trial_levels: NDArray[np.uint8]


class Scene(NamedTuple):
    """An incident, and the scan that made it."""

    detector: Detector
    incident: Incident
    batches: Batches
    channel_map: Mapping[str, str] | None = None
    workshop: bool = False

    def monitor(self, detector: Detector) -> Monitor:
        monitor = detector.monitor(self.channel_map)
        monitor.workshop(self.workshop)
        return monitor


def remedy(scene: Scene) -> dict[str, Any]:
    """As JSON. `policy` is a whole policy file, under which the incident's frames get `level`.

    `blinds` says that it switches checks off, `floods` that it allows the rate of a flood, and
    `workshop` that a workshop would do such things.
    """
    result = {"policy": None, "level": None, "blinds": False, "floods": False, "workshop": False}
    detector, incident, profile = scene.detector, scene.incident, scene.detector.features.profile
    if not profile or incident.kind not in (FRAMES, SILENCE):
        return result
    search = _Search(scene, profile)
    amendment = Amendment(profile, search.channel)
    studied = search.studied() if incident.kind == FRAMES else None
    if studied:
        findings = studied.records["finding"][studied.own]
        expected = (findings >= sessions.COMMAND) & (findings <= sessions.DATA_SWEEP)
        result["workshop"] = bool(expected.any()) and not scene.workshop
    visit = studied and studied.records["finding"][studied.own].all()  # of any number of ECUs
    if incident.more_ids or (len(incident.members) > _MOST_IDS and not visit):
        return result
    try:
        if studied:
            amendment.allow_frames(studied.records, studied.heads, studied.own)
        else:
            amendment.allow_silence(search.keys)
        amended = with_policy(profile, Policy.of(amendment.table))
    except (Unallowable, InputError):
        return result
    level = search.trial(replace(detector, features=BusFeatures(amended))) if studied else BENIGN
    if level not in (BENIGN, LIKELY_FALSE_ALARM) or level == incident.level:
        return result
    text = policy_text(amendment.table, profile.policy)
    risks = {"blinds": amendment.blinds, "floods": amendment.floods}
    return result | {"policy": text, "level": level, **risks}


class _Search:
    """Finds an incident's frames again, since an incident keeps only its first."""

    def __init__(self, scene: Scene, profile: Profile) -> None:
        self._scene, self._profile, incident = scene, profile, scene.incident
        matcher = ChannelMatcher(profile.channels, scene.channel_map)
        self.channel = int(matcher.numbers((incident.channel,))[0])
        self.keys = [member.id + EXTENDED_KEY * member.extended for member in incident.members]

    def studied(self) -> _Part:
        parts, count = [], 0
        for part in self._parts(None):
            parts.append(part)
            if (count := count + int(part.own.sum())) >= _MOST_STUDIED:
                break
            if not count:  # Of what comes before it, the last requests are enough.
                del parts[:-1]
        return _Part(*map(np.concatenate, zip(*parts, strict=True)))

    def trial(self, amended: Detector) -> int | None:
        """The level that is left of the incident; None if it is urgent, or others are flagged."""
        left = BENIGN
        for part in self._parts(amended):
            after = part.trial_levels
            if is_urgent(after[part.own | ~is_urgent(part.levels)]).any():
                return None
            left = max(left, int(after[part.own].max(initial=BENIGN)))
        return left

    def _parts(self, amended: Detector | None) -> Iterator[_Part]:
        scene, incident, profile = self._scene, self._scene.incident, self._profile
        monitor, other = scene.monitor(scene.detector), amended and scene.monitor(amended)
        tracker = Tracker(profile.tables)
        tracker.state.channels["workshop"] = scene.workshop
        position, left, subject = 0, incident.count, None
        pooled = incident.several_ids and is_urgent(incident.level)  # It may take any level.
        for batch in scene.batches():
            levels = monitor.levels(batch)
            trial_levels = other.levels(batch) if other else levels
            sound = batch.flags & ERROR == 0
            positions = position + np.cumsum(sound)
            position = int(positions[-1])
            named = np.array([name == incident.channel for name in batch.channels])
            rows = np.flatnonzero(sound & named[batch.channel])
            frames = batch[rows]
            numbers = np.full(len(frames), self.channel, np.uint8)
            frames = replace(frames, channel=numbers, data=frames.payload(profile.width))
            records = tracker.records(frames, profile.find(frames))
            for first in records[positions[rows] == incident.position]:
                subject = first["subject"]
            # Without timestamps all times are 0, and only its count tells where it ends.
            near = (frames.time >= incident.start - _LEAD) & (frames.time <= incident.end)
            member = np.isin(keys_of(records), self.keys) & (positions[rows] >= incident.position)
            flagged = levels[rows] > BENIGN if pooled else levels[rows] == incident.level
            own = near & member & flagged & (records["subject"] == subject)
            own &= np.cumsum(own) <= left
            left -= int(own.sum())
            near &= member | (records["role"] > 0)
            graded = (levels[rows[near]], trial_levels[rows[near]])
            yield _Part(records[near], frames.data[near, :2], own[near], *graded)
            if not left:
                return
