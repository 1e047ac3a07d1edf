import pickle
from dataclasses import replace
from fractions import Fraction

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from lightgbm import LGBMClassifier
from sklearn import ensemble as sk
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from iceman_edge.ensemble import floats
from iceman_edge.ensemble.imports import convert, load_model
from iceman_edge.errors import InputError

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.integers(0, 40, (1500, 4))
# Unbalanced and noisy, so that base scores are far from a half and leaves are not pure.
ATTACK = (ROWS[:, 0] + ROWS[:, 1] + RANDOM.normal(0, 8, len(ROWS)) > 54).astype(int)


def xgb(**settings):
    return XGBClassifier(**{"n_estimators": 12, "n_jobs": 1, **settings})


def lgbm(**settings):
    return LGBMClassifier(**{"n_estimators": 12, "n_jobs": 1, "verbose": -1, **settings})


@pytest.fixture(autouse=True)
def _one_thread():
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), xgboost.config_context(nthread=1):
        yield


MODELS = {
    "tree": lambda: DecisionTreeClassifier(max_depth=6, random_state=0),
    "forest": lambda: sk.RandomForestClassifier(10, max_depth=5, random_state=0),
    "forest with ties": lambda: sk.RandomForestClassifier(4, random_state=0),
    "extra trees": lambda: sk.ExtraTreesClassifier(10, max_depth=6, random_state=0),
    "boosting": lambda: sk.GradientBoostingClassifier(n_estimators=15),
    "adaboost loss": lambda: sk.GradientBoostingClassifier(n_estimators=15, loss="exponential"),
    "histogram boosting": lambda: sk.HistGradientBoostingClassifier(max_iter=12),
    "xgboost": xgb,
    "xgboost pruned": lambda: xgb(tree_method="exact", gamma=3),
    "xgboost forest": lambda: xgb(n_estimators=3, num_parallel_tree=4, subsample=0.5),
    "xgboost dart": lambda: xgb(booster="dart", rate_drop=0.3),
    "lightgbm": lgbm,
    "lightgbm dart": lambda: lgbm(boosting_type="dart", learning_rate=0.4),
    "lightgbm forest": lambda: lgbm(boosting_type="rf", subsample=0.5, subsample_freq=1),
}


def beside_thresholds(ensemble, rows):
    splits = np.flatnonzero(ensemble.feature >= 0).repeat(12)
    random = np.random.default_rng(1)
    probes = rows[random.integers(len(rows), size=len(splits))]
    steps = random.integers(-1, 3, len(splits))
    probes[np.arange(len(splits)), ensemble.feature[splits]] = ensemble.threshold[splits] + steps
    return np.concatenate([rows, probes])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("kind", ["bytes", "29-bit", "floats"])
@pytest.mark.parametrize("name", MODELS)
def test_every_branch_is_the_librarys(name, kind):
    keys = {
        "bytes": ROWS,
        "29-bit": ROWS * 21 + 0x18FE0000,
        "floats": floats.encode((ROWS - 20) * 0.137),
    }[kind]

    def numbers(keys):
        return (floats.decode(keys) if kind == "floats" else keys).astype(np.float64)

    model = MODELS[name]().fit(numbers(keys), ATTACK)
    ensemble = convert(load_model(model), keys, floats=kind == "floats")
    probes = beside_thresholds(ensemble, keys)
    expected = model.predict(numbers(probes))
    assert 0 < expected.mean() < 1
    assert (ensemble.predict(probes) == expected).all()


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("forest", "skops"),
        ("boosting", "skops"),
        ("histogram boosting", "skops"),
        ("xgboost", "json"),
        ("xgboost", "ubj"),
        ("lightgbm", "txt"),
        ("lightgbm", "windows.txt"),
    ],
)
def test_files_load_whole_or_not_at_all(name, suffix, tmp_path):
    table = pd.DataFrame(ROWS, columns=["id", "dlc", "byte0", "byte1"])
    model, path = MODELS[name]().fit(table, ATTACK), tmp_path / f"model.{suffix}"
    if suffix == "skops":
        skops.io.dump(model, path)
    else:
        getattr(model, "booster_", model).save_model(path)
    if suffix == "windows.txt":
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    native = load_model(path)
    assert native.feature_names == tuple(table.columns)
    assert (convert(native, ROWS).predict(ROWS) == model.predict(table)).all()

    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"model\.{suffix}: not a whole"):
        load_model(path)


