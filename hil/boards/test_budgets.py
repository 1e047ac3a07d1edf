"""What the default detector costs, and that the estimate without a compiler is never too low."""

import numpy as np
import pytest

from benchmarks.firmware import GCC, fuzzing_flood, reference_frames
from benchmarks.reference import reference_ensemble
from iceman_edge import Detector
from iceman_edge.codegen.fitting import footprint
from iceman_edge.codegen.measure import measure, sources
from iceman_edge.codegen.toolchain import TARGETS, build
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.regions.grader import Grader
from tests.firmware import parts

# Stack; mean instructions, and those in a flood, where most frames are flagged and have every byte
# changed; the worst frame or tick. The targets are a Cortex-M4's. An M0's instructions do less.
LIMITS, M0_LIMITS = (256, 800, 900, 3000), (288, 1050, 1200, 4000)


@pytest.mark.parametrize("target", TARGETS)
def test_the_default_detector(road, captures, target):
    capture = captures("road")["fuzzing_attack_2"]
    assert len(road.features.profile.tables.messages) == 106
    stack, mean, flooded, worst = M0_LIMITS if target == "cortex-m0" else LIMITS
    for frames, most in ((capture, mean), (fuzzing_flood(capture), flooded)):
        cost = measure(road, frames, target, GCC[target])
        assert cost.passed
        assert cost.flash_bytes <= 32_000
        assert cost.ram_bytes <= 6000
        assert cost.stack_bytes <= stack
        assert cost.instructions_mean <= most
        assert cost.instructions_max <= worst
        assert cost.tick_instructions_max <= worst


@pytest.mark.parametrize("stopping", [20, 50, 100])
def test_a_tick_is_short_however_many_messages_stop(road, captures, stopping):
    capture = captures("road")["fuzzing_attack_2"]
    gone = np.isin(capture.id, np.unique(capture.id)[:stopping])
    gone[:3000] = False
    cost = measure(road, capture[~gone], "cortex-m4", GCC["cortex-m4"])
    assert cost.tick_instructions_max <= 3000


def test_the_reference_forest_in_real_time(shared):
    """The limits are what `benchmarks.firmware` measures for emlearn."""
    detector = Detector(FrameFeatures(), Grader(reference_ensemble(shared)))
    cost = measure(detector, reference_frames()[1], "cortex-m4", GCC["cortex-m4"], real_time=True)
    assert cost.passed
    assert cost.instructions_max < 2001
    assert cost.flash_bytes < 38_206


@pytest.fixture
def wide():
    """The dearest branches: thresholds and leaves that fit no instruction."""
    random = np.random.default_rng(0)
    leaves = random.integers(1 << 25, size=999)
    grader = parts.random_grader(random, [0x1FFFFFFF], trees=8, depth=5, leaves=leaves)
    return Detector(FrameFeatures(("id",)), grader)


@pytest.fixture
def large_and_wide():
    """The same, with too many splits to keep the leaves in the code."""
    grader = parts.random_grader(np.random.default_rng(0), [0x1FFFFFFF], trees=4, depth=9)
    return Detector(FrameFeatures(("id",)), grader)


NAMES = ["road", "forest", "fd", "with_dbc", "with_policy", "wide", "large_and_wide"]


@pytest.mark.parametrize("name", NAMES)
def test_the_estimate_bounds_every_build(request, name):
    detector = request.getfixturevalue(name)
    texts, estimate = sources(detector), footprint(detector)
    images = [build(texts, target, gcc) for target in TARGETS for gcc in (None, GCC[target])]
    largest = max(image.sections[".text"].size for image in images)
    assert largest <= estimate.flash_bytes < 1.4 * largest
    assert {image.sections[".bss"].size for image in images} == {estimate.ram_bytes}
