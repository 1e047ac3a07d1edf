"""The second stage: a network that looks for evasions among the records called benign."""

from dataclasses import dataclass

import numpy as np

from iceman_edge.neural.encoding import Encoding
from iceman_edge.neural.networks import Margin, outputs


def guard_inputs(encoding: Encoding, reads: np.ndarray, records: np.ndarray) -> np.ndarray:
    """Pick from the classifier's inputs and one more, last: whether the record is invalid."""
    offered = np.column_stack([encoding.encode(records), encoding.invalid(records)])
    return np.ascontiguousarray(offered[:, reads])


@dataclass(frozen=True)
class Guard:
    encoding: Encoding
    reads: np.ndarray
    network: Margin
    threshold: float

    def inputs(self, records: np.ndarray) -> np.ndarray:
        return guard_inputs(self.encoding, self.reads, records)

    def margin(self, records: np.ndarray) -> np.ndarray:
        return outputs(self.network, self.inputs(records))[:, 0]

    def flags(self, records: np.ndarray) -> np.ndarray:
        return self.margin(records) > self.threshold
