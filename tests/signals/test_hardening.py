"""The bounds hold for changed lies, and no attack breaks a guarantee unless it is too tight."""

from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.attacker.slow_lies import lasting_lie, slow_lies
from iceman_edge.budgets.budget import Budget
from iceman_edge.checks.registry import FEATURES
from iceman_edge.checks.signals import bounds
from iceman_edge.checks.signals.tracing import trace
from iceman_edge.detector.guarantee import Grades, guarantees, prove
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.evaluation.attack import attack
from iceman_edge.levels import is_urgent
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions
from iceman_edge.simulation.lies import falsify, with_lies
from tests.checks.test_bounds import breaches, check, measured_at_random
from tests.signals import rig

MISMATCH, DURATION = FEATURES.index("signal_mismatch"), FEATURES.index("signal_duration")


@pytest.fixture(scope="module")
def drive():
    return rig.drive(24, seed=3)


def stated(detector=None):
    return list(guarantees(rig.profile(), (detector or rig.detector()).report))


@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_for_made_up_lies(drive, seed):
    random = np.random.default_rng(seed)
    lossy = drive[random.random(len(drive)) > 0.02 * (seed % 2)]
    frames = with_lies(rig.profile(), lossy, lossy.time, random)
    if seed == 3:
        frames = replace(frames, time=0 * frames.time, timed=False)
    check(rig.detector().features, frames, random)
    low, _ = rig.detector().features.bounds(frames, Budget(1), frames.attack)
    assert low[:, MISMATCH].any()


@pytest.mark.parametrize("fault", [False, True])
def test_a_lie_that_passes_its_witness_and_a_planted_fault(drive, monkeypatch, fault):
    """Only the time may change, so all that is in doubt is which write is the latest."""
    if fault:
        monkeypatch.setattr(bounds, "_MOST_WRITES", 1)
        monkeypatch.setattr(bounds, "steady_clock", lambda time: 1000 * (time - time[0]))
    features, random = rig.detector().features, np.random.default_rng(0)
    frames = rig.lying(drive, "current", lambda true, t, span: true + (0.2 + t / 40) * span, 2, 22)
    reach = Budget(0, 0.4).reach(frames, frames.attack, features.profile)
    low, high = features.bounds_within(frames, reach)
    moved = [measured_at_random(features.rows, frames, reach, random) for _ in range(4)]
    assert any(breaches(rows, low, high) for rows in moved) == fault
    assert (low[frames.attack, MISMATCH] > 0).mean() > 0.8


def test_a_large_lie_is_certified_and_the_attacker_shaves_a_small_one(drive):
    def counts(share):
        frames = rig.lying(
            drive, "wheel", lambda true, t, span: true + np.minimum(t / 8, share) * span
        )
        return attack(rig.detector(), frames[: 9 * 9 * rig.RATE], Budget(1), effort=0.2).counts

    large, small = counts(0.6), counts(0.1)
    assert large["proved"] > 0.5 * large["caught"] > 0
    assert small["evaded"] > 0.5 * small["caught"] > 0


def test_the_proof_covers_all_other_features_and_the_regions():
    def grader(tree, false_alarms=None):
        return Grader(Ensemble.from_trees([tree], 0, len(FEATURES)), None, false_alarms)

    tree = (MISMATCH, 2, -1, (DURATION, 4, -1, 1))
    assert prove(grader(tree)) == Grades(3, 5)
    assert prove(grader((0, 0, tree, -1))) is None
    low, high = Grades(0, 0).box()
    high[0, MISMATCH] = 6
    assert prove(grader(tree, Regions.of_boxes(low, high, low, np.ones(1, "i4")))) == Grades(7, 5)


@pytest.fixture(scope="module", params=["trained", "lenient"])
def detector(request):
    """The second takes a larger mismatch for longer, so that the grades' units are tested too."""
    if request.param == "trained":
        return rig.detector()
    grader = Grader(
        Ensemble.from_trees([(MISMATCH, 2, -1, (DURATION, 3, -1, 1))], 0, len(FEATURES))
    )
    return replace(rig.detector(), grader=grader, report={"guarantee": prove(grader)._asdict()})


def test_the_slow_lie_comes_near_each_guarantee_and_breaks_only_a_false_one(detector, drive):
    found = list(slow_lies(detector, drive, stated(detector)))
    assert len(found) == len(stated(detector)) >= 8
    assert not any(lie.breaks for lie in found)
    assert np.median([lie.size / lie.guarantee.lie for lie in found]) > 0.85
    for lie in found:
        assert lie.data.attack.any()
        assert not is_urgent(detector.score(lie.data)).any()
    tight = [guarantee._replace(lie=guarantee.lie * 3 // 4) for guarantee in stated(detector)[:4]]
    assert any(lie.breaks for lie in slow_lies(detector, drive, tight))


def test_a_random_search_breaks_only_a_false_guarantee(detector, drive):
    random, frames = np.random.default_rng(0), drive[: 6 * 9 * rig.RATE]
    indices, narrower, sooner = rig.profile().find(frames), 0, 0
    for guarantee in stated(detector):
        course = trace(guarantee.signal, frames, indices)
        for _ in range(25):
            lying, steps = replace(frames, data=frames.data.copy()), np.arange(len(course.rows))
            size = guarantee.lie * random.uniform(0.7, 1.4) * random.choice([-1, 1])
            shape = np.minimum(steps / random.uniform(1, 60), 1)
            shape *= steps % random.choice([guarantee.frames - 1, guarantee.frames + 9, 999]) > 0
            noise = random.normal(0, 0.03, len(steps)) * random.integers(2)
            falsify(
                guarantee.signal, lying.data, course.rows, course.readings + size * (shape + noise)
            )
            seen = trace(guarantee.signal, lying, indices), is_urgent(detector.score(lying))
            assert lasting_lie(guarantee, *seen) <= guarantee.lie
            narrower += lasting_lie(guarantee, *seen) > guarantee.lie * 3 // 4
            sooner += (
                lasting_lie(guarantee._replace(frames=guarantee.frames - 4), *seen) > guarantee.lie
            )
    assert narrower
    assert sooner


def test_a_changed_check_voids_the_guarantees():
    checks = rig.profile().checks | {"signals": {"version": 0, "constants": {}}}
    assert not list(guarantees(replace(rig.profile(), checks=checks), rig.detector().report))
