"""Several clean drives of each vehicle, and the folds that keep training apart from testing."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import iceman_edge
from benchmarks.cases import load
from benchmarks.common import DATA
from iceman_edge.frames import Frames

VEHICLES = ("leaf", "zoe", "mustang", "racecar", "giulia", "road")
# Buses with one clean capture each, which is cut into three drives.
OTHERS = {
    "volvo": "daga/clean.csv.gz",
    "crysys": "crysys/benign.log",
    "ioniq": "diagnostics/ioniq_fault_codes.csv.gz",
    "truck": "layouts/canedge.MF4",
    "boat": "layouts/nmea2000.pcap",
}
FOLDS = 3


def drives(vehicle: str) -> list[Frames]:
    if vehicle in OTHERS:
        whole = load(OTHERS[vehicle])
        return [
            whole[len(whole) * k // FOLDS : len(whole) * (k + 1) // FOLDS] for k in range(FOLDS)
        ]
    paths = sorted((DATA / "drives" / vehicle).iterdir())
    return [load(f"drives/{vehicle}/{path.name}") for path in paths]


@cache
def _detector(vehicle: str, fold: int, dbc: Path | None) -> iceman_edge.Detector:
    return iceman_edge.train(
        [d for k, d in enumerate(drives(vehicle)) if k % FOLDS != fold], dbc=dbc
    )


def folds(
    vehicle: str, dbc: Path | None = None
) -> Iterator[tuple[iceman_edge.Detector, list[Frames]]]:
    """Drive k, by name, is in fold k mod 3, and meets a detector trained on the other two."""
    for fold in range(FOLDS):
        yield _detector(vehicle, fold, dbc), drives(vehicle)[fold::FOLDS]
