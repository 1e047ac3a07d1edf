"""The policy that `explain` prints, given back: it clears its incident, and no other."""

import json
import os
import threading
import tomllib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from iceman_edge import Detector, read_capture
from iceman_edge.captures import write_capture
from iceman_edge.policy.applying import with_policy
from iceman_edge.policy.policy import Policy, read_policy
from iceman_edge.policy.writing import policy_text
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from tests.protocols import traffic
from tests.protocols.traffic import car, car_profile, frames_of, graded, mixed, polling, spaced
from tests.vehicles import during, with_errors

# Every scene also has these two, which no policy for another incident may clear.
OTHERS = frames_of((8.2, 0x555, "01"), (8.7, 0x79B, "02 11 01+"))
MANY = range(0x700, 0x70C)
WRITE = [(0x7E4, "10 0A 2E F1 90 01 02 03"), (0x7EC, "30 00 00+"), (0x7E4, "21 04 05 06 07+")]


def talking(*lines, step=0.01):
    return mixed(car(), frames_of(*spaced(3, step, *lines)))


def on_the_truck(*lines):
    return mixed(traffic.truck(), frames_of(*spaced(3, 0.01, *lines)))


def miscounting():
    frames = car()
    frames.data[during(frames, 3, 4, vehicle.BRAKE), 3] = 0
    return frames


def without(*identifiers):
    frames = car()
    return frames[~(during(frames, 3, 7) & np.isin(frames.id, identifiers))]


def under(policy):
    return with_policy(car_profile(), Policy.of(policy))


def two_channels(frames):
    return mixed(frames, replace(talking(), channels=('a "body" #2',)))


@cache
def two_channel_profile():
    return learn_profile([two_channels(car())])


