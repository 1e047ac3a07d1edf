import json
from dataclasses import replace

import numpy as np
import pytest

from iceman_edge import Budget
from iceman_edge.checks.signals.catalogue import Followed
from iceman_edge.detector.difference import differences, format_differences
from iceman_edge.detector.features import BusFeatures
from iceman_edge.policy.applying import with_policy
from iceman_edge.policy.policy import Policy
from iceman_edge.profile.learning import learn_profile
from iceman_edge.profile.merging import extended
from iceman_edge.simulation import vehicle
from tests.firmware.parts import bus_detector, frame_detector
from tests.protocols.traffic import car, frames_of, graded, mixed, polling, truck
from tests.vehicles import detector, during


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


def test_testers_senders_and_the_policy():
    def told(old, new):
        return format_differences(differences(graded(old), graded(new))).splitlines()

    plain = learn_profile([car(), truck()])
    tested = learn_profile([mixed(car(), frames_of(*polling(0x7E4, 0x7EC))), truck()])
    assert "  0x7E4: now a tester that may read" in told(plain, tested)[:5]
    assert told(tested, plain)[0] == "No longer trusted, or newly checked"
    assert "  0x7E4: no longer a tester that may read" in told(tested, plain)
    assert "  Address 0x17: now a known J1939 sender" in told(learn_profile([car()]), plain)
    first = {"id": {"0x5B7": {"max_rate": 10}, "0x4D0": {"allow": False}}}
    second = {
        "ecu": {"0x7E4": {"services": [0x14]}},
        "id": {"0x260": {"max_rate": 30}, "0x0C8": {"off": ["checksum"]}},
    }
    assert told(*(with_policy(plain, Policy.of(table)) for table in (first, second))) == [
        "Newly trusted, or no longer checked",
        "  0x0C8: checksum is off: the policy says so",
        "  Policy: now [id.0x0C8] off = checksum",
        "  Policy: now [ecu.0x7E4] services = 0x14",
        "  Policy: no longer [id.0x4D0] allow = False",
        "",
        "No longer trusted, or newly checked",
        "  Policy: now [id.0x260] max_rate = 30",
        "  Policy: no longer [id.0x5B7] max_rate = 10",
    ]


def test_a_signal_with_a_wider_range_or_rate():
    profile = detector().features.profile
    signals = profile.tables.signals.copy()
    row = int(np.flatnonzero((signals["margin"] > 0) & (signals["slope"] > 0))[0])
    signals["high"][row] += signals["margin"][row]
    for column in ("margin", "slope", "step"):
        signals[column][row] *= 2
    wider = replace(profile, tables=profile.tables._replace(signals=signals))
    new = replace(detector(), features=BusFeatures(wider))
    was, now = Followed(profile, row), Followed(wider, row)
    assert set(differences(detector(), new)) >= {
        ("looser", now.name, f"its range is now {now.usual}; was {was.usual}"),
        ("looser", now.name, "now passes larger steps"),
    }
    assert {change.effect for change in differences(new, detector())} == {"stricter"}


def test_a_signal_that_lost_its_checks():
    drive = vehicle.simulate(10)
    drive.data[during(drive, 5, 10, vehicle.WHEELS), 1] += 40
    new = replace(detector(), features=BusFeatures(extended(detector().features.profile, [drive])))
    told = format_differences(differences(detector(), new))
    assert "FrontLeft: its rate check is off: its own steps are too large" in told
    assert "0x0B4: no longer guaranteed: FrontLeft" in told
    assert (
        len(format_differences(differences(detector(), new), 1).split("\n\n")[0].splitlines()) == 3
    )
