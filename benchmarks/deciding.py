"""Whether the trees and the regions decide better than one threshold on each feature would.

Every rival sees the same features, and is attacked on its own by `iceman attack` at the default
budget. The figure is the share of all attack frames that are then at level 1 or 2.

Each threshold is the lowest that flags no clean row which the whole detector passes. "Tuned in
training" takes those rows from training's held-out folds, as the ensemble does. "Tuned on the test"
takes them from the test's own clean frames, which holds its false alarms to the detector's: no
user could tune so well. False frames are counted as in `benchmarks.detection`.

ROAD and Spark have real attacks, split as in `benchmarks.cases`. The Leaf has the first lie of each
kind in each signal that `benchmarks.masquerade` makes on its first fold.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import iceman_edge
from benchmarks import cases, masquerade
from benchmarks.common import Row, arguments, show
from benchmarks.detection import detected, near
from benchmarks.drives import FOLDS
from benchmarks.drives import drives as drives_of
from iceman_edge import Budget, Detector, Frames
from iceman_edge.checks.check import MOST
from iceman_edge.checks.registry import EXCUSES, FEATURES
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.evaluation.attack import Target, labels_of, plain
from iceman_edge.frames import SECOND
from iceman_edge.regions.grader import Grader
from iceman_edge.training.bus_set import bus_set


class Trial(NamedTuple):
    name: str
    training: list[Frames]
    attacked: list[Frames]
    quiet: list[Frames]  # whose clean frames count for false alarms


def trials() -> Iterator[Trial]:
    for case in (*cases.road(), *cases.spark()):
        yield Trial(case.vehicle, case.training, [*case.tests.values()], [*case.tests.values()])
    drives, lies = drives_of("leaf"), {}
    unseen = drives[::FOLDS]
    for drive in unseen:
        for episode in masquerade.episodes("leaf", drive):
            frames = episode.frames
            forged = (frames.data != drive.data[: len(frames)]).any(axis=1)
            around = frames.time >= episode.start - 2 * SECOND
            lies.setdefault((episode.target, episode.kind), replace(frames, attack=forged)[around])
    training = [drive for k, drive in enumerate(drives) if k % FOLDS]
    yield Trial("Leaf lies", training, list(lies.values()), unseen)


def far_from_attacks(frames: Frames) -> np.ndarray:
    return ~near(frames.time, frames.time[labels_of(frames)])


def thresholds(detector: Detector, clean: np.ndarray) -> Detector:
    """One stump for each feature, any of which makes a row an attack."""
    highest = clean[detector.grader.levels(clean) == 0].max(axis=0)
    highest[[FEATURES.index(name) for name in EXCUSES]] = MOST
    stumps = [(feature, int(value), 0, 1) for feature, value in enumerate(highest)]
    return replace(detector, grader=Grader(Ensemble.from_trees(stumps, 0, len(stumps))))


def rivals(trial: Trial) -> dict[str, Detector]:
    ours = iceman_edge.train(trial.training)
    prepared = bus_set(trial.training, None, Budget(), np.random.default_rng(0), False)
    seen = [part.rows[~part.attack] for part in (prepared.fitted, prepared.held_out)]
    tested = [ours.features.rows(frames)[far_from_attacks(frames)] for frames in trial.quiet]
    return {
        "thresholds, tuned in training": thresholds(
            ours, np.concatenate([*seen, prepared.lesson.harmless])
        ),
        "thresholds, tuned on the test": thresholds(ours, np.concatenate(tested)),
        "ensemble": plain(ours),
        "ensemble with regions": ours,
    }


def measure(effort: float) -> list[Row]:
    counts: dict[tuple[str, str], Counter] = {}
    for trial in trials():
        detectors = rivals(trial)
        targets = [Target(detectors["ensemble"], frames, Budget()) for frames in trial.attacked]
        for name, detector in detectors.items():
            own = counts.setdefault((trial.name, name), Counter())
            for frames in trial.quiet:
                own["false"] += int(detected(detector, frames)[far_from_attacks(frames)].sum())
            for target in targets:
                own.update(target.attack(detector, effort).counts)
    return [
        {
            "data": data,
            "detector": name,
            "false frames": own["false"],
            "attack frames": own["attacks"],
            "caught unchanged": own["caught"] / own["attacks"],
            "under attack": (own["caught"] - own["evaded"]) / own["attacks"],
            "proved": own["proved"] / own["attacks"],
        }
        for (data, name), own in counts.items()
    ]


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--effort", type=float, default=0.3, help="of the attacker's search")
    args = parser.parse_args()
    show(measure(args.effort), args.json)
