"""Nothing that looks like an accident of logging may switch detection off."""

from dataclasses import replace

import numpy as np
import pytest

import iceman_edge
from iceman_edge.alerts.events import Alert
from iceman_edge.detector.features import BusFeatures
from iceman_edge.frames import SECOND, Frames
from iceman_edge.gateway.channel import Channel
from iceman_edge.gateway.filters import Filters
from iceman_edge.levels import is_urgent
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from tests.vehicles import detector, during, fabricated, incidents

START = 8  # seconds into the drive, where each attack begins


@pytest.fixture
def drive():
    return vehicle.simulate(16, seed=5)


def ticking(frames, tick):
    return replace(frames, time=frames.time - frames.time % tick)


def batched(frames, tick):
    """As a USB adapter delivers them: late, and 20 us apart."""
    batch = -(-frames.time // tick)
    place = np.arange(len(frames)) - np.searchsorted(batch, batch)
    return replace(frames, time=batch * tick + 20 * place)


def flooded(frames, identifier):
    times = frames.time[0] + (START - 1) * SECOND + np.arange(0, SECOND, 250)
    starved = frames[~during(frames, START - 1, START)]
    return vehicle.inject(starved, 0, times, np.zeros(8, np.uint8))


COVERS = {
    "plain": lambda frames, _: frames,
    "pause": lambda frames, identifier: frames[~during(frames, START - 2.5, START, identifier)],
    "gap": lambda frames, _: frames[~during(frames, START - 0.6, START)],
    "sleep": lambda frames, _: frames[~during(frames, START - 4, START)],
    "step back": lambda f, _: replace(f, time=f.time - 730_000 * during(f, START, 99)),
    "flood": flooded,
    "10 ms clock": lambda frames, _: ticking(frames, 10_000),
    "batches": lambda frames, _: batched(frames, 16_000),
}


def labelled(frames, attack):
    return replace(frames, attack=attack)


def attack_levels(frames, cover, identifier, first):
    """Of the first frames that are labelled."""
    covered = COVERS[cover](frames, identifier)
    return detector().score(covered)[covered.attack & (covered.id == identifier)][:first]


@pytest.mark.parametrize("cover", [cover for cover in COVERS if cover != "flood"])
def test_a_cover_alone_raises_no_frame(drive, cover):
    assert not detector().score(COVERS[cover](drive, vehicle.WHEELS)).any()


@pytest.mark.parametrize("cover", COVERS)
@pytest.mark.parametrize("identifier", [vehicle.ENGINE, vehicle.WHEELS, vehicle.BATTERY])
@pytest.mark.parametrize("payload", [0xEE, 0xFF, 0, "random"])
def test_a_crude_payload_is_urgent(drive, cover, identifier, payload):
    own = during(drive, START, 99, identifier)
    width = drive.length[own][0]
    noise = np.random.default_rng(0).integers(256, size=(own.sum(), width))
    drive.data[own, :width] = noise if payload == "random" else payload
    first = 10 if payload == "random" else 1
    assert is_urgent(attack_levels(labelled(drive, own), cover, identifier, first)).any()


@pytest.mark.parametrize("cover", COVERS)
def test_a_masquerade_does_not_become_the_reference(drive, cover):
    own = during(drive, START, 99, vehicle.WHEELS)
    drive.data[own, 1::2] = 0x90
    assert is_urgent(attack_levels(labelled(drive, own), cover, vehicle.WHEELS, 500)).all()


def test_nor_does_it_after_a_reset(drive):
    later, monitor = during(drive, START, 99), detector().monitor()
    drive.data[later & (drive.id == vehicle.WHEELS), 1::2] = 0x90
    monitor.process(drive[~later])
    monitor.reset()
    assert np.array_equal(
        is_urgent(monitor.levels(drive[later])), drive.id[later] == vehicle.WHEELS
    )


def test_a_reload_forgets_neither_the_reference_nor_a_dead_ecu(drive):
    drive = drive[~during(drive, 2, 99, vehicle.BRAKE)]
    later, seen = during(drive, START, 99), []
    drive.data[later & (drive.id == vehicle.WHEELS), 1::2] = 0x90
    channel = Channel("can0", detector(), {}, seen.append)
    channel.process(drive[~later])
    other = vehicle.simulate(20, seed=9)
    profile = learn_profile([other[other.id != vehicle.ENGINE]])
    channel.use(replace(detector(), features=BusFeatures(profile)), {})
    seen.clear()
    channel.process(drive[later & (drive.id != vehicle.ENGINE)][:800])
    opened = {(one.incident.kind, one.incident.id) for one in seen if isinstance(one, Alert)}
    assert opened == {("frames", vehicle.WHEELS), ("silence", vehicle.BRAKE)}


def test_a_filter_neither_raises_nor_hides_a_silence(drive):
    seen = []
    channel = Channel("can0", detector(), {}, seen.append, Filters(["0A0:7FF", "1A0:7FF"]))
    channel.process(drive[~during(drive, START, 99, vehicle.BRAKE)])
    assert [one.incident.id for one in seen if isinstance(one, Alert)] == [vehicle.BRAKE]


def test_a_pause_widens_what_a_signal_may_have_done():
    drive = vehicle.simulate(60, seed=7)
    drive.data[during(drive, 20, 99, vehicle.WHEELS), 1::2] += 12
    features, wheels = detector().features, vehicle.WHEELS
    jumps = features.names.index("unseen_bytes")
    drive.data[drive.id == wheels, 1::2] += 30
    assert features.rows(drive)[:, jumps].max() == 4
    assert not features.rows(drive[~during(drive, 14, 20, wheels)])[:, jumps].any()


@pytest.mark.parametrize("cover", COVERS)
@pytest.mark.parametrize("identifier", [vehicle.ENGINE, vehicle.BRAKE, vehicle.BATTERY])
def test_one_frame_repeated_on_time_is_urgent(drive, cover, identifier):
    own = during(drive, START, 99, identifier)
    drive.data[own] = drive.data[own][0]
    assert is_urgent(attack_levels(labelled(drive, own), cover, identifier, 400)[4:]).all()


def test_a_bit_that_never_changed_does_not_excuse_a_checksum(drive):
    own = during(drive, START, 99, vehicle.ENGINE)
    drive.data[own, 4] ^= 0x10
    assert np.array_equal(is_urgent(detector().score(drive)), own)


@pytest.mark.parametrize("cover", COVERS)
@pytest.mark.parametrize(
    ("identifier", "period"),
    [(vehicle.WHEELS, 10_000), (vehicle.LIGHTS, 100_000), (vehicle.ODOMETER, SECOND)],
)
def test_a_doubled_rate_is_urgent_within_a_second(drive, cover, identifier, period):
    real = drive[during(drive, START, 15, identifier)]
    frames = vehicle.inject(
        drive, identifier, real.time + period // 2, real.data[:, : real.length[0]]
    )
    frames = labelled(frames, during(frames, START, 99, identifier))
    assert is_urgent(attack_levels(frames, cover, identifier, 2 * SECOND // period + 1)).any()


def test_an_early_frame_before_a_doubled_rate_does_not_pass_the_copies_off_as_cyclic():
    def changing(seed):
        frames = vehicle.simulate(20, seed)
        own = frames.id == vehicle.LIGHTS
        frames.data[own, 1] = np.random.default_rng(seed).permutation(own.sum())
        return frames

    features, drive = BusFeatures(learn_profile([changing(0)])), changing(1)
    own = np.flatnonzero(during(drive, START, 15, vehicle.LIGHTS))
    drive.time[own[0]] -= 15_000
    frames = vehicle.inject(drive, vehicle.LIGHTS, drive.time[own] + 50_000, drive.data[own, :2])
    doubled = features.rows(frames)[:, features.names.index("doubling")] > 0
    assert 0 < frames.time[doubled][0] - drive.time[own[0]] < SECOND


@pytest.mark.parametrize("cover", COVERS)
def test_a_frozen_payload_is_urgent_without_a_counter(drive, cover):
    own = during(drive, START, 99, vehicle.WHEELS)
    drive.data[own] = drive.data[own][0]
    frames = COVERS[cover](drive, vehicle.WHEELS)
    first = next(one for one in incidents(frames) if one.id == vehicle.WHEELS)
    frozen = detector().features.rows(frames)[:, detector().features.names.index("frozen")] > 0
    assert is_urgent(first.level)
    assert is_urgent(detector().score(frames)[frozen]).all()
    assert own.sum() - frozen.sum() <= 55


def test_a_payload_may_rest_at_a_new_value_or_where_training_saw_it_rest(drive):
    def frozen(features, frames):
        return features.rows(frames)[:, features.names.index("frozen")].any()

    own = during(drive, START, 99, vehicle.WHEELS)
    drive.data[own] = drive.data[own][0]
    assert frozen(detector().features, drive)
    assert not frozen(BusFeatures(learn_profile([drive[during(drive, 0, START + 0.1)]])), drive)
    drive.data[own] = [0, 0x7D] * 4
    assert not frozen(detector().features, drive)


def test_a_change_between_two_cyclic_frames_is_no_doubling(drive):
    real = drive[during(drive, 2, 15, vehicle.ODOMETER)]
    later = np.flatnonzero(during(drive, 2, 15, vehicle.ODOMETER))[1:]
    drive.data[later, 0] += np.arange(1, len(later) + 1, dtype=np.uint8)
    frames = vehicle.inject(
        drive, vehicle.ODOMETER, real.time[:-1] + 400_000, drive.data[later, :4]
    )
    assert not detector().score(frames).any()


@pytest.mark.parametrize("cover", COVERS)
def test_an_ecu_that_stays_away_is_reported(drive, cover):
    frames = COVERS[cover](drive[~during(drive, START - 0.3, 99, vehicle.STEERING)], vehicle.WHEELS)
    assert vehicle.STEERING in [one.id for one in incidents(frames) if one.kind == "silence"][-1:]


def without_most(drive, first, last):
    return drive[np.isin(drive.id, (vehicle.BRAKE, vehicle.LIGHTS)) | ~during(drive, first, last)]


def test_an_ecu_that_sends_most_of_the_ids_is_missed_at_level_3(drive):
    [incident] = incidents(without_most(drive, 4, 99))
    assert (incident.kind, incident.level, len(incident.members)) == ("silence", 3, 6)
    assert "most of the bus stopped" in incident.reason


def test_that_is_ordinary_where_training_saw_it(drive):
    sleepy = iceman_edge.train(without_most(vehicle.simulate(30), 22, 99))
    assert not sleepy.monitor().process(without_most(drive, 4, 99)).opened


def test_what_stays_away_when_most_return_is_urgent():
    frames = without_most(vehicle.simulate(20, seed=5), 2, 10)
    frames = frames[~during(frames, 2, 99, vehicle.STEERING)]
    assert [(one.level, one.id) for one in incidents(frames)][1:] == [(1, vehicle.STEERING)]


def test_an_ecu_that_never_starts_is_reported(drive):
    [incident] = incidents(drive[drive.id != vehicle.BRAKE])
    assert (incident.kind, incident.id) == ("silence", vehicle.BRAKE)
    assert incident.start == pytest.approx(drive.time[0], abs=0.3 * SECOND)


@pytest.mark.parametrize("delay", [1, -1, -900])
def test_frames_stamped_just_before_the_real_ones_are_caught(drive, delay):
    frames = fabricated(drive, vehicle.WHEELS, 1)
    frames.time[frames.attack] += delay - 1
    assert np.array_equal(is_urgent(detector().score(frames)), frames.attack)


@pytest.mark.parametrize("batch", [1, 200, 256, 10_000])
def test_a_backlog_switches_nothing_off_at_any_batch_size(drive, batch):
    frames = fabricated(drive, vehicle.WHEELS, 3000, 5, 6)[:3000]
    frames.time[:300] = frames.time[299]
    monitor = detector().monitor()
    levels = [monitor.levels(frames[at : at + batch]) for at in range(0, len(frames), batch)]
    assert np.array_equal(is_urgent(np.concatenate(levels)), frames.attack)


def test_a_clock_that_becomes_fine_again_is_believed_again(drive):
    frames = fabricated(drive, vehicle.WHEELS, 3000, 6, 7)
    early = during(frames, 0, 5)
    frames.time[early] -= frames.time[early] % 50_000
    assert np.array_equal(is_urgent(detector().score(frames)), frames.attack)


@pytest.mark.parametrize(
    "clock",
    [lambda f: batched(f, 16_000), lambda f: batched(f, 50_000), lambda f: ticking(f, SECOND)],
    ids=["16 ms batches", "50 ms batches", "whole seconds"],
)
def test_a_poor_clock_in_training_leaves_rate_and_silence_checked(drive, clock):
    trained = iceman_edge.train(clock(vehicle.simulate(40)), trees=10)
    messages = {m["id"]: m for m in trained.features.profile.tables.messages}
    assert messages[vehicle.BRAKE]["period"] == pytest.approx(20_000, rel=0.02)

    def opened(frames: Frames):
        return {(one.kind, one.id) for one in trained.monitor().process(clock(frames)).opened}

    assert opened(drive) == set()
    assert opened(fabricated(drive, vehicle.WHEELS, 3000, 4, 12)) == {("frames", vehicle.WHEELS)}
    assert opened(drive[~during(drive, 5, 99, vehicle.BRAKE)]) == {("silence", vehicle.BRAKE)}
