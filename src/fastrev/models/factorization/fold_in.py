"""Solves for new ids' biases and factors, while every known id's stay as they are."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastrev._kernels.common.codes import grouped
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev.core.fold_in import NewIds
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDES, USERS

_SMALLEST_PENALTY = 1e-6
_FLOATS_PER_BATCH = 1 << 17


class FoldInPenalties(NamedTuple):
    """The ridge penalties for one side's new ids, which match those of the fit.

    An id with n ratings has the penalty `bias` on its bias, and on its factors the penalty

        constant + per_root_rating * sqrt(n) + per_rating * n

    Model files hold the four numbers in this order.
    """

    bias: float
    constant: float = 0.0
    per_root_rating: float = 0.0
    per_rating: float = 0.0

    def on_factors(self, n_ratings: np.ndarray) -> Float64s:
        """The penalty on the factors of ids that have these numbers of ratings."""
        penalties: Float64s = (
            self.constant + self.per_root_rating * np.sqrt(n_ratings) + self.per_rating * n_ratings
        )
        return penalties


PenaltiesBySide = tuple[FoldInPenalties, FoldInPenalties]


def stored_penalties(penalties: Sequence[FoldInPenalties]) -> Float64s:
    """The entry "penalties" of a model file, which has a row for each side."""
    return np.array(penalties, np.float64)


def restored_penalties(stored: ArrayReader) -> PenaltiesBySide:
    """Read back what `stored_penalties` gave."""
    shape = len(SIDES), len(FoldInPenalties._fields)
    table = stored.within("penalties", np.float64, *shape).tolist()
    return FoldInPenalties(*table[USERS]), FoldInPenalties(*table[ITEMS])


class Prior(NamedTuple):
    """A quadratic term on each new id's factors x, such as the one that its text gives:

        curvature * |x|^2 - 2 * pull . x

    Attributes
    ----------
    pull : ndarray of shape (n_ids, n_factors)
        Draws the factors toward pull / curvature.
    curvature : float or ndarray of shape (n_ids,)
        How firmly.
    """

    pull: Float64s
    curvature: Float64s | float = 0.0


PriorOf = Callable[[NewIds], Prior | None]
"""Gives the prior on one side's new ids, if they have one."""


def solve_rows(
    row_ids: Int32s,
    features: Float32s,
    targets: Float64s,
    penalties: FoldInPenalties,
    prior: Prior | None = None,
) -> tuple[Float64s, Float64s]:
    """Fit target = factors . features + bias for each id, by ridge regression on its own rows.

    Parameters
    ----------
    row_ids : ndarray of shape (n_rows,)
        Whose each row is. Every id from 0 up has at least one.
    features : ndarray of shape (n_rows, n_factors)
        The factors of the id on the row's other side.
    targets : ndarray of shape (n_rows,)
        What is left of the rating after the other side's bias.
    penalties : FoldInPenalties
        The ridge penalties.
    prior : Prior or None
        A further term on the factors.

    Returns
    -------
    factors : ndarray of shape (n_ids, n_factors)
    biases : ndarray of shape (n_ids,)
    """
    n_ratings = np.bincount(row_ids)
    n_ids = len(n_ratings)
    n_factors = features.shape[1]
    prior = prior or Prior(np.zeros((n_ids, n_factors)))
    factor_penalties = penalties.on_factors(n_ratings) + prior.curvature

    # The bias is the weight of one more feature, which is always 1.
    inputs = np.c_[features, np.ones(len(row_ids))]
    ridges = np.empty((n_ids, n_factors + 1))
    ridges[:, :n_factors] = factor_penalties[:, None] + _SMALLEST_PENALTY
    ridges[:, n_factors] = penalties.bias + _SMALLEST_PENALTY
    pulls = np.c_[prior.pull, np.zeros(n_ids)]

    solutions = np.empty((n_ids, n_factors + 1))
    rows_by_id, starts = grouped(row_ids, n_ids)
    for ids in _batches(n_ratings, n_factors + 1):
        rows = rows_by_id[starts[ids, None] + np.arange(n_ratings[ids[0]])]
        solutions[ids] = _ridge_solutions(inputs[rows], targets[rows], ridges[ids], pulls[ids])
    return solutions[:, :n_factors], solutions[:, n_factors]


def _batches(n_ratings: Int64s, width: int) -> Iterator[Int64s]:
    """Ids that have equally many ratings, a few at a time."""
    by_count = np.argsort(n_ratings, kind="stable")
    counts, firsts = np.unique(n_ratings[by_count], return_index=True)
    for count, ids in zip(counts, np.split(by_count, firsts)[1:], strict=True):
        size = 1 + _FLOATS_PER_BATCH // (count * width)
        for start in range(0, len(ids), size):
            yield ids[start : start + size]


def _ridge_solutions(x: Float64s, y: Float64s, ridges: Float64s, pulls: Float64s) -> Float64s:
    """For each id of a batch, the w for which (X^T X + diag(ridge)) w = X^T y + pull.

    `x` has shape (n_ids, n_rows, width). With fewer rows than unknowns, Woodbury's identity gives
    a smaller system. For D = diag(ridge) and w_0 = D^-1 pull, it is

        w = w_0 + D^-1 X^T (X D^-1 X^T + I)^-1 (y - X w_0)
    """
    _, n_rows, width = x.shape
    x_t = x.transpose(0, 2, 1)
    y = y[:, :, None]
    ridges = ridges[:, :, None]
    pulls = pulls[:, :, None]
    if n_rows >= width:
        solutions = np.linalg.solve(x_t @ x + ridges * np.eye(width), x_t @ y + pulls)
    else:
        start = pulls / ridges
        directions = x_t / ridges
        shares = np.linalg.solve(x @ directions + np.eye(n_rows), y - x @ start)
        solutions = start + directions @ shares
    return np.asarray(solutions[:, :, 0], np.float64)
