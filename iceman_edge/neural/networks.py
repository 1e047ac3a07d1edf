"""The networks, and the one loop that trains them. Class 0 is benign in every one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from math import ceil

import numpy as np
import torch
from torch import nn

from iceman_edge.errors import InputError

# Two rounds of a width-3 convolution and a width-2 pool leave nothing of a shorter input.
CNN_MIN_INPUTS = 10
# The CNN's first layer takes 8 kB per input and row, so a batch must stay small.
_ROWS_AT_ONCE = 512


class Margin(nn.Module):
    """The best attack logit less the benign one, as a column: above zero means attack."""

    def __init__(self, layers: nn.Sequential, classes: int) -> None:
        super().__init__()
        self.layers = layers
        # A pooling layer, because Deep SHAP has a rule for it and none for torch.max.
        self.best = nn.MaxPool1d(classes - 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        logits = self.layers(inputs)
        return self.best(logits[:, None, 1:])[:, 0] - logits[:, :1]


class _Convolutions(nn.Sequential):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return super().forward(inputs[:, None, :])


def perceptron(inputs: int, hidden: Sequence[int], classes: int) -> Margin:
    layers: list[nn.Module] = []
    for before, after in pairwise((inputs, *hidden)):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return Margin(nn.Sequential(*layers, nn.Linear(hidden[-1], classes)), classes)


def dnn(inputs: int, classes: int) -> Margin:
    """The paper's Table 2."""
    return perceptron(inputs, (122, 100, 100, 100, 100), classes)


def guard(inputs: int) -> Margin:
    """One hidden layer. On held-out attack types, larger ones did no better."""
    return perceptron(inputs, (32,), 2)


def cnn(inputs: int) -> Margin:
    """The paper's Table 3, which leaves the widths of kernels and pools open."""
    length = ((inputs - 2) // 2 - 2) // 2
    layers = _Convolutions(
        *(nn.Conv1d(1, 2048, 3), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Conv1d(2048, 512, 3), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Flatten(), nn.Linear(512 * length, 512), nn.ReLU(), nn.Linear(512, 2)),
    )
    return Margin(layers, 2)


@contextmanager
def seeded(seed: int) -> Iterator[np.random.Generator]:
    """Make training repeatable, and leave the caller's own torch generator as it was."""
    if not 0 <= seed < 2**31:
        raise InputError(f"the seed is 0 to {2**31 - 1}, not {seed}")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)


def fit(
    network: Margin,
    inputs: np.ndarray,
    classes: np.ndarray,
    *,
    epochs: int,
    batch: int,
    rate: float = 1e-3,
    anneal: bool = False,
) -> None:
    """Minimise cross entropy with Adam. `anneal` lowers the rate to zero along a cosine."""
    x, y = torch.from_numpy(inputs), torch.from_numpy(classes.astype(np.int64))
    optimiser = torch.optim.Adam(network.parameters(), lr=rate, fused=True)
    steps = epochs * ceil(len(x) / batch)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, 0 if anneal else rate)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(batch):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network.layers(x[rows]), y[rows]).backward()
            optimiser.step()
            schedule.step()


def outputs(network: nn.Module, inputs: np.ndarray) -> np.ndarray:
    with torch.inference_mode():
        parts = torch.from_numpy(inputs).split(_ROWS_AT_ONCE)
        return torch.cat([network(part) for part in parts]).numpy()


def parameters(network: nn.Module) -> int:
    return sum(tensor.numel() for tensor in network.parameters())
