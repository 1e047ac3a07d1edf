"""What the clean captures held that a detector will flag all the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iceman_edge.checks.tracker import Tracker
from iceman_edge.detector.features import Features
from iceman_edge.frames import EXTENDED
from iceman_edge.policy.wording import protocols_of
from iceman_edge.training.sets import clean_part

_MOST_LISTED = 40


def untrusted(features: Features, captures: Sequence[Any]) -> list[dict[str, Any]]:
    """Each service or breach, with the reason of its first frame, in the order that they came."""
    if not (profile := features.profile):
        return []
    messages, found = profile.tables.messages, dict[tuple, dict[str, Any]]()
    # The last entry is for unknown IDs, which were in a stretch that training left out.
    judged = np.append((protocols_of(profile.tables) != "") | (messages["has_permit"] > 0), True)
    # The signal of the policy's condition is read too.
    judged[profile.tables.channels["signal_message"] - 1] = True
    for frames in map(features.fitted, map(clean_part, captures)):
        frames = frames[judged[profile.find(frames)]]
        records = Tracker(profile.tables).records(frames, profile.find(frames))
        for row in np.flatnonzero(records["command"] | records["misuse"] | records["forbidden"]):
            record = records[row]
            key = (record["channel"], record["subject"] or record["id"], record["flags"] & EXTENDED)
            if key not in found:
                found[key] = {
                    "reason": profile.reason(record, frames.data[row].tobytes()),
                    "frames": 0,
                }
            found[key]["frames"] += 1
    return list(found.values())[:_MOST_LISTED]
