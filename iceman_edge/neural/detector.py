"""The two stages together."""

from dataclasses import dataclass

import numpy as np

from iceman_edge.flows.table import FlowTable
from iceman_edge.levels import ATTACK, BENIGN, EVASION
from iceman_edge.neural.classifier import Classifier
from iceman_edge.neural.encoding import Encoding
from iceman_edge.neural.guard import Guard

_RECORDS_AT_ONCE = 4096


@dataclass(frozen=True)
class NeuralDetector:
    """`features` are the numeric columns that an attacker may change, most important first.

    `background` holds the benign training records that explanations compare with.
    """

    recipe: str
    classifier: Classifier
    guard: Guard
    features: np.ndarray
    background: np.ndarray

    @property
    def encoding(self) -> Encoding:
        return self.classifier.encoding

    def score(self, table: FlowTable) -> np.ndarray:
        """A level for each row: 0, 1 or 2. Nothing here doubts an alarm, so there is no level 3."""
        return self.judge(self.encoding.records(table))[0]

    def judge(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level of each record, and the class that the classifier gave it."""
        levels, classes = np.full(len(records), ATTACK, np.uint8), np.empty(len(records), np.intp)
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            part = slice(start, start + _RECORDS_AT_ONCE)
            classes[part] = self.classifier.predict(records[part])
            passed = start + np.flatnonzero(classes[part] == 0)
            levels[passed] = np.where(self.guard.flags(records[passed]), EVASION, BENIGN)
        return levels, classes
