"""From `train` to an incident, with fitted trees and regions."""

import json

import numpy as np
import pytest

from iceman_edge import Detector
from iceman_edge.captures import write_capture
from iceman_edge.checks.registry import EXCUSES, FEATURES, FIXED_LEVELS
from iceman_edge.detector.features import BusFeatures
from iceman_edge.training.fixed_levels import with_fixed_levels
from tests.firmware.parts import random_grader
from tests.protocols.traffic import car, car_profile, frames_of, mixed, polling, spaced


@pytest.mark.parametrize("scored", [False, True])
def test_fixed_levels_hold_whatever_was_fitted(scored):
    random, features = np.random.default_rng(0), BusFeatures(car_profile())
    free = [at for at, name in enumerate(FEATURES) if name not in (*FIXED_LEVELS, *EXCUSES)]
    fitted = random_grader(random, [15] * len(free), scored=scored).placed(free, len(FEATURES))
    grader, rows = with_fixed_levels(fitted, features), np.zeros((5000, len(FEATURES)), np.int32)
    rows[:, free] = random.integers(16, size=(len(rows), len(free)))
    assert set(fitted.levels(rows)) == {0, 1, 2, 3}
    np.testing.assert_array_equal(grader.levels(rows), fitted.levels(rows))
    for name, level in FIXED_LEVELS.items():
        raised = (np.array(FEATURES) == name).astype(np.int32)
        assert (grader.levels([raised]).item(), set(grader.levels(rows + raised))) == (level, {1})


def test_a_reset_in_training_is_listed_and_stays_urgent(iceman, tmp_path):
    reset = spaced(5.2, 0.01, (0x7E4, "02 11 01+"), (0x7EC, "02 51 01+"))
    paths = [tmp_path / name for name in ("drive.log", "policy.toml", "car.iceman")]
    write_capture(mixed(car(20), frames_of(*polling(0x7E4, 0x7EC), *reset)), paths[0])
    paths[1].write_text("[ecu.0x726]\nservices = [0x14]\n[id.0x0A0]\noff = ['counter']")
    run = iceman("train", paths[0], "--policy", paths[1], "--trees", 8, "-o", paths[2])
    assert "Not trusted  0x7E4 resets an ECU (ECUReset, 0x11)" in run.out
    assert "[id.0x0A0] off = counter" in run.out
    [engine, *_] = json.loads(iceman("inspect", paths[2], "--json").out)["profile"]["messages"]
    assert engine["checks_off"]["counter"] == "the policy says so"
    requests = [(0x7E4, "02 21 07+"), (0x7E0, "02 21 07+"), (0x726, "04 14 FF FF FF+")]
    frames = frames_of(*spaced(1, 1, *requests), *reset)
    assert Detector.load(paths[2]).score(frames).tolist() == [0, 3, 0, 1, 0]
