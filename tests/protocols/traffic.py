"""Short conversations, the buses that they take place on, and what the checks find in them."""

from dataclasses import replace
from functools import cache

import numpy as np

from iceman_edge.captures.protocol import FD_LENGTHS
from iceman_edge.checks.registry import FEATURES, FIXED_LEVELS
from iceman_edge.checks.tracker import Tracker
from iceman_edge.dbc.database import read_dbc
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.frames import EXTENDED, FD, SECOND, Frames
from iceman_edge.policy.applying import with_policy
from iceman_edge.policy.policy import Policy
from iceman_edge.profile.learning import learn_profile
from iceman_edge.regions.grader import Grader
from iceman_edge.simulation import vehicle
from iceman_edge.training.fixed_levels import with_fixed_levels

START = int(vehicle.simulate(1).time[0])
ENGINE_NAME = "11 22 33 44 00 00 00 10"


def frames_of(*lines):
    """From (seconds, ID, hexadecimal bytes). A trailing + pads the frame to eight bytes."""
    frames = Frames.zeros(len(lines), 64)
    for row, (seconds, identifier, text) in enumerate(lines):
        data = bytes.fromhex(text.rstrip("+")).ljust(8 * text.endswith("+"), b"\xaa")
        assert len(data) in FD_LENGTHS
        frames.time[row], frames.id[row] = START + round(seconds * SECOND), identifier
        frames.flags[row] = EXTENDED * (identifier > 0x7FF) | FD * (len(data) > 8)
        frames.length[row], frames.data[row, : len(data)] = len(data), list(data)
    return frames


def spaced(start, step, *lines):
    return [(start + step * n, *line) for n, line in enumerate(lines)]


def mixed(*parts):
    frames = Frames.concatenate([replace(part, attack=None) for part in parts])
    return frames[np.argsort(frames.time, kind="stable")]


def polling(request, answer, prefixes=("", "")):
    talk = [(request, f"{prefixes[0]}03 22 01 05+"), (answer, f"{prefixes[1]}04 62 01 05 2A+")]
    return [line for second in range(10) for line in spaced(second + 0.5, 0.01, *talk)]


def car(seconds=10):
    return vehicle.simulate(seconds)


def truck(seconds=10):
    """An engine, a gearbox and a display."""
    lines = [(0, 0x18EEFF00, ENGINE_NAME)]
    for identifier, period in {0x0CF00400: 0.02, 0x0CF00203: 0.02, 0x18FEF117: 0.1}.items():
        times = np.arange(0.3, seconds, period)
        lines += [(time, identifier, "01 02 03 04 05 06 07 08") for time in times]
    lines += [(time + 0.4, 0x18FECA00, "00 FF 00 00 00 00 FF FF") for time in range(seconds)]
    return mixed(frames_of(*lines))


def graded(profile):
    """No fitting: any of the other features is an attack."""
    trees = [(at, 0, 0, 1) for at, name in enumerate(FEATURES) if name not in FIXED_LEVELS]
    grader, features = Grader(Ensemble.from_trees(trees, 0, len(FEATURES))), BusFeatures(profile)
    return Detector(features, with_fixed_levels(grader, features))


@cache
def car_profile():
    """With testers on a standard pair, on a maker's, on 29 bits and with extended addressing."""
    testers = [*polling(0x7E4, 0x7EC), *polling(0x79B, 0x7BB), *polling(0x18DA10F1, 0x18DAF110)]
    testers += polling(0x750, 0x758, ("40", "40"))
    return learn_profile([mixed(car(), frames_of(*testers))], read_dbc(vehicle.DBC))


@cache
def truck_profile():
    return learn_profile([truck()])


POLICY = {
    "standing": {"id": "0x0B4", "bits": "0|8@1-", "min": -128, "max": 126},
    "id": {
        "0x5B7": {"max_rate": 20},
        "0x260": {"allow": False},
        "0x0C8": {"off": ["checksum", "payload", "schedule", "signals"]},
    },
    "ecu": {"0x726": {"answers": "0x72E", "services": [0x14], "while_standing": [0x11, 0x2F]}},
    "j1939": {"0x00": {"services": ["DM11", "DM16"]}},
}


@cache
def detector_with_everything():
    testers = [*polling(0x7DF, 0x7E8), *polling(0x18DA10F1, 0x18DAF110)]
    testers += polling(0x750, 0x758, ("40", "40"))
    own = frames_of(*[(second, 0x08D4FF55, "01+") for second in range(10)], *testers)
    return graded(with_policy(learn_profile([mixed(car(), truck(), own)]), Policy.of(POLICY)))


def judged(profile, background, lines, workshop=False):
    """The level and the reason of each line's frame."""
    talk = replace(frames_of(*lines), attack=np.ones(len(lines), bool))
    frames = Frames.concatenate([replace(background, attack=np.zeros(len(background), bool)), talk])
    frames = frames[np.argsort(frames.time, kind="stable")]
    tracker = Tracker(profile.tables)
    tracker.state.channels["workshop"] = workshop
    records = tracker.records(frames, profile.find(frames))[frames.attack]
    rows = np.column_stack([records[name] for name in FEATURES])
    payloads = map(bytes, frames.data[frames.attack])
    return graded(profile).grader.levels(rows).tolist(), list(
        map(profile.reason, records, payloads)
    )
