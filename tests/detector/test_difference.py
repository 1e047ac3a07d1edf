import json
from dataclasses import replace

import pytest

from iceman_edge import Budget
from iceman_edge.detector.features import BusFeatures
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from tests.firmware.parts import bus_detector, frame_detector
from tests.vehicles import during


@pytest.fixture
def diff(iceman, tmp_path):
    def run(old, new, *flags):
        old.save(tmp_path / "old.iceman")
        new.save(tmp_path / "new.iceman")
        return iceman("diff", tmp_path / "old.iceman", tmp_path / "new.iceman", *flags)

    return run


def test_what_became_trusted_and_the_reverse(diff):
    drive = vehicle.simulate(20)
    old = bus_detector(drive[drive.id != vehicle.DOORS])
    drive.data[during(drive, 5, 6, vehicle.GEARBOX), 2] = 0x80
    drive.data[during(drive, 5, 9, vehicle.STEERING), 4] = 0
    drive.length[during(drive, 5, 6, vehicle.LIGHTS)] = 1
    new = replace(old, features=BusFeatures(learn_profile([drive])), budget=Budget(8))

    def changes(*both):
        listed = json.loads(diff(*both, "--json").out)["changes"]
        return {(change["effect"], change["subject"], change["text"]) for change in listed}

    assert changes(old, new) >= {
        ("looser", "0x4D0", "is now known"),
        ("looser", "0x260", "now passes other values in byte 2; larger steps in byte 2"),
        ("looser", "0x420", "now passes other lengths"),
        ("looser", "0x0C8", "checksum is off: none was found"),
        (
            "other",
            "Budget",
            "8 per byte, and 10% of the period; was 4 per byte, and 10% of the period",
        ),
    }
    assert changes(new, old) >= {
        ("stricter", "0x4D0", "is no longer known"),
        ("stricter", "0x0C8", "now checked: checksum"),
    }
    assert not {"0x0A0", "0x1A0"} & {subject for _, subject, _ in changes(old, new)}
    assert diff(old, new).out.startswith(
        "Newly trusted, or no longer checked\n  0x4D0: is now known"
    )
    assert diff(old, old).out == "They trust and check the same.\n"


def test_detectors_without_a_profile(diff):
    assert "the trees or the regions differ" in diff(frame_detector(0), frame_detector(1)).out
    refused = diff(frame_detector(), bus_detector(vehicle.simulate(5)))
    assert (refused.status, "frame and bus features" in refused.err) == (2, True)
