from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.errors import InputError
from iceman_edge.flows.table import read_flows
from iceman_edge.levels import ATTACK, BENIGN, EVASION
from iceman_edge.neural import published, storage
from iceman_edge.neural.attacks import STRENGTHS, Attacker
from iceman_edge.neural.examples import Examples
from iceman_edge.neural.explanation import explain_guard
from iceman_edge.neural.networks import outputs
from iceman_edge.neural.training import FPR, train
from iceman_edge.neural.trials import random_test
from tests.neural.traffic import flows


def test_the_classifier_names_the_kind_of_attack(detector, records):
    named = np.take(detector.classifier.classes, detector.classifier.predict(records))
    assert (named == flows(1000, seed=2)[1]).mean() > 0.99


@pytest.mark.parametrize("rounded", [False, True])
def test_the_guard_finds_fresh_evasions(detector, records, fresh, rounded):
    attacker, rng = Attacker(detector.features, STRENGTHS), np.random.default_rng(0)
    figures = random_test(detector, records, fresh.attack, attacker, rng, rounded=rounded).figures()
    assert figures["evasions"] > 30
    assert figures["recall"] >= 0.9
    assert figures["fpr"] <= 0.05


def test_the_threshold_is_set_by_the_last_fifth_of_the_benign_rows(detector):
    table = flows(2000, seed=1)[0]
    benign = detector.encoding.records(table[~table.attack])
    margins = detector.guard.margin(benign[len(benign) * 4 // 5 :])
    threshold = detector.guard.threshold
    assert (margins > threshold + 1e-4).mean() <= FPR < (margins > threshold - 1e-4).mean()


def test_levels_follow_the_two_stages_across_batches(detector, records):
    many = np.tile(records, (9, 1))
    many[::3, 0] += 0.5
    second = np.where(detector.guard.flags(many), EVASION, BENIGN)
    levels = detector.judge(many)[0]
    assert np.array_equal(levels, np.where(detector.classifier.passes(many), second, ATTACK))
    assert set(levels) == {BENIGN, ATTACK, EVASION}


def test_the_attacker_may_change_every_number_that_varies(detector):
    features = {detector.encoding.numeric[at] for at in detector.features}
    assert features == set(detector.encoding.numeric) - {"ttl"}


def test_the_seed_settles_the_detector():
    table = flows(200, seed=3)[0]
    first, again, other = (storage.fingerprint(train(table, seed=seed)) for seed in (5, 5, 6))
    assert first == again != other


def test_what_cannot_be_learned_from_is_refused(fresh):
    with pytest.raises(InputError, match="needs labels"):
        train(replace(fresh, attack=None))
    with pytest.raises(InputError, match=r"and 0$"):
        train(fresh[~fresh.attack])
    with pytest.raises(InputError, match="kinds of attack"):
        train(fresh, np.arange(len(fresh)).astype(str))
    with pytest.raises(InputError, match="share"):
        train(fresh, fpr=float("nan"))
    with pytest.raises(InputError, match="seed"):
        train(fresh, seed=-1)


SMALL = published.Sizes(
    rare_class=2000, ranked=20, ranking_background=20, attacked=500, guard_rows=640
)


def test_the_published_recipe_learns_saves_and_explains(tmp_path, fresh):
    result = published.reproduce(*flows(8000, seed=1), sizes=SMALL)
    detector = result.detector
    assert detector.encoding.numeric.index("ttl") not in detector.features
    assert (np.diff(result.shap_sums[detector.features]) <= 0).all()
    # SMOTE has doubled the benign rows' count before three tenths are set aside.
    assert result.evasions < result.normal / 2
    assert len(result.test_inputs) == pytest.approx(0.6 * result.normal, abs=1)
    margins = outputs(detector.guard.network, result.test_inputs[:200])[:, 0]
    assert ((margins > 0) == result.test_evasion[:200]).mean() > 0.9

    storage.save(detector, tmp_path / "paper.neural")
    records = detector.encoding.records(fresh[:2])
    shap = explain_guard(storage.load(tmp_path / "paper.neural"), records)
    total = shap.base + shap.values.sum(axis=1)
    np.testing.assert_allclose(total, detector.guard.margin(records), atol=1e-2)


def test_the_published_cnn_refuses_a_narrow_table(fresh):
    with pytest.raises(InputError, match="needs 10 numeric columns"):
        published.reproduce(fresh.aligned(fresh.columns[1:5], {}), sizes=SMALL)


def test_nsl_kdd_has_the_papers_122_inputs(shared):
    table = read_flows(shared / "data/flows/KDDTrain+.txt.gz")
    assert Examples.of(table, None, logarithmic=False).encoding.width == 122
