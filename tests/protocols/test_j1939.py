"""J1939's claims, requests, transfers and commands, from known senders and from strangers."""

import pytest

from iceman_edge.profile.learning import learn_profile
from tests.protocols.traffic import (
    ENGINE_NAME,
    START,
    car_profile,
    frames_of,
    graded,
    judged,
    mixed,
    spaced,
    truck,
    truck_profile,
)

NAME = "01 00 00 00 00 00 00 00"
RTS, PACKET = (0x1CEC1700, "10 1C 00 04 03 E3 FE 00"), 0x1CEB1700
BAM = (0x1CECFF00, "20 1A 00 04 FF CA FE 00")


def said(*lines, step=0.05, seconds=6):
    return judged(truck_profile(), truck(seconds), spaced(3, step, *lines))


def cts(count, first):
    return 0x1CEC0017, f"11 {count:02X} {first:02X} FF FF E3 FE 00"


def packets(*numbers, identifier=PACKET):
    return [(identifier, f"{number:02X}+") for number in numbers]


def test_only_a_j1939_bus_is_taken_for_one():
    assert truck_profile().tables.channels["nodes"].tolist() == [4]
    assert car_profile().tables.channels["nodes"].tolist() == [0]


def test_a_makers_own_id_that_looks_like_a_command():
    own = spaced(0, 1, *[(0x08D4FF55, "01+")] * 9)
    profile = learn_profile([mixed(truck(), frames_of(*own))])
    assert judged(profile, truck(4), [own[3], (3.5, 0x18D40055, "01+")])[0] == [0, 1]


def test_an_alert_names_the_group_and_the_source():
    assert "(PGN 0, source 0x0B)" in said((0x0C00000B, "01+"))[1][0]
    assert "(PGN 61444, source 0x00)" in said((0x0CF00400, "01"))[1][0]


@pytest.mark.parametrize("address", [0x00, 0x03])
def test_a_claim_on_an_address_in_use(address):
    levels, reasons = said((0x18EEFF00 | address, NAME), (0x18EEFFFE, ENGINE_NAME))
    assert levels == [1, 1]
    assert f"claims address 0x{address:02X}, which is in use" in reasons[0]
    assert f"address 0x{address:02X}, and was forced off the bus" in reasons[1]


@pytest.mark.parametrize("claimed", [True, False])
def test_a_senders_loss_is_one_incident(claimed):
    frames = truck(9)
    frames = frames[(frames.id & 0xFF != 0x03) | (frames.time < START + 3_000_000)]
    claims = frames_of((3, 0x18EEFF03, NAME), (3.01, 0x18EEFFFE, ENGINE_NAME))
    opened = graded(truck_profile()).monitor().process(mixed(frames, claims[: 2 * claimed])).opened
    assert [incident.kind for incident in opened] == (["frames"] * 2 if claimed else ["silence"])


def test_claims_that_are_in_order():
    asked = [(0x18EAFF17, "00 EE 00"), (0x18EEFF00, ENGINE_NAME), (0x18EEFF03, NAME)]
    assert said((0x18EEFF00, ENGINE_NAME), *asked, (0x18EEFF80, NAME))[0] == [0, 0, 0, 0, 3]
    assert said((0x18EEFF03, NAME), seconds=2)[0] == [0]  # It has restarted.


def test_asking_first_does_not_excuse_a_second_name():
    asked = [(0x18EAFF17, "00 EE 00"), (0x18EEFF03, NAME), (0x18EEFF03, "02+")]
    assert said(*asked)[0] == [0, 0, 1]


def test_a_sender_that_is_forced_to_move():
    assert "forced to move" in said((0x18EEFF00, NAME), (0x18EEFF81, ENGINE_NAME))[1][1]


@pytest.mark.parametrize(("asker", "level"), [(0x17, 0), (0xF9, 3)])
def test_an_answer_is_as_good_as_its_request(asker, level):
    answer = (0x18FEE500, "01+")
    assert said((0x18EA0000 | asker, "E5 FE 00"), answer, answer)[0] == [level, level, 1]


@pytest.mark.parametrize(("group", "forged"), [("00 00 00", 0x0C000003), ("04 F0 00", 0x18F00403)])
def test_a_request_excuses_no_control_or_cyclic_group(group, forged):
    assert said((0x18EAFF17, group), (forged, "01+"))[0] == [0, 1]


