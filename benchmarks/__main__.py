"""Every speed target in one table, with each peer measured in the same run.

The methods are those of `benchmarks.scoring`, `speed`, `reading` and `commands`. Where several
vehicles or inputs are measured, the worst is shown. With --details, their own tables follow.
"""

import tempfile
from operator import itemgetter
from pathlib import Path

from benchmarks import commands, reading, scoring, speed
from benchmarks.common import Row, arguments, show

LONG = 10_000_000


def at_least(work: str, ours: float, target: float) -> Row:
    return {"work": work, "measured": ours, "target": f"{target:g} or more", "met": ours >= target}


def at_most(work: str, ours: float, target: float) -> Row:
    return {
        "work": work,
        "measured": ours,
        "target": f"{round(target, 2):g} or less",
        "met": ours <= target,
    }


def targets(forest: list[Row], detector: list[Row], scans: list[Row], runs: list[Row]) -> list[Row]:
    scan = {row["work"].removeprefix("scan, whole process: "): row for row in scans}
    log, run = scan["long candump log"], {row["command"]: row for row in runs}
    train = run["train"][f"{LONG:,} frames, s"]
    warm, cold = f"{commands.SHORT:,} frames, s", "first run, s"
    slowest = min(row["process, million frames/s"] for row in detector)
    share = max(map(itemgetter("share of tl2cgen"), detector))
    *spark, noise = map(itemgetter("times tl2cgen"), forest)
    return [
        at_least("Reference forest on Spark frames, times tl2cgen", min(spark), 4),
        {"work": "The same on uniformly random frames", "measured": noise},
        at_least("Default detector on one thread, million frames/s", slowest, 10),
        at_most("One `can.Message`, share of tl2cgen's time for a row", share, 1 / 3),
        at_least("`scan` of 10 million frames, times python-can reading", log["times as fast"], 30),
        at_most("Its memory, MB", log["ours, MB"], 500),
        at_least(
            "`scan` of a 10-million-row CSV, times pandas", scan["long CSV"]["times as fast"], 1
        ),
        at_least(
            "`scan` of an 80,000-row CSV, times pandas",
            scan[reading.SCANNED.name]["times as fast"],
            1,
        ),
        at_most("`train` on 10 million frames, s", train, 60),
        at_most("Its memory, MB", run["train"]["peak MB"], 2000),
        at_most(
            "Its time over that for 1 million",
            train / run["train"][f"{LONG // 10:,} frames, s"],
            10,
        ),
        at_most("`iceman --help`, s", run["--help"][warm], 0.15),
        at_most("A warm `scan` of 1,000 frames, s", run["scan"][warm], 1),
        at_most("The first `scan` after installing, s", run["scan"][cold], 6),
        at_most("The first `train` after installing, s", run["train"][cold], 20),
    ]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--details", action="store_true", help="also print the tables behind it")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scans = reading.scans(Path(folder), LONG, 3)
    with tempfile.TemporaryDirectory() as folder:
        runs = commands.measure(Path(folder), LONG, 3, ("--help", "train", "scan"))
    details = (scoring.measure(), speed.measure(), scans, runs)
    for table in (targets(*details), *(details if args.details else ())):
        show(table, args.json)


if __name__ == "__main__":
    main()
