"""Level 3 under a stalling logger, at start-up, key-on and key-off; and how each of them ends."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import iceman_edge
from iceman_edge.checks.registry import EXCUSES, FEATURES
from iceman_edge.codegen.records import across_wrap
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures
from iceman_edge.frames import SECOND, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.profile.learning import learn_profile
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
        frames.data[:], frames.length[:] = (1, 3, 0, 0, 0, 0, 0, 0), 8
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


def overloaded(frames, start, stop):
    """The logger keeps falling behind by 0.4 s in one second, and catching up in the next."""
    since = np.clip(frames.time - frames.time[0] - start * SECOND, 0, (stop - start) * SECOND)
    lag = np.minimum(since % (2 * SECOND), -since % (2 * SECOND)) * 2 // 5
    return batched(replace(frames, time=frames.time + lag))


def test_a_logger_that_keeps_falling_behind_earns_a_stall_each_time():
    assert {i.level for i in incidents(overloaded(vehicle.simulate(16, seed=1), 4, 12))} == {3}


def test_a_doubled_rate_is_urgent_under_such_a_logger_too():
    drive = vehicle.simulate(16, seed=1)
    real = drive[during(drive, 7, 12, vehicle.GEARBOX)]
    frames = vehicle.inject(drive, vehicle.GEARBOX, real.time + 25_000, real.data[:, :4])
    urgent = is_urgent(detector().score(overloaded(frames, 4, 12)))
    assert frames.id[urgent][0] == vehicle.GEARBOX
    assert 0 < frames.time[urgent][0] - real.time[0] < SECOND


def lossy(frames, first, last):
    lost = during(frames, first, last) & (np.random.default_rng(0).random(len(frames)) < 0.4)
    return batched(frames[~lost])


@pytest.mark.parametrize(
    ("identifier", "back", "levels"),
    [(vehicle.ODOMETER, 14, [3]), (vehicle.ODOMETER, 99, [3, 1]), (vehicle.BRAKE, 14, [1])],
)
def test_a_logger_that_loses_many_frames_excuses_a_slow_message_for_a_while(
    identifier, back, levels
):
    frames = lossy(without(vehicle.simulate(26, seed=1), [identifier], 6, back), 3, 14)
    silences = [one for one in incidents(frames) if one.kind == "silence"]
    assert [(one.id, one.level) for one in silences] == [(identifier, level) for level in levels]


@pytest.mark.parametrize("doubt", ["it may start late", "the key is off"])
def test_what_a_logger_may_have_lost_turns_urgent_in_any_state(doubt, tmp_path):
    profile = keyed().features.profile
    messages = profile.tables.messages.copy()
    messages["starts_with_bus"][messages["id"] == vehicle.ODOMETER] = doubt == "the key is off"
    tables = profile.tables._replace(messages=messages)
    own = replace(keyed(), features=BusFeatures(replace(profile, tables=tables)))
    drive = with_key(40, 0, 3 if doubt == "the key is off" else 40)
    frames = lossy(without(drive, [vehicle.ODOMETER], 16), 13, 24)
    found = own.monitor().process(frames).opened
    assert [one.level for one in found if "0x5A0" in one.ids and one.kind == "silence"] == [3, 1]
    probe = Probe(own, tmp_path)
    probe.start().levels(frames)
    events = [e for e in probe.events if e["context"][:4].tolist() == [0, 0, 5, 0xA0]]
    assert [event["id"] for event in events] == [KEY_OFF_EVENT, SILENCE_EVENT]


def backlogged(frames, ids, start=5):
    """After `start`, these IDs' frames of 0.2 s are stamped within 50 ms; the rest follow on."""
    since = frames.time - frames.time[0] - start * SECOND
    earlier = np.clip(since, 0, 200_000) * 3 // 4 * np.isin(frames.id, ids)
    return batched(in_time_order(replace(frames, time=frames.time - earlier)))


def test_a_backlog_of_many_ids_is_no_flood_but_that_of_one_is():
    drive = vehicle.simulate(10, seed=1)
    assert [i.level for i in incidents(backlogged(drive, drive.id))] == [3]
    assert 1 in [i.level for i in incidents(backlogged(drive, [vehicle.WHEELS]))]


def with_new_state(frames, start):
    frames.data[during(frames, start, 1e4, SWITCHED[0]), :4] = 0x47, 0x81, 0x20, 0x90
    return frames


def asleep(frames, start, seconds):
    return replace(frames, time=frames.time + seconds * SECOND * during(frames, start, 1e4))


@pytest.mark.parametrize(
    ("start", "sleep", "level"), [(0.5, 0, 3), (2, 0, 1), (5.5, 600, 3), (5.5, 60, 1), (7, 600, 1)]
)
def test_a_new_state_is_level_3_only_just_after_the_traffic_begins(start, sleep, level):
    frames = asleep(with_new_state(with_key(10, 0, 10), start), 5, sleep)
    (incident,) = [i for i in keyed().monitor().process(frames).opened if i.id == SWITCHED[0]]
    assert is_urgent(incident.level) == is_urgent(level)
    assert ("started up" in incident.reason) == (level == 3)


