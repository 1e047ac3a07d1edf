"""A user's model into the integer model, checked against its own library."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from iceman_edge.ensemble.floats import INFINITY, decode
from iceman_edge.ensemble.model import LEAF, Ensemble
from iceman_edge.ensemble.model_files import read_model
from iceman_edge.ensemble.native import NativeModel, describe
from iceman_edge.ensemble.quantise import Floats, quantise
from iceman_edge.ensemble.tables import HIGHEST, Ints, distinct, ints
from iceman_edge.errors import InputError

__all__ = ["NativeModel", "convert", "load_model"]

_BENIGN_NAMES = {"0", "0.0", "false", "r", "normal", "benign", "clean", "legitimate"}
_ATTACK_NAMES = {"true", "t", "attack", "anomaly", "malicious", "intrusion", "injected"}
_CHECKED_ROWS = 200_000
_CHECKED_SPLITS = 10_000
_TIE = 1e-5  # Libraries that sum in float32 may put a probability this near a half on either side.


def load_model(source: object) -> NativeModel:
    """From a fitted classifier, or the path of a skops, XGBoost or LightGBM file."""
    if not isinstance(source, str | os.PathLike):
        return describe(source)
    try:
        return describe(read_model(Path(source)))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def convert(
    native: NativeModel,
    check_rows: ArrayLike,
    floats: bool = False,
    attack_class: object | None = None,
) -> Ensemble:
    """The integer model, once it agrees with the library on the rows and beside its thresholds.

    With `floats`, rows are keys made by `floats.encode`. `attack_class` is needed only where the
    names of the classes do not say which is the attack.
    """
    second_is_attack = _attack_index(native.classes, attack_class) == 1
    rows = ints(check_rows)
    if rows.shape[1] != native.n_features:
        raise InputError(
            f"the model takes {native.n_features} features, but the data has {rows.shape[1]}"
        )

    def numbers(keys: np.ndarray) -> Floats:
        return (decode(keys) if floats else keys).astype(np.float64)

    # In `quantise` a tie is False, so it is given the vote for the class that loses ties.
    sign = -1 if native.tie_goes_to_second else 1
    trees = [replace(tree, value=sign * tree.value) for tree in native.trees]
    try:
        vote = quantise(
            trees, sign * native.bias, native.n_features, lambda _, k: native.seen_as(numbers(k))
        )
    except ValueError as error:
        raise InputError(f"the model cannot be used: {error}") from error
    second = vote if sign > 0 else vote.negated()

    probes = _probes(second, rows, INFINITY - 1 if floats else HIGHEST)
    expected = native.probability(numbers(probes))
    wrong = (second.predict(probes) != (expected > 0.5)) & (np.abs(expected - 0.5) > _TIE)
    if wrong.any():
        raise InputError(
            f"the imported model disagrees with {native.library} on {wrong.sum():,} of "
            f"{len(probes):,} rows, such as {numbers(probes[wrong][0]).tolist()}"
        )
    return second if second_is_attack else second.negated()


def _attack_index(classes: tuple[str, ...], attack_class: object | None) -> int:
    listed = " and ".join(map(repr, classes))
    if attack_class is not None:
        if str(attack_class) not in classes:
            raise InputError(f"the model's classes are {listed}, not {str(attack_class)!r}")
        return classes.index(str(attack_class))
    names = [name.strip().lower() for name in classes]
    attack = [i for i in (0, 1) if names[i] in _ATTACK_NAMES or names[1 - i] in _BENIGN_NAMES]
    if len(attack) != 1:
        raise InputError(f"the model's classes are {listed}; say which one is the attack class")
    return attack[0]


def _probes(ensemble: Ensemble, rows: Ints, largest: int) -> Ints:
    """Distinct rows, and copies of them with one feature on, or just above, a threshold."""
    random = np.random.default_rng(0)
    rows = rows[distinct(rows).first] if len(rows) else np.zeros((1, rows.shape[1]), np.int32)
    rows = rows[random.permutation(len(rows))[:_CHECKED_ROWS]]
    splits = random.permutation(np.flatnonzero(ensemble.feature != LEAF))[:_CHECKED_SPLITS]
    edges = np.repeat(rows[random.integers(len(rows), size=len(splits))], 2, axis=0)
    values = (ensemble.threshold[splits, None] + np.array([0, 1])).ravel()
    edges[np.arange(len(edges)), np.repeat(ensemble.feature[splits], 2)] = values.clip(max=largest)
    return np.concatenate([rows, edges]).clip(-largest, largest)