def test_early_stopping_uses_the_trees_that_predict_uses(tmp_path):
    model = xgb(n_estimators=60, early_stopping_rounds=20, learning_rate=0.9)
    model.fit(ROWS[:900], ATTACK[:900], eval_set=[(ROWS[900:], ATTACK[900:])], verbose=False)
    model.save_model(tmp_path / "model.json")
    booster = model.get_booster()
    every_tree = booster.predict(xgboost.DMatrix(ROWS)) > 0.5
    assert (every_tree != model.predict(ROWS)).any()
    for source in (model, tmp_path / "model.json"):
        assert (convert(load_model(source), ROWS).predict(ROWS) == model.predict(ROWS)).all()
    assert (convert(load_model(booster), ROWS).predict(ROWS) == every_tree).all()


def test_lightgbm_early_stopping():
    training = lightgbm.Dataset(ROWS[:900], ATTACK[:900])
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.8, "verbose": -1, "num_threads": 1},
        training,
        valid_sets=[training.create_valid(ROWS[900:], ATTACK[900:])],
        callbacks=[lightgbm.early_stopping(10, verbose=False)],
        keep_training_booster=True,
    )
    native = load_model(booster)
    assert native.feature_names is None
    assert len(native.trees) == booster.best_iteration < booster.num_trees()
    assert (convert(native, ROWS).predict(ROWS) == (booster.predict(ROWS) > 0.5)).all()


@pytest.mark.parametrize(
    ("benign", "attack"), [("R", "T"), ("normal", "attack"), ("Benign", "DDoS"), (False, True)]
)
def test_the_attack_class_is_found_by_name_and_ties_follow_the_library(benign, attack):
    model = MODELS["forest with ties"]().fit(ROWS, np.where(ATTACK, attack, benign))
    assert (model.predict_proba(ROWS)[:, 0] == 0.5).any()
    assert (convert(load_model(model), ROWS).predict(ROWS) == (model.predict(ROWS) == attack)).all()


