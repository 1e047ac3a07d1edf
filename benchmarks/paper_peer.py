"""Run by `benchmarks.paper` in GROOT's own environment: fits a forest, and saves its verdicts."""

import sys
from pathlib import Path

import numpy as np
from groot.model import GrootRandomForestClassifier

ROWS_PER_TREE = 50_000


def main() -> None:
    folder = Path(sys.argv[1])
    given = np.load(folder / "task.npz")
    forest = GrootRandomForestClassifier(
        n_estimators=int(given["trees"]),
        max_depth=int(given["depth"]),
        attack_model=given["steps"].tolist(),
        max_samples=min(ROWS_PER_TREE / len(given["attack"]), 1.0),
        random_state=0,
    )
    forest.fit(given["training"], given["attack"].astype(int))
    np.save(folder / "verdicts.npy", forest.predict(given["test"]) == 1)


if __name__ == "__main__":
    main()
