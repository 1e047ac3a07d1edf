"""The tracker in C measures every frame as Python does: feature by feature, not only by level."""

from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.checks import signals
from iceman_edge.checks.checksum import kinds
from iceman_edge.checks.registry import EXCUSES, FEATURES, FIXED_LEVELS, reset
from iceman_edge.checks.tracker import Tracker
from iceman_edge.codegen.records import across_wrap, to_records
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures, FrameFeatures
from iceman_edge.frames import ERROR, REMOTE
from iceman_edge.simulation import vehicle
from tests.firmware import parts
from tests.firmware.parts import Probe, mangled


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    probe = Probe(parts.vehicle_detector(), tmp_path_factory.mktemp("classic"))
    return probe, mangled(vehicle.simulate(30, seed=1), 0)


@pytest.fixture(scope="module")
def fd(tmp_path_factory):
    probe = Probe(parts.fd_detector(), tmp_path_factory.mktemp("fd"))
    return probe, mangled(parts.fd_traffic(10, seed=1), 0)


@pytest.fixture(params=["classic", "fd"])
def case(request):
    probe, frames = request.getfixturevalue(request.param)
    return probe.start(), frames


def test_features_across_a_clock_wrap(case):
    probe, frames = case
    frames = across_wrap(frames)
    np.testing.assert_array_equal(probe.features(frames), probe.detector.features.rows(frames))
    np.testing.assert_array_equal(probe.start().levels(frames), probe.detector.score(frames))


def test_the_traffic_raises_every_feature(classic, fd):
    raised = [probe.start().features(frames).any(axis=0) for probe, frames in (classic, fd)]
    # tests/signals, tests/protocols and test_circumstances.py raise their own.
    elsewhere = np.isin(FEATURES, [*signals.CHECK.features, *FIXED_LEVELS, *EXCUSES])
    assert (raised[0] | raised[1] | elsewhere).all()
    messages = fd[0].detector.features.profile.tables.messages
    assert len(set(messages["checksum"])) == kinds.KINDS
    assert set(messages["data_ids"]) == {0, 2, 16}
    assert all(messages[f"checksum_{name}"].any() for name in ("trailer", "skips", "tail"))
    assert messages["mux_mask"].any()


def test_frames_without_times(case):
    probe, frames = case
    frames = replace(frames, time=np.zeros_like(frames.time), timed=False)
    np.testing.assert_array_equal(probe.features(frames), probe.detector.features.rows(frames))


def test_a_reset_after_lost_frames(case):
    probe, frames = case
    features = probe.detector.features
    tracker, frames = Tracker(features.profile.tables), features.fitted(frames)
    for part in (frames[:9000], frames[9500:]):
        expected = tracker.features(part, features.profile.find(part))
        np.testing.assert_array_equal(probe.features(part), expected)
        probe.call("iceman_reset")
        reset(tracker.state)


@pytest.mark.parametrize("seed", range(3))
def test_profiles_that_learning_seldom_gives(tmp_path, fd, seed):
    """Each timing field is drawn on its own, so that no branch hides behind another."""
    random, (probe, frames) = np.random.default_rng(seed), fd
    profile = probe.detector.features.profile
    messages = profile.tables.messages.copy()
    for name in ("jitter", "tolerance", "spacing"):
        messages[name] = messages["period"] * random.choice([0, 0.1, 0.4, 1], len(messages))
    choices = {
        "odd_limit": [0, 2, 8],
        "allowance": [0, 3],
        "burst": [0, 9, 40],
        "far_rejections": [0, 1, 300],
    }
    choices |= {"cyclic": [0, 1, 1], "forms": [0x1FFFF, 0xFF00]}
    for name, values in choices.items():
        messages[name] = random.choice(values, len(messages))
    messages["checksum"] = (np.arange(len(messages)) + seed) % kinds.KINDS
    features = BusFeatures(replace(profile, tables=profile.tables._replace(messages=messages)))
    found = Probe(Detector(features, probe.detector.grader), tmp_path).features(frames)
    np.testing.assert_array_equal(found, features.rows(frames))
    assert found[:, FEATURES.index("repeat")].any()


@pytest.mark.parametrize("kind", ["bus", "frame", "some columns"])
def test_what_a_frame_does_not_carry_is_ignored(tmp_path, fd, kind):
    probe, frames = fd
    random, detector = np.random.default_rng(0), probe.detector
    if kind == "frame":
        limits = [64, 0x1FFFFFFF, *[255] * 64]
        detector = Detector(FrameFeatures.fitting(frames), parts.random_grader(random, limits))
    elif kind == "some columns":
        features = FrameFeatures(("byte5", "dlc", "byte1"))
        detector = Detector(features, parts.random_grader(random, [255, 64, 255], boxes=2))
    frames = frames[np.arange(len(frames))]
    frames.flags[::97] |= ERROR
    records = to_records(detector, frames)
    carried = np.where(frames.flags & REMOTE, 0, frames.length)
    records["data"][np.arange(records["data"].shape[1]) >= carried[:, None]] = 0xEE
    records["length"][frames.length == 64] = 200
    records["id"] |= 0xE0000000
    records["channel"][frames.channel == 0] = 77
    expected = detector.score(frames)
    np.testing.assert_array_equal(Probe(detector, tmp_path).levels(records), expected)
    assert len(set(expected)) > 2
