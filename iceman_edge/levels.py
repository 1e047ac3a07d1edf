"""The four alert levels."""

BENIGN, ATTACK, EVASION, LIKELY_FALSE_ALARM = range(4)

NAMES = ("benign", "attack", "evasion attempt", "likely false alarm")
RECOMMENDATIONS = (
    "Benign, do nothing",
    "Attack, investigate now",
    "Evasion attempt, investigate now",
    "Likely false alarm, investigate later",
)
