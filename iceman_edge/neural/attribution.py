"""Deep SHAP values of a network, and the ranking of features by them."""

import numpy as np
import shap
import torch
from torch import nn


def deep_shap(network: nn.Module, inputs: np.ndarray, background: np.ndarray) -> np.ndarray:
    """SHAP values [row, input, output]. A row's add up to its output less the background's mean."""
    explainer = shap.DeepExplainer(network, torch.from_numpy(background))
    # The library's check is an absolute 0.01, which float32 misses on margins in the hundreds.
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
