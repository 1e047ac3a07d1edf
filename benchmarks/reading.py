"""How fast captures are read and scanned, beside python-can and pandas merely reading them.

The long log is the Spark malfunction capture repeated, with its clock running on, and the long
table is the rows of the same capture's own CSV, repeated likewise. The detector has the default
settings and is trained on the other Spark capture.

"Whole process" is wall time from start to exit, with warm disk and numba caches, and peak resident
memory. "In process" leaves out start-up and imports on both sides. Ours and the peer's are each
the best of `--repeats` runs; python-can, which is slow enough to be steady, runs once.
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.common import (
    DATA,
    ICEMAN,
    Row,
    arguments,
    best_seconds,
    laps_of,
    show,
    whole_process,
)
from iceman_edge.captures import read_batches, read_capture, write_capture
from iceman_edge.frames import SECOND

TRAINING = DATA / "survival/spark_fuzzy.csv"
SCANNED = DATA / "survival/spark_malfunction.csv"
TABLES = (
    SCANNED,
    DATA / "road/correlated_signal_attack_2.csv",
    DATA / "daga/clean.csv.gz",
    DATA / "ciciov2024/decimal_benign.csv.gz",
    DATA / "recan/giulia_drive2.csv.gz",
)
PYTHON_CAN = (sys.executable, "-c", "import can, sys\nfor _ in can.LogReader(sys.argv[1]): pass")
PANDAS = (sys.executable, "-c", "import pandas, sys; pandas.read_csv(sys.argv[1])")


def write_long_log(path: Path, count: int) -> None:
    write_capture(laps_of(replace(read_capture(SCANNED), attack=None), count), path)


def write_long_table(path: Path, count: int) -> None:
    header, *lines = SCANNED.read_text().splitlines(keepends=True)
    times = read_capture(SCANNED).time.tolist()
    rests = [line.partition(",")[2] for line in lines]
    lap = times[-1] - times[0] + 1000
    with path.open("w") as stream:
        stream.write(header)
        for index in range(count):
            laps, row = divmod(index, len(lines))
            seconds, micros = divmod(times[row] + laps * lap, SECOND)
            stream.write(f"{seconds}.{micros:06},{rests[row]}")


def count_frames(path: Path) -> int:
    return sum(map(len, read_batches(path)))


def comparison(work: str, path: Path, ours: float, peer: str, theirs: float) -> Row:
    figures = {"frames": count_frames(path), "ours, s": ours, "peer": peer, "peer, s": theirs}
    return {"work": work, **figures, "times as fast": theirs / ours}


def scans(folder: Path, count: int, repeats: int) -> list[Row]:
    detector, small, log, table = (
        folder / name for name in ("d.iceman", "s.log", "l.log", "l.csv")
    )
    subprocess.run(
        [*ICEMAN, "train", TRAINING, "-o", detector], stdout=subprocess.DEVNULL, check=True
    )
    write_long_log(small, 1000)
    write_long_log(log, count)
    write_long_table(table, count)
    rows: list[Row] = []
    for name, path, peer, command in (
        ("small candump log", small, "python-can", PYTHON_CAN),
        ("long candump log", log, "python-can", PYTHON_CAN),
        (SCANNED.name, SCANNED, "pandas", PANDAS),
        ("long CSV", table, "pandas", PANDAS),
    ):
        ours, megabytes = whole_process(*ICEMAN, "scan", detector, path, repeats=repeats + 1)
        theirs, _ = whole_process(*command, path, repeats=1 if path == log else repeats)
        row = comparison(f"scan, whole process: {name}", path, ours, peer, theirs)
        rows.append({**row, "ours, MB": megabytes})
        if path == log:
            ours = best_seconds(lambda: count_frames(log), repeats)
            rows.append(comparison(f"read, in process: {name}", log, ours, peer, theirs))
    return rows


def read_table(path: Path, repeats: int) -> Row:
    ours = best_seconds(lambda: read_capture(path), repeats)
    theirs = best_seconds(lambda: pd.read_csv(path), repeats)
    return comparison(f"read, in process: {path.relative_to(DATA)}", path, ours, "pandas", theirs)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--frames", type=int, default=10_000_000, help="in the long files")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = scans(Path(folder), args.frames, args.repeats)
    show(rows + [read_table(path, args.repeats) for path in TABLES], args.json)


if __name__ == "__main__":
    main()
