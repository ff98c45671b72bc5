"""TopicMF's pass over the reviews' words."""

from collections.abc import Sequence
from typing import Any

from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.crew import Crew
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s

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
        The rows of `Factors`. They are not copied, and steps write their factors.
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
    def step(
        self, order: Int64s, *, phi: Float32s, gram: Float32s, kappa: list[float], rate: float
    ) -> float:
        """Take a gradient step on p and q for each of some reviews. One without words is skipped.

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

        Returns
        -------
        float
            The sum of the reviews' losses, each before its own step.
        """

class TextPass:
    """Steps the factors of every review, and adds up what the updates of phi and kappa need."""

    def __init__(self, reviews: ReviewWords, blocks: ReviewBlocks, crew: Crew) -> None: ...
    def run(
        self, *, phi: Float32s, gram: Float32s, kappa: list[float], rate: float
    ) -> tuple[Float32s, Float32s, Float64s]:
        """Visit every review once. The arguments are those of `ReviewWords.step`.

        Returns
        -------
        word_sums : ndarray of shape (n_words, n_topics)
            The sum of x theta^T.
        topic_sums : ndarray of shape (n_topics, n_topics)
            The sum of theta theta^T.
        kappa_gradient : ndarray of shape (2,)
            The loss's derivative by each kappa.
        """
