"""Every command that reads a capture, as a whole process, on a short log and on a long one.

The logs are the first Giulia drive repeated, with its clock running on and one ID doubled by an
attacker for a second of every lap. `train` gets them without labels or attacks. "Warm" is the best
of `--repeats` runs (one for the long log). "First run" starts from an empty kernel cache.
"""

import os
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.cases import load
from benchmarks.common import ICEMAN, Row, arguments, laps_of, show, whole_process
from iceman_edge.captures import write_capture
from iceman_edge.frames import Frames
from iceman_edge.simulation.vehicle import inject

SHORT = 1000


def attacked(drive: Frames) -> Frames:
    real = drive[np.flatnonzero(drive.id == drive.id[0])[10:110]]
    return inject(drive, int(real.id[0]), real.time + 300, real.data[:, : real.length[0]] ^ 0x55)


def commands(folder: Path, count: int) -> dict[str, tuple[object, ...]]:
    detector, log, table = folder / "car.iceman", folder / f"{count}.log", folder / f"{count}.csv"
    drive = replace(load("recan/giulia_drive2.csv.gz"), attack=None)
    write_capture(laps_of(drive, count), log)
    write_capture(laps_of(attacked(drive), count), table)
    return {
        "train": ("train", log, "-o", folder / "new.iceman"),
        "update": ("update", detector, log, "--keep-all", "-o", folder / "new.iceman"),
        "inspect": ("inspect", log),
        "convert": ("convert", log, "-o", folder / "out.csv"),
        "scan": ("scan", detector, log),
        "scan --levels": ("scan", detector, log, "--levels", folder / "levels.csv"),
        "scan --html": ("scan", detector, table, "--html", folder / "report.html"),
        "explain": ("explain", detector, table),
        "attack": ("attack", detector, table, "-o", folder / "out.csv"),
        "evaluate": ("evaluate", detector, table),
    }


def measure(
    folder: Path, long: int, repeats: int, only: Collection[str] | None = None
) -> list[Row]:
    drive = folder / "drive.log"
    write_capture(replace(load("recan/giulia_drive2.csv.gz"), attack=None), drive)
    whole_process(*ICEMAN, "train", drive, "-o", folder / "car.iceman", repeats=1)
    short = {"--help": ("--help",), **commands(folder, SHORT)}
    short["codegen"] = ("codegen", folder / "car.iceman", "-o", folder / "c")
    sizes = {count: commands(folder, count) for count in (long // 10, long)}
    rows = []
    for name, words in short.items():
        if only and name not in only:
            continue
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
            row = {"command": name, "first run, s": whole_process(*ICEMAN, *words, repeats=1)[0]}
        row[f"{SHORT:,} frames, s"] = whole_process(*ICEMAN, *words, repeats=repeats)[0]
        for count, sized in sizes.items():
            if name in sized:
                row[f"{count:,} frames, s"], peak = whole_process(*ICEMAN, *sized[name], repeats=1)
        rows.append(row | ({"peak MB": peak} if name in sizes[long] else {}))
    return rows


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--frames", type=int, default=10_000_000, help="in the long log")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        show(measure(Path(folder), args.frames, args.repeats, args.only), args.json)


if __name__ == "__main__":
    main()
