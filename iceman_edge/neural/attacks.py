"""FGSM, BIM, JSMA and DeepFool against the classifier, from the Adversarial Robustness Toolbox."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from art.attacks import evasion
from art.estimators.classification import PyTorchClassifier
from torch import nn

from iceman_edge.neural.classifier import Classifier
from iceman_edge.neural.networks import Margin

METHODS = ("FGSM", "BIM", "JSMA", "DeepFool")
STRENGTHS = (0.02, 0.05, 0.1, 0.2, 0.3)
PAPER_STRENGTH = 0.2
_BATCH = 512
_JSMA_FEATURES = 10
# JSMA steps until a feature reaches its limit, so a finer step only takes longer.
_JSMA_LEAST_STEP = 0.1


@dataclass(frozen=True)
class Attacker:
    """`strengths` are fractions of an input's range. Only `features` (numeric columns) change.

    An `aimed` attacker heads for the benign class, using only the gradient of `features`. The
    paper's heads for any other class with every input, and then puts back what it may not change.
    """

    features: np.ndarray
    strengths: tuple[float, ...]
    aimed: bool = True


class _Aimed(nn.Module):
    """The classifier as benign against any attack, with no gradient on the frozen inputs."""

    def __init__(self, network: Margin, movable: np.ndarray) -> None:
        super().__init__()
        self.network = network
        self.movable = torch.from_numpy(movable)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        margin = self.network(torch.where(self.movable, inputs, inputs.detach()))
        return torch.cat([-margin, margin], dim=1) / 2


def perturb(
    classifier: Classifier, records: np.ndarray, attacker: Attacker, method: str, strength: float
) -> np.ndarray:
    """One adversarial version of each record, whether or not it gets past the classifier.

    A negative strength makes JSMA lower features. DeepFool takes the shortest way, at any strength.
    """
    if not len(records):
        return records
    encoding = classifier.encoding
    inputs = encoding.encode(records)
    movable = np.isin(np.arange(encoding.width), attacker.features)
    estimator = PyTorchClassifier(
        _Aimed(classifier.network, movable) if attacker.aimed else classifier.network.layers,
        nn.CrossEntropyLoss(),
        input_shape=(encoding.width,),
        nb_classes=2 if attacker.aimed else len(classifier.classes),
        clip_values=(0, 1),
        device_type="cpu",
    )
    size = abs(strength)
    target = np.zeros(len(records), np.intp) if attacker.aimed else None
    common = {"batch_size": _BATCH, "verbose": False}
    match method:
        case "FGSM":
            attack = evasion.FastGradientMethod(
                estimator, eps=size, targeted=attacker.aimed, batch_size=_BATCH
            )
        case "BIM":
            attack = evasion.BasicIterativeMethod(
                estimator, size, eps_step=size / 5, max_iter=10, targeted=attacker.aimed, **common
            )
        case "JSMA":
            step = float(np.copysign(max(size, _JSMA_LEAST_STEP), strength))
            share = min(_JSMA_FEATURES / encoding.width, 1)
            attack = evasion.SaliencyMapMethod(estimator, theta=step, gamma=share, **common)
            if target is None:
                # The library would draw these from NumPy's global generator.
                classes = len(classifier.classes)
                others = 1 + np.arange(len(records)) % (classes - 1)
                target = (classifier.predict(records) + others) % classes
        case "DeepFool":
            attack = evasion.DeepFool(estimator, max_iter=20, epsilon=0.02, **common)
        case _:
            raise ValueError(f"no attack method is called {method!r}")
    changed = np.where(movable, attack.generate(inputs, target), inputs)
    return encoding.moved(records, changed[:, : len(encoding.numeric)])


def perturb_at_random(
    classifier: Classifier,
    records: np.ndarray,
    attacker: Attacker,
    methods: Sequence[str],
    rng: np.random.Generator,
) -> np.ndarray:
    """Give each record to one of `methods`, at one of the attacker's strengths."""
    signs = (1, -1) if attacker.aimed else (1,)
    plans = [(m, s * sign) for m in methods for s in attacker.strengths for sign in signs]
    drawn = rng.integers(len(plans), size=len(records))
    result = records.copy()
    for plan in np.unique(drawn):
        rows = drawn == plan
        result[rows] = perturb(classifier, records[rows], attacker, *plans[plan])
    return result
