"""Whatever the state machines are fed, C equals Python, and the bounds hold."""

from dataclasses import replace

import numpy as np
import pytest

from iceman_edge.budgets.budget import Budget
from iceman_edge.checks import sessions
from iceman_edge.checks.registry import FEATURES, FIXED_LEVELS, reset
from iceman_edge.checks.tracker import Tracker
from iceman_edge.codegen.records import across_wrap
from iceman_edge.frames import EXTENDED, REMOTE, SECOND
from tests.checks.test_bounds import breaches, measured_at_random
from tests.firmware.parts import Probe
from tests.protocols import traffic
from tests.protocols.traffic import frames_of, mixed

ISO_IDS = [0x7DF, 0x7E0, 0x7E8, 0x726, 0x72E, 0x750, 0x758, 0x6F1, 0x612, 0x79B, 0x5B7]
ISO_IDS += [0x18DA10F1, 0x18DAF110, 0x18DB33F5, 0x18CE10F1]
SERVICES = [0, 1, 0x10, 0x11, 0x14, 0x21, 0x22, 0x27, 0x2F, 0x3E, 0x62, 0x67, 0x7F, 0xBA]
ADDRESSES = [0x00, 0x03, 0x17, 0x55, 0xF9, 0xFE, 0xFF]
GROUPS = ["E5FE00", "00EE00", "D3FE00", "00D700", "04F000", "14F001"]
# What chance seldom makes. Each has the byte that counts up; 4 for none, and 5 for the ID.
RUNS = [(0x1CEC1700, "101C000403E3FE00", 4), (0x1CEC0017, "1100FFFFFFE3FE00", 4)]
RUNS += [(0x7E0, "04270201", 3), (0x7E0, "021004", 2), (0x7DF, "03220100", 3), (0x700, "023E00", 5)]


def one_frame(random):
    """A frame that is near enough to a protocol's to reach its branches."""
    pick = lambda values: values[random.integers(len(values))]  # noqa: E731
    small = lambda: f"{pick([0, 1, 1, 2, 2, 3, 4, 17, 247, 255]):02X}"  # noqa: E731
    if random.random() < 0.5:
        service = f"{pick(SERVICES):02X}{small()}"
        starts = [f"0{random.integers(9)}{service}", f"000{random.integers(12):X}{service}"]
        starts += [f"10{random.integers(40):02X}{service}", f"100000{small()}1000{service}"]
        starts += [f"2{random.integers(4)}"] * 2 + [f"3{random.integers(4)}", ""]
        return pick(ISO_IDS), pick(["", "", "", "F1", "40"]) + pick(starts)
    route = pick(ADDRESSES[:3] + ADDRESSES) << 8 | pick(ADDRESSES[:3] + ADDRESSES)
    terms = pick(["1C0004", "090002", f"{small()}{small()}{small()}"]) + small()
    form, text = pick(
        [
            (0xEC, f"{pick(['10', '20', '13', 'FF', '07'])}{terms}{pick(GROUPS)}"),
            (0xEC, f"11{small()}{small()}FFFF{pick(GROUPS)}"),
            (0xEB, small()),
            (0xEA, pick(GROUPS)),
            (0xEE, pick([traffic.ENGINE_NAME, "00" * 8, "01" * 8])),
            (pick([0xE3, 0xC3, 0xD4, 0xD7, 0xE8]), small()),
        ]
    )
    answers = [0x18FEE500, 0x18FEE503, 0x19F01400, 0x18FEE5F9, 0x08D4FF55]
    return pick(answers) if random.random() < 0.1 else 0x18000000 | form << 16 | route, text


def babble(seed, count=6000):
    """Random frames, runs that repeat or count up in one place, and times that jump either way."""
    random, lines, now = np.random.default_rng(seed), [], 0.0
    script = list(RUNS)
    while len(lines) < count:
        identifier, text = one_frame(random)
        length = int(random.choice([8] * 20 + [0, 1, 2, 3, 5, 12, 64]))
        place, repeats = random.integers(6), random.choice([1] * 60 + [3, 3, 6, 40, 150])
        if script and now > 3:
            (identifier, text, place), length, repeats = script.pop(0), 8, 40
        data, step = bytearray.fromhex(text), random.choice([0.001, 0.001, 0.02, 0.05])
        data += bytes(64) if random.random() < 0.8 else random.bytes(64)
        for n in range(repeats):
            now += step
            lines.append((now, identifier + (n & 31) * (place == 5), data[:length].hex()))
            data[place] = (data[place] + (place < 4)) % 256
        now += random.choice([0] * 50 + [0.3, 0.3, 3])
    frames = mixed(frames_of(*lines), traffic.truck(20), traffic.car(20))
    remote = random.random(len(frames)) < 0.005
    frames.flags[remote], frames.data[remote] = frames.flags[remote] & EXTENDED | REMOTE, 0
    frames.length[remote] = np.minimum(frames.length[remote], 8)
    for step in (-3000, -2 * SECOND, 400 * SECOND, 5000 * SECOND):
        frames.time[random.integers(len(frames)) :] += step
    return frames


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return Probe(traffic.detector_with_everything(), tmp_path_factory.mktemp("protocols"))


@pytest.fixture(scope="module")
def babbles():
    return [babble(seed) for seed in range(8)]


def test_c_equals_python(probe, babbles):
    features, findings, raised = probe.detector.features, set(), set()
    for seed, frames in enumerate(babbles):
        frames = features.fitted(across_wrap(frames) if seed % 2 else frames)
        if seed == 6:
            frames = replace(frames, time=np.zeros_like(frames.time), timed=False)
        tracker = Tracker(features.profile.tables)
        probe.start()
        for part in (frames[:5000], frames[5000:]):
            records = tracker.records(part, features.profile.find(part))
            expected = np.column_stack([records[name] for name in FEATURES])
            np.testing.assert_array_equal(probe.features(part), expected)
            findings |= set(records["finding"].tolist())
            raised |= {name for name in FIXED_LEVELS if records[name].any()}
            probe.call("iceman_reset")
            reset(tracker.state)
        np.testing.assert_array_equal(probe.start().levels(frames), probe.detector.score(frames))
    assert (findings, raised) == (set(range(sessions.FORCED_OFF + 1)), set(FIXED_LEVELS))


@pytest.mark.parametrize("budget", [Budget(0, 0), Budget(), Budget(60, 0.5)], ids=str)
def test_the_bounds_hold(babbles, budget):
    features, random = traffic.detector_with_everything().features, np.random.default_rng(0)
    for frames in map(features.fitted, babbles[:3]):
        movable = (random.random(len(frames)) < 0.3) & (np.arange(len(frames)) > 2000)
        reach = budget.reach(frames, movable, features.profile)
        low, high = features.bounds_within(frames, reach)
        assert breaches(features.rows(frames), low, high) == []
        assert breaches(measured_at_random(features.rows, frames, reach, random), low, high) == []
