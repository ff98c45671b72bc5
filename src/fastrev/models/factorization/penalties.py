"""Penalties on factors that adapt to the data, for models left at `l2=None`."""

import functools

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.core.training import SIDES, Training
from fastrev.models.factorization.ridge import RidgeBiases

# Slightly inside the edge did best on validation rows of every development set.
_EDGE_SHARE = 0.9


def noise_edge(training: Training, side: int) -> Float64s:
    """For each id, about the penalty at which ratings of pure unit noise just fail to grow factors.

    A sparse noise matrix with m entries a row and n a column has its top singular value near
    sqrt(m) + sqrt(n), and a ridge penalty on both factors removes every direction below it. Here m
    is the id's own count, and sqrt(n) is averaged over its partners. Twins repeat their noise,
    which moves the edge out.
    """
    grid = training.grid
    partner_roots = np.zeros(grid.sizes[side])
    roots = np.sqrt(grid.counts[1 - side])
    add = functools.partial(grid.partner_sums, side, values=roots, out=partner_roots)
    training.team.map(add, range(grid.n_groups))
    edge: Float64s = np.sqrt(grid.counts[side]) + partner_roots / grid.counts[side]
    return _EDGE_SHARE * training.copies * edge


def factor_penalties(training: Training, l2: float | None, noise: float) -> list[Float64s]:
    """For a loss that counts each id's penalty once: `l2`, or the noise edge if it is None."""
    if l2 is None:
        return [noise**0.5 * noise_edge(training, side) for side in SIDES]
    return [np.full(size, float(l2)) for size in training.sizes]


def newcomer_penalties(
    training: Training, ridge: RidgeBiases, l2: float | None, *, per_rating: bool = False
) -> Float64s:
    """What `Factors.penalties` holds."""
    table = np.zeros((2, 4))
    table[:, 0] = ridge.penalties
    if l2 is None:
        table[:, 2] = _EDGE_SHARE * training.copies * ridge.noise**0.5
        table[:, 1] = table[:, 2] * [
            np.average(np.sqrt(n), weights=n) for n in training.grid.counts[::-1]
        ]
    else:
        table[:, 3 if per_rating else 1] = l2
    return table
