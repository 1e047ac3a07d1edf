"""Level 3 under a stalling logger, at key-on and at key-off; and how each of them ends."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import iceman_edge
from iceman_edge.checks.registry import FEATURES
from iceman_edge.codegen.records import across_wrap
from iceman_edge.frames import SECOND, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.simulation import vehicle
from tests.checks import test_bounds
from tests.firmware.parts import Probe
from tests.vehicles import detector, during, incidents

SWITCHED = np.arange(0x600, 0x606)
KEY_OFF_EVENT, SILENCE_EVENT = 0x8009, 0x8000


def in_time_order(frames):
    return frames[np.argsort(frames.time, kind="stable")]


def with_key(seconds, on, off, seed=1):
    """The simulated vehicle, and six more messages that run between `on` and `off`."""
    drive = vehicle.simulate(seconds, seed)
    gears = drive[during(drive, on, off, vehicle.GEARBOX)]
    more = [
        replace(gears, id=np.full_like(gears.id, identifier), time=gears.time + 1300 * (at + 1))
        for at, identifier in enumerate(SWITCHED)
    ]
    for frames in more:
        frames.data[:] = 1, 3, 0, 0, 0, 0, 0, 0
    return in_time_order(Frames.concatenate([drive, *more]))


@cache
def keyed():
    return iceman_edge.train([with_key(50, 8, 50, seed) for seed in (0, 2)])


def opened(frames):
    return [(i.kind, i.level) for i in keyed().monitor().process(frames).opened]


def without(frames, ids, first, last=1e3):
    return frames[~(during(frames, first, last) & np.isin(frames.id, ids))]


def spoiled(frames, first, last):
    frames.data[during(frames, first, last, vehicle.ENGINE), 7] ^= 0x55
    return frames


def batched(frames):
    return replace(frames, time=frames.time - frames.time % 8000)


def catching_up(frames, *starts):
    """At each start, 0.1 s of traffic are stamped within half of that."""
    time = frames.time.copy()
    for start in starts:
        since = frames.time - frames.time[0] - int(start * SECOND)
        time -= np.clip(since, 0, 100_000) // 2
    return batched(replace(frames, time=time))


def test_a_logger_that_catches_up_is_one_incident_at_level_3():
    (incident,) = incidents(catching_up(vehicle.simulate(10, seed=1), 5))
    assert (incident.level, incident.several_ids) == (3, True)
    assert "held up by the logger" in incident.reason


def test_a_stall_is_no_excuse_on_a_fine_clock_nor_twice_in_a_row():
    drive = vehicle.simulate(10, seed=1)
    levels = [i.level for i in incidents(catching_up(drive, 5, 6))]
    assert levels[0] == 3
    assert any(map(is_urgent, levels))
    real = drive[during(drive, 5, 5.015, vehicle.WHEELS)]
    echoed = vehicle.inject(drive, vehicle.WHEELS, real.time[:1] + 600, real.data[:1])
    assert [i.level for i in incidents(echoed)] == [1]


def test_a_doubled_rate_on_a_batching_logger_is_urgent_within_a_second():
    drive = vehicle.simulate(10, seed=1)
    real = drive[during(drive, 5, 9, vehicle.GEARBOX)]
    frames = batched(vehicle.inject(drive, vehicle.GEARBOX, real.time + 25_000, real.data[:, :4]))
    urgent = is_urgent(detector().score(frames))
    assert 0 < frames.time[urgent][0] - real.time[0] < SECOND


def test_wrong_checksums_while_ecus_wake_are_one_incident_at_level_3():
    assert opened(with_key(20, 8, 20)) == []
    assert opened(spoiled(with_key(20, 8, 20), 8.2, 9.8)) == [("frames", 3)]


@pytest.mark.parametrize(("first", "last"), [(8.2, 12), (6, 7), (12, 13), (0.2, 1)])
def test_they_are_urgent_when_they_last_or_come_at_another_time(first, last):
    assert ("frames", 1) in opened(spoiled(with_key(20, 8, 20), first, last))


def test_a_waking_does_not_cut_an_attack_in_two():
    assert opened(spoiled(with_key(20, 8, 20), 6, 13)) == [("frames", 1)]


def test_a_pause_of_the_bus_is_no_waking_and_nor_is_a_second_one_soon_after():
    frames = with_key(30, 0, 30)
    assert ("frames", 1) in opened(spoiled(frames[~during(frames, 10, 18)], 18.2, 19))
    again = without(with_key(30, 8, 30), SWITCHED, 12, 20)
    assert ("frames", 1) in opened(spoiled(again, 20.2, 21))


def test_crude_payloads_are_urgent_in_a_waking_too():
    frames = with_key(20, 8, 20)
    frames.data[during(frames, 8.5, 9, vehicle.WHEELS)] = 0xEE
    first = keyed().monitor().process(frames).opened[0]
    assert (first.level, "starting up" in first.reason) == (1, False)


def test_what_stops_with_the_key_is_one_silence_at_level_3():
    frames = without(without(with_key(30, 0, 10), [vehicle.BRAKE], 11), [vehicle.LIGHTS], 13)
    assert opened(frames) == [("silence", 3)]


@pytest.mark.parametrize(("off", "stop"), [(30, 11), (10, 20), (0, 11)])
def test_a_message_that_stops_at_another_time_is_urgent(off, stop):
    assert ("silence", 1) in opened(without(with_key(30, 0, off), [vehicle.BRAKE], stop))


def test_the_key_must_have_been_seen_in_training():
    always_on = iceman_edge.train(with_key(30, 0, 30, seed=0))
    (incident,) = always_on.monitor().process(with_key(20, 0, 10)).opened
    assert (incident.kind, incident.level) == ("silence", 1)


def eventful():
    frames = spoiled(with_key(70, 8, 20), 8.2, 12)
    frames = without(without(frames, [vehicle.BRAKE], 21, 30), [vehicle.LIGHTS], 40, 50)
    late = during(frames, 55, 70)
    return Frames.concatenate([frames[~late], catching_up(frames[late], 5, 6, 11)])


def test_the_c_agrees(tmp_path):
    probe, frames = Probe(keyed(), tmp_path), across_wrap(eventful())
    rows = keyed().features.rows(frames)
    assert all(rows[:, FEATURES.index(name)].any() for name in ("stalled", "waking"))
    np.testing.assert_array_equal(probe.start().features(frames), rows)
    np.testing.assert_array_equal(probe.start().levels(frames), keyed().score(frames))
    silences = [i for i in keyed().monitor().process(frames).opened if i.kind == "silence"]
    codes = {3: KEY_OFF_EVENT, 1: SILENCE_EVENT}
    expected = {(codes[i.level], member.id) for i in silences for member in i.members}
    events = {(int(e["id"]), int.from_bytes(e["context"][:4].tobytes())) for e in probe.events}
    assert {event for event in events if event[0] in codes.values()} == expected
    assert {code for code, _ in expected} == set(codes.values())


def test_the_bounds_hold_around_a_waking():
    frames, random = with_key(13, 8, 13), np.random.default_rng(0)
    attack = np.isin(frames.id, SWITCHED) | (random.random(len(frames)) < 0.02)
    test_bounds.check(keyed().features, replace(frames, attack=attack), random)
