"""The four alert levels."""

from typing import Any

BENIGN, ATTACK, EVASION, LIKELY_FALSE_ALARM = range(4)

NAMES = ("benign", "attack", "evasion attempt", "likely false alarm")
RECOMMENDATIONS = (
    "Benign, do nothing",
    "Attack, investigate now",
    "Evasion attempt, investigate now",
    "Likely false alarm, investigate later",
)


def is_urgent(levels: Any) -> Any:
    """Whether a level, or each in an array, asks for an investigation now."""
    return (levels == ATTACK) | (levels == EVASION)
