"""Stochastic gradient descent on the ratings: all of MF, and a part of the models built on it."""

import abc
import math
from typing import cast

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.models import mf
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import SIDES, Trainer, Training, decayed
from fastrev.models.factorization.factors import BIAS_DECAY, BIAS_STEP, FACTOR_PENALTY, Factors
from fastrev.models.factorization.penalties import fold_in_penalties, noise_edge
from fastrev.models.factorization.ridge import ridge_biases

# A bias moves this many learning rates toward its optimum in an epoch, however many ratings it has.
_BIAS_PACE = 5.0
_INITIAL_NORM = 0.3
# Two rows that fit a rating z deviations out have squared lengths that sum to 2z. At the default
# rate of 0.1, their plain steps therefore grow the error once z nears 10.
_FARTHEST_PLAIN_RATING = 8.0


def _skip_floats(rng: np.random.Generator, n_floats: int) -> None:
    """Move a `default_rng` on, as if it had drawn this many float32s."""
    # Each of its steps gives two floats, and it may be holding the second of its last two.
    if n_floats and rng.bit_generator.state["has_uint32"]:
        rng.random(dtype=np.float32)
        n_floats -= 1
    if n_floats >= 2:
        cast(np.random.PCG64, rng.bit_generator).advance(n_floats // 2)
    if n_floats % 2:
        rng.random(dtype=np.float32)


def randomise(factors: Float32s, rng: np.random.Generator, team: ThreadPool | None = None) -> None:
    """Fill a table with uniform noise around zero, so that its rows have a length near 0.3."""
    # A uniform variable on an interval of width 1 has the variance 1/12.
    width = _INITIAL_NORM * math.sqrt(12 / factors.shape[1])

    def fill(rows: slice) -> None:
        own_rng = np.random.default_rng(0)
        own_rng.bit_generator.state = rng.bit_generator.state
        _skip_floats(own_rng, rows.start * factors.shape[1])
        uniform = own_rng.random(factors[rows].shape, np.float32)
        uniform -= 0.5
        uniform *= width
        factors[rows] = uniform

    (team or ThreadPool(1)).map(fill, row_slices(factors))
    _skip_floats(rng, factors.size)


def needs_damping(ratings: Float32s) -> bool:
    """Whether these standardised ratings have a tail so long that plain steps could diverge."""
    return bool(max(ratings.max(), -ratings.min()) > _FARTHEST_PLAIN_RATING)


class RatingDescent(Trainer[Factors]):
    """A way to train on the ratings, between whose epochs a text model may move `weights`."""

    weights: Factors

    @abc.abstractmethod
    def rate(self, epoch: int, n_epochs: int) -> float:
        """The learning rate at the start of an epoch."""


class RatingSGD(RatingDescent):
    """Trains biases and factors. For each rating, with e = r - b_u - b_i - p_u . q_i,

        p_u <- (p_u + rate * e * q_i) / (1 + rate * penalty_u)
        b_u <- b_u + rate * step_u * (e - bias_l2 * b_u / n_u)

    and likewise for the item. n_u is the user's number of ratings, and step_u shortens the bias's
    steps where that is large. The settings are those of `MF`, with a `bias_l2` for each side.

    Attributes
    ----------
    weights : Factors
        The weights that are being trained, in place.
    ridge : RidgeBiases
        The biases' ridge regression, which chose their penalties.
    """

    def __init__(
        self,
        training: Training,
        *,
        n_factors: int,
        learning_rate: float,
        l2: float | None,
        bias_l2: tuple[float | None, float | None],
        start_from_ridge: bool = True,
    ) -> None:
        self._training = training
        self._learning_rate = learning_rate
        self._is_adaptive = l2 is None
        self._is_damped = needs_damping(training.ratings)
        self._rng = training.rng("ratings")

        self.ridge = ridge = ridge_biases(training, *bias_l2)
        self._last_mse = ridge.mse
        penalties = fold_in_penalties(training, ridge, l2, per_rating=True)
        self.weights = Factors.zeros(training.sizes, n_factors, penalties=penalties)
        for side in SIDES:
            rows = self.weights.rows[side]
            counts = training.grid.counts[side]
            bias_step = np.minimum(1, _BIAS_PACE / (counts + ridge.penalties[side]))
            if start_from_ridge:
                self.weights.biases(side)[:] = ridge.biases[side]
            rows[:, BIAS_STEP] = bias_step
            rows[:, BIAS_DECAY] = bias_step * ridge.penalties[side] / counts
            if n_factors:
                rows[:, FACTOR_PENALTY] = noise_edge(training, side) / counts if l2 is None else l2

    def initialize(self) -> None:
        """Draw small random factors. The biases stay where the ridge regression put them."""
        if self.weights.n_factors:
            for side in SIDES:
                randomise(self.weights.factors(side), self._rng, self._training.team)

    def rate(self, epoch: int, n_epochs: int) -> float:
        """The learning rate of an epoch."""
        return decayed(self._learning_rate, epoch / n_epochs)

    @property
    def penalty_scale(self) -> float:
        """What the next epoch multiplies each row's penalty by."""
        # The noise edge is per unit of noise, and the last epoch's error estimates the noise.
        return math.sqrt(self._last_mse) if self._is_adaptive else 1.0

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, Factors]:
        """Visit every rating once."""
        grid = self._training.grid
        block_order = self._rng.permutation(grid.n_groups)
        squared_error = mf.sgd_epoch(
            grid,
            *self.weights.rows,
            block_order,
            self.rate(epoch, n_epochs),
            self.penalty_scale,
            self._training.team,
            self._is_damped,
        )
        self._last_mse = squared_error / grid.n_ratings
        return self._last_mse, self.weights
