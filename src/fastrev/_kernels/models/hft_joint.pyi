"""HFT's loss and its gradient, in the variables of McAuley's program.

With gamma and beta for an id's factors and bias, and n for weighted counts of topics, the loss is

      sum over ratings of    (alpha + beta_u + beta_i + gamma_u . gamma_i - r)^2
    + sum over ids of        l2 * |gamma|^2 + bias_l2 * beta^2
    - sum over documents of  n_d . log softmax(kappa * gamma_d)
    - sum over topics of     n_k . log softmax(background + psi_k)
"""

from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s

class IdTerms:
    """The terms of the loss that involve one side's ids.

    A parameter vector starts with a row for each user and then for each item. A row is the id's
    factors and its bias, with no padding. At least `LANES` more finite entries follow the last.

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

    starts: Int64s
    """A running total of the ids' numbers of ratings, of shape (sizes[side] + 1,)."""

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
    def evaluate(
        self, first: int, stop: int, point: Float32s, gradient: Float32s, alpha: float, kappa: float
    ) -> tuple[float, float, float, float]:
        """Write the gradient of the ids from `first` up to `stop`, and return their sums.

        Calls for different ids or sides write different entries, so they can run at once.

        Returns
        -------
        squared_error : float
            Of these ids' ratings. Each side sees every rating, so the loss takes one side's sum.
        other_terms : float
            Their penalties and their documents' terms.
        alpha_gradient : float
            The derivative of `squared_error` by alpha.
        kappa_gradient : float
            The derivative of `other_terms` by kappa.
        """

def word_terms(
    psi: Float32s, background: Float32s, counts: Float32s, n_words: int, gradient: Float32s
) -> float:
    """Return the loss's sum over the topics, and write its gradient by psi.

    Parameters
    ----------
    psi, counts : ndarray of shape (n_topics, padded(n_words))
        `counts` are n_k. The padding is zero.
    background : ndarray of shape (padded(n_words),)
    n_words : int
    gradient : ndarray of shape (n_topics, padded(n_words))
        Written.
    """
