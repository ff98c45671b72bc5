"""Gradient descent on the ratings: the whole of MF, and the rating level of models built on it."""

import math

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.models import mf
from fastrev._utils.arrays import Float32s
from fastrev.core.training import SIDES, Training
from fastrev.models.factorization.factors import (
    BIAS,
    BIAS_DECAY,
    BIAS_STEP,
    FACTOR_PENALTY,
    Factors,
)
from fastrev.models.factorization.penalties import newcomer_penalties, noise_edge
from fastrev.models.factorization.ridge import ridge_biases

# A bias moves this many learning rates toward its optimum in an epoch, however many ratings it has.
_BIAS_PACE = 5.0
_INITIAL_NORM = 0.3
# Two rows that fit a rating z deviations out have squared lengths that sum to 2z. At the default
# rate of 0.1, their plain steps therefore grow the error once z nears 10.
_FARTHEST_PLAIN_RATING = 8.0


def randomise(factors: Float32s, rng: np.random.Generator) -> None:
    for rows in row_slices(factors):
        uniform = rng.random(factors[rows].shape, np.float32)
        uniform -= 0.5
        np.multiply(uniform, _INITIAL_NORM * math.sqrt(12 / factors.shape[1]), out=factors[rows])


def needs_damping(ratings: Float32s) -> bool:
    """Whether these standardised ratings have a tail so long that plain steps could diverge."""
    return bool(max(ratings.max(), -ratings.min()) > _FARTHEST_PLAIN_RATING)


class RatingSGD:
    def __init__(
        self,
        training: Training,
        n_factors: int,
        l2: float | None,
        bias_l2: tuple[float | None, float | None],
        *,
        start_from_ridge: bool = True,
    ) -> None:
        self._training, self._rng = training, training.rng("ratings")
        self._adaptive = l2 is None
        self._damped = needs_damping(training.ratings)
        ridge = ridge_biases(training, *bias_l2)
        self.weights, self._mse = Factors.zeros(training.sizes, n_factors), ridge.mse
        self.weights.penalties[:] = newcomer_penalties(training, ridge, l2, per_rating=True)
        for side in SIDES:
            rows, counts = self.weights.rows[side], training.grid.counts[side]
            if start_from_ridge:
                rows[:, BIAS] = ridge.biases[side]
            step = np.minimum(1, _BIAS_PACE / (counts + ridge.penalties[side]))
            rows[:, BIAS_STEP], rows[:, BIAS_DECAY] = step, step * ridge.penalties[side] / counts
            if n_factors:
                randomise(self.weights.factors(side), self._rng)
                edge = l2 if l2 is not None else noise_edge(training, side) / counts
                rows[:, FACTOR_PENALTY] = edge

    def epoch(self, rate: float) -> float:
        """Visit every rating once, and return their mean squared error."""
        grid = self._training.grid
        shifts = self._rng.permutation(grid.n_groups)
        # The noise edge is per unit of noise, and the last epoch's error estimates the noise.
        scale = math.sqrt(self._mse) if self._adaptive else 1.0
        team = self._training.team
        loss = mf.sgd_epoch(grid, *self.weights.rows, shifts, rate, scale, team, self._damped)
        self._mse = loss / grid.n_ratings
        return self._mse
