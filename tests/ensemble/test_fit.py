import numpy as np
import pytest

from iceman_edge.ensemble import floats
from iceman_edge.ensemble.fit import MODELS, fit
from iceman_edge.errors import InputError
from tests.ensemble.small import GRID

pytestmark = pytest.mark.parametrize("model", MODELS)


def test_neighbouring_29_bit_ids_are_told_apart(model):
    rows = np.tile(0x18FEF100 + np.arange(8), 50)[:, None]
    attack = rows[:, 0] % 2 == 1
    assert len(np.unique(rows.astype(np.float32))) == 1
    assert (fit(rows, attack, model=model, trees=10).predict(rows) == attack).all()


def test_neighbouring_floats_are_told_apart(model):
    keys = floats.encode([-np.inf, -2.5, 5.1, 5.1, 1e30, np.inf]) + np.array([0, 0, 0, 1, 0, 0])
    rows, attack = np.tile(keys, 50)[:, None], np.tile([False, True], 150)
    assert (fit(rows, attack, model=model, trees=10, floats=True).predict(rows) == attack).all()


def test_monotone_features_never_lower_the_margin(model):
    attack = np.random.default_rng(0).random(len(GRID)) < (GRID[:, 0] - GRID[:, 1] + 6) / 12
    margin = fit(GRID, attack, model=model, monotone=[1, -1, 0]).margin(GRID).reshape(7, 7, 7)
    assert np.diff(margin, axis=0).min() >= 0
    assert np.diff(margin, axis=1).max() <= 0
    assert margin.min() < 0 < margin.max()


def test_repeats_and_weights_decide_a_contested_row(model):
    rows, attack = np.zeros((400, 1), int), np.arange(400) < 100
    assert not fit(rows, attack, model=model).predict([[0]])[0]
    assert fit(rows, attack, model=model, weights=np.where(attack, 9, 1)).predict([[0]])[0]


def test_the_core_count_does_not_change_the_model(model, monkeypatch):
    attack = np.random.default_rng(0).random(len(GRID)) < 0.3
    fitted = []
    for cores in (1, 5):
        monkeypatch.setattr("os.cpu_count", lambda cores=cores: cores)
        fitted.append(fit(GRID, attack, model=model, trees=10, seed=3))
    assert np.array_equal(fitted[0].nodes, fitted[1].nodes)
    assert np.abs(fitted[0].value).max() < 2**15


def test_one_class_is_refused(model):
    with pytest.raises(InputError, match="both attack and clean"):
        fit(GRID, np.zeros(len(GRID), bool), model=model)
