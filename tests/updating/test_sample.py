"""Signals are learned from the sample of old traffic as from that traffic, and routes stay out."""

import zlib
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import iceman_edge
from iceman_edge import Detector, InputError
from iceman_edge.captures import write_capture
from iceman_edge.checks.signals import learning
from iceman_edge.checks.signals.catalogue import Followed
from iceman_edge.dbc.database import read_dbc
from iceman_edge.detector.features import BusFeatures
from iceman_edge.frames import SECOND, Frames
from iceman_edge.profile.learning import learn_profile
from iceman_edge.profile.merging import extended
from iceman_edge.signals import sample, sampling
from iceman_edge.signals.grid import STEP, on_grid
from iceman_edge.simulation import vehicle
from tests.updating.test_merging import agreements
from tests.vehicles import detector, during

RELEASED = Path(__file__).parents[1] / "detector/released"
POSITION = 0x465


def one_by_one(drives, dbc=None):
    return reduce(lambda old, new: extended(old, [new]), drives[1:], learn_profile(drives[:1], dbc))


def signals(profile):
    return {s.name: s for s in (Followed(profile, r) for r in range(len(profile.tables.signals)))}


def tracks(profile, identifier):
    return [track for key, track in sample.unpack(profile.sample) if key[2] == identifier]


def engine_out_of_step(drive):
    rows = np.flatnonzero(drive.id == vehicle.ENGINE)
    drive.data[rows] = np.roll(drive.data[rows], 1600, axis=0)
    return drive


@pytest.mark.parametrize("dbc", [None, read_dbc(vehicle.DBC)])
def test_drives_that_are_each_too_short_give_what_training_on_all_gives(dbc):
    drives = [vehicle.simulate(4, seed) for seed in range(14)]
    assert not any(agreements(learn_profile([drive], dbc)) for drive in drives)
    updated, whole = one_by_one(drives, dbc), learn_profile(drives, dbc)
    assert agreements(updated).keys() == agreements(whole).keys() != set()
    for name in agreements(whole):
        ours, theirs = (signals(profile)[name].signal for profile in (updated, whole))
        assert (ours.low, ours.high, ours.slope) == (theirs.low, theirs.high, theirs.slope)


def test_the_grid_reads_the_same_from_the_sample(monkeypatch):
    grids, times = [], np.arange(320) * STEP
    monkeypatch.setattr(
        learning, "are_secret", lambda found: grids.append(found) or [False] * len(found)
    )
    drive = vehicle.simulate(30)
    drive = drive[~during(drive, 9, 9.7, vehicle.WHEELS)]
    extended(learn_profile([drive], read_dbc(vehicle.DBC)), [drive[:1]])
    whole, sampled = (
        (grid.values + [[signal.series.zero] for signal in found]) * grid.known
        for found in grids
        for grid in [on_grid([signal.series for signal in found], times)]
    )
    np.testing.assert_array_equal(sampled, whole)


def test_a_relation_that_an_old_drive_refutes_is_not_taken_from_a_longer_one():
    dbc, long = read_dbc(vehicle.DBC), vehicle.simulate(120, seed=1)
    assert "EngineSpeed" in agreements(learn_profile([long], dbc))
    updated = one_by_one([engine_out_of_step(vehicle.simulate(30)), long], dbc)
    assert "EngineSpeed" not in agreements(updated)
    assert "FrontLeft" in agreements(updated)


def test_a_full_sample_grows_no_more_and_keeps_the_records(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_FRAMES", 6000)
    drives = [vehicle.simulate(60, seed) for seed in range(8)]
    # The engine is a little off for a second, and the steering wheel once jerks.
    rows = during(drives[0], 20, 21, vehicle.ENGINE)
    drives[0].data[rows, 1] += 2
    drives[0].data[np.flatnonzero(drives[0].id == vehicle.STEERING)[777], 0] ^= 0x30
    first = learn_profile(drives[:1], read_dbc(vehicle.DBC))
    half = reduce(lambda old, new: extended(old, [new]), drives[1:4], first)
    last = reduce(lambda old, new: extended(old, [new]), drives[4:], half)
    assert last.sample.nbytes < 1.15 * half.sample.nbytes
    assert max(track.clock[-1] for _, track in sample.unpack(last.sample)) < 300 * SECOND
    was, now = signals(first), signals(last)
    for name in was:
        assert now[name].signal.largest_step >= was[name].signal.largest_step
    errors = [
        p.tables.relations["error"][signals(p)["EngineSpeed"].relations[0]] for p in (first, last)
    ]
    assert errors[1] >= errors[0] > 300


def route(seconds, rate, unit=1e-7, seed=0):
    """Times, and the latitude and longitude of a car that speeds up, slows down and turns."""
    random, times = np.random.default_rng(seed), np.arange(0, seconds, 1 / rate)
    speed = np.maximum(12 + 12 * np.sin(times / 13 + seed) + 4 * np.sin(times / 4), 0)
    heading = np.cumsum(random.normal(0, 0.25 / rate**0.5, len(times))) + seed
    metres = np.cumsum([speed * np.cos(heading), speed * np.sin(heading)], axis=1).T / rate
    degrees = (48.1, 11.5) + (metres + random.normal(0, 0.3, metres.shape)) / (111e3, 74e3)
    return times, degrees / unit


def carrying(times, payloads):
    drive = vehicle.simulate(times[-1])
    sent = vehicle.inject(drive, POSITION, drive.time[0] + SECOND * times, payloads)
    return replace(sent, attack=None)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("rate", "unit"), [(1, 1e-7), (10, 1e-7), (10, 1e-5)])
