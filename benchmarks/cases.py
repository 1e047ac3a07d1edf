"""The splits into training and test captures that the detection and evasion benchmarks share.

Training gets clean frames only, without labels. No test frame is also a training frame.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from benchmarks.common import DATA
from iceman_edge.captures import read_capture
from iceman_edge.frames import SECOND, Frames

_DAGA_SPLIT = 92 * SECOND


@dataclass(frozen=True)
class Case:
    """A test capture is labelled, or wholly clean, unless its name is in `unlabelled`."""

    vehicle: str
    training: list[Frames]
    tests: dict[str, Frames]
    dbc: Path | None = None
    unlabelled: tuple[str, ...] = ()


@cache
def load(name: str) -> Frames:
    return read_capture(DATA / name).without_errors()


def clean(frames: Frames) -> Frames:
    return frames if frames.attack is None else replace(frames[~frames.attack], attack=None)


def road() -> Iterator[Case]:
    training = [
        clean(load(f"road/{name}.csv"))
        for name in ("fuzzing_attack_1", "correlated_signal_attack_2")
    ]
    names = {
        "fuzzing 2": "fuzzing_attack_2",
        "correlated 3": "correlated_signal_attack_3",
        "correlated 3 masquerade": "correlated_signal_attack_3_masquerade",
        "reverse light": "reverse_light_off_attack_1",
        "reverse light masquerade": "reverse_light_off_attack_1_masquerade",
    }
    yield Case("ROAD", training, {label: load(f"road/{name}.csv") for label, name in names.items()})


def spark() -> Iterator[Case]:
    for trained, tested in (("fuzzy", "malfunction"), ("malfunction", "fuzzy")):
        training = [clean(load(f"survival/spark_{trained}.csv"))]
        yield Case("Spark", training, {tested: load(f"survival/spark_{tested}.csv")})


def daga() -> Iterator[Case]:
    drive = load("daga/clean.csv.gz")
    names = ("dos", "id_fuzzing", "payload_fuzzing", "single_replay", "sequence_replay", "clean")
    whole = {name.replace("_", " "): load(f"daga/{name}.csv.gz") for name in names}
    tests = {name: frames[frames.time >= _DAGA_SPLIT] for name, frames in whole.items()}
    yield Case("DAGA", [clean(drive[drive.time < _DAGA_SPLIT])], tests)


def j1939() -> Iterator[Case]:
    flood = load("j1939/dos_1ms.log")
    tests = {
        "dos": replace(flood, attack=flood.id == 0),
        "fuzzing": load("j1939/fuzz_1ms_ID_and_Data.log"),
    }
    yield Case("J1939", [load("j1939/normal.log")], tests, unlabelled=("fuzzing",))


def giulia() -> Iterator[Case]:
    first, second = (load(f"recan/giulia_drive{number}.csv.gz") for number in (2, 3))
    yield Case("Giulia", [first], {"drive 3": second})


def leaf() -> Iterator[Case]:
    training, test = [load("leaf/drive2.log"), load("leaf/startup.log")], load("leaf/drive3.log")
    yield Case("Leaf", training, {"drive 3": test})
    yield Case("Leaf", training, {"drive 3, with the DBC": test}, DATA / "leaf/EV-can_ZE1.dbc")


VEHICLES: dict[str, Callable[[], Iterator[Case]]] = {
    cases.__name__: cases for cases in (road, spark, daga, j1939, giulia, leaf)
}
