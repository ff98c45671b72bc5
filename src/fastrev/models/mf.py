"""Matrix factorisation with biases."""

import dataclasses
from typing import Any, ClassVar

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.training import Trainer, Training
from fastrev.models.factorization.factor_model import FactorModel
from fastrev.models.factorization.sgd import RatingDescent, RatingSGD


@dataclasses.dataclass(kw_only=True, eq=False)
class MF(FactorModel):
    """Matrix factorisation: the biases, plus the product of a user's and an item's factors.

    With alpha as the mean training rating, it predicts and minimises

        r_hat = alpha + beta_u + beta_i + gamma_u . gamma_i
        sum over ratings of ((r - r_hat)^2 + lambda * (|gamma_u|^2 + |gamma_i|^2))
            + lambda_bias * (sum beta_u^2 + sum beta_i^2)

    by stochastic gradient descent, starting from the biases of `Bias`. Ratings are standardised
    first, so the settings mean the same on every scale.

    Parameters
    ----------
    n_factors : int, default 40
        K, the length of gamma_u and gamma_i.
    learning_rate : float, default 0.1
        The first epoch's learning rate. It falls linearly over the epochs.
    l2 : float or None, default None
        lambda, which counts once for each rating. None gives each user and item its own, near the
        level at which pure noise would just fail to grow factors.
    bias_l2 : float or None, default None
        lambda_bias. None chooses it for each side by leave-one-out error, as `Bias` does.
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
    mean_ : float
        alpha.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        beta_u and beta_i, in the order of `user_ids_` and `item_ids_`.
    user_factors_, item_factors_ : ndarray of shape (n_users, K) and (n_items, K)
        gamma_u and gamma_i.

    References
    ----------
    Koren, Bell and Volinsky, "Matrix Factorization Techniques for Recommender Systems", IEEE
    Computer 2009. The symbols are those of Sachdeva and McAuley, SIGIR 2020.
    """

    search_space: ClassVar[SearchSpace] = {**WIDTHS, "learning_rate": (0.01, 0.2), "l2": (0.03, 1)}
    _keeps_ratings = True

    n_factors: int = 40
    learning_rate: float = 0.1
    l2: float | None = None
    bias_l2: float | None = None

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "learning_rate": FloatRange(zero=False),
        "l2": FloatRange(),
        "bias_l2": FloatRange(),
    }

    def _trainer(self, training: Training) -> Trainer[Any]:
        return self._rating_sgd(training)

    def _rating_sgd(self, training: Training) -> RatingDescent:
        """The descent on the ratings, to which TopicMF and CMLE add steps on the text."""
        return RatingSGD(
            training,
            n_factors=self.n_factors,
            learning_rate=self.learning_rate,
            l2=self.l2,
            bias_l2=(self.bias_l2, self.bias_l2),
        )
