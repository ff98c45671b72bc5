"""Ridge regression for the biases, with penalties chosen from the training rows."""

import functools
from collections.abc import Sequence

import numpy as np

from fastrev._kernels.common.grid import Grid
from fastrev._utils.arrays import Float64s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, SIDES, USERS, Training, other_side

_CANDIDATE_PENALTIES = np.geomspace(0.05, 500, 65)
_PENALTY_WITHOUT_EVIDENCE = 5.0
_FIRST_SWEEPS = 3
# With fewer rows than this for each distinct review, twins are too rare to matter.
_HARMLESS_COPIES = 1.01
SMALLEST_NOISE = 1e-4


def leave_one_out_penalty(counts: Int64s, sums: Float64s, squares: Float64s) -> float:
    """The penalty under which each id's other residuals best predict each of its residuals.

    Take an id with n residuals, which have this sum and this sum of squares, and let
    a = 1 / (n - 1 + penalty). Its squared leave-one-out errors then add up to

        squares * (1 + a)^2 + sum^2 * a * (n * a - 2 * (1 + a))

    so all the ids with the same n can be pooled.
    """
    n = np.flatnonzero(np.bincount(counts))
    n = n[n > 1]
    if not len(n):
        return _PENALTY_WITHOUT_EVIDENCE
    pooled_squares = np.bincount(counts, squares)[n]
    pooled_squared_sums = np.bincount(counts, sums**2)[n]
    a = 1 / (n - 1 + _CANDIDATE_PENALTIES[:, None])
    errors = pooled_squares * (1 + a) ** 2 + pooled_squared_sums * a * (n * a - 2 * (1 + a))
    return float(_CANDIDATE_PENALTIES[np.argmin(errors.sum(axis=1))])


class RidgeBiases:
    """Minimises, by solving for each side in turn,

        sum (r - b_u - b_i)^2 + penalties[USERS] * sum b_u^2 + penalties[ITEMS] * sum b_i^2

    The constructor runs the first sweeps, which also choose any penalty that is given as None.

    Attributes
    ----------
    biases : list of ndarray
        Each side's biases.
    penalties : list of float
        Each side's penalty.
    mse : float
        The mean squared residual after the last sweep.
    """

    def __init__(self, grid: Grid, team: ThreadPool, penalties: Sequence[float | None]) -> None:
        self._grid = grid
        self._team = team
        self.biases = [np.zeros(size) for size in grid.sizes]
        self.penalties = [float(penalty or 0) for penalty in penalties]
        sides_to_tune = [side for side in SIDES if penalties[side] is None]
        for _ in range(_FIRST_SWEEPS):
            self.sweep(sides_to_tune)

    @property
    def noise(self) -> float:
        """The residuals' variance, kept above zero so that it can scale a penalty."""
        return max(self.mse, SMALLEST_NOISE)

    def sweep(self, sides_to_tune: Sequence[int] = ()) -> float:
        """Solve for each side given the other, and return the largest change of a bias."""
        largest_change = 0.0
        for side in ITEMS, USERS:
            counts = self._grid.counts[side]
            sums, squares = self._residual_sums(side)
            if side in sides_to_tune:
                self.penalties[side] = leave_one_out_penalty(counts, sums, squares)
            biases = sums / np.maximum(counts + self.penalties[side], 1)
            largest_change = max(largest_change, np.abs(biases - self.biases[side]).max())
            self.biases[side] = biases
        # The sum of (residual - bias)^2, from the sums of the side that was solved last.
        squared_error = float(np.sum(squares + biases * (counts * biases - 2 * sums)))
        self.mse = max(squared_error, 0) / self._grid.n_ratings
        return largest_change

    def _residual_sums(self, side: int) -> tuple[Float64s, Float64s]:
        """Each id's sum of (rating - the other side's bias), and its sum of their squares."""
        moments = np.zeros((self._grid.sizes[side], 2))
        add_group = functools.partial(
            self._grid.residual_sums, side, biases=self.biases[other_side(side)], out=moments
        )
        self._team.map(add_group, range(self._grid.n_groups))
        sums, squares = moments.T
        return sums, squares


def ridge_biases(training: Training, user_l2: float | None, item_l2: float | None) -> RidgeBiases:
    """The biases after their first sweeps. A penalty of None is chosen by leave-one-out error."""
    if None in (user_l2, item_l2) and training.copies > _HARMLESS_COPIES:
        # A twin predicts its copies perfectly, which would talk the users' penalty down to nothing.
        chosen = RidgeBiases(_without_twins(training), training.team, [user_l2, item_l2]).penalties
        if user_l2 is None:
            user_l2 = chosen[USERS] * training.copies
        item_l2 = chosen[ITEMS]
    return RidgeBiases(training.grid, training.team, [user_l2, item_l2])


def residuals(training: Training, ridge: RidgeBiases) -> Float64s:
    """What the biases leave of each training rating."""
    users, items = training.ids
    left: Float64s = training.ratings - ridge.biases[USERS][users] - ridge.biases[ITEMS][items]
    return left


def _without_twins(training: Training) -> Grid:
    """The grid of one row from each group of twins."""
    rows = np.unique(training.reviews.twin_groups)
    users = training.ids[USERS][rows]
    items = training.ids[ITEMS][rows]
    return Grid(users, items, training.ratings[rows], *training.sizes, 0, training.team)
