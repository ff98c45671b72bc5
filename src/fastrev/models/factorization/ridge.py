"""Solves for the biases by alternation, choosing their penalties from the training rows."""

import functools
from collections.abc import Sequence

import numpy as np

from fastrev._kernels.common.grid import Grid
from fastrev._utils.arrays import Float64s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, SIDES, USERS, Training

_CANDIDATE_PENALTIES = np.geomspace(0.05, 500, 65)
_PENALTY_WITHOUT_EVIDENCE = 5.0
_FIRST_SWEEPS = 3
_HARMLESS_COPIES = 1.01
_SMALLEST_NOISE = 1e-4


def leave_one_out_penalty(counts: Int64s, sums: Float64s, squares: Float64s) -> float:
    """The penalty under which each id's other residuals best predict each of its residuals.

    With a = 1 / (n - 1 + penalty), an id's errors sum to
    squares * (1 + a)^2 + sums^2 * a * (n * a - 2 * (1 + a)), so ids with equal n can be pooled.
    """
    n = np.flatnonzero(np.bincount(counts))
    n = n[n > 1]
    if not len(n):
        return _PENALTY_WITHOUT_EVIDENCE
    pooled_squares, pooled_sums = (np.bincount(counts, x)[n] for x in (squares, sums**2))
    a = 1 / (n - 1 + _CANDIDATE_PENALTIES[:, None])
    errors = pooled_squares * (1 + a) ** 2 + pooled_sums * a * (n * a - 2 * (1 + a))
    return float(_CANDIDATE_PENALTIES[np.argmin(errors.sum(axis=1))])


class RidgeBiases:
    """Minimises the squared error plus, for each side, its penalty times its squared biases."""

    def __init__(self, grid: Grid, team: ThreadPool, penalties: Sequence[float | None]) -> None:
        """Runs the first sweeps, which settle any penalty given as None."""
        self._grid, self._team = grid, team
        self.biases = [np.zeros(size) for size in grid.sizes]
        self.penalties = [float(penalty or 0) for penalty in penalties]
        for _ in range(_FIRST_SWEEPS):
            self.sweep(tune=[side for side in SIDES if penalties[side] is None])

    @property
    def noise(self) -> float:
        """The residuals' variance, kept above zero so that it can scale a penalty."""
        return max(self.mse, _SMALLEST_NOISE)

    def sweep(self, tune: Sequence[int] = ()) -> float:
        """Solve each side given the other, set `mse`, and return the largest change of a bias."""
        grid, change = self._grid, 0.0
        for side in ITEMS, USERS:
            moments, others = np.zeros((grid.sizes[side], 2)), self.biases[1 - side]
            add = functools.partial(grid.residual_sums, side, biases=others, out=moments)
            self._team.map(add, range(grid.n_groups))
            counts, (sums, squares) = grid.counts[side], moments.T
            if side in tune:
                self.penalties[side] = leave_one_out_penalty(counts, sums, squares)
            solved = sums / np.maximum(counts + self.penalties[side], 1)
            change = max(change, np.abs(solved - self.biases[side]).max())
            self.biases[side] = solved
        squared_error = float(np.sum(squares + solved * (counts * solved - 2 * sums)))
        self.mse = max(squared_error, 0) / grid.n_ratings
        return change


def ridge_biases(training: Training, user_l2: float | None, item_l2: float | None) -> RidgeBiases:
    penalties = [user_l2, item_l2]
    if None in penalties and training.copies > _HARMLESS_COPIES:
        # A twin predicts its copies perfectly, which would talk the users' penalty down to nothing.
        rows = np.unique(training.reviews.twin_groups)
        users, items = (ids[rows] for ids in training.ids)
        distinct = Grid(users, items, training.ratings[rows], *training.sizes, 0)
        chosen = RidgeBiases(distinct, training.team, penalties).penalties
        for_users = chosen[USERS] * training.copies if user_l2 is None else user_l2
        penalties = [for_users, chosen[ITEMS]]
    return RidgeBiases(training.grid, training.team, penalties)
