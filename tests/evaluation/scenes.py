"""Hand-made detectors, and traffic with a known story, for the explanations and the report."""

from functools import cache

import numpy as np

from iceman_edge.checks.registry import FEATURES
from iceman_edge.dbc.database import read_dbc
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures, FlowFeatures, FrameFeatures
from iceman_edge.ensemble import floats
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import HIGHEST, LOWEST
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import SECOND, Frames
from iceman_edge.profile.learning import learn_profile
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions
from iceman_edge.simulation import vehicle


def boxes(count, *entries):
    """Each entry is ({feature: (low, high)}, the known row, its support)."""
    low, high = (np.full((len(entries), count), end, np.int32) for end in (LOWEST, HIGHEST))
    for box, (spans, _, _) in enumerate(entries):
        for feature, span in spans.items():
            low[box, feature], high[box, feature] = span
    _, origins, support = zip(*entries, strict=True)
    return Regions.of_boxes(low, high, np.array(origins, np.int32), support)


@cache
def bus_detector(dbc=vehicle.DBC):
    profile = learn_profile([vehicle.simulate(40)], dbc and read_dbc(dbc))
    weights = {
        FEATURES.index("unknown_id"): 100,
        FEATURES.index("early"): 40,
        FEATURES.index("far_bytes"): 20,
        FEATURES.index("jumps"): 5,
    }
    trees = [(feature, 0, 0, weight) for feature, weight in weights.items()]
    return Detector(BusFeatures(profile), Grader(Ensemble.from_trees(trees, -30, len(FEATURES))))


@cache
def drive():
    """An unknown ID from 2 s, one forged frame of the brake at 6 s, no gearbox from 9 to 14 s."""
    frames = vehicle.simulate(16, seed=1)
    elapsed = frames.time - frames.time[0]
    gone = (frames.id == vehicle.GEARBOX) & (elapsed > 9 * SECOND) & (elapsed < 14 * SECOND)
    real = frames.time[(frames.id == vehicle.BRAKE) & (elapsed > 6 * SECOND)][0]
    flood = frames.time[0] + 2 * SECOND + 1000 * np.arange(1000)
    frames = vehicle.inject(frames[~gone], 0x666, flood, np.arange(8))
    return vehicle.inject(frames, vehicle.BRAKE, np.array([real + 1000]), np.array([190, 1, 0, 0]))


def frame_detector():
    """Above 200 in byte 0 is an attack, but on 0x100 a false alarm. Down to 196 is an evasion."""
    evasions = boxes(
        10,
        ({1: (0x1A0, 0x1A0), 2: (196, HIGHEST)}, [4, 0x1A0, 202, 9, 9, 9, 0, 0, 0, 0], 3),
        ({1: (0x1A0, 0x1A0), 2: (197, 205)}, [4, 0x1A0, 201, 1, 0, 0, 0, 0, 0, 0], 7),
    )
    false_alarms = boxes(10, ({1: (0x100, 0x100)}, [4, 0x100, 250, 1, 0, 0, 0, 0, 0, 0], 2))
    ensemble = Ensemble.from_trees([(2, 200, -10, 10)], 0, 10)
    return Detector(FrameFeatures(), Grader(ensemble, evasions, false_alarms))


def four_levels():
    """Frames 1 to 4 are at levels 0 to 3 for `frame_detector`."""
    frames = Frames.zeros(4)
    frames.time[:], frames.length[:] = SECOND * np.arange(1, 5), 4
    frames.id[:] = 0x1A0, 0x1A0, 0x1A0, 0x100
    frames.data[:, 0], frames.data[:, 1] = (5, 255, 198, 255), 1
    return frames


def flows(column="bytes", word="icmp"):
    """A detector, and a table whose rows 1 to 3 are at levels 0 to 2."""
    features = FlowFeatures((column, "protocol"), {"protocol": ("tcp", "udp")}, (0, 0), (2000, 1))
    limit, near, zero = floats.encode([1000.5, 990, 0]).tolist()
    evasions = boxes(2, ({0: (near, HIGHEST), 1: (zero + 1, HIGHEST)}, floats.encode([1004, 1]), 5))
    grader = Grader(Ensemble.from_trees([(0, limit, -4, 4)], 0, 2), evasions)
    values = np.array([[12.25, 0], [1500, 1], [999.5, 2]], np.float32)
    table = FlowTable(features.names, values, None, {"protocol": ("tcp", "udp", word)})
    return Detector(features, grader), table
