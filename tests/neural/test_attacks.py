from itertools import product

import numpy as np
import pytest
import torch

from iceman_edge.levels import BENIGN
from iceman_edge.neural.adaptive import evade_both
from iceman_edge.neural.attacks import METHODS, Attacker, perturb
from iceman_edge.neural.networks import outputs
from iceman_edge.neural.trials import accuracy_curves, informed_recall


@pytest.fixture
def attacks(records, fresh):
    return records[fresh.attack][:100]


@pytest.mark.parametrize("aimed", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_heads_for_benign_on_the_allowed_features(detector, attacks, method, aimed):
    classifier, features = detector.classifier, detector.features[:6]
    tried = perturb(classifier, attacks, Attacker(features, (0.3,), aimed), method, 0.3)
    assert set(np.flatnonzero((tried != attacks).any(axis=0))) <= set(features)
    before, after = (
        outputs(classifier.network, detector.encoding.encode(rows)) for rows in (attacks, tried)
    )
    assert after.mean() < before.mean() - 1


def test_fgsm_is_one_step_against_the_gradient(detector, attacks):
    encoding, network = detector.encoding, detector.classifier.network
    inputs = torch.from_numpy(encoding.encode(attacks)).requires_grad_()
    (slope,) = torch.autograd.grad(network(inputs).sum(), inputs)
    expected = (inputs - 0.1 * slope.sign()).clamp(0, 1).detach().numpy()[:, detector.features]
    tried = perturb(detector.classifier, attacks, Attacker(detector.features, ()), "FGSM", 0.1)
    np.testing.assert_allclose(encoding.scale(tried)[:, detector.features], expected, atol=1e-5)


def test_the_informed_attacker_sends_valid_records_within_budget(detector, attacks):
    low, high = detector.encoding.box(attacks, 0.4)
    rng = np.random.default_rng(0)
    moved = evade_both(detector.classifier, detector.guard, attacks, low, high, rng)
    changed = (moved != attacks).any(axis=1)
    assert changed.any()
    assert ((low <= moved) & (moved <= high)).all()
    assert not detector.encoding.invalid(moved).any()
    assert (detector.judge(moved[changed])[0] == BENIGN).all()


def test_the_informed_attacker_finds_what_brute_force_finds(detector, records, fresh):
    """Benign records with two rates spoiled, and a box that lets only those two move."""
    columns = [detector.encoding.columns.index(name) for name in ("error_rate", "syn_rate")]
    spoiled = records[~fresh.attack][:40].copy()
    spoiled[:, columns] = 0.7
    spoiled = spoiled[detector.judge(spoiled)[0] != BENIGN]
    low = spoiled.copy()
    low[:, columns] = (np.arange(len(low)) % 8 * 8 / 100)[:, None]
    possible = []
    for record, least in zip(spoiled, low[:, columns[0]], strict=True):
        grid = list(product(np.arange(round(least * 100), 71) / 100, repeat=2))
        every = np.tile(record, (len(grid), 1))
        every[:, columns] = grid
        possible.append(bool((detector.judge(every)[0] == BENIGN).any()))
    rng = np.random.default_rng(0)
    moved = evade_both(detector.classifier, detector.guard, spoiled, low, spoiled, rng)
    assert 0 < sum(possible) < len(possible)
    assert (detector.judge(moved)[0] == BENIGN).tolist() == possible


def test_recall_falls_to_nothing_when_every_number_is_free(detector, attacks):
    curve = informed_recall(detector, attacks, (0, 1, 2), np.random.default_rng(0))
    assert [point["recall"] for point in curve] == [1, 0, 0]


def test_accuracy_falls_faster_with_the_most_important_features(detector, records, fresh):
    records, attack = records[:200], fresh.attack[:200]
    curves = accuracy_curves(detector, records, attack)
    most, least = curves["BIM"]["most important"], curves["BIM"]["least important"]
    assert most[0] == least[0] == (detector.classifier.passes(records) != attack).mean()
    assert most[-1] == least[-1] < most[0]
    assert np.mean(most) < np.mean(least)
