"""Why each stage judged records as it did, as a SHAP value for each column."""

from dataclasses import dataclass

import numpy as np

from iceman_edge.neural.attribution import deep_shap
from iceman_edge.neural.detector import NeuralDetector
from iceman_edge.neural.networks import Margin, outputs

INVALID = "(invalid record)"


@dataclass(frozen=True)
class Attribution:
    """`base` plus a row of `values` is that record's margin. Above zero, the stage raises it."""

    names: tuple[str, ...]
    values: np.ndarray
    base: float

    def overall(self) -> dict[str, float]:
        """The mean absolute value of each column, greatest first."""
        return self._ranked(np.abs(self.values).mean(axis=0))

    def of_row(self, row: int) -> dict[str, float]:
        return self._ranked(self.values[row])

    def _ranked(self, scores: np.ndarray) -> dict[str, float]:
        order = np.argsort(-np.abs(scores), kind="stable")
        return {self.names[at]: float(scores[at]) for at in order}


def explain_classifier(detector: NeuralDetector, records: np.ndarray) -> Attribution:
    encoding = detector.encoding
    inputs, background = encoding.encode(records), encoding.encode(detector.background)
    names = [encoding.columns[owner] for owner in encoding.owners]
    return _attribute(detector.classifier.network, inputs, background, names, 0.0)


def explain_guard(detector: NeuralDetector, records: np.ndarray) -> Attribution:
    encoding, guard = detector.encoding, detector.guard
    offered = [*(encoding.columns[owner] for owner in encoding.owners), INVALID]
    inputs, background = guard.inputs(records), guard.inputs(detector.background)
    names = [offered[at] for at in guard.reads]
    return _attribute(guard.network, inputs, background, names, guard.threshold)


def _attribute(
    network: Margin, inputs: np.ndarray, background: np.ndarray, names: list[str], threshold: float
) -> Attribution:
    """The inputs of one column of words share a name, and their values are added up."""
    columns = tuple(dict.fromkeys(names))
    belongs = np.equal.outer(names, columns)
    values = deep_shap(network, inputs, background)[:, :, 0] @ belongs
    return Attribution(columns, values, float(outputs(network, background).mean()) - threshold)
