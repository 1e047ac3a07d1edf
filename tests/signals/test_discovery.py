"""Signals are found where they are, with their byte order and their sign."""

import numpy as np
import pytest

from iceman_edge.captures import read_capture
from iceman_edge.checks.signals.catalogue import Followed, Listed
from iceman_edge.dbc.database import read_dbc
from iceman_edge.profile.learning import learn_profile
from iceman_edge.signals.discovery import changes_of, find_fields
from iceman_edge.signals.fields import Field, chain_from, read_bits, write_bits
from iceman_edge.signals.streams import Traffic, streams_of
from iceman_edge.simulation import vehicle
from tests.signals import rig


def listed(profile):
    return [Listed(profile, index) for index in range(len(profile.tables.fields))]


def found_in(payloads):
    nothing = np.zeros(payloads.shape[1], np.uint8)
    frames = np.arange(len(payloads))
    (stream,) = streams_of(Traffic(0, 10_000 * frames, 0 * frames, payloads, nothing))
    return find_fields([changes_of(stream.track, nothing)])[0]


@pytest.mark.parametrize("big_endian", [False, True])
def test_bits_are_read_and_written_as_one_at_a_time(big_endian):
    random = np.random.default_rng(0)
    for _ in range(40):
        bits = chain_from(int(random.integers(24, 40)), int(random.integers(1, 25)), big_endian)
        payloads = random.integers(256, size=(9, 8), dtype=np.uint8)
        flat = np.unpackbits(payloads, axis=1, bitorder="little")
        weights = 1 << np.arange(len(bits))
        np.testing.assert_array_equal(read_bits(payloads, bits), flat[:, bits] @ weights)
        values = random.integers(1 << len(bits), size=9)
        flat[:, bits] = values[:, None] & weights > 0
        write_bits(payloads, bits, values)
        np.testing.assert_array_equal(payloads, np.packbits(flat, axis=1, bitorder="little"))


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_numbers_packed_without_a_gap(big_endian, seed):
    random, payloads, true, place = np.random.default_rng(seed), np.zeros((4000, 8), "u1"), [], 0
    chain = chain_from(56 * big_endian, 64, big_endian)
    for width in random.permutation([9, 11, 12, 14, 16]).tolist():
        field, place = Field(chain[place : place + width], bool(random.integers(2))), place + width
        wave = np.sin(np.arange(4000) / random.uniform(150, 400) + random.uniform(0, 6))
        values = (wave * 0.95 + (not field.signed)) * 2 ** (width - 1) + random.random(4000)
        write_bits(payloads, field.bits, values.astype(np.int64))
        true.append(field)
    assert [field._replace(spare=()) for field in found_in(payloads)] == true


def test_signed_numbers_that_hover_about_zero_stay_apart():
    random, payloads = np.random.default_rng(0), np.zeros((3000, 4), np.uint8)
    true = [Field(chain_from(lowest, 16, False), signed=True) for lowest in (0, 16)]
    for field in true:
        write_bits(payloads, field.bits, random.integers(-9, 9, 3000))
    assert found_in(payloads) == true


def test_beside_a_counter_a_checksum_and_a_multiplexer():
    ids = rig.profile().tables.messages["id"]
    found = {(ids[s.message], s.field.bits, s.field.signed) for s in listed(rig.profile())}
    assert {(identifier, f.bits, f.signed) for identifier, f in rig.LAYOUT.values()} <= found
    assert [bits for identifier, bits, _ in found if identifier == 0x150] == [tuple(range(12))]
    assert rig.signal("shown").signal.page_mask


def test_a_dbc_gives_names_and_units_and_what_it_leaves_is_searched(tmp_path):
    lines = vehicle.DBC.read_text().splitlines(keepends=True)
    (tmp_path / "car.dbc").write_text("".join(line for line in lines if "Pedal" not in line))
    frames = vehicle.simulate(60)
    profile = learn_profile([frames], read_dbc(tmp_path / "car.dbc"))
    names = [signal.name for signal in listed(profile)]
    assert {"Coolant", "Voltage", "0x0A0 Engine byte 2, bits 0-6"} <= set(names)
    assert not {"EngineCounter", "EngineSum", "Quantity"} & set(names)
    followed = (Followed(profile, row) for row in range(len(profile.tables.signals)))
    angle = next(signal for signal in followed if signal.name == "Angle")
    payloads = frames.data[frames.id == vehicle.STEERING]
    np.testing.assert_allclose(angle.value(angle.read(payloads)), payloads.view("<i2")[:, 0] / 10)
    assert angle.spell(-12.34) == "-12.3 deg"


def test_the_leafs_torques_are_where_its_dbc_says(shared):
    profile = learn_profile([read_capture(shared / "data/drives/leaf/leaf_on_revx3_dx1.log.gz")])
    database = read_dbc(shared / "data/leaf/EV-can_ZE1.dbc")
    for identifier in (0x1D4, 0x1DA):
        declared = {signal.bits for signal in database.find(identifier, False).signals}
        own = [s for s in listed(profile) if profile.tables.messages["id"][s.message] == identifier]
        assert any(
            s.field.signed and len(s.field.bits) > 10 and s.field.bits in declared for s in own
        )
