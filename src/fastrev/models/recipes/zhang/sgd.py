"""Plain stochastic gradient descent on ratings in stars, one rating at a time."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fastrev._kernels.models import cmle
from fastrev._kernels.models.negatives import AliasTable
from fastrev._utils.arrays import Bools, Float32s
from fastrev.core.training import ITEMS, SIDES, USERS, Training
from fastrev.models.factorization.factors import NO_BIAS, Factors
from fastrev.models.factorization.fold_in import FoldInPenalties
from fastrev.models.factorization.sgd import RatingDescent
from fastrev.models.recipes.stars import Stars

# LIBMF, which ran the first author's BMF and PMF, draws each factor evenly from zero to this.
_LARGEST_FIRST_FACTOR = 0.1
# Calls are kept short, so that Ctrl-C is soon heard.
_FLOATS_PER_CALL = 20_000_000


class Projection(NamedTuple):
    """What CMLE adds to each step. The fields are those that `cmle.instance_pass` describes."""

    reviews: Float32s
    has_text: Bools
    noises: tuple[AliasTable, AliasTable]
    negatives: int
    alpha: float
    seed: int


class PlainSGD(RatingDescent):
    """Visits the ratings in a new order in each epoch. With e = r - g - b_u - b_i - p_u . q_i,

        p_u <- p_u + rate * (e * q_i - l2 * p_u)
        b_u <- b_u + rate * (e - bias_l2 * b_u)

    and likewise for the item. The weights are in stars, and their offset is g.

    Parameters
    ----------
    training : Training
    n_factors, learning_rate, l2
        As in `MF`.
    bias_l2 : float or None
        None holds g and the biases at zero. Otherwise g starts at the mean rating.
    decays : bool
        Whether the rate falls to zero, a little with each rating.
    learns_global_bias : bool
        Whether each rating adds rate * e to g.
    """

    def __init__(
        self,
        training: Training,
        *,
        n_factors: int,
        learning_rate: float,
        l2: float,
        bias_l2: float | None,
        decays: bool = False,
        learns_global_bias: bool = False,
    ) -> None:
        self._ids = training.ids
        self._learning_rate = learning_rate
        self._l2 = l2
        self._bias_l2 = bias_l2
        self._decays = decays
        self._learns_global_bias = learns_global_bias
        self._rng = training.rng("ratings")
        stars = Stars.of(training)
        self._ratings = stars.ratings.astype(np.float32)
        self._global_bias = 0.0 if bias_l2 is None else stars.mean

        def fold_in_penalties(side: int) -> FoldInPenalties:
            """A new id's bias is penalised as that of an id with the mean number of ratings."""
            mean_count = len(self._ratings) / training.sizes[side]
            on_bias = NO_BIAS if bias_l2 is None else bias_l2 * mean_count
            return FoldInPenalties(on_bias, per_rating=float(l2))

        penalties = fold_in_penalties(USERS), fold_in_penalties(ITEMS)
        self.weights = Factors.zeros(training.sizes, n_factors, penalties=penalties)

    def initialize(self) -> None:
        """Start as LIBMF does, from small positive factors and biases of zero."""
        for side in SIDES:
            factors = self.weights.factors(side)
            factors[:] = _LARGEST_FIRST_FACTOR * self._rng.random(factors.shape, np.float32)

    def rate(self, epoch: float, n_epochs: int) -> float:
        """The learning rate after this many epochs, of which the last may be unfinished."""
        return self._learning_rate * (1 - epoch / n_epochs if self._decays else 1)

    def run_epoch(
        self, epoch: int, n_epochs: int, projection: Projection | None = None
    ) -> tuple[float, Factors]:
        """Visit every rating once, each after its review's step of any projection."""
        n_ratings = len(self._ratings)
        order = self._rng.permutation(n_ratings)
        per_call = _FLOATS_PER_CALL // self.weights.rows[USERS].shape[1]
        squared_error = 0.0
        for first in range(0, n_ratings, per_call):
            stop = min(first + per_call, n_ratings)
            first_rate = self.rate(epoch + first / n_ratings, n_epochs)
            last_rate = self.rate(epoch + stop / n_ratings, n_epochs)
            error_of_call, self._global_bias = cmle.instance_pass(
                order[first:stop],
                self._ratings,
                self._ids,
                self.weights.rows,
                global_bias=self._global_bias,
                rates=(first_rate, last_rate),
                l2=self._l2,
                bias_l2=self._bias_l2 or 0.0,
                learns_biases=self._bias_l2 is not None,
                learns_global_bias=self._learns_global_bias,
                projection=projection,
            )
            squared_error += error_of_call
        weights = dataclasses.replace(self.weights, offset=self._global_bias)
        return squared_error / n_ratings, weights
