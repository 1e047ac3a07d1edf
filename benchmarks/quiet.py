"""False alarms on clean drives that training never saw, with every check on.

The folds are those of `benchmarks.drives`. The drives are unlabelled, and taken to be clean; ROAD's
hold traces of attacks, and are left out. Levels 1 and 2 and silences are urgent. "Early" figures
are for a detector trained on a vehicle's first two drives, and tested on the rest. Its "kinds"
are the urgent incidents that differ, as `scan` of all those drives tells them apart.
"""

from collections.abc import Iterable

import iceman_edge
from benchmarks.common import Row, arguments, show
from benchmarks.drives import OTHERS, VEHICLES, drives, folds
from iceman_edge.alerts.listing import likeness
from iceman_edge.frames import Frames
from iceman_edge.levels import is_urgent
from iceman_edge.training.sets import seconds_of

CLEAN = tuple(vehicle for vehicle in VEHICLES if vehicle != "road")


def counts(cases: Iterable[tuple[iceman_edge.Detector, list[Frames]]]) -> tuple[float, int, int]:
    """Minutes, urgent incidents, and those at level 3."""
    seconds, levels = 0.0, []
    for detector, tests in cases:
        seconds += seconds_of(tests)
        levels += [one.level for drive in tests for one in detector.monitor().process(drive).opened]
    urgent = sum(map(is_urgent, levels))
    return seconds / 60, urgent, len(levels) - urgent


def kinds(detector: iceman_edge.Detector, tests: list[Frames]) -> int:
    opened = [one for drive in tests for one in detector.monitor().process(drive).opened]
    return len({likeness(one) for one in opened if is_urgent(one.level)})


def measure(vehicles: list[str]) -> list[Row]:
    rows: list[dict[str, object]] = []
    names = ("minutes", "urgent", "level 3")
    for vehicle in vehicles:
        first, rest = drives(vehicle)[:2], drives(vehicle)[2:]
        cases = [(iceman_edge.train(first), rest)] if len(rest) > 1 else []
        early = counts(cases)
        row = dict(zip(names, counts(folds(vehicle)), strict=True))
        rows.append(
            {"vehicle": vehicle}
            | row
            | {f"early {n}": v for n, v in zip(names, early, strict=True)}
            | {"early kinds": sum(kinds(*case) for case in cases)}
        )
    hourly = {
        prefix + name: 60 * sum(r[prefix + name] for r in rows) / minutes
        for prefix in ("", "early ")
        for name in names[1:]
        if (minutes := sum(r[f"{prefix}minutes"] for r in rows))
    }
    return [*rows, {"vehicle": "per hour", **hourly}]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=(*CLEAN, *OTHERS), default=list(CLEAN))
    args = parser.parse_args()
    show(measure(args.only), args.json)


if __name__ == "__main__":
    main()
