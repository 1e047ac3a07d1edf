"""Tables II to IV of Colaco and Nadjm-Tehrani, "Fast Evasion Detection & Alert Management in
Tree-Ensemble-Based Intrusion Detection Systems", rebuilt with the paper's models and budgets.

Each baseline is fitted on 60% of a data set, hardened with the next 30%, and tested on the last
10%. For Table III, every test row that the baseline gets right is moved within budget to the other
verdict where that is possible, in both directions. As many unchanged test rows are drawn beside
those. Table IV sorts the alerts of the same mix.

Where this departs from the paper:
- The paper's third case is a Hyundai Sonata. Here it is the Chevrolet Spark of the same data set.
- Only 500 rows of CIC-IoT-2023 are at hand, which leaves about 50 to test on: a smoke test.
- Each case is run twice. "Random" is the paper's split, which puts copies of one row on every side.
  "In order" splits each class of each file by position, so the test rows come later.
- Thresholds are chosen on the 30%, never on the test rows.
- Frames hold whole numbers. The paper's budget for its third case is 0.04 of a byte, which changes
  no frame, so it is raised to 1. That of the fourth rounds to 1, and as in the paper it moves the
  ID too, by the same share of its range.

Why a figure may not reproduce: a table of one feature's values says little about attack payloads
that training lacks. Where the 30% holds such payloads, as CICIoV2024 does in order, the threshold
that catches their evasions flags clean rows too. CIC-IoT-2023 has too few rows to fill the tables.

OC-Score (Devos et al.) is the least number of trees in which a row reaches another leaf than some
correctly classified training row of its predicted class; above a threshold, the verdict is turned.
GROOT (Vos and Verwer) is `groot-trees`, with the baseline's size, the same budget, and at most
50,000 rows for each tree. It needs NumPy 1, so it is installed in `.venv-groot` on first use. As in
the paper, it faces the examples made against the baseline. The certified rule is shown too, though
it makes no attempt to explain clean rows that were pushed into an alarm.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from benchmarks.common import DATA, Row, arguments, show
from iceman_edge import Budget, read_capture, read_flows
from iceman_edge.detector.features import FlowFeatures, FrameFeatures
from iceman_edge.ensemble import floats, imports
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.ensemble.tables import Ints, distinct
from iceman_edge.evaluation.metrics import alert_management, level_counts, metrics
from iceman_edge.regions import rules
from iceman_edge.regions.examples import Examples
from iceman_edge.regions.search import FOUND
from iceman_edge.regions.verifier import robustness
from iceman_edge.reports.charts import METRICS
from iceman_edge.training.sets import select

PEER_ENVIRONMENT = Path(__file__).parents[1] / ".venv-groot"
MOST_ADVERSARIAL = 20_000


@dataclass(frozen=True)
class Study:
    files: str
    flows: bool
    depth: int
    trees: int
    budget: Budget
    published: float  # the accuracy of Iceman in the paper's Table III

    def values(self, rows: Ints) -> np.ndarray:
        return floats.decode(rows) if self.flows else rows.astype(np.float32)


STUDIES = {
    "APA-DDoS": Study("flows/APA-DDoS*", True, 5, 50, Budget.of_epsilon(0.0001), 1.0),
    "CIC-IoT-2023": Study("flows/cic_iot*", True, 5, 25, Budget.of_epsilon(0.001), 0.98),
    "Spark": Study("survival/spark_*", False, 10, 50, Budget(1, epsilon=0.00015), 0.99),
    "CICIoV2024": Study("ciciov2024/*", False, 10, 25, Budget.of_epsilon(0.005), 1.0),
}


def split(study: Study, shuffled: bool) -> list[Examples]:
    """The rows to train, to harden and to test on, with their budgets."""
    paths = sorted(DATA.glob(study.files))
    files: list[Any] = [(read_flows if study.flows else read_capture)(path) for path in paths]
    sides, random = [], np.random.default_rng(0)
    for data in files:
        kinds, side = data.kinds if study.flows else data.attack, np.zeros(len(data), int)
        for kind in np.unique(kinds):
            rows = np.flatnonzero(kinds == kind)
            rows = random.permutation(rows) if shuffled else rows
            side[rows] = np.searchsorted([0.6, 0.9], (np.arange(len(rows)) + 0.5) / len(rows))
        sides.append(side)
    data, side = type(files[0]).concatenate(files), np.concatenate(sides)
    features = FlowFeatures.fitting(data[side == 0]) if study.flows else FrameFeatures()
    bounds = features.bounds(data, study.budget, np.ones(len(data), bool))
    examples = Examples(features.rows(data), data.attack, *bounds)
    if not study.flows:
        step = int(study.budget.epsilon * np.ptp(data.id[side == 0]))
        ids = features.names.index("id")
        examples.low[:, ids] -= np.minimum(step, examples.low[:, ids])
        examples.high[:, ids] += step
    return [select(examples, side == part) for part in range(3)]


def mix(ensemble: Ensemble, part: Examples) -> tuple[Ints, np.ndarray, int]:
    """Adversarial examples and as many unchanged rows; their labels; and the number of the first.

    Where there is no adversarial example, all rows as they are.
    """
    random = np.random.default_rng(0)
    right = select(part, ensemble.predict(part.rows) == part.attack)
    witnesses = robustness(ensemble, right.attack, right.low, right.high)
    moved = random.permutation(np.flatnonzero(witnesses.status == FOUND))[:MOST_ADVERSARIAL]
    kept = random.permutation(len(part))[: len(moved) or len(part)]
    rows = np.concatenate([witnesses.nearest(right.rows)[moved], part.rows[kept]])
    return rows, np.append(right.attack[moved], part.attack[kept]), len(moved)


def oc_scores(model: Any, reference: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> Ints:
    right = model.predict(reference) == labels
    verdicts, leaves = model.predict(rows), model.apply(rows).astype(np.int32)
    scores = np.zeros(len(rows), np.int32)
    for verdict in np.unique(verdicts):
        known = model.apply(reference[right & (labels == verdict)]).astype(np.int32)
        known, own = known[distinct(known).first], leaves[verdicts == verdict]
        groups = distinct(own)
        least = np.array([(known != row).sum(axis=1).min() for row in own[groups.first]])
        scores[verdicts == verdict] = least[groups.group]
    return scores


def oc_levels(
    study: Study, model: Any, ensemble: Ensemble, training: Examples, held: Examples, test: Ints
) -> np.ndarray:
    rows, attack, _ = mix(ensemble, held)
    reference = (study.values(training.rows), training.attack)
    scores = oc_scores(model, *reference, study.values(np.concatenate([rows, test])))
    wrong = ensemble.predict(rows) != attack
    right = np.array([((scores[: len(rows)] > t) == wrong).sum() for t in range(study.trees + 1)])
    best = np.flatnonzero(right == right.max())
    return ensemble.predict(test) + 2 * (scores[len(rows) :] > best[len(best) // 2])


def groot_verdicts(study: Study, training: Examples, test: Ints) -> np.ndarray:
    python = PEER_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_ENVIRONMENT], check=True)
    packages = ["groot-trees==0.0.17", "numpy<2", "scikit-learn<1.6"]
    subprocess.run(
        [python, "-m", "pip", "install", "-qq", *packages], check=True, stdout=sys.stderr
    )
    values, low, high = (
        study.values(a).astype(float) for a in (training.rows, training.low, training.high)
    )
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            Path(folder) / "task.npz",
            training=values,
            attack=training.attack,
            test=study.values(test).astype(float),
            steps=np.maximum(high - values, values - low).max(axis=0),
            trees=study.trees,
            depth=study.depth,
        )
        script = Path(__file__).with_name("paper_peer.py")
        subprocess.run([python, "-P", script, folder], check=True, stdout=sys.stderr)
        return np.load(Path(folder) / "verdicts.npy")


def scored(attack: np.ndarray, levels: np.ndarray) -> Row:
    return {METRICS[name]: value for name, value in metrics(attack, levels).items()}


def measure(case: str, shuffled: bool) -> tuple[list[Row], list[Row], list[Row]]:
    """A case study's rows of the three tables."""
    study, name = STUDIES[case], f"{case}, {'random' if shuffled else 'in order'}"
    training, held, test = split(study, shuffled)
    kind = XGBClassifier if study.flows else RandomForestClassifier
    model = kind(n_estimators=study.trees, max_depth=study.depth, random_state=0, n_jobs=-1)
    model.fit(study.values(training.rows), training.attack.astype(int))
    ensemble = imports.convert(imports.load_model(model), held.rows, study.flows)
    baseline = f"{'xgboost' if study.flows else 'forest'} {{{study.depth}, {study.trees}}}"
    unchanged = scored(test.attack, ensemble.predict(test.rows))

    rows, attack, adversarial = mix(ensemble, test)
    levels = {
        "baseline": ensemble.predict(rows),
        "GROOT": groot_verdicts(study, training, rows),
        "OC-Score": oc_levels(study, model, ensemble, training, held, rows),
        "Iceman": rules.harden(ensemble, training, held, rule="paper")[0].levels(rows),
        "certified rule": rules.harden(ensemble, training, held)[0].levels(rows),
    }
    evasions = int(attack[:adversarial].sum())
    made = {"evasions": evasions, "pushed into alarms": adversarial - evasions}
    alerts = alert_management(level_counts(attack, levels["Iceman"]))
    return (
        [{"Table II": name, "baseline": baseline, "rows": len(test), **unchanged}],
        [
            {"Table III": name, "method": method, **scored(attack, found)}
            | {"published": study.published if method == "Iceman" else None}
            for method, found in levels.items()
        ],
        [{"Table IV": name, **made, **{key.replace("_", " "): v for key, v in alerts.items()}}],
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(STUDIES), default=list(STUDIES))
    args = parser.parse_args()
    results = [measure(case, shuffled) for shuffled in (True, False) for case in args.only]
    tables = [list(chain(*parts)) for parts in zip(*results, strict=True)]
    for table in [list(chain(*tables))] if args.json else tables:
        show(table, args.json)


if __name__ == "__main__":
    main()