@pytest.mark.parametrize(
    ("others", "delay", "level"), [(4, 0.3, 3), (3, 0.3, 1), (4, 2, 1), (4, -0.3, 1)]
)
def test_or_just_after_four_other_messages_had_small_surprises(others, delay, level):
    (incident,) = keyed().monitor().process(changing(others, delay)).opened
    assert (incident.id, is_urgent(incident.level)) == (SWITCHED[0], is_urgent(level))


def test_surprises_after_a_gap_in_the_log_are_no_change_of_state():
    frames = changing(4, 0.3)
    (incident,) = keyed().monitor().process(frames[~during(frames, 6.4, 7)]).opened
    assert is_urgent(incident.level)


def changing(others, delay):
    frames = with_new_state(with_key(12, 0, 12), 7 + delay)
    frames.data[during(frames, 7, 12) & np.isin(frames.id, SWITCHED[1:][:others]), 7] = 0x40
    return frames


def test_random_bytes_are_urgent_at_once_in_a_start_and_in_a_waking():
    for on in (0, 8):
        frames = with_key(20, on, 20)
        row = np.flatnonzero(frames.id == SWITCHED[0])[3:4]
        frames.data[row] = 0xB8, 0x26, 0x57, 0xA8, 0x15, 0xCD, 0xBA, 0xCD
        assert is_urgent(keyed().score(frames)[row]).all()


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


def test_a_message_that_does_not_return_with_the_key_turns_urgent():
    cycled = without(with_key(40, 0, 40), SWITCHED, 10, 20)
    assert opened(without(cycled, [vehicle.BRAKE], 11, 23)) == [("silence", 3)]
    update = keyed().monitor().process(without(cycled, [vehicle.BRAKE], 11))
    assert [(i.level, vehicle.BRAKE in (m.id for m in i.members)) for i in update.opened] == [
        (3, True),
        (1, True),
    ]
    assert "did not return with the others" in update.opened[1].reason
    assert update.closed == update.opened[:1]


@pytest.mark.parametrize(("first", "later", "count"), [(8, 16, 1), (7, 16, 2), (8, 21, 2)])
def test_groups_that_stop_soon_after_a_large_one_join_it(first, later, count):
    def crowded(seed):
        frames = with_key(26, 0, 26, seed)
        own = frames[np.isin(frames.id, SWITCHED)]
        copies = [replace(own, id=own.id + 6 * n, time=own.time + 9000 * n) for n in (1, 2)]
        return in_time_order(Frames.concatenate([frames, *copies]))

    stopping = without(crowded(1), SWITCHED[0] + np.arange(first), 10)
    trained = Detector(BusFeatures(learn_profile([crowded(0)])), keyed().grader)
    found = trained.monitor().process(without(stopping, [vehicle.BRAKE], later)).opened
    assert [one.level for one in found] == [1] * count
    assert sum(len(one.members) for one in found) == first + 1


def test_the_key_must_have_been_seen_in_training():
    always_on = iceman_edge.train(with_key(30, 0, 30, seed=0))
    (incident,) = always_on.monitor().process(with_key(20, 0, 10)).opened
    assert (incident.kind, incident.level) == ("silence", 1)


def eventful():
    frames = spoiled(with_key(70, 8, 20), 8.2, 12)
    frames.data[during(frames, 0.5, 70, vehicle.LIGHTS), 1] = 0x80
    frames = without(without(frames, [vehicle.BRAKE], 21, 30), [vehicle.LIGHTS], 40, 50)
    late = during(frames, 55, 70)
    stalls = backlogged(catching_up(frames[late], 5, 6, 11), frames.id, 1)
    return asleep(Frames.concatenate([frames[~late], stalls]), 68, 600)


def test_the_c_agrees(tmp_path):
    cycled = without(without(with_key(55, 0, 55), SWITCHED, 10, 20), [vehicle.STEERING], 11)
    few = np.isin(cycled.id, (vehicle.ENGINE, vehicle.WHEELS, vehicle.LIGHTS))
    cycled = cycled[few | ~during(cycled, 34, 43)]
    cycled = without(cycled, [vehicle.BRAKE], 43)
    loaded = lossy(without(overloaded(with_key(40, 0, 40), 4, 12), [vehicle.ODOMETER], 20), 16, 28)
    first = eventful()
    later = [
        replace(part, time=part.time + (700 + 60 * n) * SECOND)
        for n, part in enumerate([cycled, changing(4, 0.3), loaded])
    ]
    probe, frames = Probe(keyed(), tmp_path), across_wrap(Frames.concatenate([first, *later]))
    rows = keyed().features.rows(frames)
    assert all(rows[:, FEATURES.index(name)].any() for name in EXCUSES)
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


@pytest.mark.parametrize("make", [lambda f: asleep(f, 2.5, 600), lambda f: overloaded(f, 1, 5)])
def test_the_bounds_hold_around_a_start_a_change_and_a_lag(make):
    frames, random = make(changing(4, 0.3)), np.random.default_rng(0)
    attack = random.random(len(frames)) < 0.05
    test_bounds.check(keyed().features, replace(frames, attack=attack), random)
