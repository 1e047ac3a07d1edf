"""Checksums are learned where the traffic proves them, and only there."""

from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.attacker.moves import repair
from iceman_edge.budgets.budget import Budget
from iceman_edge.captures import read_capture
from iceman_edge.checks import checksum
from iceman_edge.checks.registry import FEATURES, new_state
from iceman_edge.codegen.render import generate
from iceman_edge.detector.features import BusFeatures
from iceman_edge.frames import FD
from iceman_edge.profile.learning import learn_profile
from iceman_edge.profile.profile import Profile
from tests.checks.sealing import SEALS
from tests.checks.test_bounds import pick
from tests.checks.test_learning import cyclic
from tests.firmware import parts

WRONG = FEATURES.index("wrong_checksum")


def sent(payloads):
    return cyclic(0x100, np.asarray(payloads, np.uint8), flags=FD * (len(payloads[0]) > 8))


def sealed(name, width=16, count=400, varying=slice(None), seed=0):
    payloads = np.full((count, width), 0x40, np.uint8)
    payloads[:, varying] = np.random.default_rng(seed).integers(256, size=(count, width))[
        :, varying
    ]
    payloads[:, 1] = np.arange(count) % (
        15 if name.startswith(("profile 1,", "profile 11")) else 16
    )
    return np.array([list(SEALS[name](bytearray(row))) for row in payloads], np.uint8)


def learned(payloads):
    return BusFeatures(learn_profile([sent(payloads)]))


def wrong(features, payloads):
    return features.rows(sent(payloads))[:, WRONG] > 0


def width_for(name):
    return 16 if name == "profile 4" else 8


