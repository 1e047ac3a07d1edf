"""Deep SHAP values of a network, and the ranking of features by them."""

from copy import deepcopy

import numpy as np
import shap
import torch
from torch import nn


class _Summed(nn.Module):
    """Rows are independent, so their sum has the same gradients as they have one by one.

    The library seeds the backward pass with a tensor for each output row, which takes longer than
    the pass itself.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.network(inputs).sum(dim=0, keepdim=True)


def deep_shap(network: nn.Module, inputs: np.ndarray, background: np.ndarray) -> np.ndarray:
    """SHAP values [row, input, output]. A row's add up to its output less the background's mean."""
    # A copy, because the library leaves activations behind in the layers, as parameters.
    explainer = shap.DeepExplainer(_Summed(deepcopy(network)), torch.from_numpy(background))
    # The library would check the values against the sum, and not against each row's output.
    return np.asarray(explainer.shap_values(torch.from_numpy(inputs), check_additivity=False))


def importance(values: np.ndarray) -> np.ndarray:
    """The paper's "SHAP sum" of each input: the mean over rows, summed over outputs.

    Its formula has no absolute value, but signed values of probabilities cancel across classes.
    """
    return np.abs(values).mean(axis=0).sum(axis=1)


def select(scores: np.ndarray) -> np.ndarray:
    """The indices of the scores above zero, greatest first."""
    order = np.argsort(-scores, kind="stable")
    return order[scores[order] > 0]
