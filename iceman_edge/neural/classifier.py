"""The first stage: a network that names each record's class."""

from dataclasses import dataclass

import numpy as np

from iceman_edge.neural.encoding import Encoding
from iceman_edge.neural.networks import Margin, outputs


@dataclass(frozen=True)
class Classifier:
    encoding: Encoding
    network: Margin
    classes: tuple[str, ...]  # the first is benign

    def predict(self, records: np.ndarray) -> np.ndarray:
        return outputs(self.network.layers, self.encoding.encode(records)).argmax(axis=1)

    def passes(self, records: np.ndarray) -> np.ndarray:
        return self.predict(records) == 0
