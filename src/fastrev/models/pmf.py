"""Probabilistic matrix factorisation, in its linear form."""

import dataclasses
import math
from typing import ClassVar

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._kernels.models import mf
from fastrev._utils.arrays import Float64s
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev.core.fold_in import FoldInData, NewIds
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.training import SIDES, Trainer, Training, decayed
from fastrev.core.update import UpdateData
from fastrev.models.factorization.factor_model import FactorModel
from fastrev.models.factorization.factors import FACTOR_PENALTY, NO_BIAS, Factors
from fastrev.models.factorization.fold_in import FoldInPenalties, Prior
from fastrev.models.factorization.sgd import randomise
from fastrev.models.factorization.update import StepPriorOf

# Five-star ratings average about this many deviations above zero.
_USUAL_MEAN = 5.0
# How firmly a new id's factors are drawn toward those of the average id.
_PRIOR_CURVATURE = 10.0


@dataclasses.dataclass(kw_only=True, eq=False)
class PMF(FactorModel):
    """Probabilistic matrix factorisation: a product of factors, with no mean and no biases.

    It predicts and minimises

        r_hat = U_u . V_i
        sum over ratings of ((r - r_hat)^2 + lambda * (|U_u|^2 + |V_i|^2))

    by stochastic gradient descent. Ratings are first shifted so that the highest is five times the
    lowest, as on a scale from 1 to 5, and are measured in standard deviations. A pair with an
    unknown id gets the mean training rating.

    Parameters
    ----------
    n_factors : int, default 40
        D, the length of U_u and V_i.
    learning_rate : float, default 0.01
        The first epoch's learning rate. It falls linearly over the epochs.
    l2 : float, default 0.1
        lambda, which counts once for each rating.
    epochs : int, default 20
        The most passes over the training rows.
    patience : int or None, default 10
        With validation rows, training stops after this many epochs without a better one.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_users, D) and (n_items, D)
        U and V, in the order of `user_ids_` and `item_ids_`.
    mean_ : float
        The rating that a product of zero stands for. It is 0 for ratings from 1 to 5.

    References
    ----------
    Salakhutdinov and Mnih, "Probabilistic Matrix Factorization", NIPS 2007.
    """

    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "learning_rate": (0.002, 0.04),
        "l2": (0.005, 0.3),
    }
    _keeps_ratings = True

    n_factors: int = 40
    learning_rate: float = 0.01
    l2: float = 0.1

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "learning_rate": FloatRange(zero=False),
        "l2": FloatRange(),
    }

    def _trainer(self, training: Training) -> Trainer[Factors]:
        return PMFTrainer(
            training, n_factors=self.n_factors, learning_rate=self.learning_rate, l2=self.l2
        )

    def _averages(self) -> list[Float64s]:
        return [self._factors.factors(side).mean(axis=0, dtype=np.float64) for side in SIDES]

    def _grown(self, new: FoldInData) -> Factors:
        """New rows start at the average row and are held near it, as in training."""
        weights = super()._grown(new)
        for side, average in enumerate(self._averages()):
            weights.factors(side)[new.known[side] :] = average
        return weights

    def _fold_in(self, new: FoldInData) -> Factors:
        weights = self._grown(new)
        averages = self._averages()

        def toward_the_average(ids: NewIds) -> Prior:
            pull = np.tile(_PRIOR_CURVATURE * averages[ids.side], (ids.n_ids, 1))
            return Prior(pull, _PRIOR_CURVATURE)

        weights.fold_in(new, toward_the_average, self.fold_in_rounds)
        return weights

    def _step_prior(self, new: UpdateData, weights: Factors) -> StepPriorOf:
        return lambda moving: Prior(pull=np.zeros(self.n_factors), curvature=_PRIOR_CURVATURE)


class PMFTrainer(Trainer[Factors]):
    """MF's kernel on shifted ratings, with biases that never move."""

    def __init__(
        self, training: Training, *, n_factors: int, learning_rate: float, l2: float
    ) -> None:
        self._team = training.team
        self._rng = training.rng("ratings")
        # From 1 to 5, the lowest rating is a quarter of the range above zero.
        self._mean = float(np.ptp(training.ratings) / 4 - training.ratings.min())
        shifted_ratings = training.ratings + np.float32(self._mean)
        self._grid = dataclasses.replace(training, ratings=shifted_ratings).grid
        # A step grows with the rows' squared length, which is about the mean rating.
        self._learning_rate = learning_rate / max(1, self._mean / _USUAL_MEAN)

        penalties = FoldInPenalties(bias=NO_BIAS, per_rating=float(l2))
        self._weights = Factors.zeros(
            training.sizes, n_factors, offset=-self._mean, penalties=(penalties, penalties)
        )
        for side in SIDES:
            self._weights.rows[side][:, FACTOR_PENALTY] = l2

    def initialize(self) -> None:
        """Start with every product near the mean, so that rare ids do not predict near zero."""
        for side in SIDES:
            factors = self._weights.factors(side)
            randomise(factors, self._rng, self._team)
            factors += math.sqrt(self._mean / self._weights.n_factors)

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, Factors]:
        """Visit every rating once."""
        block_order = self._rng.permutation(self._grid.n_groups)
        rate = decayed(self._learning_rate, epoch / n_epochs)
        squared_error = mf.sgd_epoch(
            self._grid, *self._weights.rows, block_order, rate, penalty_scale=1, team=self._team
        )
        return squared_error / self._grid.n_ratings, self._weights
