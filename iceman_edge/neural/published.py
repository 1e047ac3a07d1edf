"""The paper's recipe, faults included. docs/neural.md lists the choices that it leaves open."""

from dataclasses import dataclass

import numpy as np
from imblearn.over_sampling import SMOTE
from torch import nn

from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable
from iceman_edge.neural import networks
from iceman_edge.neural.attacks import METHODS, PAPER_STRENGTH, Attacker, perturb
from iceman_edge.neural.attribution import deep_shap, importance, select
from iceman_edge.neural.classifier import Classifier
from iceman_edge.neural.detector import NeuralDetector
from iceman_edge.neural.examples import Examples, sample
from iceman_edge.neural.guard import Guard, guard_inputs
from iceman_edge.neural.training import BACKGROUND
from iceman_edge.progress import progress


@dataclass(frozen=True)
class Sizes:
    """The paper's row counts. `guard_rows` limits the CNN's training, which the paper does not."""

    rare_class: int = 5_000
    ranked: int = 500
    ranking_background: int = 512
    attacked: int = 10_000
    guard_rows: int | None = None


PAPER = Sizes()


@dataclass(frozen=True)
class Reproduction:
    detector: NeuralDetector
    shap_sums: np.ndarray  # per numeric column
    normal: int  # rows of the Defense Set, before SMOTE
    evasions: int
    # The Defense Test Set, as inputs of the guard.
    test_inputs: np.ndarray
    test_evasion: np.ndarray


def reproduce(
    table: FlowTable,
    kinds: np.ndarray | None = None,
    *,
    rank_on: FlowTable | None = None,
    sizes: Sizes = PAPER,
    seed: int = 0,
) -> Reproduction:
    """Steps 1 to 3. The paper ranks features on its test set; here that is `rank_on`, if given."""
    examples = Examples.of(table, kinds, logarithmic=False)
    encoding = examples.encoding
    labelled = np.column_stack([examples.records, examples.classes])
    examples = examples.take(np.sort(np.unique(labelled, axis=0, return_index=True)[1]))
    with networks.seeded(seed) as rng, progress("Training", 4) as advance:
        inputs, classes = _smote(
            encoding.encode(examples.records), examples.classes, sizes.rare_class, seed
        )
        classifier = Classifier(
            encoding, networks.dnn(encoding.width, len(examples.names)), examples.names
        )
        networks.fit(classifier.network, inputs, classes, epochs=5, batch=1024)
        advance(1)

        ranked = examples.records if rank_on is None else encoding.records(rank_on)
        values = deep_shap(
            nn.Sequential(classifier.network.layers, nn.Softmax(dim=1)),
            encoding.encode(sample(ranked, sizes.ranked, rng)),
            sample(inputs, sizes.ranking_background, rng),
        )
        shap_sums = importance(values)[: len(encoding.numeric)]
        features = select(shap_sums)
        if len(features) < networks.CNN_MIN_INPUTS:
            raise InputError(
                f"the published CNN needs {networks.CNN_MIN_INPUTS} numeric columns that matter,"
                f" and there are {len(features)}; the default recipe has no such limit"
            )
        advance(1)

        benign = examples.records[examples.classes == 0]
        evasions = _evasions(classifier, features, sample(examples.records, sizes.attacked, rng))
        advance(1)

        inputs = guard_inputs(encoding, features, np.concatenate([benign, evasions]))
        evasion = (np.arange(len(inputs)) >= len(benign)).astype(np.intp)
        # SMOTE comes before the split, so test rows are blends of training rows.
        inputs, evasion = _smote(inputs, evasion, len(benign), seed)
        train, test = np.split(rng.permutation(len(inputs)), [len(inputs) * 7 // 10])
        train = train[: sizes.guard_rows]
        guard = Guard(encoding, features, networks.cnn(len(features)), 0.0)
        networks.fit(guard.network, inputs[train], evasion[train], epochs=2, batch=16)
        advance(1)
        background = sample(benign, BACKGROUND, rng)
    detector = NeuralDetector("published", classifier, guard, features, background)
    return Reproduction(
        detector, shap_sums, len(benign), len(evasions), inputs[test], evasion[test] == 1
    )


def _evasions(classifier: Classifier, features: np.ndarray, records: np.ndarray) -> np.ndarray:
    # The paper also attacks the rows that already pass, and then keeps none of them.
    caught = records[~classifier.passes(records)]
    attacker = Attacker(features, (PAPER_STRENGTH,), aimed=False)
    tried = np.concatenate(
        [perturb(classifier, caught, attacker, method, PAPER_STRENGTH) for method in METHODS]
    )
    evasions = tried[classifier.passes(tried)]
    if not len(evasions):
        raise InputError("no attack got past the classifier, so the CNN has nothing to learn")
    return evasions


def _smote(
    inputs: np.ndarray, classes: np.ndarray, least: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Grow each attack class to `least` rows. A class of one row has nothing to blend with."""
    counts = np.bincount(classes)
    rare = [index for index in range(1, len(counts)) if 1 < counts[index] < least]
    if not rare:
        return inputs, classes
    neighbours = min(5, int(counts[rare].min()) - 1)
    smote = SMOTE(
        sampling_strategy=dict.fromkeys(rare, least), k_neighbors=neighbours, random_state=seed
    )
    inputs, classes = smote.fit_resample(inputs, classes)
    return np.ascontiguousarray(inputs, np.float32), classes
