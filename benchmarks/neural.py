"""The neural detector on NSL-KDD: the published recipe, the default, and trees beside them.

Everything learns from KDDTrain+ and is scored on KDDTest+. The default's design was chosen on
KDDTrain+ alone, with two groups of six attack types held out in turn to stand for new attacks.

Random test: each KDDTest+ attack that the classifier catches goes to FGSM, BIM, JSMA or DeepFool
at random. Recall is over the attempts that get past the classifier, and the false-positive rate is
over the normal records that the classifier passes. The default's attacker aims at the benign class
at strengths from 0.02 to 0.3; the paper's is untargeted, at 0.2. Each recipe meets both.
An evasion as made nearly always has a fractional count, which the default guard is told of, so the
rounded rows are the ones that describe an attacker who sends real traffic.

Left out: the guard learns from three methods and meets the fourth. It also goes without its rounds
against the informed attacker, whose search is a relative of BIM.

Informed attacker: projected gradient descent on both networks, over valid records, with budgets on
the classifier's logarithmic scale. Recall is over all sampled attacks, at level 1 or 2.

Trees: `iceman train` with its defaults, hardened for each budget, which here is a share of each
column's plain range. Both detectors face the same boxes around the same attacks. The trees' recall
is proved by the verifier, so it is a lower bound. The networks' is what a search failed to break,
so it is an upper bound. Times are CPU time on one thread, from a table in memory to levels.

The published CNN takes over a quarter of an hour to learn its whole Defense Train Set, so it gets a
sample, and is scored on one, unless `--whole` is given. The sample costs it many false alarms:
quote the recipe from a run with `--whole`.
"""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import iceman_edge
from benchmarks.common import DATA, arguments, show
from iceman_edge.detector.features import FlowFeatures
from iceman_edge.ensemble import floats
from iceman_edge.flows.table import FlowTable, read_flows
from iceman_edge.levels import ATTACK, BENIGN, is_urgent
from iceman_edge.neural import networks, published, training
from iceman_edge.neural.attacks import METHODS, PAPER_STRENGTH, STRENGTHS, Attacker
from iceman_edge.neural.detector import NeuralDetector
from iceman_edge.neural.examples import Examples, read_labelled, sample
from iceman_edge.neural.trials import (
    accuracy_curves,
    guard_figures,
    informed_levels,
    informed_recall,
    random_test,
    rates,
)
from iceman_edge.regions.search import ROBUST
from iceman_edge.regions.verifier import find_evasions

FAMILIES = {
    "DoS": "back land neptune pod smurf teardrop",
    "Probe": "ipsweep nmap portsweep satan",
    "R2L": "ftp_write guess_passwd imap multihop phf spy warezclient warezmaster",
    "U2R": "buffer_overflow loadmodule perl rootkit",
}
PAPER_TABLE_6 = {
    "Defense Test Set": {"accuracy": 0.9946, "precision": 0.9976, "recall": 0.9916, "f1": 0.9946},
    "Random Test Set": {"accuracy": 0.6568, "precision": 0.1860, "recall": 0.0237, "f1": 0.0421},
}
# Ways to make evasions: whether they are aimed, and whether they are rounded.
EVASIONS = {
    "aimed": (True, False),
    "aimed, rounded": (True, True),
    "as in the paper": (False, False),
    "as in the paper, rounded": (False, True),
}
CNN_ROWS = 8_000
ATTACKED_ROWS = 2_000

Rows = list[dict[str, Any]]


def trial(
    detector: NeuralDetector, test: FlowTable, aimed: bool = True, **options: Any
) -> dict[str, Any]:
    attacker = Attacker(detector.features, STRENGTHS if aimed else (PAPER_STRENGTH,), aimed)
    records, rng = detector.encoding.records(test), np.random.default_rng(0)
    return random_test(detector, records, labels(test), attacker, rng, **options).figures()


def unattacked(detector: NeuralDetector, test: FlowTable) -> Rows:
    levels = detector.score(test)
    return [
        {"stages": "classifier", **rates(labels(test), levels == ATTACK)},
        {"stages": "both", **rates(labels(test), levels != BENIGN)},
    ]


def labels(table: FlowTable) -> np.ndarray:
    assert table.attack is not None
    return table.attack


def some(table: FlowTable, rows: int) -> FlowTable:
    return table[np.sort(sample(np.arange(len(table)), rows, np.random.default_rng(0)))]


