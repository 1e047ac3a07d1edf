import os

import numpy as np
import pytest

from iceman_edge.checks.registry import FEATURES
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from tests.gateway.parts import any_of


@pytest.fixture(scope="session")
def detector():
    """Flags unknown IDs, and whatever lost frames or a stepped clock would upset."""
    profile = learn_profile([vehicle.simulate(30)])
    suspicious = (
        FEATURES.index("unknown_id"),
        FEATURES.index("early"),
        FEATURES.index("wrong_counter"),
    )
    return Detector(BusFeatures(profile), any_of(suspicious, len(FEATURES)))


@pytest.fixture
def detector_file(detector, tmp_path):
    detector.save(tmp_path / "car.iceman")
    return tmp_path / "car.iceman"


@pytest.fixture(scope="session")
def drive():
    return vehicle.simulate(3, seed=1)


@pytest.fixture(scope="session")
def attacked(drive):
    times = drive.time[0] + 1_000_000 + 3000 * np.arange(20)
    return vehicle.inject(drive, 0x666, times, np.arange(8))


@pytest.fixture(autouse=True)
def _no_outside_configuration(monkeypatch, tmp_path):
    """Keep the developer's own buses and service manager out of reach."""
    for name in [name for name in os.environ if name.startswith("CAN_") or name == "NOTIFY_SOCKET"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("can.util.CONFIG_FILES", ["~/.canrc"])
