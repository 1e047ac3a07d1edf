from functools import cache

import numpy as np
import pytest

from benchmarks.reference import reference_ensemble, spark_rows
from iceman_edge import Detector, read_capture, train
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.shortcuts import with_shortcuts
from tests.firmware import parts
from tests.protocols.traffic import detector_with_everything
from tests.signals import rig


@pytest.fixture(scope="package")
def captures(shared):
    """The captures of a data set, by name."""

    @cache
    def load(folder):
        paths = sorted((shared / "data" / folder).iterdir())
        return {path.name.split(".")[0]: read_capture(path).without_errors() for path in paths}

    return load


@pytest.fixture(scope="package")
def road(captures):
    """The default detector."""
    return train([captures("road")[n] for n in ("fuzzing_attack_1", "correlated_signal_attack_2")])


@pytest.fixture(scope="package")
def forest(shared):
    """Packed trees, with shortcuts and both kinds of region."""
    random = np.random.default_rng(0)
    regions = (parts.random_regions(random, parts.FRAME_LIMITS, n, True) for n in (40, 3))
    grader = Grader(reference_ensemble(shared), *regions)
    return Detector(FrameFeatures(), with_shortcuts(grader, spark_rows(shared)[0][::50], 60))


@pytest.fixture(scope="package")
def fd():
    """Two channels of CAN FD, with sums and CRCs."""
    return parts.fd_detector()


@pytest.fixture(scope="package")
def witnessed():
    """Every kind of relation between signals."""
    return rig.detector()


@pytest.fixture(scope="package")
def with_dbc():
    """The simulated vehicle, whose DBC adds names and signal bounds."""
    return parts.vehicle_detector()


@pytest.fixture(scope="package")
def with_policy():
    """Known testers, J1939, and every part of a policy."""
    return detector_with_everything()
