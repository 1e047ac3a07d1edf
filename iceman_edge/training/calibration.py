"""Sets the ensemble's threshold by a false-alarm budget, on clean traffic that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.incidents import count_incidents
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import Ints
from iceman_edge.frames import SECOND, UNTIMED_SPACING
from iceman_edge.levels import ATTACK
from iceman_edge.training.sets import HOUR, QuietTraffic

# One odd frame must not be allowed to buy silence at the price of the whole detector.
_LEAST_RECALL_KEPT = 0.95


def _incidents(quiet: QuietTraffic, flagged: NDArray[np.bool_]) -> int:
    clock = quiet.time if quiet.seconds else UNTIMED_SPACING * np.arange(len(flagged))
    channels, levels = quiet.keys >> 32, np.full(len(flagged), ATTACK, np.uint8)
    columns = (clock, levels, quiet.keys & 0xFFFFFFFF, quiet.strangers)
    return sum(
        count_incidents(*(column[flagged & (channels == channel)] for column in columns))
        for channel in np.unique(channels[flagged])
    )


def _allowed(quiet: QuietTraffic, per_hour: float) -> float:
    return per_hour * (quiet.seconds or len(quiet.row_of) * UNTIMED_SPACING / SECOND) / HOUR


def calibrate(
    ensemble: Ensemble, quiet: QuietTraffic, attacks: Sequence[Ints], per_hour: float
) -> Ensemble:
    """Raise the threshold until the budget is met, or too many `attacks` of a kind would pass."""
    known = np.where(quiet.strangers, 0, ensemble.margin(quiet.rows)[quiet.row_of])
    margins = [np.sort(ensemble.margin(kind)) for kind in attacks]
    caught = [own[own > 0] for own in margins if (own > 0).any()]
    ceiling = min((own[int(len(own) * (1 - _LEAST_RECALL_KEPT))] for own in caught), default=0)
    candidates, raised = np.unique(known[(known > 0) & (known < ceiling)]), 0
    for candidate in candidates[::-1][:: len(candidates) // 256 + 1][::-1].tolist():
        if _incidents(quiet, known > raised) <= _allowed(quiet, per_hour):
            break
        raised = candidate
    return replace(ensemble, bias=ensemble.bias - raised)
