"""Penalties on factors that adapt to the data, for models left at `l2=None`."""

import functools
from collections.abc import Sequence

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.core.training import ITEMS, SIDES, USERS, Training, other_side
from fastrev.models.factorization.fold_in import FoldInPenalties, PenaltiesBySide
from fastrev.models.factorization.ridge import RidgeBiases

# Slightly inside the edge did best on validation rows of every development set.
_EDGE_SHARE = 0.9


def noise_edge(
    training: Training, side: int, noises: Sequence[Float64s | float] = (1, 1)
) -> Float64s:
    """For each id, about the penalty at which ratings of pure unit noise just fail to grow factors.

    A sparse noise matrix with m entries a row and n a column has its top singular value near
    sqrt(m) + sqrt(n), and a ridge penalty on both factors removes every direction below it. Here m
    is the id's own count, and sqrt(n) is averaged over the ids that it shares a rating with. Twins
    repeat their noise, which moves the edge out.

    `noises` may give each side's ids variances of their own, which multiply their counts.
    """
    grid = training.grid
    other_roots = np.sqrt(grid.counts[other_side(side)] * noises[other_side(side)])
    sums_of_roots = np.zeros(grid.sizes[side])
    add_group = functools.partial(grid.partner_sums, side, values=other_roots, out=sums_of_roots)
    training.team.map(add_group, range(grid.n_groups))
    edge: Float64s = np.sqrt(grid.counts[side] * noises[side]) + sums_of_roots / grid.counts[side]
    return _EDGE_SHARE * training.copies * edge


def factor_penalties(training: Training, l2: float | None, noise: float) -> list[Float64s]:
    """Each side's penalties, for a loss that counts them once: `l2`, or else the noise edge."""
    if l2 is None:
        return [noise**0.5 * noise_edge(training, side) for side in SIDES]
    return [np.full(size, float(l2)) for size in training.sizes]


def fold_in_penalties(
    training: Training, ridge: RidgeBiases, l2: float | None, *, per_rating: bool = False
) -> PenaltiesBySide:
    """New ids' penalties, to match the fit's. `per_rating` says how a number for `l2` counts."""

    def of_side(side: int) -> FoldInPenalties:
        bias = ridge.penalties[side]
        if l2 is not None and per_rating:
            return FoldInPenalties(bias, per_rating=float(l2))
        if l2 is not None:
            return FoldInPenalties(bias, constant=float(l2))
        # The noise edge, with sqrt(n) averaged over all the training ratings.
        scale = _EDGE_SHARE * training.copies * ridge.noise**0.5
        other_counts = training.grid.counts[other_side(side)]
        usual_root = float(np.average(np.sqrt(other_counts), weights=other_counts))
        return FoldInPenalties(bias, constant=scale * usual_root, per_root_rating=scale)

    return of_side(USERS), of_side(ITEMS)