def as_published(
    train: FlowTable, names: np.ndarray, test: FlowTable, whole: bool
) -> dict[str, Rows]:
    family = {name: group for group, members in FAMILIES.items() for name in members.split()}
    kinds = np.array([family.get(name, "") for name in names])
    limit = None if whole else CNN_ROWS
    result = published.reproduce(
        train, kinds, rank_on=test, sizes=published.Sizes(guard_rows=limit)
    )
    detector, test = result.detector, some(test, 5_000)
    margins = networks.outputs(detector.guard.network, result.test_inputs[:limit])[:, 0]
    ours = {
        "Defense Test Set": guard_figures(result.test_evasion[:limit], margins > 0),
        "Random Test Set": trial(detector, test, aimed=False),
    }
    table: Rows = []
    for name, figures in ours.items():
        table.append({"set": name, "source": "paper", **PAPER_TABLE_6[name]})
        table.append({"set": name, "source": "here", **figures})

    counts = [*range(0, len(detector.features), 5), len(detector.features)]
    records = detector.encoding.records(test)
    curves = accuracy_curves(detector, records, labels(test))
    return {
        "published_table_6": table,
        "published": [
            {"evasions_made": name, **trial(detector, test, aimed, rounded=rounded)}
            for name, (aimed, rounded) in EVASIONS.items()
            if aimed or rounded
        ],
        "published_unattacked": unattacked(detector, test),
        "published_sizes": [
            {
                "features": len(detector.features),
                "defense_normal": result.normal,
                "defense_evasions": result.evasions,
                "cnn_training_rows": limit or "all",
                "guard_parameters": networks.parameters(detector.guard.network),
            }
        ],
        "published_table_4": [
            {"feature": detector.encoding.numeric[at], "shap_sum": float(result.shap_sums[at])}
            for at in detector.features[:8]
        ],
        "published_figure_3": [
            {"method": method, "features": end, **{str(count): curve[count] for count in counts}}
            for method, ends in curves.items()
            for end, curve in ends.items()
        ],
    }


def left_out(detector: NeuralDetector, train: FlowTable, test: FlowTable) -> Rows:
    rows = []
    for method in METHODS:
        with networks.seeded(0) as rng:
            examples, held_out = training.split(Examples.of(train, None, logarithmic=True), rng)
            guard = training.fit_guard(
                *(detector.classifier, detector.features, examples, held_out, rng),
                methods=[other for other in METHODS if other != method],
                adaptive_rounds=0,
            )
        for rounded in (False, True):
            figures = trial(replace(detector, guard=guard), test, methods=[method], rounded=rounded)
            rows.append({"left_out": method, "rounded": rounded, **figures})
    return rows


def microseconds(score: Callable[[FlowTable], object], table: FlowTable, repeats: int) -> float:
    score(table)
    start = time.process_time()
    for _ in range(repeats):
        score(table)
    return (time.process_time() - start) / repeats / len(table) * 1e6


def beside_trees(
    neural: NeuralDetector, train: FlowTable, test: FlowTable, attacks: FlowTable
) -> Rows:
    encoding, rows = neural.encoding, []
    records = encoding.records(attacks)
    for epsilon in (0.001, 0.01, 0.05):
        trees = iceman_edge.train(train, budget=iceman_edge.Budget(epsilon=epsilon))
        reach = FlowFeatures.fitting(train).bounds(attacks, trees.budget, labels(attacks))
        corners = (encoding.records(replace(attacks, values=floats.decode(end))) for end in reach)
        box = encoding.valid_box(records, *corners)
        order = [encoding.columns.index(name) for name in trees.features.names]
        low, high = (floats.encode(np.ascontiguousarray(end[:, order])) for end in box)
        held = {
            "trees": find_evasions(trees.grader, low, high).status == ROBUST,
            "neural": informed_levels(neural, records, *box, np.random.default_rng(0)) != BENIGN,
        }
        for name, score in (("trees", trees.score), ("neural", neural.score)):
            clean: dict[str, Any] = rates(labels(test), is_urgent(score(test)))
            share, recall = labels(test).mean(), held[name].mean()
            rows.append(
                {
                    "epsilon": epsilon,
                    "detector": name,
                    **{key: clean[key] for key in ("accuracy", "recall", "fpr")},
                    "recall_under_attack": float(recall),
                    "accuracy_under_attack": float(
                        share * recall + (1 - share) * (1 - clean["fpr"])
                    ),
                    "us_per_record": microseconds(score, test, 5),
                    "us_for_one_record": microseconds(score, test[:1], 200),
                }
            )
    return rows


def main() -> None:
    parser = arguments(__doc__)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="only the default, on fewer rows")
    size.add_argument("--whole", action="store_true", help="give the published CNN every row")
    args = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    train, names = read_labelled([DATA / "flows/KDDTrain+.txt.gz"], class_column="label")
    test = read_flows(DATA / "flows/KDDTest+.txt.gz").aligned(train.columns, train.categories)
    assert names is not None
    if args.quick:
        train, test = some(train, 40_000), some(test, 8_000)

    detector = training.train(train)
    plain = trial(detector, test)
    headline = {
        "random_test_recall": plain["recall"],
        "random_test_fpr": plain["fpr"],
        "guard_parameters": networks.parameters(detector.guard.network),
    }
    tables = {"default": [{"evasions_made": "aimed", **plain}]}
    if not args.quick:
        for name, (aimed, rounded) in EVASIONS.items():
            if rounded or not aimed:
                figures = trial(detector, test, aimed, rounded=rounded)
                tables["default"].append({"evasions_made": name, **figures})
        attacks = some(test[labels(test)], ATTACKED_ROWS)
        tables["default_unattacked"] = unattacked(detector, test)
        tables["method_left_out"] = left_out(detector, train, test)
        tables["informed_attacker"] = informed_recall(
            detector,
            detector.encoding.records(attacks),
            (0, *STRENGTHS, 0.5, 1),
            np.random.default_rng(0),
        )
        tables["beside_trees"] = beside_trees(detector, train, test, attacks)
        tables |= as_published(train, names, test, args.whole)
    if args.json:
        print(json.dumps(headline | tables, indent=2))
        return
    for title, rows in {"headline": [headline], **tables}.items():
        print(title.replace("_", " ").capitalize(), end="\n\n")
        show(rows)


if __name__ == "__main__":
    main()
