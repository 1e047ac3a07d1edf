"""What the default detector catches, and how quiet it is, trained on clean frames alone.

The splits are in `benchmarks.cases`. Levels 1 and 2 count as detections. The paper's features
are trained in the same way, on the same frames.

- F1 is over all frames of the test capture.
- An injection is a run of attack frames with pauses under 2 ms. It is "in time" if any frame of an
  injected ID is flagged within that ID's period (100 ms for one that is not cyclic).
- "False frames" are flagged clean frames more than 100 ms from every attack frame. In the Spark
  fuzzy capture that also leaves out the injected frames that are labelled normal.
- The J1939 fuzzing log has no labels. Its attack is taken to run from the first to the last of 20
  frames in 100 ms whose IDs occur just once in the log.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import iceman_edge
from benchmarks.cases import VEHICLES, Case, clean, load
from benchmarks.common import ICEMAN, Row, arguments, show
from iceman_edge.captures.text.candump import format_frames
from iceman_edge.frames import SECOND, Frames

WINDOW = SECOND // 10


def detected(detector: iceman_edge.Detector, frames: Frames) -> np.ndarray:
    return np.isin(detector.score(frames), (1, 2))


def f1(attack: np.ndarray, flagged: np.ndarray) -> float:
    return float(2 * (attack & flagged).sum() / (attack.sum() + flagged.sum()))


def near(times: np.ndarray, marks: np.ndarray) -> np.ndarray:
    marks = np.sort(marks)
    return np.searchsorted(marks, times - WINDOW) < np.searchsorted(marks, times + WINDOW, "right")


def fuzzed(frames: Frames) -> np.ndarray:
    ids, counts = np.unique(frames.id, return_counts=True)
    once = np.isin(frames.id, ids[counts == 1])
    times = frames.time[once]
    dense = np.flatnonzero(times[19:] - times[:-19] < WINDOW)
    return once & (frames.time >= times[dense[0]]) & (frames.time <= times[dense[-1] + 19])


def share_in_time(detector: iceman_edge.Detector, frames: Frames, flagged: np.ndarray) -> float:
    profile = detector.features.profile
    messages = profile.tables.messages[profile.find(frames)]
    period = np.where(messages["cyclic"], messages["period"], WINDOW)
    rows = np.flatnonzero(frames.attack)
    injections = np.split(rows, np.flatnonzero(np.diff(frames.time[rows]) >= 2000) + 1)
    times, ids = frames.time[flagged], frames.id[flagged]

    def noticed(row: int) -> bool:
        delay = times[ids == frames.id[row]] - frames.time[row]
        return bool(((delay >= 0) & (delay <= period[row])).any())

    return float(np.mean([any(map(noticed, injection)) for injection in injections]))


def c_mismatches(detector: iceman_edge.Detector, captures: list[Frames]) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        detector.save(path := Path(folder) / "bus.iceman")
        subprocess.run(
            [*ICEMAN, "codegen", path, "-o", folder, "--port", "host"],
            check=True,
            capture_output=True,
        )
        subprocess.run(["make", "-C", folder], check=True, capture_output=True)
        outputs = [
            subprocess.run(
                Path(folder) / "iceman_host",
                input=format_frames(frames),
                check=True,
                capture_output=True,
            )
            for frames in captures
        ]
    return [
        int((np.array(output.stdout.split(), int) != detector.score(frames)).sum())
        for output, frames in zip(outputs, captures, strict=True)
    ]


def measure(case: Case) -> list[Row]:
    ours = iceman_edge.train(case.training, dbc=case.dbc)
    paper = iceman_edge.train(case.training, features="frame")
    rows = []
    mismatches = c_mismatches(ours, list(case.tests.values()))
    for (name, frames), differing in zip(case.tests.items(), mismatches, strict=True):
        labelled = name not in case.unlabelled
        attack = frames.attack if labelled else fuzzed(frames)
        attack = np.zeros(len(frames), bool) if attack is None else attack
        flagged, by_paper = detected(ours, frames), detected(paper, frames)
        quiet = ~near(frames.time, frames.time[attack])
        row: dict[str, object] = {"capture": f"{case.vehicle} {name}"}
        row |= dict.fromkeys(("F1", "paper's F1", "in time", "first alert, ms"))
        if attack.any():
            start = frames.time[attack][0]
            alerts = frames.time[flagged & ~quiet & (frames.time >= start)]
            row["first alert, ms"] = float(alerts[0] - start) / 1000 if len(alerts) else "none"
        if attack.any() and labelled:
            row |= {"F1": f1(attack, flagged), "paper's F1": f1(attack, by_paper)}
            if "replay" in name:
                row["in time"] = share_in_time(ours, frames, flagged)
        opened = ours.monitor().process(frames).opened
        positions = np.array([incident.position - 1 for incident in opened], int)
        rows.append(
            row
            | {
                "clean frames": int(quiet.sum()),
                "false frames": int((flagged & quiet).sum()),
                "false incidents": int(quiet[positions].sum()),
                "paper's false frames": int((by_paper & quiet).sum()),
                "C differs": differing,
            }
        )
    return rows


def training_time() -> Row:
    drive = clean(load("recan/giulia_drive2.csv.gz"))
    captures = [drive, drive, drive[: 1_000_000 - 2 * len(drive)]]
    start = time.perf_counter()
    iceman_edge.train(captures)
    return {"frames trained on": sum(map(len, captures)), "seconds": time.perf_counter() - start}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(VEHICLES), default=list(VEHICLES))
    args = parser.parse_args()
    rows = [row for name in args.only for case in VEHICLES[name]() for row in measure(case)]
    counts = (
        "clean frames",
        "false frames",
        "false incidents",
        "paper's false frames",
        "C differs",
    )
    rows.append({"capture": "all", **{name: sum(row[name] for row in rows) for name in counts}})
    for table in [[*rows, training_time()]] if args.json else [rows, [training_time()]]:
        show(table, args.json)


if __name__ == "__main__":
    main()
