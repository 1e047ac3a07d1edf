"""A policy file: what it allows and forbids, and what it is refused for."""

import numpy as np
import pytest

from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND
from iceman_edge.policy.applying import with_policy
from iceman_edge.policy.policy import read_policy
from tests.protocols import traffic
from tests.protocols.traffic import START, car, car_profile, graded, judged, spaced


@pytest.fixture
def applied(tmp_path):
    def apply(text, profile=None):
        (tmp_path / "policy.toml").write_text(text)
        return with_policy(profile or car_profile(), read_policy(tmp_path / "policy.toml"))

    return apply


@pytest.mark.parametrize("identifier", [0x5B7, 0x6A0])
@pytest.mark.parametrize(("rate", "level"), [(10, 0), (15, 1)])
def test_an_id_may_appear_so_fast(applied, identifier, rate, level):
    profile = applied(f"[id.{identifier:#x}]\nmax_rate = 10")
    lines = spaced(3, 1 / rate, *[(identifier, "02 11 01+")] * 30, (0x5B8, "01"))
    levels, reasons = judged(profile, car(4), lines)
    assert (levels[0], levels[-2:]) == (0, [level, 1])
    assert ("faster than the policy allows, which is 10" in reasons[-2]) == bool(level)


def test_a_known_id_may_be_forbidden(applied):
    frames = car(4)
    levels = graded(applied("[message.Gearbox]\nallow = false")).score(frames)
    before = graded(car_profile()).score(frames)
    np.testing.assert_array_equal(levels, np.where(frames.id == 0x260, 1, before))


def test_a_check_is_off_for_one_message_only(applied):
    frames = car(4)
    for identifier, byte in ((0x0A0, 7), (0x0C8, 4)):
        frames.data[frames.id == identifier, byte] ^= 0x10
    profile = applied('[message.Engine]\noff = ["checksum"]')
    for own, expected in ((car_profile(), {0x0A0, 0x0C8}), (profile, {0x0C8})):
        features = graded(own).features
        wrong = features.rows(frames)[:, features.names.index("wrong_checksum")]
        assert set(frames.id[wrong > 0].tolist()) == expected


def test_signals_can_be_off_although_they_are_measured_last(applied):
    frames = car(4)
    frames.data[np.flatnonzero(frames.id == 0x0B4)[100:], 1] += 90
    found = []
    for profile in (car_profile(), applied('[id.0x0B4]\noff = ["signals"]')):
        features = graded(profile).features
        own = [name.startswith("signal_") for name in features.names]
        found.append(features.rows(frames)[frames.id == 0x0B4][:, own].any())
    assert found == [True, False]


def test_another_policy_replaces_the_first(applied):
    first = applied(
        '[id.0x0A0]\noff = ["silence", "length", "counter"]\n[ecu.0x7E0]\nservices = [4]'
    )
    assert first.tables.messages[0]["silence"] == 0 < car_profile().tables.messages[0]["silence"]
    assert judged(first, car(1), [(2, 0x0A0, "01")])[1][0].count("expected 8") == 0
    again, fresh = applied("[id.0x123]", first).arrays(), applied("[id.0x123]").arrays()
    assert all(np.array_equal(again[name], fresh[name]) for name in fresh)


def test_a_service_is_allowed_for_one_ecu(applied):
    profile = applied('[ecu.0x726]\nanswers = 0x72E\nservices = ["WriteDataByIdentifier", 0x14]')
    write = [(0x726, "10 09 2E F1 90 31 32 33"), (0x72E, "30 00 00+"), (0x726, "21 34 35 36+")]
    others = [(0x726, "02 11 01+"), (0x7E4, "04 14 FF FF FF+")]
    assert judged(profile, car(4), spaced(3, 0.1, *write, *others))[0] == [0, 0, 0, 1, 1]


def test_a_j1939_command_is_allowed_for_one_address(applied):
    profile = applied('[j1939.0x00]\nservices = ["DM11"]', traffic.truck_profile())
    lines = [(0x18EA0017, "D3FE00"), (0x18EA00F9, "D3FE00"), (0x18EA0317, "D3FE00")]
    lines += [(0x18EA0017, "CCFE00")]
    assert judged(profile, traffic.truck(4), spaced(3, 0.1, *lines))[0] == [0, 3, 1, 1]


@pytest.mark.parametrize(
    "signal",
    [
        'message = "Wheels"\nsignal = "FrontLeft"\nmax = 0.5',
        'id = 0xB4\nbits = "0|16@1+"\nmax = 50',
    ],
)
def test_a_service_only_while_the_vehicle_stands(applied, signal):
    profile = applied(f'[standing]\n{signal}\n[ecu.0x7E4]\nwhile_standing = ["ECUReset"]')
    frames = car(10)
    seconds, wheels = (frames.time - START) / SECOND, frames.id == 0x0B4
    frames.data[wheels, :2] = 51, 0
    frames.data[wheels & (seconds > 4), 0] = 50
    forged = spaced(1, 0.002, *[(0x0B4, "00" * 8)] * 1000)
    # Amid forged zeros; just stopped; standing; and when the signal has gone.
    resets = [(time, 0x7E4, "02 11 01+") for time in (3.001, 4.5, 6, 9.5)]
    levels, reasons = judged(profile, frames[~wheels | (seconds < 8)], [*forged, *resets])
    assert levels[-4:] == [1, 1, 0, 1]
    assert "only while the vehicle stands" in reasons[-1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "states no policy"),
        ("[id", "not a TOML file"),
        ("[ids.0x123]", "'ids': no such setting"),
        ("[id.0x123]\nrate = 1", "id '0x123': 'rate': no such setting"),
        ("[id.123]", "hexadecimal"),
        ("[id.0x123]\nmax_rate = 0", "'max_rate': '0' is not a number"),
        ("[id.0x123]\nmax_rate = nan", "not a number"),
        ("[id.0x123]\nburst = 2", "needs max_rate"),
        ("[id.0x123]\nallow = maybe", "neither true nor false"),
        ("[id.0x123]\nchannel = can7", "no channel is 'can7'"),
        ('[id.0x123]\noff = ["counter"]', "never saw"),
        ('[id.0x0A0]\noff = ["colour"]', "'colour' is not one of"),
        ("[id.0x0A0]\n[message.Engine]", "same ID"),
        ("[message.Nothing]", "no such message"),
        ('[ecu.0x7E0]\nservices = ["Reboot"]', "not a service"),
        ("[ecu.0x7E0]\nservices = [0x51]", "not a service"),
        ("[ecu.0x7E0]\nservices = [[1]]", "not a name"),
        ("[ecu.0x7E0]\nwhile_standing = [0x11]", "needs a [standing]"),
        ('[j1939.0x00]\nservices = ["DM11"]', "no J1939"),
        ("[standing]\nid = 0xB4", "either signal or bits"),
        ("[standing]\nid = 0xB4\nsignal = Speed", "no signals called"),
        ("[standing]\nid = 0xB4\nbits = 60|16@1+", "does not fit"),
        ("[standing]\nid = 0xB4\nbits = 0|8@1+\nmin = 300\nmax = 400", "no value"),
    ],
)
def test_a_flaw_is_named_with_its_file(applied, text, words):
    with pytest.raises(InputError, match=r"^\S*policy\.toml: [^\n]*$") as error:
        applied(text)
    assert words in str(error.value)
