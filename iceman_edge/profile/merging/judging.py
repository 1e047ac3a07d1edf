"""Tests the signal checks on traffic that they were not learned from."""

import numpy as np

from iceman_edge.frames import SECOND
from iceman_edge.profile.merging.pool import Pool
from iceman_edge.signals.learning import Lack
from iceman_edge.signals.series import MAX_STATES

# Shares of a signal's range. Beyond the first three, training would not trust the check either.
_MOST_STEP, _MOST_ERROR, _MOST_LOOSE_ERROR = 0.15, 0.15, 0.25
_MOST_UNANSWERED, _CONFIRMING_ERROR = 0.15, 0.1
_WRAP = 0.9  # of all readings: such a step shows that the field has more bits, or a sign
_LONG_ENOUGH = 240 * SECOND  # to trust a relation that is not very close


def refute(pool: Pool, before: Pool) -> np.ndarray:
    """Drop the checks that the traffic broke, and return which relations are left.

    Only what grew is judged, since training accepted the rest.
    """
    signals, relations = pool.signals, pool.relations
    span, step = signals["high"] - signals["low"], signals["largest_step"]
    leapt = step > np.maximum(before.signals["largest_step"], _MOST_STEP * span)
    for check in ("rate_lack", "range_lack"):
        pool.fields[check][signals["field"][leapt]] = Lack.STEPS

    def beyond(name: str, share: float) -> np.ndarray:
        return relations[name] > np.maximum(before.relations[name], share * span[pool.targets])

    relations["agreement_lack"][beyond("error", _MOST_ERROR)] = Lack.CLOSENESS
    relations["frozen_lack"][beyond("unanswered", _MOST_UNANSWERED)] = Lack.PAUSES
    idle = (relations["agreement_lack"] > 0) & (relations["frozen_lack"] > 0)
    void = beyond("error", _MOST_LOOSE_ERROR) | (idle & beyond("error", _CONFIRMING_ERROR))
    wrapped = leapt & (step > np.maximum(_WRAP * signals["mask"], MAX_STATES))
    kept = ~(void | pool.involving(wrapped))
    pool.keep_relations(kept)
    return kept


def confirm(pool: Pool, tested: np.ndarray, frames: np.ndarray) -> None:
    """Switch on the relations that waited for evidence, and that the traffic `tested` and bore out.

    `frames` counts all that each message has had.
    """
    relations, signals = pool.relations, pool.signals[pool.targets]
    span, messages = signals["high"] - signals["low"], pool.messages[pool.signals["field"]]
    watched = frames[messages[pool.targets]] * signals["period"].astype(np.int64)
    confirmed = tested & (watched >= _LONG_ENOUGH) & (span > MAX_STATES)
    confirmed &= relations["error"] <= _CONFIRMING_ERROR * span
    # No message carries a number twice, unless the two differ in a state that is yet to come.
    readers, witnesses = pool.reads()
    confirmed[readers[messages[witnesses] == messages[pool.targets[readers]]]] = False
    relations["agreement_lack"][confirmed] = Lack.NONE
