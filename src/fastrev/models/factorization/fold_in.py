"""Solves for new ids' biases and factors, with every known one held still."""

from collections.abc import Callable

import numpy as np

from fastrev._kernels.common.codes import grouped
from fastrev._utils.arrays import Float32s, Float64s, Int32s

TextPrior = Callable[[int], tuple[Float64s, Float64s | float]]
"""For a side's new ids: the text's pull on their factors, and the curvature that comes with it."""

_SMALLEST_PENALTY = 1e-6


def solve_rows(
    owners: Int32s,
    features: Float32s,
    targets: Float64s,
    penalties: Float64s,
    prior: tuple[Float64s, Float64s | float] | None = None,
) -> tuple[Float64s, Float64s]:
    """Each owner's factors and bias, by ridge regression. `penalties` are as in `Factors`."""
    counts, width = np.bincount(owners), features.shape[1]
    pulls, curvature = prior or (np.zeros((len(counts), width)), 0)
    ridges = penalties[1] + penalties[2] * np.sqrt(counts) + penalties[3] * counts + curvature
    solved, inputs = np.zeros((len(counts), width + 1)), np.c_[features, np.ones(len(owners))]
    for owner, rows in enumerate(np.split(grouped(owners, len(counts))[0], np.cumsum(counts)[:-1])):
        x, diagonal = inputs[rows], np.full(width + 1, ridges[owner])
        diagonal[-1] = penalties[0]
        moments = x.T @ targets[rows]
        moments[:-1] += pulls[owner]
        solved[owner] = np.linalg.solve(x.T @ x + np.diag(diagonal + _SMALLEST_PENALTY), moments)
    return solved[:, :-1], solved[:, -1]
