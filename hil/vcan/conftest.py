import gzip
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pytest

from hil.vcan.rig import Rig
from iceman_edge import Detector, read_capture, train
from iceman_edge.captures import write_capture
from iceman_edge.checks.registry import FEATURES
from iceman_edge.detector.features import BusFeatures
from iceman_edge.profile.learning import learn_profile
from iceman_edge.simulation import vehicle
from tests.gateway.parts import any_of


@dataclass
class Case:
    detector: Path
    capture: Path


@pytest.fixture(scope="package")
def machine(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("vcan"))
    yield rig
    rig.close()


@pytest.fixture
def rig(machine):
    """The rig, with `vcan0` up and nothing running."""
    machine.add_bus("vcan0")
    yield machine
    machine.clear()


@pytest.fixture
def folder(machine, request):
    """An empty folder that both sides can write to."""
    path = machine.work / request.node.name.replace("[", "-").rstrip("]")
    path.mkdir()
    return path


def _case(rig, name, detector, suffix):
    case = Case(rig.work / f"{name}.iceman", rig.work / f"{name}{suffix}")
    detector.save(case.detector)
    return case


def _warmed(rig, case):
    rig.warm("hil.vcan.warmup:warm", case.detector, case.capture)
    return case


@pytest.fixture(scope="package")
def road(machine, shared):
    """The default detector, and two seconds of another capture in which fuzzing starts."""
    data = shared / "data" / "road"
    case = _case(machine, "road", train(data / "fuzzing_attack_1.csv"), ".csv")
    header, *rows = (data / "fuzzing_attack_2.csv").read_text().splitlines(keepends=True)
    first = int(read_capture(data / "fuzzing_attack_2.csv").attack.argmax())
    case.capture.write_text(header + "".join(rows[first - 3000 : first + 2000]))
    return _warmed(machine, case)


@pytest.fixture(scope="package")
def ciciov(machine, shared):
    """A detector from the first rows of each file, and the rows that follow those."""
    training, played = [], []
    for path in sorted((shared / "data" / "ciciov2024").glob("*.csv.gz")):
        with gzip.open(path, "rt") as lines:
            header, count = next(lines), 2500 if "benign" in path.name else 300
            training += islice(lines, 2 * count)
            played += islice(lines, count)
    (machine.work / "training.csv").write_text(header + "".join(training))
    case = _case(machine, "ciciov", train(machine.work / "training.csv", features="frame"), ".csv")
    case.capture.write_text(header + "".join(played))
    return _warmed(machine, case)


@pytest.fixture(scope="package")
def counting(machine):
    """A clean drive, and a detector that flags a gap in a counter but is deaf to jitter."""
    features = BusFeatures(learn_profile([vehicle.simulate(30)]))
    grader = any_of((FEATURES.index("unknown_id"), FEATURES.index("wrong_counter")), len(FEATURES))
    case = _case(machine, "counting", Detector(features, grader), ".log")
    write_capture(vehicle.simulate(30, seed=1), case.capture)
    return _warmed(machine, case)
