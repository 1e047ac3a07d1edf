"""An attacker who knows both networks and the threshold, and sends only valid records."""

import numpy as np
import torch

from iceman_edge.neural.classifier import Classifier
from iceman_edge.neural.guard import Guard


def evade_both(
    classifier: Classifier,
    guard: Guard,
    records: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    rng: np.random.Generator,
    steps: int = 50,
    starts: int = 3,
) -> np.ndarray:
    """Search each box for a record that both stages pass. A row that finds none stays as it is.

    Projected gradient descent with momentum, from the record and then from random points. The
    search moves freely, but is steered and judged at the nearest valid record. It proves nothing:
    a stronger search may find more.
    """
    encoding = classifier.encoding
    result = records.copy()
    rows = np.arange(len(records))
    for start in range(starts):
        least, greatest = encoding.scale(low[rows]), encoding.scale(high[rows])
        point = rng.uniform(least, greatest) if start else encoding.scale(records[rows])
        velocity = np.zeros_like(least)
        for step in range(steps):
            if not len(rows):
                return result
            tried = encoding.rounded(encoding.moved(records[rows], point))
            tried = np.clip(tried, low[rows], high[rows])
            through, slope = _probe(classifier, guard, tried)
            result[rows[through]] = tried[through]
            velocity = 0.75 * velocity + slope / (np.abs(slope).sum(1, keepdims=True) + 1e-12)
            stride = (greatest - least) * 0.25 * (1 - step / steps) ** 2
            point = np.clip(point - stride * np.sign(velocity), least, greatest)
            rows, point, velocity, least, greatest = (
                array[~through] for array in (rows, point, velocity, least, greatest)
            )
    return result


def _probe(
    classifier: Classifier, guard: Guard, records: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which records pass both stages, and the gradient that leads away from passing."""
    encoding = classifier.encoding
    inputs = torch.from_numpy(encoding.encode(records)).requires_grad_()
    invalid = torch.from_numpy(encoding.invalid(records))[:, None]
    seen = torch.cat([inputs, invalid], dim=1)[:, guard.reads]
    margins = torch.cat([classifier.network(inputs), guard.network(seen) - guard.threshold], dim=1)
    # A stage that is already fooled stops pulling, so that the effort goes to the other.
    (slope,) = torch.autograd.grad(torch.nn.functional.softplus(margins).sum(), inputs)
    return (margins <= 0).all(dim=1).numpy(), slope[:, : len(encoding.numeric)].numpy()
