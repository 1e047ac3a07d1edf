"""The default detector on one thread: in batches, and one `can.Message` at a time.

Each vehicle's detector is trained as in `benchmarks.cases`, and scores all of that vehicle's test
captures, attacks included. `Detector.score` gives levels; `Monitor.process`, which `scan` and
`watch` use, also groups incidents. The kernels were tuned on ROAD alone.

`Listener.score` takes a message and returns its level, with features, health checks and incidents;
its figure is the mean over the first 20,000 frames of each capture. The peer is tl2cgen with the
reference forest, given one ready row of features at a time: the figure includes wrapping the row in
its `DMatrix`, as each new row needs, and a second figure leaves that out.
"""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import can
import numpy as np
import treelite

from benchmarks.cases import VEHICLES
from benchmarks.common import Row, arguments, best_seconds, show
from benchmarks.reference import reference_forest, spark_rows
from benchmarks.scoring import tl2cgen_python
from iceman_edge import Detector, Frames, Listener, train
from iceman_edge.captures.messages import to_messages

MESSAGES = 20_000


def tl2cgen_microseconds() -> tuple[float, float]:
    """For one row: with its `DMatrix`, and without."""
    with tempfile.TemporaryDirectory() as name:
        treelite.sklearn.import_model(reference_forest()).serialize(Path(name, "forest.tl"))
        np.save(Path(name, "rows.npy"), spark_rows()[0][:MESSAGES])
        script = Path(__file__).with_name("speed_peer.py")
        subprocess.run([tl2cgen_python(), "-P", script, name], check=True, stdout=subprocess.PIPE)
        whole, prediction = json.loads(Path(name, "microseconds.json").read_text())
    return whole, prediction


def _process(detector: Detector, frames: Frames) -> None:
    detector.monitor().process(frames)


def _listen(detector: Detector, messages: list[can.Message]) -> None:
    listener = Listener(detector)
    for message in messages:
        listener.score(message)
    listener.stop()


def measure() -> list[Row]:
    peer, prediction = tl2cgen_microseconds()
    rows: list[Row] = []
    for cases in VEHICLES.values():
        case = next(cases())
        detector, captures = train(case.training), list(case.tests.values())
        millions = sum(map(len, captures)) / 1e6
        score = sum(best_seconds(partial(detector.score, frames)) for frames in captures)
        process = sum(best_seconds(partial(_process, detector, frames)) for frames in captures)
        streams = [list(to_messages(frames[:MESSAGES])) for frames in captures]
        seconds = sum(best_seconds(partial(_listen, detector, stream)) for stream in streams)
        single = 1e6 * seconds / sum(map(len, streams))
        flagged = sum(np.count_nonzero(detector.score(frames)) for frames in captures)
        rows.append(
            {
                "vehicle": case.vehicle,
                "flagged, %": flagged / millions / 1e4,
                "score, million frames/s": millions / score,
                "process, million frames/s": millions / process,
                "one message, us": single,
                "tl2cgen, us": peer,
                "without DMatrix, us": prediction,
                "share of tl2cgen": single / peer,
            }
        )
    return rows


if __name__ == "__main__":
    as_json = arguments(__doc__).parse_args().json
    show(measure(), as_json)
