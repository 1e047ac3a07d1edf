"""What the default detector costs, and that the estimate without a compiler is never too low."""

import numpy as np
import pytest

from benchmarks.firmware import GCC, fuzzing_flood
from iceman_edge import Detector
from iceman_edge.codegen.fitting import footprint
from iceman_edge.codegen.measure import measure, sources
from iceman_edge.codegen.toolchain import TARGETS, build
from iceman_edge.detector.features import FrameFeatures
from tests.firmware import parts


@pytest.mark.parametrize("target", TARGETS)
def test_the_default_detector(road, captures, target):
    capture = captures("road")["fuzzing_attack_2"]
    assert len(road.features.profile.tables.messages) == 106
    # The stack and instruction limits are a Cortex-M4's. An M0 takes a third more.
    scale = 4 / 3 if target == "cortex-m0" else 1
    # In the flood, most frames are flagged and have every byte changed.
    for frames, mean in ((capture, 800), (fuzzing_flood(capture), 1000)):
        cost = measure(road, frames, target, GCC[target])
        assert cost.passed
        assert cost.flash_bytes <= 32_000
        assert cost.ram_bytes <= 6000
        assert cost.stack_bytes <= 256 * scale
        assert cost.instructions_max <= 3000 * scale
        assert cost.instructions_mean <= mean * scale


@pytest.fixture
def wide():
    """The dearest branches: thresholds and leaves that fit no instruction."""
    random = np.random.default_rng(0)
    leaves = random.integers(1 << 25, size=999)
    grader = parts.random_grader(random, [0x1FFFFFFF], trees=8, depth=5, leaves=leaves)
    return Detector(FrameFeatures(("id",)), grader)


@pytest.mark.parametrize("name", ["road", "forest", "fd", "with_dbc", "with_policy", "wide"])
def test_the_estimate_bounds_every_build(request, name):
    detector = request.getfixturevalue(name)
    texts, estimate = sources(detector), footprint(detector)
    images = [build(texts, target, gcc) for target in TARGETS for gcc in (None, GCC[target])]
    largest = max(image.sections[".text"].size for image in images)
    assert largest <= estimate.flash_bytes < 1.4 * largest
    assert {image.sections[".bss"].size for image in images} == {estimate.ram_bytes}
