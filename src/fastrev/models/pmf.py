"""Probabilistic matrix factorisation (Salakhutdinov & Mnih, 2007), in its linear form."""

import dataclasses
import math
from typing import ClassVar

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._kernels.models import mf
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.training import SIDES, Epochs, FoldInData, Training, decayed
from fastrev.models.factorization.factors import FACTOR_PENALTY, NO_BIAS, FactorModel, Factors
from fastrev.models.factorization.sgd import randomise

# Five-star ratings average about this many deviations above zero.
_USUAL_HEIGHT = 5.0
_HOLD = 10.0


@dataclasses.dataclass(kw_only=True, eq=False)
class PMF(FactorModel):
    """r(u, i) = p[u] @ q[i], with no biases and with the ratings' range laid over 1 to 5.

    A pair with an unknown id gets the training mean.
    """

    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "learning_rate": (0.002, 0.04),
        "l2": (0.005, 0.3),
    }

    n_factors: int = 40
    learning_rate: float = 0.01
    l2: float = 0.1

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "learning_rate": FloatRange(zero=False),
        "l2": FloatRange(),
    }

    def _train(self, training: Training) -> Epochs:
        height = float(np.ptp(training.ratings) / 4 - training.ratings.min())
        grid = dataclasses.replace(training, ratings=training.ratings + np.float32(height)).grid
        weights = Factors.zeros(training.sizes, self.n_factors, -height)
        weights.penalties[:] = NO_BIAS, 0, 0, self.l2
        rng = training.rng("ratings")
        for side in SIDES:
            randomise(weights.factors(side), rng)
            # Rows that start at the mean spare rare ids from predicting near zero.
            weights.factors(side)[:] += math.sqrt(height / self.n_factors)
            weights.rows[side][:, FACTOR_PENALTY] = self.l2
        # A step grows with the rows' squared length, which is the height.
        rate = self.learning_rate / max(1, height / _USUAL_HEIGHT)
        for epoch in range(self.epochs):
            shifts, now = rng.permutation(grid.n_groups), decayed(rate, epoch / self.epochs)
            loss = mf.sgd_epoch(grid, *weights.rows, shifts, now, 1, training.team)
            yield loss / grid.n_ratings, weights

    def _fold_in(self, new: FoldInData) -> Factors:
        """New rows start at the average row and are held near it, as in training."""
        weights = self._factors.grown(new.sizes)
        usual = [self._factors.factors(side).mean(axis=0, dtype=np.float64) for side in SIDES]
        for side in SIDES:
            weights.factors(side)[new.known[side] :] = usual[side]
        weights.fold_in(
            new, lambda side: (np.tile(_HOLD * usual[side], (new.n_new(side), 1)), _HOLD), 2
        )
        return weights
