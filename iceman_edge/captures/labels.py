"""What the words in a label column mean."""

import re
from collections.abc import Iterable

from iceman_edge.captures.options import ReadOptions
from iceman_edge.captures.source import quote

TRUTH = {"0": False, "false": False, "no": False, "n": False, "f": False}
TRUTH |= {"1": True, "true": True, "yes": True, "y": True, "t": True}
_BENIGN = {"r", "normal", "benign", "benigntraffic", "clean", "legitimate", "ambient"}
_ATTACK = {"attack", "malicious", "anomaly", "anomalous", "abnormal", "injected", "intrusion"}
# Kinds of attack, which data sets qualify freely: "DDoS-ACK", "Fuzzing attack".
_KINDS = {"dos", "ddos", "flooding", "fuzzy", "fuzzing", "malfunction", "masquerade"}
_KINDS |= {"fabrication", "impersonation", "replay", "spoofing"}
_DENIALS = _BENIGN | {"free", "none", "no", "off", "false", "0"}


def plain_label(label: str) -> str:
    """A label without the differences that saving it can make: case, blanks, a zero fraction."""
    label = label.strip().casefold()
    whole, _, fraction = label.replace(",", ".").partition(".")
    return whole if whole.removeprefix("-").isdecimal() and not fraction.strip("0") else label


def _usual_meaning(label: str) -> bool | None:
    first, *others = re.split(r"[-_ ]", label)
    if label in _ATTACK or (first in _KINDS and _DENIALS.isdisjoint(others)):
        return True
    return False if label in _BENIGN else TRUTH.get(label)


class Labels:
    """The user's words, on top of the usual ones unless they contradict them."""

    def __init__(self, options: ReadOptions, attacks: Iterable[str] = ()) -> None:
        self._given = dict.fromkeys(attacks, True)
        self._given |= {plain_label(label): True for label in options.attack_labels}
        self._given |= {plain_label(label): False for label in options.benign_labels}
        self._others_are_attacks = self._given.pop("*", False)
        self._usual = all(
            _usual_meaning(label) in (None, attack) for label, attack in self._given.items()
        )

    def is_attack(self, label: str) -> bool:
        """Raises ValueError for a label that is not known."""
        word = plain_label(label)
        if not word:
            raise ValueError("the label is missing")
        attack = self._given.get(word, _usual_meaning(word) if self._usual else None)
        if attack is None and not self._others_are_attacks:
            raise ValueError(
                f"unknown label {quote(label)}; name it with --attack-label or --benign-label"
            )
        return attack is not False
