"""Times tl2cgen for `benchmarks.speed`. It runs in tl2cgen's own environment, on NumPy 1."""

import json
import sys
import timeit
from pathlib import Path

import numpy as np
import tl2cgen
import treelite


def main(folder: Path) -> None:
    model, library = treelite.Model.deserialize(folder / "forest.tl"), folder / "forest.so"
    tl2cgen.export_lib(model, "gcc", library, nthread=1)
    predict = tl2cgen.Predictor(library, nthread=1).predict
    rows = list(np.load(folder / "rows.npy").astype(np.float64)[:, None])
    matrices = [tl2cgen.DMatrix(row) for row in rows]

    def whole() -> None:
        for row in rows:
            predict(tl2cgen.DMatrix(row))

    def prediction() -> None:
        for matrix in matrices:
            predict(matrix)

    seconds = [min(timeit.repeat(work, number=1, repeat=6)) for work in (whole, prediction)]
    (folder / "microseconds.json").write_text(json.dumps([1e6 * s / len(rows) for s in seconds]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
