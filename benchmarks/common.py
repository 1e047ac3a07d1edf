"""What every benchmark needs: the data, a stopwatch and a table."""

import argparse
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

SHARED = Path(os.environ.get("ICEMAN_SHARED", Path(__file__).parents[2] / "shared"))
DATA = SHARED / "data"

Row = Mapping[str, object]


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
