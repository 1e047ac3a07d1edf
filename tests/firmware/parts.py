"""Detectors and traffic for the tests of the generated C, and ways to run it on this machine."""

import ctypes
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from iceman_edge.captures.protocol import FD_LENGTHS
from iceman_edge.checks.check import MOST
from iceman_edge.checks.registry import FEATURES
from iceman_edge.codegen.records import to_records
from iceman_edge.codegen.render import generate
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures, FrameFeatures
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.frames import EXTENDED, FD, REMOTE, SECOND, Frames
from iceman_edge.profile.learning import learn_profile
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions
from iceman_edge.simulation import vehicle
from iceman_edge.simulation.synthesis import with_attacks
from tests.checks import sealing

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wpedantic", "-Werror"]
FRAME_LIMITS = [64, 0x7FF, *[255] * 8]
EVENT = np.dtype([("time", "<u4"), ("id", "<u2"), ("count", "<u2"), ("context", "u1", (20,))])


def run(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def build_host(detector, folder, optimise="-O0"):
    generate(detector, folder, "host")
    run("make", "-C", folder, f"CFLAGS={optimise} {' '.join(STRICT)}")
    return folder / "iceman_host"


class Probe:
    """The library, compiled with probe.c and loaded into this process."""

    def __init__(self, detector, folder, real_time=False):
        self.detector = detector
        generate(detector, folder, real_time=real_time)
        source, output = Path(__file__).with_name("probe.c"), folder / "probe.so"
        run("cc", "-std=c99", *STRICT, "-shared", "-fPIC", "-I", folder, "-o", output, source)
        self._library = ctypes.CDLL(str(output))
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(self._record)
        self.start()

    def _record(self, user, event):
        self.events.append(np.frombuffer(ctypes.string_at(event, EVENT.itemsize), EVENT)[0])

    def start(self):
        """Begin afresh, in memory that is not zero."""
        self.events = []
        self._state = np.full(self._library.state_size(), 0xCD, np.uint8)
        self.call("iceman_init", self._callback, None)
        return self

    def call(self, function, *arguments):
        return getattr(self._library, function)(self._state.ctypes, *arguments)

    def tick(self, time):
        self.call("iceman_tick", ctypes.c_uint32(int(time)))

    def grade(self, rows):
        rows, levels = np.ascontiguousarray(rows, np.int32), np.empty(len(rows), np.uint8)
        self._library.grade_rows(rows.ctypes, ctypes.c_size_t(len(rows)), levels.ctypes)
        return levels

    def levels(self, frames, ticking=True):
        records = to_records(self.detector, frames) if isinstance(frames, Frames) else frames
        levels, count = np.empty(len(frames), np.uint8), ctypes.c_size_t(len(frames))
        self.call("run_frames", records.ctypes, count, ctypes.c_bool(ticking), levels.ctypes)
        return levels

    def features(self, frames):
        records, rows = (
            to_records(self.detector, frames),
            np.empty((len(frames), len(FEATURES)), "u1"),
        )
        self.call("track_frames", records.ctypes, ctypes.c_size_t(len(frames)), rows.ctypes)
        return rows


def random_ensemble(random, limits, trees, depth, leaves=None):
    """Full trees, no split of which is made needless by one above it."""

    def grow(low, high, depth):
        if not depth or (low == high).all():
            return int(random.integers(-9999, 10_000) if leaves is None else random.choice(leaves))
        feature = int(random.choice(np.flatnonzero(low < high)))
        threshold = int(random.integers(low[feature], high[feature]))
        left_high, right_low = high.copy(), low.copy()
        left_high[feature], right_low[feature] = threshold, threshold + 1
        return feature, threshold, grow(low, left_high, depth - 1), grow(right_low, high, depth - 1)

    grown = [grow(np.zeros(len(limits), int), np.array(limits), depth) for _ in range(trees)]
    ensemble = Ensemble.from_trees(grown, 0, len(limits))
    rows = random.integers(0, np.add(limits, 1), (999, len(limits)))
    return replace(ensemble, bias=-int(np.median(ensemble.margin(rows))))


def random_regions(random, limits, boxes, scored):
    """Boxes that bound about three features each, and perhaps the paper's intervals."""
    ends = np.sort(random.integers(0, np.add(limits, 1), (2, boxes, len(limits))), axis=0)
    free = random.random((boxes, len(limits))) > 3 / len(limits)
    free[np.arange(boxes)[:, None], random.integers(len(limits), size=(boxes, 3))] = False
    low, high = np.where(free, -(2**31), ends[0]), np.where(free, 2**31 - 1, ends[1])
    regions = Regions.of_boxes(*(a.astype(np.int32) for a in (low, high, ends[0])), [1] * boxes)
    if not scored:
        return regions
    intervals = [
        (feature, *pair)
        for feature, limit in enumerate(limits)
        for pair in np.sort(random.choice(limit + 1, 6, replace=False)).reshape(3, 2)
    ]
    weights = random.integers(0, 400, len(limits))
    return regions.with_score(intervals, weights, 0.6 * weights.sum())


def random_grader(random, limits, trees=12, depth=4, boxes=6, scored=True, leaves=None):
    ensemble = random_ensemble(random, limits, trees, depth, leaves)
    return Grader(ensemble, *(random_regions(random, limits, boxes, scored) for _ in range(2)))


def frame_detector(seed=0, **shape):
    return Detector(
        FrameFeatures(), random_grader(np.random.default_rng(seed), FRAME_LIMITS, **shape)
    )


def bus_detector(training, dbc=None):
    """No fitting: the level is a count of the features, so that each one shows in it."""
    trees = [(feature, 0, 0, (feature, 3, 1, 2)) for feature in range(len(FEATURES))]
    trees[FEATURES.index("unknown_id")] = (FEATURES.index("unknown_id"), 0, 0, 2)

    def where(feature):
        low, high = np.zeros((1, len(FEATURES)), np.int32), np.full((1, len(FEATURES)), MOST)
        low[0, feature] = 1
        return Regions.of_boxes(low, high.astype(np.int32), low, [1])

    ensemble = Ensemble.from_trees(trees, -1, len(FEATURES))
    grader = Grader(
        ensemble, where(FEATURES.index("jumps")), where(FEATURES.index("wrong_checksum"))
    )
    return Detector(BusFeatures(learn_profile([training], dbc)), grader)


@cache
def vehicle_detector():
    from iceman_edge.dbc.database import read_dbc

    return bus_detector(vehicle.simulate(20), read_dbc(Path(vehicle.__file__).with_suffix(".dbc")))


# For each message of `fd_traffic`, by length. The multiplexed ones have none.
_FD_SEALS = [
    *("sum", "negated sum", "nibble sum", "Volkswagen", "profile 4", None, "Hyundai CAN FD"),
    *("Modbus", "profile 6", "nibble XOR", "SAE J1850", "XOR", "negated nibble sum", None),
    *("sum of some", "profile 1, alternating", "SMBus", "Nissan", "CRC of the first bytes"),
    *("profile 22", "ID after the payload", None),
]


def fd_traffic(seconds, seed):
    """Two CAN FD buses, with every length, every kind of checksum, counters and a multiplexer."""
    random, batches = np.random.default_rng(seed), []
    for number, width in enumerate([w for w in FD_LENGTHS if w >= 5] * 2):
        seal = sealing.SEALS.get(_FD_SEALS[number])
        period = (10_000, 20_000, 50_000, 100_000)[number % 4]
        steps = np.arange(int(seconds * SECOND) // period)
        frames = replace(Frames.zeros(len(steps), 64), channels=("body", "drive"))
        frames.time[:] = 1000 * number + period * steps + random.integers(0, 300, len(steps))
        extended = number % 3 == 0
        frames.id[:] = 0x18F00010 + 0x100 * number if extended else 0x100 + number // 2
        frames.flags[:], frames.length[:] = FD | EXTENDED * extended, width
        frames.channel[:] = number % 2
        data = frames.data[:, :width]
        data[:] = np.arange(width) * 7 + 20 * np.sin(steps[:, None] / 40 + np.arange(width)) % 256
        data[:, 0], data[:, 1], data[:, -1] = random.integers(0, 256, len(steps)), steps % 16, 0
        if number % 8 == 5:
            data[:, 0], data[:, 2:5] = steps % 3, steps[:, None] % 3 * 90
        for row in data if seal else ():
            row[:] = list(seal(bytearray(row)))
        batches.append(frames)
    frames = Frames.concatenate(batches)
    return frames[np.argsort(frames.time, kind="stable")]


@cache
def fd_detector():
    return bus_detector(fd_traffic(8, seed=0))


def mangled(clean, seed):
    """Attacks of all kinds; lost, altered, frozen and remote frames; pauses and a step back."""
    random = np.random.default_rng(seed)
    frames = with_attacks(clean, random, 200)
    frames = replace(frames[random.random(len(frames)) > 0.02], attack=None)
    width = frames.data.shape[1]

    def some(share):
        return np.flatnonzero(random.random(len(frames)) < share)

    rows = some(0.05)
    frames.data[rows, random.integers(0, 8, len(rows))] = random.integers(0, 256, len(rows))
    busiest = np.flatnonzero(frames.id == np.bincount(clean.id[clean.id < 0x800]).argmax())[-300:]
    frames.data[busiest[:100]], frames.data[busiest[100:200]] = frames.data[busiest[0]], 0
    rows = some(0.01)
    frames.length[rows] = random.choice([n for n in FD_LENGTHS if n <= width], len(rows))
    frames.flags[frames.length > 8] |= FD
    frames.flags[some(0.003)] ^= EXTENDED
    frames.flags[frames.id > 0x7FF] |= EXTENDED
    rows = some(0.003)
    frames.flags[rows], frames.data[rows] = frames.flags[rows] & EXTENDED | REMOTE, 0
    frames.length[rows] = np.minimum(frames.length[rows], 8)
    frames.data[np.arange(width) >= frames.length[:, None]] = 0
    for step in (30_000, 300_000, 3 * SECOND, 5000 * SECOND, -2 * SECOND):
        frames.time[random.integers(len(frames)) :] += step
    frames.time[:] += 10 * SECOND
    return frames


def edge_rows(random, grader, limits, count=20_000):
    """Random rows, and rows that reach each split on and beside its threshold."""
    limits = np.array(limits)
    rows = [random.integers(0, limits + 1, (count, len(limits)))]
    for trees in (*grader.votes, grader.shortcuts):
        low = np.zeros((len(trees.feature), len(limits)), np.int64)
        high = np.tile(limits, (len(low), 1))
        splits = np.flatnonzero(trees.feature >= 0)
        for at, (feature, threshold, left, right) in zip(
            splits, trees.nodes[splits].tolist(), strict=True
        ):
            low[[left, right]], high[[left, right]] = low[at], high[at]
            high[left, feature] = min(threshold, high[at, feature])
            low[right, feature] = max(threshold + 1, low[at, feature])
        for offset in (-1, 0, 1, 2):
            beside = random.integers(0, limits + 1, (len(splits), len(limits)))
            beside = np.clip(beside, low[splits], high[splits])
            beside[np.arange(len(splits)), trees.feature[splits]] = (
                trees.threshold[splits].astype(int) + offset
            )
            rows.append(beside)
    return np.clip(np.concatenate(rows), 0, limits).astype(np.int32)