@pytest.mark.parametrize(("rate", "level"), [(50, 0), (200, 1)])
def test_a_flood_of_requests(rate, level):
    levels, reasons = said(*[(0x18EA0017, "EB FE 00")] * 400, step=1 / rate)
    assert (max(levels), "flood of requests" in reasons[-1]) == (level, bool(level))


@pytest.mark.parametrize("sender", [0x17, 0xF9])
@pytest.mark.parametrize(
    ("identifier", "payload", "name"),
    [
        (0x18EA0000, "D3 FE 00", "DM11"),
        (0x18EAFF00, "CC FE 00", "DM3"),
        (0x18DFFF00, "3F FF FF FF FF FF FF FF", "DM13"),
        (0x18D90000, "01 13 00 00 00 92 07 00", "DM14"),
        (0x18E30000, "01+", "DM7"),
        (0x18C30000, "11+", "DM22"),
        (0x1CEC0000, "10 10 00 03 FF 00 D7 00", "DM16"),
        (0x1CECFF00, "20 09 00 02 FF D8 FE 00", "CommandedAddress"),
        (0x18DA0000, "02 11 01+", "ECUReset"),
    ],
)
def test_a_command_is_urgent_and_named(sender, identifier, payload, name):
    [level], [reason] = said((identifier | sender, payload))
    assert (level, name in reason) == (1, True)


def test_asking_for_test_results_is_reading():
    assert said((0x18E30017, "F7+"), (0x18E300F9, "F7+"))[0] == [0, 3]


def test_proper_transfers_and_a_fault_message_that_grows():
    ended = (0x1CEC0017, "13 1C 00 04 FF E3 FE 00")
    connection = [RTS, cts(0, 255), cts(3, 1), *packets(1, 2, 3), cts(2, 3), *packets(3, 4), ended]
    faults = [
        (0x18FECA00, "04 FF 6E 00 03 01 FF FF"),
        BAM,
        *packets(1, 2, 3, 4, identifier=0x1CEBFF00),
    ]
    assert set(said(*connection, *faults)[0]) == {0}
    messages = truck_profile().tables.messages
    assert messages["silence"][messages["id"] == 0x18FECA00].tolist() == [0]


def test_a_broadcast_may_lose_a_packet_only_in_the_time_that_it_takes():
    first, third = packets(1, 3, identifier=0x1CEBFF00)
    for pause, level in ((0.1, 0), (0.05, 1)):
        lines = [(3, *BAM), (3.05, *first), (3.05 + pause, *third)]
        assert judged(truck_profile(), truck(4), lines)[0] == [0, 0, level]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([RTS, cts(3, 3)], "CTS for 3 packets from number 3"),
        ([RTS, cts(4, 1)], "3 at a time"),
        ([RTS, cts(1, 0)], "from number 0"),
        ([RTS, cts(1, 1), *packets(1, 2)], "allow only 1"),
        ([RTS, cts(3, 1), *packets(2)], "out of sequence"),
        ([RTS, (0x1CEC0017, "13 1C 00 04 FF E3 FE 00")], "before its last packet"),
        ([RTS, *[cts(0, 255)] * 9], "open"),
        ([RTS, *[cts(1, 1), *packets(1)] * 3, cts(1, 1)], "open"),
        ([cts(1, 1)], "outside any"),
        (packets(1), "outside any"),
        ([(0x1CECFF00, "20 1A 00 09 FF CA FE 00")], "impossible terms"),
        ([(0x1CECFF00, "42+")], "malformed"),
    ],
)
def test_broken_transfers(lines, words):
    levels, reasons = said(*lines)
    assert levels == [0] * (len(lines) - 1) + [1]
    assert words in reasons[-1]


def test_a_flood_of_sessions_evicts_nothing_that_matters():
    strangers = [(0x1CEC0080 + n, RTS[1]) for n in range(60)]
    levels, reasons = said(RTS, *strangers, cts(12, 1), step=0.01)
    assert (levels[-2:], "flood" in reasons[-2], "offered 4" in reasons[-1]) == ([1, 1], True, True)
