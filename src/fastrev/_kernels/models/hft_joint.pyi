"""HFT's loss and its gradient, in the variables of McAuley's program.

With gamma and beta for an id's factors and bias, and n for weighted counts of topics, the loss is

      sum over ratings of    (alpha + beta_u + beta_i + gamma_u . gamma_i - r)^2
    + sum over ids of        l2 * |gamma|^2 + bias_l2 * beta^2
    - sum over documents of  n_d . log softmax(kappa * gamma_d)
    - sum over topics of     n_k . log softmax(background + psi_k)
"""

from fastrev._kernels.common.crew import Crew
from fastrev._utils.arrays import Float32s, Float64s, Int32s

class IdTerms:
    """The terms of the loss that involve one side's ids.

    Parameters
    ----------
    ids : pair of ndarray of shape (n_ratings,)
        Each rating's user and item.
    ratings : ndarray of shape (n_ratings,)
    sizes : pair of int
        The numbers of users and of items.
    side : int
    n_topics : int
        The number of factors, and of topics.
    l2, bias_l2 : float
    counts : ndarray of shape (sizes[side], padded(n_topics + 1)), or None
        n_d, if this side's ids are the documents. The array is not copied, so each evaluation
        reads its latest values.
    """

    def __init__(
        self,
        ids: tuple[Int32s, Int32s],
        ratings: Float64s,
        sizes: tuple[int, int],
        side: int,
        n_topics: int,
        l2: float,
        bias_l2: float,
        counts: Float32s | None,
    ) -> None: ...

class JointTerms:
    """All the terms of the loss.

    A parameter vector starts with a row for each user and then for each item. A row is the id's
    factors and its bias, with no padding. psi starts at the next whole vector, in padded rows. One
    more vector follows, whose last two entries are alpha and kappa. All padding is zero.

    Parameters
    ----------
    users, items : IdTerms
    background : ndarray of shape (padded(n_words),)
    word_counts : ndarray of shape (n_topics, padded(n_words))
        n_k. Neither array is copied, so each evaluation reads their latest values.
    n_words : int
    crew : Crew
    """

    size: int
    """The length of a parameter vector."""

    def __init__(
        self,
        users: IdTerms,
        items: IdTerms,
        background: Float32s,
        word_counts: Float32s,
        n_words: int,
        crew: Crew,
    ) -> None: ...
    def evaluate(self, point: Float32s, gradient: Float32s) -> tuple[float, float]:
        """Write the gradient, and return the ratings' term of the loss and all the rest."""
