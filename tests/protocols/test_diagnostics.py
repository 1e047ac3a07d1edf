"""The default level of each kind of diagnostic traffic, and what its alert says."""

import numpy as np
import pytest

from iceman_edge.checks import sessions
from iceman_edge.profile.learning import learn_profile
from tests.protocols.traffic import car, car_profile, frames_of, judged, mixed, polling, spaced


def said(*lines, step=0.05, workshop=False):
    return judged(car_profile(), car(4), spaced(3, step, *lines), workshop)


def roles(*lines):
    messages = learn_profile([mixed(car(), frames_of(*lines))]).tables.messages
    return dict(messages[messages["role"] > 0][["id", "role"]].tolist())


def test_testers_are_found_and_get_no_schedule():
    messages = car_profile().tables.messages
    judged_ones = messages[messages["role"] > 0]
    testers = judged_ones["id"][judged_ones["role"] == sessions.TRUSTED]
    assert (sorted(testers), len(judged_ones)) == ([0x750, 0x79B, 0x7E4, 0x18DA10F1], 8)
    assert not (judged_ones["cyclic"] | judged_ones["silence"]).any()
    assert judged_ones["id"][judged_ones["addressed"] > 0].tolist() == [0x750, 0x758]


@pytest.mark.parametrize("payload", ["01 04+", "02 01 00+", "02 10 03+", "21 00+", "30 00 00+"])
@pytest.mark.parametrize("identifier", [0x625, 0x736])
def test_a_broadcast_that_looks_like_iso_tp_is_no_tester(identifier, payload):
    assert roles(*spaced(0, 0.1, *[(identifier, payload)] * 90)) == {}


def test_a_tester_is_found_on_any_id_by_its_answers_and_high_up_without():
    assert roles(*polling(0x241, 0x641)) == {0x241: sessions.TRUSTED, 0x641: sessions.ANSWERS_ONLY}
    assert roles(*spaced(0, 1, *[(0x726, "02 3E 80+")] * 9)) == {0x726: sessions.TRUSTED}


VIN = ["03 22 F1 90+", "10 14 62 F1 90 31 32 33", "30 00 00+", "21 34 35 36 37 38 39 30", "22 31+"]


@pytest.mark.parametrize(
    ("request_id", "answer_id", "level"),
    [
        (0x7E4, 0x7EC, 0),
        (0x79B, 0x7BB, 0),
        (0x18DA10F1, 0x18DAF110, 0),
        (0x18DA28F1, 0x18DAF128, 0),
        (0x18DA10F2, 0x18DAF210, 3),
        (0x7E0, 0x7E8, 3),
        (0x726, 0x72E, 3),
    ],
)
def test_reading_a_new_value(request_id, answer_id, level):
    ids = [request_id, answer_id, request_id, answer_id, answer_id]
    levels, reasons = said(*zip(ids, VIN, strict=True))
    assert levels == [level] * 5
    assert ("tester that training never saw" in reasons[0]) == bool(level)


@pytest.mark.parametrize("identifier", [0x7E4, 0x79B, 0x7DF, 0x726, 0x18DA10F1, 0x18DB33F5])
@pytest.mark.parametrize(
    ("payload", "name"),
    [
        ("02 11 01+", "ECUReset"),
        ("02 10 02+", "programming session"),
        ("02 10 85+", "programming session"),
        ("02 27 01+", "SecurityAccess"),
        ("03 28 03 01", "CommunicationControl"),
        ("10 14 2E F1 90 31 32 33", "WriteDataByIdentifier"),
        ("04 2F F0 38 03+", "InputOutputControlByIdentifier"),
        ("03 30 01 07+", "InputOutputControlByLocalIdentifier"),
        ("04 31 01 FF 00+", "RoutineControl"),
        ("10 00 00 01 00 00 36 01", "TransferData"),
        ("05 23 12 10 00 04+", "ReadMemoryByAddress"),
        ("01 04+", "ClearDTCs"),
        ("00 0A 3D 12 10 00 04 01 02 03 04 05", "WriteMemoryByAddress"),
    ],
)
def test_a_change_is_urgent_and_named(identifier, payload, name):
    [level], [reason] = said((identifier, payload))
    assert (level, name in reason) == (1, True)
    assert said((identifier, payload), workshop=True)[0] == [3]


def test_extended_addressing():
    lines = [(0x750, "12 02 21 01+"), (0x6F1, "12 02 21 01+"), (0x612, "F1 03 61 01 00+")]
    levels, reasons = said(*lines, (0x750, "12 02 11 01+"), (0x6F1, "03 02 11 01+"))
    assert levels == [0, 3, 3, 1, 1]
    assert all("ECUReset" in reason for reason in reasons[3:])


FIRST = "10 14 62 F1 90 31 32 33"


