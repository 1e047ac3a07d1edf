"""A user's fitted scikit-learn, XGBoost or LightGBM classifier, seen through one interface."""

import json
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.ensemble.quantise import NO_CATEGORIES, Floats, FloatTree, from_treelite
from iceman_edge.errors import InputError

_LIGHTGBM_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as zero.
_ZERO_IS_MISSING = 1  # In bits 2 and 3 of LightGBM's decision_type.


@dataclass(frozen=True, eq=False)
class NativeModel:
    """`bias` plus the leaves of `trees` is above zero for the second of the two `classes`."""

    library: str
    feature_names: tuple[str, ...] | None  # None if the model was fitted on a bare array
    n_features: int
    classes: tuple[str, ...]
    trees: list[FloatTree]
    bias: float
    seen_as: Callable[[Floats], Floats]  # what the library makes of an input before comparing it
    probability: Callable[[Floats], NDArray[np.floating]]  # of the second class, by the library
    tie_goes_to_second: bool = False


def describe(model: Any) -> NativeModel:
    """Raises InputError, naming the cause, for a model that cannot be represented exactly."""
    from treelite.core import TreeliteError

    readers = {"sklearn": _scikit_learn, "xgboost": _xgboost, "lightgbm": _lightgbm}
    for kind in type(model).__mro__:
        if reader := readers.get(kind.__module__.partition(".")[0]):
            try:
                return reader(model)
            except TreeliteError as error:
                reason = str(error).splitlines()[0]
                raise InputError(f"the model's trees cannot be read: {reason}") from error
    raise _unsupported(model)


def _unsupported(model: Any) -> InputError:
    return InputError(
        f"{type(model).__name__} is not supported; use a binary scikit-learn forest, extra trees "
        "or gradient boosting classifier, or an XGBoost or LightGBM model"
    )


def _as_float32(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


def _classes(model: Any) -> tuple[str, ...]:
    from sklearn.base import is_classifier

    if not is_classifier(model):
        raise _unsupported(model)
    if not hasattr(model, "classes_"):
        raise InputError(f"the {type(model).__name__} has not been fitted")
    if getattr(model, "n_outputs_", 1) > 1:
        raise InputError("models with several outputs are not supported")
    _require_binary(len(model.classes_))
    return tuple(map(str, model.classes_))


def _require_binary(classes: int) -> None:
    if classes != 2:
        raise InputError(
            f"the model has {classes} classes; fit one with two classes, attack and benign"
        )


def _scikit_learn(model: Any) -> NativeModel:
    import treelite
    from sklearn import ensemble, tree

    def plain(estimator: Any, factor: float = 1) -> FloatTree:
        nodes = estimator.tree_
        children = nodes.children_left, nodes.children_right
        return FloatTree(nodes.feature, nodes.threshold, *children, nodes.value[:, 0, -1] * factor)

    def probability(values: Floats) -> Floats:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return model.predict_proba(values)[:, 1]

    classes = _classes(model)
    names = tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    native = NativeModel(
        "scikit-learn", names, model.n_features_in_, classes, [], 0, _as_float32, probability
    )
    if isinstance(model, tree.DecisionTreeClassifier):
        return replace(native, trees=[plain(model)], bias=-0.5)
    if isinstance(model, ensemble.RandomForestClassifier | ensemble.ExtraTreesClassifier):
        trees = [plain(estimator) for estimator in model.estimators_]
        return replace(native, trees=trees, bias=-len(trees) / 2)
    if isinstance(model, ensemble.GradientBoostingClassifier):
        if model.init not in (None, "zero"):
            raise InputError("gradient boosting with an init estimator is not supported")
        first, second = (1, 1) if model.init == "zero" else model.init_.class_prior_
        bias = np.log(second / first) / (2 if model.loss == "exponential" else 1)
        trees = [plain(estimator, model.learning_rate) for estimator in model.estimators_[:, 0]]
        return replace(native, trees=trees, bias=bias, tie_goes_to_second=True)
    if isinstance(model, ensemble.HistGradientBoostingClassifier):
        if model.is_categorical_ is not None:
            raise InputError(NO_CATEGORIES)
        trees, bias = from_treelite(treelite.sklearn.import_model(model))
        return replace(native, trees=trees, bias=bias, seen_as=lambda values: values)
    raise _unsupported(model)


def _xgboost(model: Any) -> NativeModel:
    import treelite
    import xgboost

    if isinstance(model, xgboost.Booster):
        booster, classes, wrapped = model, ("0", "1"), model.attr("scikit_learn") is not None
    else:
        if not model.__sklearn_is_fitted__():
            raise InputError(f"the {type(model).__name__} has not been fitted")
        if model.missing is not None and not np.isnan(model.missing):
            raise InputError(f"a model that reads {model.missing} as missing is not supported")
        booster, classes, wrapped = model.get_booster(), ("0", "1"), True
    learner = json.loads(booster.save_config())["learner"]
    objective, shape = learner["objective"]["name"], learner["learner_model_param"]
    _require_binary(int(shape["num_class"]) or 2)
    if int(shape["num_target"]) > 1:
        raise InputError("models with several outputs are not supported")
    if objective not in ("binary:logistic", "reg:logistic", "binary:hinge"):
        raise InputError(f"the objective {objective} is not supported; use binary:logistic")
    if learner["gradient_booster"]["name"] == "gblinear":
        raise InputError("the gblinear booster is not supported: it has no trees")
    if "c" in (booster.feature_types or ()):
        raise InputError(NO_CATEGORIES)
    # XGBClassifier predicts with the trees up to the best round; a bare Booster uses them all.
    if wrapped and (best := booster.attr("best_iteration")) is not None:
        booster = booster[: int(best) + 1]
    names = tuple(booster.feature_names) if booster.feature_names else None

    def probability(values: Floats) -> Floats:
        margin = booster.predict(
            xgboost.DMatrix(values), output_margin=True, validate_features=False
        )
        return (1 + np.tanh(margin.astype(np.float64) / 2)) / 2

    trees, bias = from_treelite(treelite.frontend.from_xgboost(booster))
    n_features = booster.num_features()
    return NativeModel("XGBoost", names, n_features, classes, trees, bias, _as_float32, probability)


def _lightgbm(model: Any) -> NativeModel:
    import lightgbm
    import treelite

    bare = isinstance(model, lightgbm.Booster)
    classes = ("0", "1") if bare else _classes(model)
    booster = model if bare else model.booster_
    text = booster.model_to_string()
    _require_binary(max(booster.num_model_per_iteration(), 2))
    if not re.search(r"^objective=(binary|cross_entropy)\b", text, re.MULTILINE):
        raise InputError("only LightGBM's binary and cross_entropy objectives are supported")
    if "\nis_linear=1" in text:
        raise InputError("linear trees are not supported")
    decisions = " ".join(re.findall(r"^decision_type=(.*)$", text, re.MULTILINE)).split()
    if any(int(decision) >> 2 & 3 == _ZERO_IS_MISSING for decision in decisions):
        raise InputError("a model that reads zero as missing is not supported")
    names = tuple(booster.feature_name())
    unnamed = all(name == f"Column_{index}" for index, name in enumerate(names))
    trees, bias = from_treelite(treelite.frontend.from_lightgbm(booster))
    return NativeModel(
        "LightGBM",
        None if unnamed else names,
        len(names),
        classes,
        trees,
        bias,
        lambda values: np.where(np.abs(values) <= _LIGHTGBM_ZERO, 0, values),
        booster.predict,
    )
