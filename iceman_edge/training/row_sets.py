"""Training rows for features without state: those of single frames, and flow tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from iceman_edge.budgets.budget import Budget
from iceman_edge.detector.features import FlowFeatures, FrameFeatures
from iceman_edge.ensemble.tables import distinct
from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import Frames
from iceman_edge.regions.examples import Examples
from iceman_edge.simulation.synthesis import attacked_samples
from iceman_edge.training.sets import (
    Lesson,
    QuietTraffic,
    TrainingSet,
    Trial,
    clean_part,
    join,
    select,
)

_HELD_OUT_SHARE = 1 / 3


def _labels(data: Frames | FlowTable) -> NDArray[np.bool_]:
    return np.zeros(len(data), bool) if data.attack is None else data.attack


def _held_out(attack: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The last third of each class, so that a capture with one short attack gives to both sides."""
    held = np.zeros(len(attack), bool)
    for rows in (np.flatnonzero(attack), np.flatnonzero(~attack)):
        held[rows[len(rows) - int(len(rows) * _HELD_OUT_SHARE) :]] = True
    return held


def _examples(
    features: FrameFeatures | FlowFeatures,
    parts: Sequence[Frames] | Sequence[FlowTable],
    budget: Budget,
) -> Examples:
    def examples(data: Frames | FlowTable) -> Examples:
        everything = np.ones(len(data), bool)
        low, high = features.bounds(data, budget, everything)  # type: ignore[arg-type]
        return Examples(features.rows(data), _labels(data), low, high)  # type: ignore[arg-type]

    return join([examples(data) for data in parts])


def _training_set(
    features: FrameFeatures | FlowFeatures, training: Examples, held: Examples
) -> TrainingSet:
    for attack, name in ((True, "attack"), (False, "clean")):
        if not ((training.attack == attack).any() and (held.attack == attack).any()):
            raise InputError(f"too few rows are labelled {name}: one file needs at least 3")
    lesson = Lesson(
        training.rows, training.attack, np.ones(len(training)), np.zeros(len(training), bool)
    )
    return TrainingSet(features, training, lesson, held, None, [], False)


def flow_set(tables: Sequence[FlowTable], budget: Budget) -> TrainingSet:
    if any(table.attack is None for table in tables):
        raise InputError("a flow table needs labels to train on; name them with --label-column")
    features = FlowFeatures.fitting(FlowTable.concatenate(tables))
    examples = _examples(features, tables, budget)
    held = np.concatenate([_held_out(_labels(table)) for table in tables])
    return _training_set(features, select(examples, ~held), select(examples, held))


def frame_set(
    features: FrameFeatures, captures: Sequence[Frames], budget: Budget, random: np.random.Generator
) -> TrainingSet:
    """Attacks are made up only where the captures have none."""
    masks = [_held_out(_labels(frames)) for frames in captures]
    early = [frames[~held] for frames, held in zip(captures, masks, strict=True)]
    late = [frames[held] for frames, held in zip(captures, masks, strict=True)]
    synthetic = not any(_labels(frames).any() for frames in captures)
    sides = [_examples(features, parts, budget) for parts in (early, late)]
    if synthetic:
        sides = [
            _with_made_up(features, clean, parts, budget, random)
            for clean, parts in zip(sides, (early, late), strict=True)
        ]
    prepared = _training_set(features, *sides)
    rows = sides[1].rows[~sides[1].attack]
    clean = [clean_part(frames) for frames in late]
    quiet = QuietTraffic.of(clean, rows, np.zeros(len(rows), bool))
    return replace(prepared, quiet=quiet, trials=[Trial(features, clean)], synthetic=synthetic)


def _with_made_up(
    features: FrameFeatures,
    clean: Examples,
    parts: Sequence[Frames],
    budget: Budget,
    random: np.random.Generator,
) -> Examples:
    attacks = [sample[_labels(sample)] for sample in attacked_samples(parts, random)]
    both = join([clean, _examples(features, attacks, budget)]) if attacks else clean
    # A replayed frame is, on its own, a clean one.
    groups = distinct(both.rows)
    return select(both, ~both.attack | both.attack[groups.first][groups.group])
