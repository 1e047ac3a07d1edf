"""Proposes relations that change with a state, as engine speed follows road speed by the gear."""

from collections.abc import Iterator, Sequence

import numpy as np

from iceman_edge.signals.grid import Grid
from iceman_edge.signals.series import Series

_SAMPLE = 4000
_MOST_STATES = 16
_MOST_NUMBERS = 96
_LEAST_CHANGES = 6
_LEAST_SAMPLES = 8
_MOST_UNEXPLAINED = 0.05  # of the variance within the states
_LEAST_GAIN = 4  # the factor by which knowing the state must shrink what is unexplained


def _covariance(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows @ rows.T


def _unexplained(covariance: np.ndarray) -> np.ndarray:
    """For each target and witness, the variance that a straight line leaves."""
    variance = covariance.diagonal()
    return variance[:, None] - np.square(covariance) / np.maximum(variance, 1e-6)


def propose_gates(signals: Sequence[Series], grid: Grid) -> Iterator[tuple[int, int, int]]:
    """A target, a witness in another message, and the state that chooses the line between them."""
    by_moves = sorted(range(len(signals)), key=lambda row: -signals[row].moves)
    states = [r for r in by_moves if signals[r].is_state and signals[r].changes >= _LEAST_CHANGES]
    numbers = [r for r in by_moves if not signals[r].is_state]
    states, numbers = states[:_MOST_STATES], numbers[:_MOST_NUMBERS]
    if not states or len(numbers) < 2:
        return
    every = grid.values.shape[1] // _SAMPLE + 1
    spans = np.array([[signals[row].span] for row in numbers], np.float64)
    values = grid.values[numbers, ::every] / spans
    messages = np.array([signals[row].stream.message for row in numbers])
    without = _unexplained(_covariance(values))
    shares = np.ones((len(states), len(numbers), len(numbers)))
    for share, state in zip(shares, states, strict=True):
        readings, known = grid.values[state, ::every], grid.known[state, ::every]
        groups = [known & (readings == reading) for reading in np.unique(readings[known])]
        within = [_covariance(values[:, g]) for g in groups if g.sum() >= _LEAST_SAMPLES]
        if len(within) > 1:
            left, variance = sum(map(_unexplained, within)), np.sum(within, axis=0).diagonal()
            useful = (_LEAST_GAIN * left < without) & (messages[:, None] != messages)
            share[useful] = (left / np.maximum(variance[:, None], 1e-6))[useful]
    for at, target in enumerate(numbers):
        state, witness = divmod(int(shares[:, at].argmin()), len(numbers))
        if shares[state, at, witness] <= _MOST_UNEXPLAINED:
            yield target, numbers[witness], states[state]
