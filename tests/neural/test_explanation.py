from copy import deepcopy

import numpy as np
import shap
import torch

from iceman_edge.neural import networks
from iceman_edge.neural.attribution import deep_shap, importance, select
from iceman_edge.neural.explanation import INVALID, explain_classifier, explain_guard


def test_values_equal_the_librarys_own(detector, records):
    inputs, background = map(detector.encoding.encode, (records[:5], detector.background))
    layers = detector.classifier.network.layers
    explainer = shap.DeepExplainer(deepcopy(layers), torch.from_numpy(background))
    expected = explainer.shap_values(torch.from_numpy(inputs))
    np.testing.assert_allclose(deep_shap(layers, inputs, background), expected, atol=1e-5)


def test_values_add_up_to_each_stages_margin(detector, records):
    records = records[:30]
    first, second = explain_classifier(detector, records), explain_guard(detector, records)
    margin = networks.outputs(detector.classifier.network, detector.encoding.encode(records))
    assert first.names == detector.encoding.columns
    np.testing.assert_allclose(first.base + first.values.sum(axis=1), margin[:, 0], atol=1e-2)
    margin = detector.guard.margin(records) - detector.guard.threshold
    np.testing.assert_allclose(second.base + second.values.sum(axis=1), margin, atol=1e-2)


def test_a_fractional_count_is_what_the_guard_blames(detector, records, fresh):
    record = records[~fresh.attack][:1].copy()
    record[0, 0] += 0.5
    name, value = next(iter(explain_guard(detector, record).of_row(0).items()))
    assert name == INVALID
    assert value > 0


def test_ranking_ignores_signs_and_drops_what_has_no_effect():
    values = np.array([[[1, -1], [0, 0], [3, -3]], [[-1, 1], [0, 0], [1, -1]]])
    assert importance(values).tolist() == [2, 0, 4]
    assert select(importance(values)).tolist() == [2, 0]