def test_a_route_stays_out_of_the_sample(order, rate, unit):
    drives = []
    for seed in range(2):
        times, places = route(100, rate, unit, seed)
        drives.append(carrying(times, places.astype(f"{order}u4", order="C").view(np.uint8)))
    (track,) = tracks(one_by_one(drives), POSITION)
    doubt = 2.0 ** np.frexp(track.hidden.copy().view(f"{order}u4"))[1] * unit * 111e3
    assert (doubt < 100).sum(axis=0).max() <= 12  # each coordinate's records
    assert not (track.payloads & track.hidden).any()


def test_a_long_halt_does_not_bring_a_route_into_the_sample():
    _, places = route(40, 2)
    halt = places[-1] + np.random.default_rng(0).normal(0, 50, (7200, 2))
    payloads = np.vstack([places, halt]).astype("<u4", order="C").view(np.uint8)
    frames = Frames.zeros(len(payloads))
    frames.time[:], frames.id[:] = SECOND // 2 * np.arange(len(frames)), POSITION
    frames.length[:], frames.data[:] = 8, payloads
    (track,) = tracks(learn_profile([frames]), POSITION)
    assert (track.hidden.copy().view("<u4") < 1 << 9).all(axis=1).sum() <= 2


def test_a_route_in_pieces_stays_out_of_the_sample():
    """As in NMEA 2000: a byte numbers the message and the piece, and then come seven of data."""
    times, places = route(60, 2, 1e-16)
    data = np.zeros((len(times), 21), np.uint8)
    data[:, 2:18] = places.astype("<u8", order="C").view(np.uint8)
    numbers = (np.arange(len(times))[:, None] % 8 << 5 | np.arange(3)).astype(np.uint8)
    payloads = np.column_stack([numbers.ravel(), data.reshape(-1, 7)])
    drive = carrying((times[:, None] + 0.001 * np.arange(3)).ravel(), payloads)
    shown = np.concatenate([track.payloads for track in tracks(learn_profile([drive]), POSITION)])
    wanted = {bytes(row[1:]) for row in payloads if row[1:].any()}
    assert len(wanted & {bytes(row[1:]) for row in shown}) <= 12 < len(wanted) / 10


def test_a_hidden_signal_keeps_its_check_until_a_capture_breaks_it():
    times = np.arange(0, 200, 0.1)
    wave = (3000 + 2000 * np.sin(times / 25)).astype("<u2")
    old = learn_profile([carrying(times, wave[:, None].view(np.uint8))])
    name = "0x465 bytes 0-1"
    assert ("rate" in signals(old)[name].on, signals(old)[name].signal.sampled) == (True, 0)
    parked = carrying(times[:100], wave[[0] * 100, None].view(np.uint8))
    kept = extended(extended(old, [parked]), [parked])
    assert signals(kept)[name].signal.slope == signals(old)[name].signal.slope
    wave[50:] += 1500
    jumping = carrying(times[:100], wave[:100, None].view(np.uint8))
    assert BusFeatures(kept).rows(jumping)[:, BusFeatures.names.index("signal_jump")].any()
    assert name not in signals(extended(kept, [jumping]))


def test_a_detector_without_a_sample_keeps_its_signals_until_a_capture_breaks_them():
    old = Detector.load(RELEASED / "2-dbc.iceman")
    new = iceman_edge.update(old, vehicle.simulate(10, seed=5)).features.profile
    assert (agreements(new), len(new.sample)) == (agreements(old.features.profile), 0)
    broken = extended(new, [engine_out_of_step(vehicle.simulate(30, seed=1))])
    assert "EngineSpeed" in agreements(new).keys() - agreements(broken).keys()


def test_the_sample_can_be_dropped_and_later_updates_say_so(iceman, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    detector().save("car.iceman")
    write_capture(vehicle.simulate(3, seed=1), "drive.log")
    text = iceman("update", "car.iceman", "--no-sample", "-o", "bare.iceman").out
    assert "Sample: no longer holds values of signals" in text
    bare = Detector.load("bare.iceman")
    assert len(bare.features.profile.sample) == 0
    assert bare.report["certificate"] == detector().report["certificate"]
    for name, says in (("car.iceman", False), ("bare.iceman", True)):
        text = iceman("update", name, "drive.log", "-o", "new.iceman").out
        assert ("keeps no sample" in text) == says


def test_a_forged_sample_is_refused_or_harmless():
    profile, drive = learn_profile([vehicle.simulate(3)]), vehicle.simulate(2, seed=1)
    content, random = zlib.decompress(profile.sample.tobytes()), np.random.default_rng(0)
    forgeries, refused = [content[:-1], content + b"x"], 0
    for at in [*range(40), *random.integers(len(content), size=30)]:
        forgeries.append(content[:at] + bytes([content[at] ^ 0x81]) + content[at + 1 :])
    for packed in (b"not zlib", *map(zlib.compress, forgeries)):
        words = np.frombuffer(packed + bytes(-len(packed) % 4), "<i4")
        try:
            extended(replace(profile, sample=words), [drive])
        except InputError as error:
            refused += "sample of signals is not valid" in str(error)
    assert 15 < refused < len(forgeries)
