"""Which of a detector's incidents no labelled attack accounts for."""

import numpy as np

from iceman_edge.alerts.grouping import QUIET
from iceman_edge.alerts.incidents import Incident
from iceman_edge.detector.detector import Detector
from iceman_edge.frames import EXTENDED, Frames


def false_incidents(detector: Detector, frames: Frames) -> list[Incident]:
    """The false ones among the incidents of a timed capture, whatever their level.

    An incident is true if an attack frame of its ID comes during it, or so soon before or after
    that it would have joined it. Any ID of the channel will do for a pooled incident, and for a
    silence, which a flood of other frames can cause.
    """
    monitor = detector.monitor()
    incidents = monitor.process(frames).opened
    monitor.finish()
    if frames.attack is None:
        return incidents
    attacks = frames[frames.attack].without_errors()
    attacks = attacks[np.argsort(attacks.time, kind="stable")]

    def is_true(incident: Incident) -> bool:
        during = np.searchsorted(attacks.time, (incident.start - QUIET, incident.end + QUIET + 1))
        near = slice(*during)
        same = attacks.channel[near] == attacks.channels.index(incident.channel)
        if incident.kind == "frames" and not incident.several_ids:
            same &= attacks.id[near] == incident.id
            same &= (attacks.flags[near] & EXTENDED != 0) == incident.extended
        return bool(same.any())

    return [incident for incident in incidents if not is_true(incident)]
