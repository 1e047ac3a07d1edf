"""Real testers, scanners and attacks, and ordinary buses on which none may be found."""

import pytest

from iceman_edge import read_capture
from iceman_edge.profile.learning import learn_profile
from iceman_edge.training.sets import clean_part
from tests.protocols.traffic import car, graded


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("road/fuzzing_attack_1.csv", []),
        ("diagnostics/kona_tester_idle.asc", [0x7E4, 0x7EC]),
        ("layouts/otids.txt", []),
    ],
)
def test_only_diagnostic_ids_are_taken_for_them(shared, name, expected):
    frames = read_capture(shared / "data" / name).without_errors()
    messages = learn_profile([clean_part(frames)]).tables.messages
    assert messages["id"][messages["role"] > 0].tolist() == expected


@pytest.fixture(scope="module")
def read(shared):
    return lambda name: read_capture(shared / "data" / name).without_errors()


def incidents(training, frames):
    monitor = graded(learn_profile(training)).monitor()
    opened = monitor.process(frames).opened
    monitor.finish()
    return opened


def saying(words, found):
    return [incident.level for incident in found if words in incident.reason]


@pytest.mark.parametrize("relay", ["main", "precharge"])
def test_closing_a_contactor(read, relay):
    idle, frames = (
        read("diagnostics/kona_tester_idle.asc"),
        read(f"diagnostics/kona_{relay}_relay.asc"),
    )
    assert saying("InputOutputControlByIdentifier", incidents([idle], frames)) == [1]


def test_a_scan_is_a_handful_of_incidents(read):
    frames = read("diagnostics/uds_scan.log.gz")
    found = [i for i in incidents([frames[frames.id < 0x600]], frames) if i.id >= 0x600]
    assert sum(incident.level == 1 for incident in found) <= 8
    for swept in ("diagnostic IDs", "diagnostic services", "sessions", "security levels"):
        assert saying(f"sweep of {swept}", found) == [1]


@pytest.mark.parametrize("name", ["ioniq_fault_codes.csv.gz", "kona_scan_app.csv"])
def test_a_reading_tool_is_one_visit(read, name):
    frames = read(f"diagnostics/{name}")
    found = incidents([car()], frames[frames.id >> 8 == 7])
    assert [incident.level for incident in found if incident.kind == "frames"] == [3]


def test_a_forged_claim_and_the_engines_loss(read):
    found = incidents([read("j1939/normal.log")], read("j1939-protocol/address_claim.log.gz"))
    assert saying("claims address 0x00", found) == [1]
    assert saying("address 0x00, and was forced off the bus", found) == [1]
    assert "silence" not in [incident.kind for incident in found]


@pytest.mark.parametrize("name", ["bam_block", "malicious_cts"])
def test_a_bad_cts_whose_id_is_known(read, name):
    frames = read(f"j1939-protocol/{name}.log.gz")
    assert saying("is a CTS for 12 packets", incidents([frames], frames)) == [1]
