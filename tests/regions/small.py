"""Random regions and graders over the small grid, and what they mean, spelt out."""

import numpy as np

from iceman_edge.regions.grader import Grader
from iceman_edge.regions.table import Regions
from iceman_edge.regions.verifier import union
from tests.ensemble.small import FEATURES, GRID, inside, random_boxes, random_ensemble


def random_regions(random):
    rows, low, high = random_boxes(random, random.choice([0, 2, 5, 35]), reach=2)
    regions = Regions.of_boxes(low, high, rows, np.ones(len(rows), int))
    starts = random.integers(-3, 5, random.choice([0, 6]))
    features = random.integers(FEATURES, size=len(starts))
    intervals = np.column_stack([features, starts, starts + random.integers(2, size=len(starts))])
    return regions.with_score(
        union(intervals), random.integers(4, size=FEATURES), random.integers(4)
    )


def random_grader(random):
    return Grader(random_ensemble(random), random_regions(random), random_regions(random))


def near(regions, points=GRID):
    score = np.zeros(len(points), int)
    for feature, low, high in regions.intervals:
        score += regions.weights[feature] * inside(low, high, points[:, [feature]])
    boxes = [inside(*box, points) for box in zip(regions.low, regions.high, strict=True)]
    return np.any([score > regions.threshold, *boxes], axis=0)


def levels(grader, points=GRID):
    return np.where(
        grader.ensemble.predict(points),
        np.where(near(grader.false_alarms, points), 3, 1),
        np.where(near(grader.evasions, points), 2, 0),
    )
