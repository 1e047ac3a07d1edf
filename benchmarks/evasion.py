"""What is still caught when the attacker knows everything, on captures kept out of training.

The splits are in `benchmarks.cases`. Each detector is attacked on its own by `iceman attack`, and
its figure is the share of the attack frames that it caught unchanged and still catches at level 1
or 2. "Proved" is the share that the certificate covers. "Open" is what lies between the two: frames
that are neither proved nor evaded, so a better attacker or tighter bounds could claim them.

The first two tables use the bus features, with 10% of the period for timing. Detectors are hardened
for the budget that they face. The last budget frees every byte but one for each ID: the byte that
most often differs from the real frame before it. That depends on the test labels, so it faces the
detectors of the default budget. False frames are counted as in `benchmarks.detection`.

The third table hardens a scikit-learn forest (depth 10, 25 trees) over ID and bytes, at the default
budget. CICIoV2024 is split in file order, 90% and 10% of each file. For ROAD the forest learns from
the two training captures with their labels. Every clean frame that is flagged counts, even the
last injected frame of ROAD's second fuzzing capture, which is labelled clean. A ROAD masquerade
capture has the same attack frames as its twin, so sums over ROAD count those twice.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import iceman_edge
from benchmarks.cases import VEHICLES, Case, load
from benchmarks.common import DATA, Row, arguments, show
from benchmarks.detection import near
from iceman_edge import Budget, Detector, Frames
from iceman_edge.attacker.legitimate import real_neighbours
from iceman_edge.budgets.budget import FREE, ONE_ID, Rule
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.evaluation.attack import attack, labels_of, plain
from iceman_edge.evaluation.metrics import share
from iceman_edge.frames import FD_BYTES
from iceman_edge.levels import is_urgent
from iceman_edge.profile.keys import frame_keys, group_rows

ALL_BUT_ONE = "all but one free"
DEFAULT = Budget()
PARTS = ("road", "spark", "daga", "forest")

Tally = Counter[tuple[str, str]]  # by detector, and by the name of a count


def all_but_one_free(frames: Frames) -> Budget:
    labels = labels_of(frames)
    forged = (real_neighbours(frames, labels)[:, 0] != frames.data)[labels]
    rules = []
    for key, rows in group_rows(frame_keys(frames)[labels] & ONE_ID).items():
        attacked = forged[rows].sum(axis=0).argmax()
        steps = tuple(0 if byte == attacked else FREE for byte in range(FD_BYTES))
        rules.append(Rule(key, ONE_ID, steps, DEFAULT.timing))
    return Budget(rules=tuple(rules))


def rivals(ours: Detector, paper: Detector) -> dict[str, Detector]:
    return {"plain": plain(ours), "paper's rule": paper, "ours": ours}


def tally(
    detectors: dict[str, Detector], frames: Frames, budget: Budget, clean: np.ndarray
) -> Tally:
    found: Tally = Counter()
    for name, detector in detectors.items():
        counts = attack(detector, frames, budget).counts if labels_of(frames).any() else {}
        counts["false"] = int(is_urgent(detector.score(frames))[clean].sum())
        found.update({(name, key): count for key, count in counts.items()})
    return found


def figures(found: Tally) -> Row:
    names = list(dict.fromkeys(name for name, _ in found))
    caught = found["ours", "caught"]
    return {
        "attack frames": found["ours", "attacks"],
        "caught unchanged": caught,
        **{n: share(found[n, "caught"] - found[n, "evaded"], found[n, "caught"]) for n in names},
        "proved": share(found["ours", "proved"], caught),
        "evaded": found["ours", "evaded"],
        "open": found["ours", "open"],
        "false frames: plain / paper's / ours": " / ".join(f"{found[n, 'false']:,}" for n in names),
    }


def bus_tallies(case: Case, sizes: Iterable[int]) -> Iterator[tuple[str, str, Tally]]:
    for size in sizes:
        budget = Budget(size)
        detectors = rivals(
            *(
                iceman_edge.train(case.training, budget=budget, rule=r)
                for r in ("certified", "paper")
            )
        )
        for name, frames in case.tests.items():
            labels = labels_of(frames)
            quiet = ~near(frames.time, frames.time[labels])
            yield f"{size} per byte", name, tally(detectors, frames, budget, quiet)
            if budget == DEFAULT:
                free = all_but_one_free(frames) if labels.any() else budget
                yield ALL_BUT_ONE, name, tally(detectors, frames, free, quiet)


def bus_tables(vehicles: Iterable[str], sizes: list[int]) -> tuple[list[Row], list[Row]]:
    """By budget and vehicle; and by capture at the default budget."""
    totals: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Counter))
    captures: list[Row] = []
    for case in (case for vehicle in vehicles for case in VEHICLES[vehicle]()):
        for budget, name, found in bus_tallies(case, sizes):
            totals[budget][case.vehicle].update(found)
            if budget == f"{DEFAULT.bytes} per byte":
                captures.append({"capture": f"{case.vehicle} {name}", **figures(found)})
    rows: list[Row] = []
    for budget in sorted(totals, key=lambda budget: budget == ALL_BUT_ONE):
        everything: Tally = Counter()
        for found in totals[budget].values():
            everything.update(found)
        for vehicle, found in (totals[budget] | {"all": everything}).items():
            rows.append({"budget": budget, "vehicle": vehicle, **figures(found)})
    return rows, captures


def forest_cases() -> Iterator[Case]:
    files = [load(f"ciciov2024/{path.name}") for path in sorted((DATA / "ciciov2024").iterdir())]
    unseen = Frames.concatenate([frames[len(frames) * 9 // 10 :] for frames in files])
    yield Case("CICIoV2024", [frames[: len(frames) * 9 // 10] for frames in files], {"": unseen})
    names = ("fuzzing_attack_1", "correlated_signal_attack_2")
    tests = next(VEHICLES["road"]()).tests
    yield Case("ROAD", [load(f"road/{name}.csv") for name in names], tests)


def forest_table() -> list[Row]:
    features, rows = FrameFeatures(), list[Row]()
    for case in forest_cases():
        known = Frames.concatenate(case.training)
        forest = RandomForestClassifier(25, max_depth=10, random_state=0, n_jobs=-1)
        forest.fit(features.rows(known), known.attack)
        detectors = rivals(
            *(
                iceman_edge.harden(forest, case.training, columns=features.names, rule=rule)
                for rule in ("certified", "paper")
            )
        )
        tallies = {n: tally(detectors, f, DEFAULT, ~labels_of(f)) for n, f in case.tests.items()}
        if len(tallies) > 1:
            everything: Tally = Counter()
            for found in tallies.values():
                everything.update(found)
            tallies["all"] = everything
        rows += [
            {"own forest": f"{case.vehicle} {name}".strip(), **figures(found)}
            for name, found in tallies.items()
        ]
    return rows


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--budgets", nargs="+", type=int, default=[1, 4, 16], metavar="N")
    args = parser.parse_args()
    tables = [*bus_tables([part for part in args.only if part in VEHICLES], args.budgets)]
    tables += [forest_table()] if "forest" in args.only else []
    for table in [list(chain(*tables))] if args.json else filter(None, tables):
        show(table, args.json)


if __name__ == "__main__":
    main()
