"""The verifier's speed, beside Veritas (`pip install dtai-veritas`).

Robustness: does any change of up to 4 per byte flip the reference forest, for each of the oracle's
3,000 rows? Both tools get the same integer model, already converted, and are called through their
Python interfaces; ours uses all cores, and Veritas has one thread. Veritas runs with the settings
of its own robustness search, and stops at its first counterexample. The verdicts are compared.

Interval tables: Algorithm 1 of the paper for the same rows and budget, both classes.

CICIoV2024: a forest of 25 trees of depth 10 is fitted on 60% of the rows, and regions are built
for those and 30% more, at 0.005 of each column's range. The time is that of `harden` with the
paper's rule, so it includes the weights and the threshold.
"""

import time

import numpy as np

from benchmarks.common import DATA, Row, arguments, best_seconds, show
from benchmarks.reference import byte_budget, frame_rows, oracle_rows, reference_ensemble
from iceman_edge.ensemble.fit import fit
from iceman_edge.ensemble.model import LEAF, Ensemble
from iceman_edge.ensemble.tables import Ints
from iceman_edge.regions.rules import Examples, harden
from iceman_edge.regions.search import FOUND, UNDECIDED
from iceman_edge.regions.verifier import counterexample_regions, interval_table, robustness


def veritas_model(ensemble: Ensemble) -> object:
    """An AddTree whose output is above zero exactly where the ensemble says attack."""
    import veritas

    scale = np.abs(ensemble.value).max()
    model = veritas.AddTree(1, veritas.AddTreeType.REGR)
    model.set_base_score(0, (ensemble.bias - 0.5) / scale)
    for root in ensemble.roots:
        tree = model.add_tree()
        pending = [(root, tree.root())]
        while pending:
            ours, theirs = pending.pop()
            feature, number, left, right = ensemble.nodes[ours].tolist()
            if feature == LEAF:
                tree.set_leaf_value(theirs, 0, number / scale)
            else:
                tree.split(theirs, feature, number + 1.0)
                pending += [(left, tree.left(theirs)), (right, tree.right(theirs))]
    return model


def veritas_flips(ensemble: Ensemble, attack: np.ndarray, low: Ints, high: Ints) -> tuple:
    """Which boxes hold a counterexample, and the seconds that it took to say so."""
    import veritas

    models = veritas_model(ensemble), veritas_model(ensemble.negated())
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.ignore_state_when_worse_than = 0.0
    config.stop_when_num_solutions_exceeds = 1
    config.max_focal_size, config.focal_eps = 1000, 0.2
    flips = []
    start = time.perf_counter()
    for label, lows, highs in zip(attack.tolist(), low.tolist(), high.tolist(), strict=True):
        box = [veritas.Interval(a, b + 1) for a, b in zip(lows, highs, strict=True)]
        search = config.get_search(models[label], box)
        while search.steps(100) == veritas.StopReason.NONE:
            pass
        flips.append(search.num_solutions() > 0 and search.get_solution(0).output > 0)
    return np.array(flips), time.perf_counter() - start


def oracle() -> list[Row]:
    forest, (rows, attack) = reference_ensemble(), oracle_rows()
    low, high = byte_budget(rows, 4)
    classes = [(label, low[attack == label], high[attack == label]) for label in (True, False)]
    ours = best_seconds(lambda: robustness(forest, attack, low, high), 20)
    flips, theirs = min(
        (veritas_flips(forest, attack, low, high) for _ in range(3)), key=lambda run: run[1]
    )
    status = robustness(forest, attack, low, high).status
    return [
        {
            "work": "robustness of 3,000 rows",
            "seconds": ours,
            "Veritas seconds": theirs,
            "times as fast": theirs / ours,
            "verdicts that differ": int(((status == FOUND) != flips).sum()),
            "undecided": int((status == UNDECIDED).sum()),
        },
        {
            "work": "interval tables",
            "seconds": best_seconds(lambda: [interval_table(forest, *c) for c in classes]),
            "undecided": sum(int(interval_table(forest, *c)[1].sum()) for c in classes),
        },
        {
            "work": "every region, listed",
            "seconds": best_seconds(lambda: [counterexample_regions(forest, *c) for c in classes]),
        },
    ]


def ciciov() -> Row:
    rows, attack = frame_rows(*sorted((DATA / "ciciov2024").glob("*.csv.gz")))
    rows = rows[:, 1:]  # The data set has no DLC.
    least, most = rows.min(axis=0), rows.max(axis=0)
    reach = (0.005 * (most - least)).astype(np.int32)
    draw = np.random.default_rng(0).random(len(rows))
    training, held_out = (
        Examples(
            r := rows[at], attack[at], np.maximum(r - reach, least), np.minimum(r + reach, most)
        )
        for at in (draw < 0.6, (draw >= 0.6) & (draw < 0.9))
    )
    forest = fit(training.rows, training.attack, model="forest", trees=25, depth=10)
    return {
        "work": f"regions for {len(training) + len(held_out):,} CICIoV2024 rows",
        "seconds": best_seconds(lambda: harden(forest, training, held_out, rule="paper")),
        "undecided": harden(forest, training, held_out, rule="paper")[1]["undecided"],
    }


if __name__ == "__main__":
    as_json = arguments(__doc__).parse_args().json
    show([*oracle(), ciciov()], as_json)
