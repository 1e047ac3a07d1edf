"""Training leaves out what would blind the detector, and nothing that a vehicle ordinarily does."""

import json
from dataclasses import replace

import numpy as np
import pytest

import iceman_edge
from iceman_edge.captures import read_capture
from iceman_edge.captures.writer import write_capture
from iceman_edge.errors import InputError
from iceman_edge.frames import SECOND, Frames
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from iceman_edge.training.screening import screened
from tests.vehicles import during, fabricated

DRIVE = vehicle.simulate(60)
RANDOM = np.random.default_rng(0).integers(256, size=(8000, 8), dtype=np.uint8)


def screen(*captures):
    unlabelled = [replace(frames, attack=None) for frames in captures]
    return screened(unlabelled, [f"logs/{number}.log" for number in range(len(captures))])


def times(first, last, step):
    return DRIVE.time[0] + np.arange(first * SECOND, last * SECOND, step).astype(np.int64)


def injected(identifier, step, payloads=RANDOM[0], first=20, last=23, into=DRIVE):
    when = times(first, last, step)
    return vehicle.inject(
        into, identifier, when, payloads[: len(when)] if payloads.ndim > 1 else payloads
    )


def forged(identifier, payloads, columns=slice(None), first=20, last=23):
    rows, data = np.flatnonzero(during(DRIVE, first, last, identifier)), DRIVE.data.copy()
    own = data[rows, : DRIVE.length[rows[0]]]
    own[:, columns] = payloads(own)[..., columns]
    data[rows, : own.shape[1]] = own
    return replace(DRIVE, data=data)


def fuzzed():
    frames = injected(0, 500, RANDOM)
    frames.id[frames.attack] = np.random.default_rng(0).integers(0x800, size=frames.attack.sum())
    return frames


ATTACKS = {
    "injection": (lambda: fabricated(DRIVE, vehicle.WHEELS, 3000, 20, 23), "0x0B4"),
    "sparse injection": (lambda: injected(vehicle.WHEELS, 100_000), "0x0B4"),
    "slow ID doubled": (lambda: fabricated(DRIVE, vehicle.LIGHTS, 3000, 20, 23), "0x420"),
    "flood of an event": (lambda: injected(vehicle.DOORS, 10_000, RANDOM[0, :2]), "0x4D0"),
    "flood": (lambda: injected(0, 500), "0x000"),
    "flood of a tester's ID": (lambda: injected(0x7DF, 500), "0x7DF"),
    "new ID": (lambda: injected(0x123, 20_000), "0x123"),
    "fuzzing": (fuzzed, "more IDs"),
    "random payloads": (lambda: forged(vehicle.GEARBOX, lambda p: RANDOM[: len(p), :4]), "0x260"),
    "other speeds": (lambda: forged(vehicle.WHEELS, lambda p: p + np.uint8(60)), "0x0B4"),
    "one byte": (lambda: forged(vehicle.WHEELS, lambda p: p * 0 + 200, [1]), "0x0B4"),
    "stuck counter": (lambda: forged(vehicle.BRAKE, lambda p: p[0]), "0x1A0"),
    "wrong checksum": (lambda: forged(vehicle.STEERING, lambda p: p ^ 1, [4]), "0x0C8"),
}


@pytest.mark.parametrize("name", ATTACKS)
def test_a_short_attack_teaches_nothing(name):
    make, subject = ATTACKS[name]
    kept, (note,) = screen(make())
    assert (note["file"], note["kind"]) == ("0.log", "stretch")
    assert subject in note["reason"]
    assert 17.9 < note["offset"] < 20
    assert 3 < note["end"] - note["start"] < 7
    start, end = (round(note[edge] * SECOND) for edge in ("start", "end"))
    clean = learn_profile([DRIVE[DRIVE.time < start], DRIVE[DRIVE.time > end]]).arrays()
    for column, values in learn_profile(kept).arrays().items():
        assert np.array_equal(values, clean[column]), column


def _without(identifiers, first, last):
    return DRIVE[~(np.isin(DRIVE.id, identifiers) & during(DRIVE, first, last))]


def _stalled():
    held = during(DRIVE, 20, 21.4)
    return replace(DRIVE, time=np.where(held, DRIVE.time[held][-1], DRIVE.time))


def _woken():
    frames = DRIVE
    for identifier in range(0x300, 0x310):
        frames = injected(identifier, 20_000, into=frames)
    return frames


