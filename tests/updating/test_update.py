"""`iceman update`, as a user meets it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import iceman_edge
from iceman_edge import Detector, InputError
from iceman_edge.captures import write_capture
from iceman_edge.detector.guarantee import prove
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.frames import SECOND, Frames
from iceman_edge.levels import is_urgent
from iceman_edge.regions.grader import Grader
from iceman_edge.simulation import vehicle
from tests.protocols.traffic import START, frames_of, mixed, truck
from tests.vehicles import detector, during, fabricated

RELEASED = Path(__file__).parents[1] / "detector/released"
TRAILER, RESET = 0x3C1, (4, 0x7E4, "02 11 01+")


def drive():
    return vehicle.simulate(8, seed=3)


def beats(identifier, first, last):
    return frames_of(*[(time, identifier, "01 02") for time in np.arange(first, last, 0.1)])


def towing():
    """A new ID, and a state of the gearbox that training never saw."""
    frames = drive()
    frames.data[during(frames, 3, 5, vehicle.GEARBOX), :4] = 0xF7, 0xA5, 0x5A, 0x33
    return mixed(frames, beats(TRAILER, 0, 8))


def injected(identifier, seconds, payloads):
    times = START + np.rint(seconds * SECOND).astype(np.int64)
    return vehicle.inject(drive(), identifier, times, np.asarray(payloads, np.uint8))


def flood(identifier=0):
    return injected(identifier, np.arange(4, 4.3, 0.0005), np.zeros(8))


def fuzzed_ids():
    frames = injected(0, np.arange(4, 5, 0.01), np.zeros(8))
    frames.id[frames.attack] = 0x100 + 3 * np.arange(100)
    return frames


def fuzzed_payloads():
    frames = drive()
    rows = during(frames, 2, 7, vehicle.WHEELS)
    frames.data[rows] = np.random.default_rng(0).integers(256, size=(rows.sum(), 8))
    return frames


def urgent(one, frames):
    opened = one.monitor().process(frames).opened
    return {incident.id for incident in opened if is_urgent(incident.level)}


@pytest.fixture
def update(iceman, tmp_path, monkeypatch):
    """Runs the command on a capture, and on files given as `name=text`."""
    monkeypatch.chdir(tmp_path)
    detector().save("car.iceman")

    def run(frames, *flags, old="car.iceman", **files):
        if frames is not None:
            write_capture(replace(frames, attack=None), Path("drive.log"))
        for name, text in files.items():
            Path(name).write_text(text)
            flags += (f"--{name}", name)
        done = iceman("update", old, *["drive.log"] * (frames is not None), "-o", "new", *flags)
        assert Path("new").exists() == (done.status == 0)
        assert done.status == 0 or (done.status, done.err.count("\n")) == (2, 1)
        return done

    return run


def test_a_false_alarm_is_cleared_and_attacks_are_still_caught(update, iceman):
    assert urgent(detector(), towing()) == {TRAILER, vehicle.GEARBOX}
    told, new = update(towing()).out, Detector.load("new")
    assert not urgent(new, towing()) | urgent(new, vehicle.simulate(8))
    assert "  0x3C1: is now known" in told
    assert "0x260 Gearbox: now passes other values in bytes 0, 1, 2, 3" in told
    assert "urgent incidents before, none now" in told
    assert urgent(new, fabricated(towing(), vehicle.WHEELS, 300)) == {vehicle.WHEELS}
    lie = drive()
    lie.data[during(lie, 3, 8, vehicle.WHEELS), 1] += 20
    assert urgent(new, lie) == {vehicle.WHEELS}
    counts, before = new.report["certificate"], detector().report["certificate"]
    assert counts != before
    assert counts["proved"] > 0.7 * counts["attacks"] > 1000
    assert new.report["guarantee"] == prove(new.grader)._asdict()
    assert f"{detector().hash[:16]} with drive.log" in iceman("inspect", "new").out


def test_the_api_gives_the_same_file(update):
    told = json.loads(update(towing(), "--json").out)
    assert iceman_edge.update("car.iceman", "drive.log").hash == told["new"]
    assert (told["captures"][0]["learned"], told["captures"][0]["still_urgent"]) == (
        len(towing()),
        [],
    )


@pytest.mark.parametrize(
    ("frames", "said"),
    [
        (flood, "4.0 s in: 0x000 floods the bus with 600 frames"),
        (lambda: flood(vehicle.WHEELS), "0x0B4 floods the bus"),
        (lambda: mixed(drive(), frames_of(RESET)), "ECUReset"),
    ],
)
def test_a_flood_or_a_forbidden_service_is_never_learned(update, frames, said):
    for flags in ((), ("--keep-all",)):
        refusal = update(frames(), *flags).err
        assert (said in refusal, "never learned" in refusal) == (True, True)


@pytest.mark.parametrize(
    ("frames", "said"),
    [
        (lambda: fabricated(drive(), vehicle.WHEELS, 300), "more than its sender sends"),
        (lambda: injected(vehicle.LIGHTS, np.arange(2.05, 6, 0.1), [9, 9]), "more than its sender"),
        (lambda: injected(vehicle.WHEELS, np.arange(1, 7, 0.3), [0xA5] * 8), "foreign payloads"),
        (fuzzed_ids, "unknown IDs come as if at random"),
        (fuzzed_payloads, "payloads that look random"),
        (truck, "different buses"),
    ],
)
def test_what_looks_like_an_attack_is_refused(update, frames, said):
    refusal = update(frames()).err
    assert (said in refusal, "--keep-all" in refusal) == (True, True)


def test_what_training_would_leave_out_is_refused_in_its_own_capture():
    frames = vehicle.simulate(20, seed=3)
    frames.data[during(frames, 9, 11, vehicle.STEERING), 4] ^= 0x10
    with pytest.raises(InputError, match=r"capture 2, 9\.0 s in: 0x0C8 had a wrong checksum"):
        iceman_edge.update(detector(), [drive(), frames])


def test_keep_all_learns_it_anyway(update):
    told = update(fuzzed_ids(), "--keep-all").out
    assert "  Each of these 100: is now known\n    0x100, 0x103, " in told


def test_a_logger_that_stalls_is_no_flood(update):
    frames = drive()
    held = during(frames, 3, 4.5)
    frames.time[held] = frames.time[held][-1] - 100 * np.arange(held.sum())[::-1]
    assert update(frames).status == 0
    assert not urgent(Detector.load("new"), frames)


def test_a_transfer_that_numbers_its_frames_is_no_flood(update):
    burst, numbers = 4 + np.arange(150) / 2000, np.arange(150)[:, None] * [1, 0]
    assert "--keep-all" in update(injected(TRAILER, burst, 0 * numbers)).err
    assert "0x3C1: is now known" in update(injected(TRAILER, burst, numbers)).out


def test_attack_windows_are_left_out(update):
    frames = mixed(flood(), beats(TRAILER, 0, 8))
    told = update(frames, labels="start,end\n3.9,4.4\n").out
    assert urgent(Detector.load("new"), frames) == {0}
    assert "Still urgent: 0x000 is not an ID known" in told


@pytest.mark.parametrize("window", ["0.9,2.1,,benign", "0,8,3C1,benign"])
def test_benign_windows_pick_what_is_learned(update, window):
    frames = mixed(drive(), beats(TRAILER, 1, 2), beats(0x3C2, 3, 4), beats(0x3C3, 7, 8))
    update(frames, labels=f"start,end,id,label\n{window}\n")
    assert urgent(Detector.load("new"), frames) == {0x3C2, 0x3C3}


def test_labels_that_leave_nothing(update):
    assert "no clean stretch" in update(drive(), labels="start,end\n0,9\n").err
    others = "start,end,label,file\n0,9,benign,other.log\n"
    assert "no clean stretch" in update(drive(), labels=others).err


def test_a_policy_allows_a_service_and_stays_through_later_updates(update):
    frames = mixed(drive(), frames_of(RESET))
    policy = '[ecu.0x7E4]\nservices = ["ECUReset"]\n[id.0x4D0]\nallow = false\n'
    told = update(None, policy=policy).out
    assert "checked\n  Policy: now [ecu.0x7E4] services = ECUReset" in told
    assert "Certificate: not renewed" in told
    allowing = Detector.load("new")
    assert urgent(allowing, frames) == {vehicle.DOORS}
    with pytest.raises(InputError, match="an ID that the policy forbids"):
        iceman_edge.update(allowing, frames)
    later = iceman_edge.update(allowing, frames[frames.id != vehicle.DOORS])
    assert (urgent(later, frames), len(later.report["updates"])) == ({vehicle.DOORS}, 2)


def test_a_policy_may_name_an_id_of_the_new_capture(update):
    policy = '[id.0x3C1]\noff = ["payload"]\n'
    assert "never saw that ID" in update(None, policy=policy).err
    assert update(towing(), policy=policy).status == 0


def test_trees_that_know_no_witnesses_get_the_guarantee():
    blind = Grader(Ensemble.from_trees([(0, 0, 0, 1)], 0, detector().grader.n_features))
    old, lie = replace(detector(), grader=blind), drive()
    lie.data[during(lie, 3, 8, vehicle.WHEELS), 1] += 20
    new = iceman_edge.update(old, drive())
    assert (prove(blind), urgent(old, lie)) == (None, set())
    assert ("guarantee" in new.report, vehicle.WHEELS in urgent(new, lie)) == (True, True)


def test_a_signal_that_moved_in_a_pause_of_its_message_is_not_urgent_afterwards():
    frames = drive()
    wheels = np.flatnonzero(frames.id == vehicle.WHEELS)
    frames.data[wheels[400:], 1] += 12
    frames = frames[~np.isin(np.arange(len(frames)), wheels[397:400])]
    assert vehicle.WHEELS in urgent(detector(), frames)
    assert not urgent(iceman_edge.update(detector(), frames), frames)


def test_a_released_version_2_file(update):
    old = Detector.load(RELEASED / "2-dbc.iceman")
    assert update(towing(), old=RELEASED / "2-dbc.iceman").status == 0
    new = Detector.load("new")
    assert urgent(old, towing()) > urgent(new, towing()) == set()
    assert urgent(new, flood()) == {0}
    assert new.features.profile.policy == old.features.profile.policy != {}
    assert new.features.profile.changed_checks == []


@pytest.mark.parametrize(
    ("name", "said"), [("1-dbc", "kept no observations"), ("1-frame", "no bus profile")]
)
def test_a_file_that_lacks_what_it_takes(update, name, said):
    assert said in update(drive(), old=RELEASED / f"{name}.iceman").err


def test_bad_input(update, iceman):
    assert "nothing to add" in update(None).err
    assert "is also an input" in iceman("update", "car.iceman", "x", "-o", "car.iceman").err
    with pytest.raises(InputError, match="no frames"):
        iceman_edge.update(detector(), Frames.zeros(0))


def test_channels_are_mapped(update):
    other = replace(beats(0x111, 0, 8), channels=("body",))
    frames = mixed(drive(), other)
    assert "--map body=" in update(frames).err
    assert "0x111" not in update(frames, "--map", "body=").out
