"""The two baselines that every other model should beat: the mean, and the biases."""

import dataclasses
from typing import ClassVar

import numpy as np

from fastrev._utils.settings import FloatRange, OneOf, Rules
from fastrev.core.model import SearchSpace
from fastrev.core.training import ITEMS, SIDES, USERS, Epochs, Trainer, Training
from fastrev.models.factorization.factor_model import FactorModel
from fastrev.models.factorization.factors import MODERATE_PENALTIES, NO_BIAS, Factors
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.sgd import RatingSGD

# The biases count as solved once a sweep moves none by this many deviations.
_TOLERANCE = 1e-6


@dataclasses.dataclass(kw_only=True, eq=False)
class GlobalMean(FactorModel):
    """Predicts the mean training rating for every pair.

    That is the constant alpha that minimises

        sum (r - alpha)^2

    Parameters
    ----------
    epochs : int, default 20
        Has no effect, since the model is fitted in one pass.
    patience : int or None, default 10
        Has no effect either.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        Has no effect, since nothing is drawn at random.

    Attributes
    ----------
    mean_ : float
        alpha.

    References
    ----------
    Koren, Bell and Volinsky, "Matrix Factorization Techniques for Recommender Systems", IEEE
    Computer 2009, where it is the global average from which the biases are measured.
    """

    iterative = False
    _keeps_ratings = True

    def _train(self, training: Training) -> Epochs:
        # Standardised ratings have the mean zero. New ids get no bias either.
        no_bias = MODERATE_PENALTIES._replace(bias=NO_BIAS)
        weights = Factors.zeros(training.sizes, n_factors=0, penalties=(no_bias, no_bias))
        yield float(np.mean(training.ratings**2)), weights


@dataclasses.dataclass(kw_only=True, eq=False)
class Bias(FactorModel):
    """The mean rating plus a bias for the user and a bias for the item.

    With alpha as the mean training rating, it predicts and minimises

        r_hat = alpha + beta_u + beta_i
        sum (r - r_hat)^2 + lambda_user * sum beta_u^2 + lambda_item * sum beta_i^2

    On sparse reviews this is hard to beat, so every comparison is made against it.

    Parameters
    ----------
    l2 : float or None, default None
        lambda, for both sides. It shrinks a bias as that many more ratings with no residual would.
        None gives each side the value with the lowest leave-one-out error on the training rows.
    user_l2 : float or None, default None
        lambda_user, in place of `l2`.
    item_l2 : float or None, default None
        lambda_item, in place of `l2`.
    solver : {"als", "sgd"}, default "als"
        "als" solves exactly for each side in turn, until the biases stop moving. "sgd" is
        stochastic gradient descent from zero.
    learning_rate : float, default 0.05
        The first learning rate of "sgd". It falls linearly over the epochs.
    epochs : int, default 100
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
    mean_ : float
        alpha.
    user_biases_ : ndarray of shape (n_users,)
        beta_u, in the order of `user_ids_`.
    item_biases_ : ndarray of shape (n_items,)
        beta_i, in the order of `item_ids_`.

    References
    ----------
    Sachdeva and McAuley, "How Useful are Reviews for Recommendation? A Critical Review and
    Potential Improvements", SIGIR 2020.
    """

    search_space: ClassVar[SearchSpace] = {"user_l2": (0.5, 50), "item_l2": (0.5, 50)}
    l2_form = "once"
    _keeps_ratings = True

    epochs: int = 100
    solver: str = "als"
    l2: float | None = None
    user_l2: float | None = None
    item_l2: float | None = None
    learning_rate: float = 0.05

    _setting_rules: ClassVar[Rules] = {
        "solver": OneOf("als", "sgd"),
        "l2": FloatRange(),
        "user_l2": FloatRange(),
        "item_l2": FloatRange(),
        "learning_rate": FloatRange(zero=False),
    }

    def tunable_settings(self) -> set[str]:
        """The settings that the user has not chosen, less those that would override a choice."""
        unchanged = super().tunable_settings()
        if self.l2 is not None:
            return unchanged - {"user_l2", "item_l2"}
        if self.user_l2 is not None and self.item_l2 is not None:
            return unchanged - {"l2"}
        return unchanged

    def _trainer(self, training: Training) -> Trainer[Factors]:
        user_l2 = self.l2 if self.user_l2 is None else self.user_l2
        item_l2 = self.l2 if self.item_l2 is None else self.item_l2
        if self.solver == "als":
            return BiasALS(training, user_l2, item_l2, stop_when_solved=self.patience is not None)
        return RatingSGD(
            training,
            n_factors=0,
            learning_rate=self.learning_rate,
            l2=0,
            bias_l2=(user_l2, item_l2),
            start_from_ridge=False,
        )


class BiasALS(Trainer[Factors]):
    """Alternating least squares for the biases. An epoch solves for each side once."""

    def __init__(
        self,
        training: Training,
        user_l2: float | None,
        item_l2: float | None,
        *,
        stop_when_solved: bool,
    ) -> None:
        self._ridge = ridge_biases(training, user_l2, item_l2)
        self._stop_when_solved = stop_when_solved
        self._is_solved = False
        penalties = (
            MODERATE_PENALTIES._replace(bias=self._ridge.penalties[USERS]),
            MODERATE_PENALTIES._replace(bias=self._ridge.penalties[ITEMS]),
        )
        self._weights = Factors.zeros(training.sizes, n_factors=0, penalties=penalties)

    def initialize(self) -> None:
        """Start where the sweeps that chose the penalties ended."""

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, Factors]:
        """Sweep over both sides, unless the biases are already solved."""
        if not self._is_solved:
            self._is_solved = self._ridge.sweep() < _TOLERANCE
        for side in SIDES:
            self._weights.biases(side)[:] = self._ridge.biases[side]
        return self._ridge.mse, self._weights

    def run(self, n_epochs: int) -> Epochs:
        """Yield after each epoch, and end early once the biases are solved."""
        for result in super().run(n_epochs):
            yield result
            if self._is_solved and self._stop_when_solved:
                return
