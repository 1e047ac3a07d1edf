"""Batch scoring of the reference forest on one thread, beside tl2cgen and scikit-learn.

Shortcuts are proved from the first 60% of each Spark capture, and tl2cgen gets the same frames to
annotate its branches. Both then score all Spark frames, the last 40% alone, and uniformly random
frames, which neither has prepared for. tl2cgen's figure is the best of three builds (plain,
annotated, annotated and quantised), and leaves out the making of its input matrix. It needs
NumPy 1, so it is installed in `.venv-tl2cgen` on first use.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import treelite

from benchmarks.common import DATA, Row, arguments, best_seconds, show
from benchmarks.reference import frame_rows, reference_ensemble, reference_forest
from iceman_edge.ensemble.tables import Ints
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.shortcuts import with_shortcuts

PEER_ENVIRONMENT = Path(__file__).parents[1] / ".venv-tl2cgen"


def tl2cgen_python() -> Path:
    python = PEER_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_ENVIRONMENT], check=True)
    packages = ["tl2cgen==1.0.0", "treelite==4.1.2", "numpy<2"]
    subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True, stdout=sys.stderr)
    return python


def run_tl2cgen(typical: Ints, inputs: dict[str, Ints]) -> dict[str, tuple[float, np.ndarray]]:
    """Per input, tl2cgen's seconds and verdicts."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        treelite.sklearn.import_model(reference_forest()).serialize(folder / "forest.tl")
        np.savez(folder / "rows.npz", allow_pickle=False, typical=typical, **inputs)
        script = Path(__file__).with_name("scoring_peer.py")
        subprocess.run([tl2cgen_python(), "-P", script, folder], check=True, stdout=sys.stderr)
        seconds = json.loads((folder / "seconds.json").read_text())
        return {name: (seconds[name], np.load(folder / f"{name}.npy")) for name in inputs}


def measure() -> list[Row]:
    captures = [frame_rows(path)[0] for path in sorted((DATA / "survival").glob("spark_*.csv"))]
    typical = np.concatenate([rows[: len(rows) * 6 // 10] for rows in captures])
    limits = [9, 2048, *[256] * 8]
    inputs = {
        "all Spark frames": np.concatenate(captures),
        "their last 40%": np.concatenate([rows[len(rows) * 6 // 10 :] for rows in captures]),
        "uniformly random": np.random.default_rng(0).integers(0, limits, (200_000, 10), np.int32),
    }
    plain, forest = Grader(reference_ensemble()), reference_forest()
    grader = with_shortcuts(plain, typical)
    peer = run_tl2cgen(typical, inputs)
    table: list[Row] = []
    for name, rows in inputs.items():
        ours, (theirs, verdicts) = best_seconds(partial(grader.levels, rows), 6), peer[name]
        millions = len(rows) / 1e6
        table.append(
            {
                "frames": name,
                "million rows/s": millions / ours,
                "without shortcuts": millions / best_seconds(partial(plain.levels, rows)),
                "tl2cgen": millions / theirs,
                "scikit-learn": millions / best_seconds(partial(forest.predict, rows), 2),
                "times tl2cgen": theirs / ours,
                "verdicts that differ": int((grader.levels(rows) != verdicts).sum()),
            }
        )
    return table


if __name__ == "__main__":
    as_json = arguments(__doc__).parse_args().json
    show(measure(), as_json)