# Each has its profile, its traffic, words of its incident, and the table that allows it.
SCENES = {
    "an unknown ID": lambda: (
        car_profile(),
        talking(*[(0x5B7, "01")] * 30, step=0.1),
        "0x5B7 is not an ID",
        {"id": {"0x5B7": {"max_rate": 12}}},
    ),
    "an unknown ID in bursts": lambda: (
        car_profile(),
        mixed(car(), frames_of(*[(2 + n // 8 + n % 8 / 1000, 0x5B7, "01") for n in range(40)])),
        "0x5B7 is not an ID",
        {"id": {"0x5B7": {"max_rate": 10, "burst": 8}}},
    ),
    "an ID as fast as a flood": lambda: (
        car_profile(),
        talking(*[(0x010, "00")] * 900, step=0.001),
        "0x010 is not an ID",
        {"id": {"0x010": {"max_rate": 1200}}},
    ),
    "a new ECU's IDs": lambda: (
        car_profile(),
        talking((0x5B7, "01"), (0x000005B8 + (1 << 20), "02")),
        "0x5B7 is not an ID",
        {"id": {"0x5B7": {"max_rate": 1}, "0x001005B8": {"max_rate": 1}}},
    ),
    "an unknown ID without timestamps": lambda: (
        car_profile(),
        talking((0x5B7, "01")),
        "0x5B7 is not an ID",
        {"id": {"0x5B7": {"allow": True}}},
    ),
    "an unknown ID on one of two channels": lambda: (
        two_channel_profile(),
        mixed(
            two_channels(talking((0x5B7, "01"))),
            replace(frames_of((6, 0x5B7, "01")), channels=('a "body" #2',)),
        ),
        "0x5B7 is not an ID",
        {"id": {"0x5B7": {"channel": "can0", "max_rate": 1}}},
    ),
    "an ID that is too fast": lambda: (
        under({"id": {"0x05b7": {"max_rate": "2"}, "0x5B8": {}}}),
        talking(*[(0x5B7, "01")] * 30, step=0.1),
        "faster than the policy",
        {"id": {"0x05b7": {"max_rate": 12}, "0x5B8": {}}},
    ),
    "a forbidden ID": lambda: (
        under({"message": {"Gearbox": {"allow": "false"}}}),
        car(),
        "the policy forbids",
        {"message": {"Gearbox": {"allow": True}}},
    ),
    "a tester": lambda: (
        car_profile(),
        mixed(car(), frames_of(*polling(0x7E0, 0x7E8)[:6])),
        "0x7E0 is the visit",
        {"ecu": {"0x7E0": {}}},
    ),
    "a tester on a maker's IDs": lambda: (
        car_profile(),
        mixed(car(), frames_of(*polling(0x726, 0x72E)[:6])),
        "0x726 is the visit",
        {"ecu": {"0x726": {"answers": "0x72E"}}},
    ),
    "a tester with addresses": lambda: (
        car_profile(),
        mixed(car(), frames_of(*polling(0x6F1, 0x612, ("12", "F1"))[:6])),
        "0x6F1 is the visit",
        {"ecu": {"0x6F1": {"addressed": True, "answers": "0x612"}}},
    ),
    "a tester that asks all": lambda: (
        car_profile(),
        talking((0x7DF, "02 01 0D+"), (0x7E8, "03 41 0D 00+"), (0x7E9, "03 41 0D 00+")),
        "0x7DF is the visit",
        {"ecu": {"0x7DF": {"answers": "0x7E8"}, "0x7E1": {}}},
    ),
    "a tester that visits many ECUs": lambda: (
        car_profile(),
        talking(*(line[1:] for ecu in MANY for line in polling(ecu, ecu + 0x40)[:2]), step=0.05),
        "0x700 is the visit",
        {"ecu": {f"0x{ecu:X}": {"answers": f"0x{ecu + 0x40:X}"} for ecu in MANY}},
    ),
    "a tester whose answers come late": lambda: (
        car_profile(),
        talking(
            (0x7A0, "02 19 02+"), (0x7E0, "02 19 02+"), (0x7A8, "02 59 02+"), (0x7E8, "01 59+")
        ),
        "0x7A0 is the visit",
        {"ecu": {"0x7A0": {"answers": "0x7A8"}, "0x7E0": {}}},
    ),
    "a command": lambda: (
        car_profile(),
        talking((0x7E4, "04 14 FF FF FF+"), (0x7EC, "01 54+"), (0x7E4, "02 11 01+")),
        "0x7E4 clears fault codes",
        {"ecu": {"0x7E4": {"services": ["ClearDiagnosticInformation"]}}},
    ),
    "a command in several frames": lambda: (
        car_profile(),
        talking(*WRITE),
        "WriteDataByIdentifier",
        {"ecu": {"0x7E4": {"services": ["WriteDataByIdentifier"]}}},
    ),
    "a command while moving": lambda: (
        under(
            {
                "ecu": {"0x7E4": {"while_standing": [0x11, 0x14]}},
                "standing": {"id": "0x0B4", "bits": "0|16@1+", "min": "65535", "max": "65535"},
            }
        ),
        talking((0x7E4, "02 11 01+"), (0x7E4, "04 14 FF FF FF+")),
        "0x7E4 resets an ECU",
        {
            "ecu": {"0x7E4": {"while_standing": [0x11, 0x14], "services": ["ECUReset"]}},
            "standing": {"id": "0x0B4", "bits": "0|16@1+", "min": 65535, "max": 65535},
        },
    ),
    "a J1939 command": lambda: (
        traffic.truck_profile(),
        on_the_truck((0x18EA0017, "D3 FE 00"), (0x18EA0017, "CC FE 00")),
        "DM11",
        {"j1939": {"0x00": {"services": ["DM11"]}}},
    ),
    "a learned check": lambda: (
        car_profile(),
        miscounting(),
        "Brake has a wrong counter",
        {"id": {"0x1A0": {"off": ["counter"]}}},
    ),
    "a silence": lambda: (
        car_profile(),
        without(vehicle.GEARBOX),
        "Gearbox sent nothing",
        {"id": {"0x260": {"off": ["silence"]}}},
    ),
}


class Bench:
    def __init__(self, iceman, folder, profile, frames):
        self.iceman, self.folder, self.profile = iceman, folder, profile
        self.files = folder / "car.iceman", folder / "drive.csv"
        graded(profile).save(self.files[0])
        write_capture(frames, self.files[1])

    def incidents(self, detector=None):
        run = self.iceman("scan", detector or self.files[0], self.files[1], "--json")
        return json.loads(run.out)["incidents"]

    def first(self, words):
        return next(incident for incident in self.incidents() if words in incident["reason"])

    def explained(self, incident, *options):
        return self.iceman("explain", *self.files, "--incident", incident["number"], *options).out

    def with_printed_policy(self, incident):
        """The policy is the paragraph that starts with a table, as it stands on the screen."""
        paragraphs = self.explained(incident).split("\n\n")
        [text] = [paragraph for paragraph in paragraphs if paragraph.startswith("  [")]
        (self.folder / "policy.toml").write_text(text)
        policy = read_policy(self.folder / "policy.toml")
        graded(with_policy(self.profile, policy)).save(self.folder / "new.iceman")
        return tomllib.loads(text), self.incidents(self.folder / "new.iceman")


def unnumbered(incidents):
    return [{**incident, "number": 0, "repeats": 0} for incident in incidents]


@pytest.mark.parametrize("name", SCENES)
def test_the_printed_policy_clears_its_incident_and_no_other(iceman, tmp_path, name):
    profile, frames, words, expected = SCENES[name]()
    frames = mixed(frames, OTHERS)
    if "without timestamps" in name:
        frames = replace(frames, time=0 * frames.time, timed=False)
        profile = learn_profile([replace(car(), time=0 * car().time, timed=False)])
    bench = Bench(iceman, tmp_path, profile, frames)
    incident = bench.first(words)
    others = [other for other in bench.incidents() if other != incident]
    policy, after = bench.with_printed_policy(incident)
    assert policy == expected
    assert len(others) >= 2
    assert unnumbered(after) == unnumbered(others)
    assert ("the rate of a flood" in bench.explained(incident)) == ("flood" in name)
    blinds = name in ("a learned check", "a silence")
    assert ("attacks of its kind too" in bench.explained(incident)) == blinds
    assert (f"update {bench.files[0]} {bench.files[1]} -o" in bench.explained(incident)) == blinds


def test_the_rate_is_that_of_the_incident_so_a_later_flood_stays_one(iceman, tmp_path):
    flood = frames_of(*spaced(8, 0.002, *[(0x5B7, "01")] * 200))
    frames = mixed(talking(*[(0x5B7, "01")] * 10, step=0.1), flood)
    bench = Bench(iceman, tmp_path, car_profile(), frames)
    [left] = bench.with_printed_policy(bench.first("0x5B7"))[1]
    assert "faster than the policy allows" in left["reason"]


def test_a_strangers_j1939_command_is_said_to_stay_at_level_3(iceman, tmp_path):
    bench = Bench(iceman, tmp_path, traffic.truck_profile(), on_the_truck((0x18EA00F9, "D3 FE 00")))
    incident = bench.first("DM11")
    assert "lowers it to level 3" in bench.explained(incident)
    assert [left["level"] for left in bench.with_printed_policy(incident)[1]] == [3]


def test_train_takes_the_printed_policy(iceman, tmp_path):
    bench = Bench(iceman, tmp_path, car_profile(), mixed(talking((0x5B7, "01")), OTHERS))
    bench.with_printed_policy(bench.first("0x5B7"))
    write_capture(car(), clean := tmp_path / "clean.log")
    trained = tmp_path / "trained.iceman"
    assert iceman("train", clean, "--policy", tmp_path / "policy.toml", "-o", trained).status == 0
    frames = read_capture(bench.files[1])
    assert set(frames.id[Detector.load(trained).score(frames) > 0]) == {0x555, 0x79B}


@pytest.mark.parametrize(
    ("frames", "words", "advice"),
    [
        (lambda: talking(*[(0x400 + n, "00") for n in range(60)]), "0x400", "iceman update"),
        (lambda: talking((0x7E4, "21 01+")), "outside any transfer", "iceman update"),
        (
            lambda: talking(*[(0x7E4, f"03 22 F1 {n:02X}+") for n in range(40)], step=0.05),
            "sweep",
            "scan --workshop",
        ),
        (lambda: with_errors(car(), [3], 0x40), "bus-off", "Check the wiring"),
    ],
    ids=["fuzzing", "broken transport", "sweep", "bus-off"],
)
def test_what_no_policy_should_allow_gets_other_advice(iceman, tmp_path, frames, words, advice):
    bench = Bench(iceman, tmp_path, car_profile(), frames())
    incident = bench.first(words)
    assert json.loads(bench.explained(incident, "--json"))["remedy"]["policy"] is None
    assert advice in bench.explained(incident)
    assert "policy.toml" not in bench.explained(incident)


def test_the_suggested_update_has_the_same_map(iceman, tmp_path):
    bench = Bench(iceman, tmp_path, car_profile(), two_channels(miscounting()))
    words = ("--map", 'a "body" #2=')
    assert """ '--map=a "body" #2=' -o new.iceman""" in bench.explained({"number": 1}, *words)


def test_a_workshop_is_explained_as_it_was_scanned(iceman, tmp_path):
    bench = Bench(iceman, tmp_path, car_profile(), talking((0x7E4, "02 11 01+")))
    case = json.loads(bench.explained({"number": 1}, "--workshop", "--json"))["incident"]["case"]
    raised = [feature["name"] for feature in case["features"] if feature["value"] != "0"]
    assert (case["level"], raised) == (3, ["tester"])
    text = bench.explained({"number": 1}, "--workshop")
    assert ("limits are fixed" in text, "known clean" in text) == (True, False)


def test_a_pipe_is_explained_like_a_file(iceman, tmp_path):
    bench = Bench(iceman, tmp_path, car_profile(), talking(*[(0x5B7, "01")] * 30, step=0.1))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[bench.files[1].read_bytes()]).start()
    piped = json.loads(iceman("explain", bench.files[0], pipe, "--incident", 1, "--json").out)
    assert piped["remedy"]["policy"] == "[id.0x5B7]\nmax_rate = 12"


@pytest.mark.parametrize("text", ['a"]\n[id.0x000', "# = \\", "\x1b[2J\U0001f697", "1.0.0", "07"])
def test_names_stay_text_in_a_written_policy(tmp_path, text):
    table = {"message": {text: {"channel": text, "off": ["counter"]}}}
    written = policy_text(table, {})
    (tmp_path / "policy.toml").write_text(written, "utf-8")
    assert read_policy(tmp_path / "policy.toml").table == table
    assert all(line.isprintable() for line in written.split("\n"))