@pytest.mark.parametrize(
    ("payloads", "words"),
    [
        (["00+"], "malformed ISO-TP single frame"),
        (["07 22 01"], "malformed ISO-TP single frame"),
        (["10 07 62 01 02 03 04 05"], "malformed ISO-TP first frame"),
        (["10 00 00 00 00 20 62 01"], "malformed ISO-TP first frame"),
        (["55+"], "malformed"),
        ([FIRST, "33 00 00+"], "malformed ISO-TP flow control"),
        (["21+"], "outside any transfer"),
        (["30 00 00+"], "outside any transfer"),
        ([FIRST, "21+", "22+", "23+"], "outside any transfer"),
        ([FIRST, "22+"], "out of sequence"),
        ([FIRST, *["31 00 00+"] * 33], "holds an ISO-TP transfer open"),
    ],
)
def test_broken_transport(payloads, words):
    levels, reasons = said(*[(0x7EC, payload) for payload in payloads], workshop=True)
    assert levels == [0] * (len(payloads) - 1) + [1]
    assert words in reasons[-1]


def test_a_malformed_frame_on_a_standard_id_that_training_never_saw():
    [level], [reason] = said((0x7E0, "00+"))
    assert (level, "not an ID known" in reason, "malformed" in reason) == (1, True, True)


def test_a_capture_may_begin_within_a_transfer():
    lines = spaced(0.1, 0.01, (0x7EC, "25+"), (0x7E4, "30 00 00+"), (0x7EC, "26+"))
    assert judged(car_profile(), car(1), lines)[0] == [0, 0, 0]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([(0x700 + n, "02 10 01+") for n in range(40)], "sweep of diagnostic IDs"),
        ([(0x18DA00F5 + (n << 8), "02 3E 00+") for n in range(40)], "sweep of diagnostic IDs"),
        ([(0x7E4, f"01 {n:02X}+") for n in range(0x05, 0x40)], "sweep of diagnostic services"),
        ([(0x7E4, f"02 10 {n:02X}+") for n in range(40)], "sweep of sessions"),
        ([(0x7E4, f"02 27 {n:02X}+") for n in range(1, 40, 2)], "sweep of security levels"),
        ([(0x7E4, f"03 22 F1 {n:02X}+") for n in range(40)], "sweep of data identifiers"),
        ([(0x7E4, f"04 27 02 00 {n:02X}+") for n in range(4)], "guessing keys"),
    ],
)
def test_sweeps_and_guesses(lines, words):
    levels, reasons = said(*lines)
    assert (levels[-1], words in reasons[-1], words in reasons[0]) == (1, True, False)


def test_what_is_answered_is_no_sweep_and_no_guess():
    reads = [
        (0x7E4, f"03 22 F1 {n // 2:02X}+") if n % 2 else (0x7EC, "03 62 F1 00+") for n in range(99)
    ]
    assert set(said(*reads)[0]) == {0}
    keys = [(0x7E4, "04 27 02 12 34+"), (0x7EC, "02 67 02+")] * 6
    assert not any("guessing" in reason for reason in said(*keys)[1])


def test_a_command_within_a_sweep_keeps_its_name():
    sweep = [(0x7E4, f"01 {n:02X}+") for n in range(0x40)]
    assert "ECUReset" in said(*sweep, (0x7E4, "02 11 01+"))[1][-1]


@pytest.mark.parametrize(("rate", "level"), [(100, 0), (250, 1)])
def test_a_flood_of_reads(rate, level):
    talk = [(0x7E4, "03 22 01 05+"), (0x7EC, "04 62 01 05 2A+")] * 400
    levels, reasons = said(*talk, step=0.5 / rate)
    assert (max(levels), "flood" in reasons[-2]) == (level, bool(level))


def test_a_flood_of_sessions_evicts_nothing_that_matters():
    strangers = [(0x700 + n, FIRST) for n in range(60)]
    lines = [*spaced(3, 0.01, (0x7EC, FIRST), *strangers), (3.7, 0x7EC, "21+")]
    lines += [*spaced(3.8, 0.01, *strangers), (4.5, 0x726, "10 14 2E F1 90 31 32 33")]
    levels, reasons = judged(car_profile(), car(4), [*lines, (9, 0x7EC, "23+")])
    assert (levels[61], levels[-2:]) == (0, [1, 1])
    assert ("WriteData" in reasons[-2], "2 was due" in reasons[-1]) == (True, True)


def test_fuzzing_does_not_pass_for_a_tester():
    random = np.random.default_rng(0)
    ids = random.integers(0x600, 0x740, 2000).tolist()
    levels, _ = said(*[(identifier, random.bytes(8).hex()) for identifier in ids], step=0.001)
    assert levels.count(1) >= 1998
