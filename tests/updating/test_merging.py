"""A profile that is extended, beside the one that is learned from all captures at once."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from iceman_edge.checks.registry import COLUMNS
from iceman_edge.checks.signals.catalogue import Followed, witnesses_of
from iceman_edge.dbc.database import read_dbc
from iceman_edge.frames import SECOND
from iceman_edge.profile.learning import learn_profile
from iceman_edge.profile.merging import extended
from iceman_edge.simulation import vehicle
from tests.protocols.traffic import frames_of, graded, mixed, polling, truck
from tests.vehicles import detector, during


@cache
def short_profile():
    return learn_profile([vehicle.simulate(10)], read_dbc(vehicle.DBC))


def message(profile, identifier):
    (found,) = profile.tables.messages[profile.tables.messages["id"] == identifier]
    return found


def agreements(profile):
    """Each signal that is checked against witnesses, and their names."""
    tables = profile.tables
    return {
        signal.name: {Followed(profile, row).name for row in witnesses_of(tables, relation)}
        for signal in (Followed(profile, row) for row in range(len(tables.signals)))
        for relation in signal.relations
        if not tables.relations["agreement_lack"][relation]
    }


def test_observations_are_those_of_learning_from_both():
    first, second = vehicle.simulate(10), vehicle.simulate(10, seed=1)
    first = first[first.id != vehicle.STEERING]
    second = second[second.id != vehicle.BRAKE]
    second.data[second.id == vehicle.GEARBOX, 5] = 9
    second.length[second.id == vehicle.GEARBOX] = 6
    merged, whole = extended(learn_profile([first]), [second]), learn_profile([first, second])
    for table in ("pages", "rules", "senders"):
        np.testing.assert_array_equal(getattr(merged.tables, table), getattr(whole.tables, table))
    names = [
        name for name in COLUMNS["messages"] if name.startswith(("counter", "checksum", "mux"))
    ]
    for name in ("id", "frames", "gaps", "forms", "width", "cyclic", "fillings", *names):
        np.testing.assert_array_equal(*(p.tables.messages[name] for p in (merged, whole)), name)
    cyclic = whole.tables.messages["cyclic"] > 0
    np.testing.assert_allclose(
        *(p.tables.messages["period"][cyclic] for p in (merged, whole)), 1e-3
    )


def test_the_old_profile_is_left_as_it_was():
    old = short_profile()
    before = [table.copy() for table in old.tables]
    extended(old, [vehicle.simulate(5, seed=2)])
    assert all(map(np.array_equal, before, old.tables))


@pytest.mark.parametrize("frames", [1, 40])
def test_a_capture_that_shows_nothing_takes_nothing_away(frames):
    old = detector().features.profile
    new = extended(old, [vehicle.simulate(80)[:frames]])
    for name in ("period", "silence", "counter_mask", "checksum", "pages", "signals"):
        np.testing.assert_allclose(
            new.tables.messages[name], old.tables.messages[name], 1e-3, 0, name
        )
    assert (agreements(new), new.names) == (agreements(old), old.names)
    np.testing.assert_array_equal(new.tables.limits, old.tables.limits)


def test_what_a_capture_refutes_is_dropped_and_no_more():
    old, drive = short_profile(), vehicle.simulate(10, seed=1)
    drive.data[drive.id == vehicle.STEERING, 4] = 0
    drive.data[drive.id == vehicle.BRAKE, 3] = 1
    drive.data[during(drive, 4, 5, vehicle.GEARBOX), 0] = 0xFF
    new = extended(old, [drive])
    for identifier, name in ((vehicle.STEERING, "checksum"), (vehicle.BRAKE, "counter_mask")):
        lost = old.tables.messages[name] != new.tables.messages[name]
        assert new.tables.messages["id"][lost].tolist() == [identifier]
    assert len(new.tables.limits) == len(old.tables.limits) - 1
    rows = graded(new).features.rows(drive)
    for name in ("wrong_checksum", "wrong_counter", "out_of_bounds"):
        column = graded(new).features.names.index(name)
        assert graded(old).features.rows(drive)[:, column].any()
        assert not rows[:, column].any()


def test_a_multiplexer_gets_new_pages_and_keeps_the_old():
    drive = vehicle.simulate(10)
    page = (drive.id == vehicle.BATTERY) & (drive.data[:, 0] == 1)
    dbc = read_dbc(vehicle.DBC)
    old = learn_profile([drive[~page]], dbc)
    new = extended(old, [drive[page | (drive.id != vehicle.BATTERY)]])
    whole = learn_profile([drive], dbc)
    assert message(new, vehicle.BATTERY)["pages"] == message(old, vehicle.BATTERY)["pages"] + 1
    for name in ("lowest", "highest", "largest_step"):
        np.testing.assert_array_equal(new.tables.rules[name], whole.tables.rules[name])


def test_a_period_is_learned_once_there_is_enough_of_a_message():
    drive = vehicle.simulate(10)
    old = learn_profile([drive[(drive.id != vehicle.STEERING) | during(drive, 0, 0.1)]])
    was, now = (message(p, vehicle.STEERING) for p in (old, extended(old, [drive])))
    assert [was[name] > 0 for name in ("cyclic", "counter_mask", "checksum")] == [False] * 3
    assert [now[name] > 0 for name in ("cyclic", "counter_mask", "checksum")] == [True] * 3


def test_a_period_outlasts_a_capture_full_of_events():
    drive = vehicle.simulate(10, seed=1)
    times = drive.time[0] + np.sort(np.random.default_rng(0).integers(10 * SECOND, size=300))
    busy = mixed(vehicle.inject(drive, vehicle.LIGHTS, times, np.array([[1, 0]], np.uint8)))
    assert not message(learn_profile([busy]), vehicle.LIGHTS)["cyclic"]
    was, now = (
        message(p, vehicle.LIGHTS) for p in (short_profile(), extended(short_profile(), [busy]))
    )
    assert now[["period", "silence"]] == was[["period", "silence"]]
    assert now["allowance"] > was["allowance"]


def test_a_new_id_is_not_missed_on_drives_like_the_old():
    drive = vehicle.simulate(30)
    usual = drive[drive.id != vehicle.LIGHTS]
    monitor = graded(extended(learn_profile([usual]), [drive])).monitor()
    assert [one for one in monitor.process(usual).opened if one.kind == "silence"] == []


def test_testers_and_j1939_senders_are_added():
    old = learn_profile([mixed(truck(), frames_of(*polling(0x79B, 0x7BB)))])
    body = frames_of(*[(tenth / 10, 0x18FEF521, "01+") for tenth in range(100)])
    new = extended(old, [mixed(truck(), body, frames_of(*polling(0x7E4, 0x7EC)))])
    assert message(new, 0x79B)["role"] == message(new, 0x7E4)["role"] > message(new, 0x7EC)["role"]
    assert np.flatnonzero(new.tables.senders["node"]).tolist() == [0x00, 0x03, 0x17, 0x21]
    assert new.tables.senders["identity"][0] == old.tables.senders["identity"][0] > 0


def test_a_relation_stays_until_a_capture_refutes_it():
    old, drive = detector().features.profile, vehicle.simulate(30, seed=1)
    # A new ID before all others moves every row of the tables.
    early = replace(drive[drive.id == vehicle.LIGHTS], id=np.full(300, 0x010, np.uint32))
    assert agreements(extended(old, [mixed(drive, early)])).keys() >= agreements(old).keys()
    engine = np.flatnonzero(drive.id == vehicle.ENGINE)
    drive.data[engine] = np.roll(drive.data[engine], 1600, axis=0)
    new = extended(old, [drive])
    assert "EngineSpeed" in agreements(old).keys() - agreements(new).keys()
    checks = {s.name: s.on for s in (Followed(new, row) for row in range(len(new.tables.signals)))}
    assert "rate" in checks["FrontLeft"]
    assert len(checks) == len(new.tables.signals)