@pytest.mark.parametrize(
    ("name", "width"),
    [(name, width_for(name)) for name in SEALS]
    + [("Hyundai CAN FD", 32), ("profile 4", 64), ("profile 22", 24), ("sum", 64)],
)
def test_a_checksum_is_wrong_exactly_where_its_sender_would_send_another(name, width):
    features, payloads = learned(sealed(name, width)), sealed(name, width, seed=1)
    assert not wrong(features, payloads).any()
    message, rows = features.profile.tables.messages[0], np.arange(len(payloads))
    payloads[rows, rows % width] ^= (1 << rows // width % 4).astype(np.uint8)
    # Some senders also write a header, which is not the checksum's to judge.
    own = list(checksum.bytes_of(message["checksum"], message["checksum_byte"]))
    again = np.array([list(SEALS[name](bytearray(row))) for row in payloads], np.uint8)
    judged = np.delete(again == payloads, own, axis=1).all(axis=1)
    expected = (again != payloads).any(axis=1)
    assert np.array_equal(wrong(features, payloads)[judged], expected[judged])
    assert expected[judged].sum() > 100


@pytest.mark.parametrize("name", ["Volkswagen", "profile 1, alternating", "Hyundai CAN FD", "sum"])
def test_bytes_that_rested_in_training_are_protected_too(name):
    features, payloads = learned(sealed(name, 8, varying=[2])), sealed(name, 8, seed=1)
    assert not wrong(features, payloads).any()
    payloads[:, 5] ^= 0x80
    assert wrong(features, payloads).all()


def test_a_counter_alone_proves_a_crc_but_no_data_ids():
    features = learned(sealed("profile 11, both bytes", 8, varying=[]))
    assert features.profile.tables.messages["checksum"].all()
    assert not wrong(features, sealed("profile 11, both bytes", 8)).any()
    tables = learned(sealed("Volkswagen", 8, varying=[])).profile.tables
    assert checksum.why_off(tables).tolist() == ["its payload varied too little to show one"]


def test_a_sum_over_a_run_of_a_long_payload():
    payloads = np.random.default_rng(0).integers(256, size=(400, 32))
    payloads[:, 8] = 7
    payloads[:, 20] = payloads[:, 4:20].sum(axis=1) % 256
    features, rows = learned(payloads), np.arange(32)
    payloads[rows, rows] ^= 1
    assert np.flatnonzero(wrong(features, payloads)).tolist() == list(range(4, 21))


def _look_alikes():
    a, b, c = np.random.default_rng(0).integers(256, size=(3, 400))
    n = np.arange(400)
    return {
        "noise": [a, b, c, n % 16],
        "two copies": [a, b, a, b],
        "complements": [a, ~a, b, ~b, c],
        "counters with strides": [n, 3 * n, 59 * n, 63 * n],
        "some counters with strides": [n, 3 * n, a, 59 * n, 63 * n],
        "fields that never overlap": [a & 0x33, b & 0xCC, a & 0x33 | b & 0xCC],
        "a resting byte that may or may not be summed": [a, b, 0 * n, c, a + b],
        "a byte that follows the counter": [n % 16 * 37 % 251, n % 16, a, b],
    }


@pytest.mark.parametrize("name", _look_alikes())
def test_what_only_looks_like_a_checksum_is_not_learned(name):
    payloads = np.column_stack(_look_alikes()[name]) % 256
    assert not learned(payloads).profile.tables.messages["checksum"].any()


@pytest.mark.parametrize(("vehicle", "least"), [("leaf", 8), ("giulia", 31), ("zoe", 0)])
def test_checksums_of_one_real_drive_hold_on_the_next(shared, vehicle, least):
    paths = sorted((shared / "data/drives" / vehicle).iterdir())[:3]
    first, *others = (read_capture(path).without_errors() for path in paths)
    features = BusFeatures(learn_profile([first]))
    assert np.count_nonzero(features.profile.tables.messages["checksum"]) >= least
    assert not any(features.rows(frames)[:, WRONG].any() for frames in others)


@pytest.mark.parametrize("name", SEALS)
def test_bounds_hold_and_are_tight_where_that_is_cheap(name):
    random, width = np.random.default_rng(0), width_for(name)
    features, payloads = learned(sealed(name, width)), sealed(name, width, seed=1)
    payloads[::2] = random.integers(256, size=payloads[::2].shape)
    frames = sent(payloads)
    reach = Budget(2, 0).reach(frames, np.ones(len(frames), bool), features.profile)
    # Most bytes cannot move, so that each way of bounding has frames of its own.
    fixed = random.random(reach.low.shape) < 0.8
    reach.low[fixed] = reach.high[fixed] = frames.data[fixed]
    low, high = (ends[:, WRONG] for ends in features.bounds_within(frames, reach))
    for _ in range(30):
        moved = replace(frames, data=pick(random, reach.low, reach.high))
        found = features.rows(moved)[:, WRONG]
        assert ((low <= found) & (found <= high)).all()
    movable = (reach.low != reach.high).any(axis=1)
    if name in ("sum", "negated sum", "sum of some", "XOR"):
        assert low[::2][movable[::2]].mean() > 0.7
    assert np.array_equal(low[~movable], high[~movable])


@pytest.mark.parametrize("name", ["Volkswagen", "Hyundai CAN FD", "CCITT", "profile 4", "sum"])
def test_the_attacker_repairs_every_byte_of_a_checksum(name):
    features = learned(sealed(name))
    tables, payloads = features.profile.tables, sealed(name, count=20, seed=1)
    payloads[:, 13] ^= 0x55
    assert wrong(features, payloads).all()
    for payload in payloads:
        ranges = (np.zeros_like(payload), np.full_like(payload, 255), payload.copy())
        repair(tables, new_state(tables), 0, ranges, payload)
    assert not wrong(features, payloads).any()


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("profile 5", "checksum_byte", 7),
        ("profile 5", "checksum_tail", 7),
        ("Volkswagen", "data_id_byte", 8),
        ("Volkswagen", "checksum_skips", 2),
    ],
)
def test_a_file_whose_checksum_does_not_fit_its_message_is_refused(name, column, value):
    profile = learned(sealed(name, 8)).profile
    texts = profile.texts() | {"channels": ["can0"], "message_names": [""]}
    Profile.restore(profile.arrays(), texts)
    with pytest.raises(ValueError, match="checksum check"):
        Profile.restore(profile.arrays() | {f"messages.{column}": np.array([value])}, texts)


def test_the_c_of_a_bus_has_only_the_kinds_that_it_uses(tmp_path):
    rare = ("data_id", "checksum_trailer", "checksum_skips", "crc_sizes", "residue_high")
    for detector, used in ((parts.vehicle_detector(), False), (parts.fd_detector(), True)):
        generate(detector, tmp_path / str(used))
        source = (tmp_path / str(used) / "iceman.c").read_text()
        assert [word in source for word in rare] == [used] * len(rare)


@pytest.mark.parametrize("name", ["Volkswagen", "profile 5", "sum of some"])
def test_the_c_of_a_bus_with_one_kind(tmp_path, name):
    payloads = sealed(name, 8)
    probe = parts.Probe(parts.bus_detector(sent(payloads)), tmp_path)
    payloads[::7, 2] ^= 4
    found = probe.features(sent(payloads))[:, WRONG]
    assert np.flatnonzero(found).tolist() == list(range(0, len(payloads), 7))
