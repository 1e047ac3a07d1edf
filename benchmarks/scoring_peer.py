"""Times tl2cgen for `benchmarks.scoring`. It runs in tl2cgen's own environment, on NumPy 1."""

import json
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import tl2cgen
import treelite


def main(folder: Path) -> None:
    model = treelite.Model.deserialize(folder / "forest.tl")
    inputs = {name: rows.astype(np.float64) for name, rows in np.load(folder / "rows.npz").items()}
    branches = str(folder / "branches.json")
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(inputs.pop("typical")), branches, nthread=1)
    builds = [{}, {"annotate_in": branches}, {"annotate_in": branches, "quantize": 1}]
    seconds = dict.fromkeys(inputs, float("inf"))
    for index, settings in enumerate(builds):
        library = folder / f"forest{index}.so"
        tl2cgen.export_lib(model, "gcc", library, settings, nthread=1)
        predictor = tl2cgen.Predictor(library, nthread=1)
        for name, rows in inputs.items():
            predict = partial(predictor.predict, tl2cgen.DMatrix(rows))
            seconds[name] = min(seconds[name], *timeit.repeat(predict, number=1, repeat=6))
            np.save(folder / f"{name}.npy", predict()[:, 0, 1] > 0.5)
    (folder / "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