def test_unclear_class_names_need_the_attack_class():
    model = MODELS["forest"]().fit(ROWS, np.where(ATTACK, -1, 1))
    with pytest.raises(InputError, match="which one is the attack"):
        convert(load_model(model), ROWS)
    with pytest.raises(InputError, match="not '7'"):
        convert(load_model(model), ROWS, attack_class=7)
    ensemble = convert(load_model(model), ROWS, attack_class="-1")
    assert (ensemble.predict(ROWS) == (model.predict(ROWS) == -1)).all()


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 1], [0, 0, 1]])
@pytest.mark.parametrize(
    "model",
    [
        sk.RandomForestClassifier(3, bootstrap=False),
        sk.GradientBoostingClassifier(n_estimators=2),
        xgb(),
        lgbm(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_trees_of_one_leaf(model, labels):
    rows = np.zeros((len(labels), 2), int)
    model.fit(rows, labels)
    assert (convert(load_model(model), rows).predict(rows) == model.predict(rows)).all()


def test_more_nodes_than_16_bits_count():
    random = np.random.default_rng(0)
    rows, attack = random.integers(0, 256, (8000, 4)), random.integers(2, size=8000)
    model = sk.ExtraTreesClassifier(7, random_state=0).fit(rows, attack)
    ensemble = convert(load_model(model), rows)
    assert len(ensemble.feature) > 2**16
    assert (ensemble.predict(rows[:, ::-1]) == model.predict(rows[:, ::-1])).all()


def test_a_model_fitted_with_missing_values_is_exact_on_present_ones():
    holes = np.where(np.random.default_rng(0).random(ROWS.shape) < 0.2, np.nan, ROWS)
    for name in ("forest", "xgboost", "lightgbm"):
        model = MODELS[name]().fit(holes, ATTACK)
        assert (convert(load_model(model), ROWS).predict(ROWS) == model.predict(ROWS)).all()


CATEGORIES = pd.DataFrame({"id": pd.Categorical(ROWS[:, 0] // 4), "byte0": ROWS[:, 1]})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: MODELS["forest"]().fit(ROWS, ROWS[:, 0] % 3), "3 classes"),
        (lambda: xgb().fit(ROWS, ROWS[:, 0] % 3), "3 classes"),
        (lambda: lgbm().fit(ROWS, ROWS[:, 0] % 3).booster_, "3 classes"),
        (lambda: MODELS["forest"]().fit(ROWS, ROWS[:, :2] % 2), "several outputs"),
        (lambda: xgb().fit(ROWS, ROWS[:, :2] % 2), "several outputs"),
        (lambda: xgb(enable_categorical=True).fit(CATEGORIES, ATTACK), "categorical"),
        (lambda: lgbm().fit(CATEGORIES, ATTACK), "categorical"),
        (lambda: MODELS["histogram boosting"]().fit(CATEGORIES, ATTACK), "categorical"),
        (lambda: xgb(missing=0).fit(ROWS, ATTACK), "as missing"),
        (lambda: lgbm(zero_as_missing=True).fit(ROWS, ATTACK), "as missing"),
        (lambda: lgbm(linear_tree=True).fit(ROWS, ATTACK), "linear trees"),
        (lambda: xgb(booster="gblinear").fit(ROWS, ATTACK), "gblinear"),
        (lambda: xgboost.XGBRegressor(n_estimators=2).fit(ROWS, ATTACK), "reg:squarederror"),
        (lambda: sk.RandomForestRegressor(2).fit(ROWS, ATTACK), "RandomForestRegressor"),
        (lambda: LogisticRegression().fit(ROWS, ATTACK), "LogisticRegression"),
        (sk.RandomForestClassifier, "not been fitted"),
        (xgb, "not been fitted"),
        (lgbm, "not been fitted"),
        (dict, "dict is not supported"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(make, cause):
    with pytest.raises(InputError, match=cause):
        load_model(make())


def test_a_real_mismatch_stops_the_import():
    native = load_model(xgb().fit(ROWS, ATTACK))
    with pytest.raises(InputError, match="disagrees with XGBoost"):
        convert(replace(native, bias=0.0), ROWS)
    with pytest.raises(InputError, match="takes 4 features, but the data has 3"):
        convert(native, ROWS[:, :3])


def test_pickles_are_refused_with_the_safe_way(tmp_path):
    model = MODELS["tree"]().fit(ROWS, ATTACK)
    (tmp_path / "model.json").write_bytes(pickle.dumps(model))
    joblib.dump(model, tmp_path / "model.joblib", compress=3)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"pickle.*skops\.io\.dump"):
            load_model(path)


def test_a_skops_file_with_foreign_types_is_refused(tmp_path):
    skops.io.dump([Fraction], tmp_path / "model.skops")
    with pytest.raises(InputError, match=r"fractions\.Fraction"):
        load_model(tmp_path / "model.skops")


@pytest.mark.parametrize(("field", "value"), [("children_left", 10**6), ("feature", 99)])
def test_a_damaged_tree_never_reaches_the_librarys_predict(field, value):
    model = MODELS["forest"]().fit(ROWS, ATTACK)
    getattr(model.estimators_[0].tree_, field)[0] = value
    with pytest.raises(InputError, match="cannot be used"):
        convert(load_model(model), ROWS)
