"""What the default detector flags on the simulated vehicle, and what it lets be."""

from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.errors import InputError
from iceman_edge.frames import ERROR, EXTENDED, SECOND, Frames
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks
from tests.vehicles import detector, during, fabricated, incidents


@pytest.fixture
def drive():
    return vehicle.simulate(20, seed=5)


def flagged(frames):
    return np.isin(detector().score(frames), (1, 2))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_another_drive_raises_nothing(seed):
    assert incidents(vehicle.simulate(120, seed)) == []


@pytest.mark.parametrize("delay", [150, 1000, 3000, 5000])
@pytest.mark.parametrize("identifier", [vehicle.WHEELS, vehicle.BRAKE])
def test_one_flipped_bit_is_caught_and_the_real_frames_are_not_blamed(drive, identifier, delay):
    frames = fabricated(drive, identifier, delay)
    assert np.array_equal(flagged(frames), frames.attack)


@pytest.mark.parametrize("phase", range(0, 10_000, 1250))
def test_a_flood_of_a_known_id_is_told_from_its_real_frames(drive, phase):
    times = drive.time[0] + 2 * SECOND + phase + np.arange(0, SECOND, 900)
    frames = vehicle.inject(drive, vehicle.WHEELS, times, np.full(8, 0x80, np.uint8))
    assert (flagged(frames) != frames.attack).sum() <= 2
    assert len(incidents(frames)) == 1


def test_a_masquerade_is_flagged_for_as_long_as_it_lasts(drive):
    forged = during(drive, 3, 15, vehicle.WHEELS)
    drive.data[forged] = 0x70
    assert np.array_equal(flagged(drive), forged)


def test_a_slow_message_may_be_sent_on_change_but_not_doubled_for_long(drive):
    once = fabricated(drive, vehicle.LIGHTS, 30_000, first=2, last=2.3)
    assert not flagged(once).any()
    doubled = fabricated(drive, vehicle.LIGHTS, 30_000, first=2, last=12)
    assert flagged(doubled)[doubled.attack].mean() > 0.8
    assert not flagged(doubled)[~doubled.attack].any()


def test_random_ids_are_one_incident_and_leave_the_rest_alone(drive):
    times = drive.time[0] + np.arange(SECOND, 9 * SECOND, 100)
    frames = vehicle.inject(drive, 0, times, np.zeros(8, np.uint8))
    frames.id[frames.attack] = np.random.default_rng(0).integers(1 << 29, size=len(times))
    frames.flags[frames.attack] = EXTENDED
    assert np.array_equal(flagged(frames), frames.attack)
    [incident] = incidents(frames)
    assert (incident.count, incident.several_ids) == (len(times), True)


def test_the_reason_is_in_the_users_terms(drive):
    [incident] = incidents(fabricated(drive, vehicle.WHEELS, 200))
    assert incident.reason == "0x0B4 Wheels arrived after 0.2 ms, expected 10 ms"
    assert (incident.name, incident.count) == ("Wheels", 400)


def test_a_message_that_stops_is_an_incident_until_it_returns(drive):
    [incident] = incidents(drive[~during(drive, 5, 12, vehicle.BRAKE)])
    assert (incident.kind, incident.name) == ("silence", "Brake")
    assert incident.end - incident.start == pytest.approx(7 * SECOND, abs=50_000)


def test_start_up_and_sleep_are_no_incident(drive):
    ids = np.unique(drive.id)
    rank, seconds = np.searchsorted(ids, drive.id), (drive.time - drive.time[0]) / SECOND
    awake = (seconds > 0.5 * rank) & (seconds < 12 + 0.15 * rank) | (drive.id == vehicle.LIGHTS)
    assert incidents(drive[awake]) == []


@pytest.mark.parametrize("seconds", [0.03, 0.3, 1.9, 4.5, 11])
def test_a_gap_in_the_log_is_no_incident(drive, seconds):
    assert incidents(drive[~during(drive, 4, 4 + seconds)]) == []


def test_a_logger_that_stalls_and_catches_up_is_no_incident(drive):
    stalled = during(drive, 4, 4.15)
    drive.time[stalled] = drive.time[stalled][-1]
    assert incidents(drive) == []


def test_a_clock_that_restarts_is_counted_and_raises_nothing(drive):
    monitor = detector().monitor()
    update = monitor.process(Frames.concatenate([drive, drive]))
    assert (update.opened, monitor.clock_jumps) == ([], 1)


def test_a_clock_of_whole_seconds_is_not_believed(drive):
    assert incidents(replace(drive, time=drive.time // SECOND * SECOND)) == []


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_batching_changes_nothing(batch):
    frames = with_attacks(vehicle.simulate(8, seed=6), np.random.default_rng(0), 40)
    frames = frames[~during(frames, 2, 6, vehicle.GEARBOX)]
    frames.flags[::97] = ERROR
    whole = [incident.as_dict() for incident in incidents(frames)]
    assert len(whole) > 10
    assert [incident.as_dict() for incident in incidents(frames, batch)] == whole
    counts = [incident["count"] for incident in whole if incident["kind"] == "frames"]
    assert sum(counts) == np.count_nonzero(detector().score(frames))


def test_the_runs_of_a_long_batch_change_nothing(monkeypatch):
    frames = with_attacks(vehicle.simulate(8, seed=6), np.random.default_rng(0), 40)
    frames = frames[~during(frames, 2, 6, vehicle.GEARBOX)]
    whole = [incident.as_dict() for incident in incidents(frames)]
    assert "silence" in {incident["kind"] for incident in whole}
    monkeypatch.setattr("iceman_edge.detector.scorers._RUN", 100)
    assert [incident.as_dict() for incident in incidents(frames)] == whole


def test_one_channel_fits_one_channel_and_two_need_a_map(drive):
    assert not detector().score(replace(drive, channels=("vcan7",))).any()
    other = replace(drive, id=drive.id + 1, channels=("can1",))
    both = Frames.concatenate([other, drive])
    with pytest.raises(InputError, match="--map can1="):
        detector().score(both)
    assert not detector().monitor({"can1": ""}).levels(both).any()
    assert detector().monitor({"can0": "", "can1": "can0"}).levels(both).sum() == len(other)


def test_a_wrong_length_is_a_plain_attack(drive):
    row = np.flatnonzero(drive.id == vehicle.BRAKE)[100]
    drive.length[row] = 8
    [incident] = incidents(drive)
    assert (incident.level, incident.reason) == (1, "0x1A0 Brake has 8 bytes, expected 4")
