"""What every benchmark needs: the data, a stopwatch and a table."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from iceman_edge.frames import Frames

SHARED = Path(os.environ.get("ICEMAN_SHARED", Path(__file__).parents[2] / "shared"))
DATA = SHARED / "data"

ICEMAN = (sys.executable, "-m", "iceman_edge")

Row = Mapping[str, object]

# A child starts with its parent's peak memory on record, so a small parent must stand between.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024])
"""


def whole_process(*command: object, repeats: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    words = [sys.executable, "-c", STOPWATCH, *map(str, command)]
    runs = [json.loads(subprocess.check_output(words)) for _ in range(repeats)]
    return min(run[0] for run in runs), max(run[1] for run in runs)


def laps_of(frames: Frames, count: int) -> Iterator[Frames]:
    """A capture repeated to `count` frames, with its clock running on."""
    lap = frames.time[-1] - frames.time[0] + 1000
    for index, start in enumerate(range(0, count, len(frames))):
        yield replace(frames, time=frames.time + lap * index)[: count - start]


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several runs, after one that warms caches."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    return parser


def show(rows: Sequence[Row], as_json: bool = False) -> None:
    """Print rows as JSON, or as a Markdown table."""
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([_cell(row.get(n)) for n in names] for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)
