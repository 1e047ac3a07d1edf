"""The false alarms to expect: incidents, as a scan raises them, on captures that were left out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from iceman_edge.alerts.incidents import FRAMES, SILENCE, Incident
from iceman_edge.alerts.wording import counted
from iceman_edge.checks.check import NO_MESSAGE
from iceman_edge.detector.monitor import Monitor
from iceman_edge.frames import SECOND, UNTIMED_SPACING, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.regions.grader import Grader
from iceman_edge.training.sets import HOUR, Trial, seconds_of

_BATCH = 1 << 16
_ADVICE = {
    "strangers": "IDs that came in only one part of training caused {}. Record whatever brings "
    "them again: starting, charging, a tester, or a rare function.",
    SILENCE: "Messages that stopped caused {}. Record the key being turned off and on.",
    FRAMES: "New values or timing caused {}. Record more drives, with other speeds, gears and "
    "functions.",
}


def hourly_bound(incidents: int, seconds: float) -> float:
    """The 95% upper confidence bound on a Poisson rate."""
    return float(gammaincinv(incidents + 1, 0.95)) * HOUR / seconds


def _count(trials: Sequence[Trial], grader: Grader) -> Counter[str]:
    counts = Counter[str]()
    for trial, frames in ((own, frames) for own in trials for frames in own.captures):
        monitor = Monitor(trial.features, grader)
        for start in range(0, len(frames), _BATCH):
            update = monitor.process(frames[start : start + _BATCH])
            counts["frames"] += int(np.count_nonzero(is_urgent(update.levels)))
            for incident in update.opened:
                urgent = bool(is_urgent(incident.level))
                counts["urgent" if urgent else "level 3"] += 1
                counts["by " + _cause(trial, incident)] += urgent
    return counts


def _strangers(trial: Trial, frames: Frames) -> int:
    if not (profile := trial.features.profile):
        return 0
    return int(np.count_nonzero(profile.find(trial.features.fitted(frames)) == NO_MESSAGE))


def _cause(trial: Trial, incident: Incident) -> str:
    if incident.frame is None:
        return SILENCE
    return "strangers" if _strangers(trial, incident.frame) else FRAMES


def _advice(counts: Counter[str], bound: float | None, per_hour: float | None) -> Iterator[str]:
    for cause in sorted(_ADVICE, key=lambda cause: -counts["by " + cause]):
        if count := counts["by " + cause]:
            yield _ADVICE[cause].format(counted(count, "incident"))
    if per_hour and bound and bound > per_hour:
        hours = hourly_bound(0, HOUR) / per_hour
        yield (
            f"To show {per_hour:g} an hour takes about {hours:,.2g} hours of captures without an "
            "incident. Another drive surprises more than another minute of the same one."
        )


def estimate(
    trials: Sequence[Trial], grader: Grader, uncalibrated: Grader, per_hour: float | None
) -> dict[str, Any]:
    """The bound counts the incidents from before the threshold was raised on some of them."""
    after = _count(trials, grader)
    before = after if uncalibrated is grader else after | _count(trials, uncalibrated)
    captures = [frames for trial in trials for frames in trial.captures]
    frames = sum(map(len, captures))
    seconds = seconds_of(captures) * all(capture.timed for capture in captures)
    hours = (seconds or frames * UNTIMED_SPACING / SECOND) / HOUR
    bound = hourly_bound(before["urgent"], seconds) if seconds else None
    return {
        "frames": frames,
        "seconds": seconds,
        "budget_per_hour": per_hour,
        "budget_met": None if per_hour is None else after["urgent"] <= per_hour * hours,
        "false_frames_before": before["frames"],
        "false_incidents_before": before["urgent"],
        "false_frames": after["frames"],
        "false_incidents": after["urgent"],
        "level_3_incidents": after["level 3"],
        "unknown_id_frames": sum(_strangers(t, frames) for t in trials for frames in t.captures),
        "bound_per_hour": bound,
        "advice": list(_advice(after, bound, per_hour)),
    }
