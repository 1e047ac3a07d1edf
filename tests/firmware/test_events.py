"""Incidents, their rate limit, and silence."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.checks.findings import CODES
from iceman_edge.checks.registry import FEATURES
from iceman_edge.codegen.records import across_wrap
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.frames import ERROR, EXTENDED, SECOND, Frames
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions
from iceman_edge.simulation import vehicle
from tests.firmware.parts import Probe, bus_detector, vehicle_detector
from tests.gateway.parts import any_of

SILENCE, ATTACK, EVASION, RETURN, KEY_OFF = 0x8000, 0x8001, 0x8002, 0x8004, 0x8009
ERROR_STORM, BUS_OFF = 0x8007, 0x8008
OPENS = 7
RELEASED_CODES = {
    "identity": 0xE9C4,
    "length": 0x9EB2,
    "schedule": 0x11FB,
    "payload": 0x6A15,
    "counter": 0x9478,
    "checksum": 0xDF9A,
    "limits": 0x38BB,
    "freezing": 0xD306,
    "silence": 0x9DBE,
}


@pytest.fixture(scope="module")
def by_id(tmp_path_factory):
    """IDs above 0x100 are level 1, and those below it level 2."""
    low, high = np.zeros((1, 1), np.int32), np.full((1, 1), 0xFF, np.int32)
    grader = Grader(
        Ensemble.from_trees([(0, 0x100, 0, 1)], 0, 1), Regions.of_boxes(low, high, low, [1])
    )
    return Probe(Detector(FrameFeatures(("id",)), grader), tmp_path_factory.mktemp("by_id"))


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    return Probe(vehicle_detector(), tmp_path_factory.mktemp("car"))


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    features = [FEATURES.index(name) for name in ("unknown_id", "early", "wrong_length")]
    detector = Detector(vehicle_detector().features, any_of(features, len(FEATURES)))
    return Probe(detector, tmp_path_factory.mktemp("strict"))


def frames_at(times, identifier=0x200):
    frames = Frames.zeros(len(times))
    frames.time[:], frames.id[:] = times, identifier
    return frames


def summary(probe):
    return [(int(e["id"]), int(e["count"]), int(e["context"][OPENS])) for e in probe.events]


def test_the_first_frame_is_reported_at_once_with_its_bytes(by_id):
    frames = frames_at([1234], 0x18FEF100)
    frames.flags[:], frames.length[:], frames.data[:] = EXTENDED, 3, 0xAB
    by_id.start().levels(frames)
    (event,) = by_id.events
    assert (event["time"], event["id"], event["count"]) == (1234, ATTACK, 1)
    assert event["context"].tobytes().hex() == "18fef100" + "00010301" + "ababab00" + "00" * 8


@pytest.mark.parametrize("start", [0, 2**32 - 1_500_000])
@pytest.mark.parametrize("ticking", [True, False])
def test_a_flood_is_one_event_a_second_and_no_frame_goes_uncounted(by_id, start, ticking):
    by_id.start().levels(frames_at(start + 1000 * np.arange(3500)), ticking)
    assert len(by_id.events) == 4
    by_id.tick(start + 4 * SECOND)
    ids, counts, opens = zip(*summary(by_id), strict=True)
    assert (set(ids), sum(counts), opens) == ({ATTACK}, 3500, (1, 0, 0, 0, 0))


def test_a_quiet_interval_ends_the_incident(by_id):
    by_id.start().levels(frames_at([0, 3 * SECOND]), ticking=False)
    assert summary(by_id) == [(ATTACK, 1, 1)] * 2


def test_a_flood_of_one_level_does_not_delay_another(by_id):
    frames = frames_at(np.arange(100))
    frames.id[50] = 0x10
    by_id.start().levels(frames)
    assert summary(by_id) == [(ATTACK, 1, 1), (EVASION, 1, 1)]


def test_the_count_saturates(by_id):
    by_id.start().levels(frames_at(np.arange(70_000)))
    by_id.tick(SECOND)
    assert summary(by_id)[1] == (ATTACK, 65_535, 0)


def test_a_tick_from_just_before_the_frame_reports_nothing_early(by_id):
    by_id.start().levels(frames_at([5000, 5100]))
    by_id.tick(4000)
    assert len(by_id.events) == 1


def errors_at(times, classes=0x88):
    frames = frames_at(times, classes)
    frames.flags[:], frames.length[:] = ERROR, 8
    return frames


@pytest.mark.parametrize(("count", "pause"), [(15, 1000), (16, 1000), (16, 66_000), (99, 70_000)])
def test_an_error_storm_is_what_python_calls_one(car, count, pause):
    frames = errors_at(2**32 - 5000 + pause * np.arange(count))
    car.start().levels(frames)
    opened = car.detector.monitor().process(frames).opened
    assert len(opened) == (count == 16)
    expected = [(ERROR_STORM, i.count, i.start & 0xFFFFFFFF) for i in opened]
    assert [(e["id"], e["count"], e["time"]) for e in car.events] == expected


def test_each_fault_is_reported_once_a_second(by_id):
    by_id.start().levels(errors_at(1000 * np.arange(2500), classes=0x40))
    assert summary(by_id) == [(BUS_OFF, 1, 1), (ERROR_STORM, 16, 1)] * 3


def drive(seconds, seed=0):
    frames = vehicle.simulate(seconds, seed)
    return replace(frames, time=frames.time - frames.time[0])


def news(probe):
    """The ID, tenth of a second, check and detail of each event that opens."""
    names = {code: name for name, code in CODES.items()}
    fields = [(struct.unpack(">I3xB8xHH", e["context"].tobytes()), e["time"]) for e in probe.events]
    return [
        (identifier, int(time) // 100_000, names[check], detail)
        for (identifier, opens, check, detail), time in fields
        if opens
    ]


def injected(frames, identifier, *seconds):
    times = (np.arange(*seconds) * SECOND).astype(np.int64) + 1
    return vehicle.inject(frames, identifier, times, np.zeros(8, np.uint8))


def test_the_codes_of_checks_never_change():
    assert {name: CODES[name] for name in RELEASED_CODES} == RELEASED_CODES


def test_a_new_id_or_a_surge_is_news_and_no_frame_goes_uncounted(car):
    frames = injected(injected(drive(8), 0x6A5, 0.5, 8, 0.2), 0, 2, 3, 0.001)
    frames = injected(injected(frames, 0x7E0, 2.5, 2.6), 0x6A5, 6, 7, 0.001)
    levels = car.start().levels(frames)
    expected = [(0x6A5, 5), (0, 20), (0x7E0, 25), (0x6A5, 60)]
    assert news(car) == [(*event, "identity", 0) for event in expected]
    car.tick(10 * SECOND)
    assert sum(count for _, count, _ in summary(car)) == np.count_nonzero(levels)


def test_a_further_check_is_news_and_is_named_with_its_detail(strict):
    frames = drive(5)
    real = frames[(frames.id == vehicle.WHEELS) & (frames.time > SECOND)]
    frames = vehicle.inject(frames, vehicle.WHEELS, real.time + 300, real.data)
    short = vehicle.inject(frames, vehicle.WHEELS, np.array([3 * SECOND]), np.zeros(2, np.uint8))
    strict.start().levels(short)
    first, further = news(strict)
    assert (first[2:], further) == (("schedule", 0), (vehicle.WHEELS, 30, "length", 8))


def test_fuzzing_is_news_once_and_hides_no_attack(strict):
    frames = injected(drive(6), 0, 1, 6, 0.0005)
    frames.id[frames.attack] = np.random.default_rng(0).integers(0x400, 0x800, size=10_000)
    strict.start().levels(injected(frames, vehicle.BRAKE, 3, 6, 0.01))
    _, (identifier, tenths, *why) = news(strict)
    assert (identifier, why) == (vehicle.BRAKE, ["length", 4])
    assert 30 <= tenths < 35


def test_news_is_limited(by_id):
    frames = frames_at(100 * np.arange(30_000))
    frames.id[:] = 0x200 + np.arange(30_000) // 20
    by_id.start().levels(frames)
    assert 3 * 8 <= len(by_id.events) <= 3 * 9


def test_a_silence_names_its_check(car):
    car.start().levels(without(drive(5), [vehicle.BRAKE], 1.05, 9))
    assert news(car) == [(vehicle.BRAKE, 10, "silence", 0)]


def silences(probe):
    return [
        (int(e["id"]), int.from_bytes(e["context"][:4].tobytes()), int(e["time"]))
        for e in probe.events
        if e["id"] in (SILENCE, RETURN, KEY_OFF)
    ]


def without(frames, ids, start, end):
    return frames[
        ~(np.isin(frames.id, ids) & (frames.time > start * SECOND) & (frames.time < end * SECOND))
    ]


def cyclic_ids(probe):
    messages = probe.detector.features.profile.tables.messages
    return messages["id"][messages["silence"] > 0]


@pytest.mark.parametrize("seed", range(6))
def test_silences_are_those_of_python(car, seed):
    random, frames = np.random.default_rng(seed), drive(40, seed)
    ids = cyclic_ids(car)
    frames = without(frames, ids[:1], 2, 9)
    for count in (1, 2, 3, len(ids) - 2, len(ids)):
        start = random.uniform(10, 35)
        frames = without(
            frames, random.permutation(ids)[:count], start, start + random.uniform(0, 9)
        )
    frames = across_wrap(frames)
    car.start().levels(frames)
    opened = car.detector.monitor().process(frames).opened
    silent = [(i.level, member) for i in opened if i.kind == "silence" for member in i.members]
    expected = [({1: SILENCE, 3: KEY_OFF}[n], one.id, one.start & 0xFFFFFFFF) for n, one in silent]
    assert expected
    assert sorted(event for event in silences(car) if event[0] != RETURN) == sorted(expected)


def many_messages(seconds):
    """150 IDs on each of two channels, every 20 to 210 ms."""
    numbers = np.arange(300)
    times = [np.arange(61 * n, seconds * SECOND, 20_000 + n % 20 * 10_000) for n in numbers]
    senders = np.repeat(numbers, [len(own) for own in times])
    frames = replace(frames_at(np.concatenate(times), senders // 2), channels=("a", "b"))
    frames.channel[:] = senders % 2
    return frames[np.argsort(frames.time, kind="stable")]


def test_a_check_in_slices_finds_the_silences_of_python(tmp_path):
    probe = Probe(bus_detector(many_messages(12)), tmp_path)
    frames = without(many_messages(20), np.arange(40, 80), 2, 9)
    for start in range(10):  # Some come back just as they would be missed.
        frames = without(frames, [100 + start], 11, 12.9 + start / 40)
    probe.levels(frames)
    opened = probe.detector.monitor().process(frames).opened
    silent = [member for i in opened if i.kind == "silence" for member in i.members]
    assert 80 < len(silent) < 100
    expected = sorted((SILENCE, member.id, member.start) for member in silent)
    assert sorted(event for event in silences(probe) if event[0] == SILENCE) == expected


def play_with_timer(probe, frames, seconds):
    """As firmware does: a tick every 50 ms, whether or not frames come."""
    for now in range(0, seconds * SECOND, 50_000):
        probe.levels(frames[(frames.time >= now) & (frames.time < now + 50_000)], ticking=False)
        probe.tick(now + 50_000)


def test_a_timer_finds_a_silence_and_its_end(car):
    (victim,) = cyclic_ids(car)[:1]
    play_with_timer(car.start(), without(drive(12), [victim], 2, 9), 12)
    assert [event[:2] for event in silences(car)] == [(SILENCE, victim), (RETURN, victim)]


def test_a_bus_that_sleeps_and_wakes_raises_no_silence(car):
    frames = drive(4)
    again = replace(frames, time=frames.time + 15 * SECOND)
    play_with_timer(car.start(), Frames.concatenate([frames, again]), 25)
    assert silences(car) == []