def _moving_off():
    """The high nibble of a checksum counts down with the counter, until a signal moves."""
    frames = forged(vehicle.BRAKE, lambda p: p * 0, slice(3), 0, 60)
    rows = frames.id == vehicle.BRAKE
    frames.data[rows, 1] = during(frames, 20, 23)[rows] * (np.arange(rows.sum()) // 2 % 3)
    frames.data[rows, 2] = (-np.arange(rows.sum()) - frames.data[rows, 1]) % 16 << 4
    return frames


def _recurring():
    frames = DRIVE
    for first in range(8, 55, 9):
        frames = injected(0x123, 20_000, first=first, last=first + 1, into=frames)
    return frames


ORDINARY = {
    "a drive": lambda: DRIVE,
    "no times": lambda: replace(DRIVE, time=DRIVE.time * 0, timed=False),
    "a coarse clock": lambda: replace(DRIVE, time=DRIVE.time // 100_000 * 100_000),
    "start-up values": lambda: forged(vehicle.ENGINE, lambda p: p | 255, first=0, last=1),
    "a burst at key-off": lambda: injected(0x123, 10_000, into=_without([vehicle.ENGINE], 23, 60)),
    "a switch": lambda: forged(vehicle.GEARBOX, lambda p: p | 0x80, [1, 2]),
    "a field that only seemed to count": _moving_off,
    "a tester": lambda: injected(0x7E0, 10_000, RANDOM),
    "an ECU that wakes": _woken,
    "a message that recurs": _recurring,
    "a long state": lambda: injected(0x123, 20_000, last=40),
    "a stalling logger": _stalled,
    "lost frames": lambda: DRIVE[~during(DRIVE, 20, 23) | (np.arange(len(DRIVE)) % 10 > 0)],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_traffic_is_kept_whole(name):
    frames = ORDINARY[name]()
    (kept,), notes = screen(frames)
    assert (len(kept), notes) == (len(frames), [])


def test_labels_are_taken_at_their_word():
    frames = injected(0, 500, into=forged(vehicle.BRAKE, lambda p: p[0]))
    (kept,), notes = screened([frames], ["labelled"])
    assert (len(kept), notes) == (len(frames), [])


def test_the_right_capture_and_channel_are_named_without_times_too():
    def two_channels(second):
        both = Frames.concatenate([DRIVE, replace(second, channels=("body",))])
        return both[np.argsort(both.time, kind="stable")]

    _, (note,) = screen(two_channels(DRIVE), two_channels(injected(0, 500)))
    assert (note["file"], note["channel"], note["ids"]) == ("1.log", "body", ["0x000"])
    long = vehicle.simulate(200)
    flood = injected(0, 1000, first=100, last=102, into=long)
    kept, (note,) = screen(replace(flood, time=flood.time * 0, timed=False))
    assert (note["start"], note["first_frame"]) == (None, len(kept[0]))
    assert all(frames.id.all() for frames in kept)


@pytest.mark.parametrize(
    ("delay", "tick", "share"), [(0, 1, 1), (150, 1, 1), (0, 50_000, 1), (0, 0, 1), (0, 1, 0.3)]
)
def test_frames_logged_twice_count_once(delay, tick, share):
    drive = replace(DRIVE, time=DRIVE.time // max(tick, 1) * tick, timed=tick > 0)
    count = int(len(drive) * share)
    twice = Frames.concatenate([drive, replace(drive[:count], time=drive.time[:count] + delay)])
    order = np.lexsort((np.arange(len(twice)) % len(drive), twice.time))
    (kept,), notes = screen(twice[order])
    assert notes == [{"file": "0.log", "kind": "doubled", "frames": count}]
    assert np.array_equal(kept.data, drive.data)
    assert np.array_equal(kept.time, drive.time)


def test_a_sender_that_repeats_itself_is_no_doubled_log():
    lights = DRIVE[DRIVE.id == vehicle.LIGHTS]
    assert (
        screen(vehicle.inject(DRIVE, vehicle.LIGHTS, lights.time + 300, lights.data[:, :2]))[1]
        == []
    )


def test_different_buses_are_refused():
    with pytest.raises(
        InputError, match=r"logs/0.log and logs/2.log are of different buses.*share 0"
    ):
        screen(DRIVE, DRIVE, replace(DRIVE, id=DRIVE.id + 1))
    with pytest.raises(InputError, match="such as 0x0A0, with other lengths"):
        screen(DRIVE, replace(DRIVE, length=DRIVE.length - 1))


def test_states_of_one_bus_and_a_tester_are_not():
    front = DRIVE.id <= vehicle.BRAKE
    tester = replace(DRIVE, id=0x7E0 + DRIVE.id % 7)
    assert len(screen(DRIVE[front], DRIVE[~front], tester, DRIVE)[0]) == 4


@pytest.mark.parametrize("name", ["leaf", "giulia"])
def test_real_drives_are_one_bus_and_lose_nothing(shared, name):
    paths = sorted((shared / "data/drives" / name).iterdir())
    drives = [read_capture(path).without_errors() for path in paths]
    assert screen(*drives)[1] == []
    with pytest.raises(InputError, match="different buses"):
        screen(drives[0], replace(DRIVE, channels=drives[0].channels))


def test_train_says_what_it_left_out_and_stays_sharp(iceman, tmp_path):
    flawed = injected(0x321, SECOND, into=fabricated(DRIVE, vehicle.WHEELS, 3000, 30, 32))
    twice = replace(flawed, attack=None)[np.arange(len(flawed)).repeat(2)]
    write_capture(twice, tmp_path / "flawed.log")
    out = iceman("train", tmp_path / "flawed.log", "-o", tmp_path / "d.iceman", "--trees", 20).out
    assert f"flawed.log: {len(flawed):,} frames that were logged twice" in out
    assert "s in) for 4.0 s, where 0x0B4 came far more often" in out
    assert "0x321 (3 frames)" in out
    attacked = fabricated(vehicle.simulate(10, seed=1), vehicle.WHEELS, 3000)
    levels = iceman_edge.Detector.load(tmp_path / "d.iceman").score(attacked)
    assert (levels[attacked.attack] > 0).mean() > 0.95
    report = json.loads(iceman("inspect", tmp_path / "d.iceman", "--json").out)
    assert [note.get("ids") for note in report["left_out"]] == [None, ["0x0B4"]]


def test_keep_all_merges_anything():
    drives = [DRIVE[:1000], replace(DRIVE, id=DRIVE.id + 1)[:1000]]
    with pytest.raises(InputError, match="capture 1 and capture 2 are of different buses"):
        iceman_edge.train(drives)
    assert iceman_edge.train(drives, keep_all=True, trees=8).report["left_out"] == []
