"""Random models over a grid small enough to try every point."""

from itertools import product

import numpy as np

from iceman_edge.ensemble.model import Ensemble

SIDE, FEATURES = 7, 3
GRID = np.array(list(product(range(-2, SIDE - 2), repeat=FEATURES)), np.int32)


def random_tree(random, depth):
    if depth == 0 or random.random() < 0.15:
        return int(random.integers(-4, 5))
    children = random_tree(random, depth - 1), random_tree(random, depth - 1)
    return int(random.integers(FEATURES)), int(random.integers(-3, SIDE - 1)), *children


def random_trees(random):
    return [random_tree(random, 4) for _ in range(random.choice([1, 3, 8, 9, 40]))]


def random_ensemble(random):
    """Its bias puts the decision boundary, with exact ties, through the grid."""
    trees = random_trees(random)
    middle = np.median(Ensemble.from_trees(trees, 0, FEATURES).margin(GRID))
    return Ensemble.from_trees(trees, -int(middle), FEATURES)


def random_boxes(random, count, reach=3):
    rows = GRID[random.integers(len(GRID), size=count)]
    down, up = random.integers(reach, size=(2, count, FEATURES))
    return rows, np.maximum(rows - down, GRID.min()), np.minimum(rows + up, GRID.max())


def inside(low, high, points=GRID):
    return ((low <= points) & (points <= high)).all(axis=1)
