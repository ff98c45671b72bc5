"""TopicMF's pass over the reviews' words."""

from collections.abc import Sequence
from typing import Any

from fastrev._utils.arrays import Float32s, Int32s, Int64s

class ReviewWords:
    """The reviews' word vectors, tied to the factors of their users and items.

    A review with the word vector x, whose user and item have the factors p and q, has

        theta = softmax(kappa[0] * |p| + kappa[1] * |q|)
        loss  = |x - phi theta|^2 - |x|^2

    Below, `width` is `padded(n_topics)`, and all padding is zero.

    Parameters
    ----------
    word_vectors : CSR matrix of shape (n_reviews, n_words)
        x, in float32.
    ids : pair of ndarray of shape (n_reviews,)
        Each review's user and item.
    rows : pair of ndarray of shape (n_users, width + LANES) and (n_items, width + LANES)
        The rows of `Factors`. They are not copied, and `sgd_block` writes their factors.
    n_topics : int
        The number of topics, and of factors.
    multiplicative : bool
        Whether theta is softmax(kappa[0] * |p * q|) instead.
    """

    def __init__(
        self,
        word_vectors: Any,
        ids: Sequence[Int32s],
        rows: Sequence[Float32s],
        n_topics: int,
        multiplicative: bool,
    ) -> None: ...
    def sgd_block(
        self,
        order: Int64s,
        *,
        phi: Float32s,
        gram: Float32s,
        kappa: list[float],
        rate: float,
        word_sums: Float32s,
        topic_sums: Float32s,
    ) -> tuple[float, list[float]]:
        """Take a gradient step on p and q for each of some reviews. One without words is skipped.

        Calls that share no user, item or sums can run at once.

        Parameters
        ----------
        order : ndarray of shape (n_visits,)
            The reviews.
        phi : ndarray of shape (n_words, width)
        gram : ndarray of shape (n_topics, width)
            phi^T phi.
        kappa : list of two floats
        rate : float
            Multiplies the gradient.
        word_sums : ndarray of shape (n_words, width)
            Written: it gains each review's x theta^T.
        topic_sums : ndarray of shape (n_topics, width)
            Written: it gains each review's theta theta^T.

        Returns
        -------
        loss : float
            The sum over the reviews, each before its own step.
        kappa_gradient : list of two floats
            Its derivative by each kappa.
        """
