"""The default recipe. docs/neural.md says where it leaves the paper, and why."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable
from iceman_edge.neural import networks
from iceman_edge.neural.adaptive import evade_both
from iceman_edge.neural.attacks import METHODS, STRENGTHS, Attacker, perturb_at_random
from iceman_edge.neural.attribution import deep_shap, importance
from iceman_edge.neural.classifier import Classifier
from iceman_edge.neural.detector import NeuralDetector
from iceman_edge.neural.examples import Examples, sample
from iceman_edge.neural.guard import Guard, guard_inputs
from iceman_edge.progress import progress

BACKGROUND = 64
FPR = 0.005
MAX_ROWS_PER_CLASS = 250_000
ADAPTIVE_ROUNDS = 2
_ATTEMPTS = 16_000
_RANKED_ROWS = 1_000
_BATCH = 256
_ROWS_PER_FIT = 500_000


def train(
    table: FlowTable,
    kinds: np.ndarray | None = None,
    *,
    fpr: float = FPR,
    seed: int = 0,
) -> NeuralDetector:
    """Learn both stages. The guard flags `fpr` of the held-out benign rows it sees."""
    if not 0 <= fpr < 1:
        raise InputError(f"the false-positive rate is a share from 0 up to 1, not {fpr}")
    with networks.seeded(seed) as rng, progress("Training", 3) as advance:
        examples, held_out = split(Examples.of(table, kinds, logarithmic=True), rng)
        classifier = _fit_classifier(examples)
        advance(1)
        benign = examples.records[examples.classes == 0]
        background = sample(benign, BACKGROUND, rng)
        features = _rank(classifier, examples, background, rng)
        advance(1)
        guard = fit_guard(classifier, features, examples, held_out, rng, fpr=fpr)
        advance(1)
    return NeuralDetector("default", classifier, guard, features, background)


def split(examples: Examples, rng: np.random.Generator) -> tuple[Examples, np.ndarray]:
    """The rows to learn from, and the last fifth of the benign records, which set the threshold."""
    rows = [np.flatnonzero(examples.classes == index) for index in range(len(examples.names))]
    rows[0], held_out = np.split(rows[0], [len(rows[0]) * 4 // 5])
    kept = np.concatenate([sample(part, MAX_ROWS_PER_CLASS, rng) for part in rows])
    return examples.take(kept), examples.records[sample(held_out, MAX_ROWS_PER_CLASS, rng)]


def fit_guard(
    classifier: Classifier,
    features: np.ndarray,
    examples: Examples,
    held_out: np.ndarray,
    rng: np.random.Generator,
    *,
    fpr: float = FPR,
    methods: Sequence[str] = METHODS,
    adaptive_rounds: int = ADAPTIVE_ROUNDS,
) -> Guard:
    """Learn the evasions of `methods`, and then those that get past the guard itself."""
    encoding = classifier.encoding
    benign = examples.records[examples.classes == 0]
    attacks = _varied(examples, rng)
    held_out = held_out[classifier.passes(held_out)]
    if not len(held_out):
        raise InputError("the classifier calls all of the last fifth of the benign rows attacks")

    tried = perturb_at_random(classifier, attacks, Attacker(features, STRENGTHS), methods, rng)
    # Attempts that fail count too: they are attacks all the same, and some tables yield no other.
    evasions = np.concatenate([tried, encoding.rounded(tried)])
    reads = np.arange(encoding.width + 1)
    guard = Guard(encoding, reads, networks.guard(len(reads)), 0.0)
    for done in range(adaptive_rounds + 1):
        if done:
            found = _evade(classifier, guard, sample(attacks, _ATTEMPTS // 4, rng), rng)
            # They are few and the hardest, so each counts twice.
            evasions = np.concatenate([evasions, found, found])
        # Repeating the smaller side balances the two without inventing records between real ones.
        count = max(len(benign), len(evasions))
        sides = [np.resize(side, (count, side.shape[1])) for side in (benign, evasions)]
        inputs = guard_inputs(encoding, reads, np.concatenate(sides))
        _fit(guard.network, inputs, np.repeat([0, 1], count), rate=1e-2)
        threshold = np.quantile(guard.margin(held_out), 1 - fpr, method="higher")
        guard = replace(guard, threshold=float(threshold))
    return guard


def _fit(network: networks.Margin, inputs: np.ndarray, classes: np.ndarray, rate: float) -> None:
    epochs = int(np.clip(round(_ROWS_PER_FIT / len(inputs)), 1, 60))
    networks.fit(network, inputs, classes, epochs=epochs, batch=_BATCH, rate=rate, anneal=True)


def _fit_classifier(examples: Examples) -> Classifier:
    encoding = examples.encoding
    network = networks.dnn(encoding.width, len(examples.names))
    _fit(network, encoding.encode(examples.records), examples.classes, rate=3e-3)
    return Classifier(encoding, network, examples.names)


def _rank(
    classifier: Classifier, examples: Examples, background: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Every numeric column that varies: an attacker is not bound by what one sample shows."""
    encoding = classifier.encoding
    rows = encoding.encode(sample(examples.records, _RANKED_ROWS, rng))
    scores = importance(deep_shap(classifier.network, rows, encoding.encode(background)))
    varying = np.flatnonzero(encoding.high > encoding.low)
    return varying[np.argsort(-scores[varying], kind="stable")]


def _varied(examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """Attack records, drawn so that one flood of near-copies does not crowd out the rest."""
    attacks = examples.records[examples.classes > 0]
    cells = np.packbits(examples.encoding.scale(attacks) > 0.5, axis=1)
    _, cell, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    weights = counts[cell] ** -0.5
    return rng.choice(attacks, min(_ATTEMPTS, 8 * len(attacks)), p=weights / weights.sum())


def _evade(
    classifier: Classifier, guard: Guard, attacks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    budgets = rng.choice(STRENGTHS, (len(attacks), 1))
    low, high = classifier.encoding.box(attacks, budgets)
    found = evade_both(classifier, guard, attacks, low, high, rng, steps=20, starts=1)
    return found[(found != attacks).any(axis=1)]
