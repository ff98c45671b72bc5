"""HFT's loss and its gradient, computed together."""

from collections.abc import Sequence

from fastrev._kernels.common.crew import Crew
from fastrev._utils.arrays import Float32s, Int32s

class Terms:
    """All the terms of the loss.

    With x and b for a row's factors and bias, the loss is

          sum over ratings of  (x_u . x_i + b_u + b_i - r)^2
        + sum over rows of     scale * penalty * |x|^2 - 2 * pull . x + bias_penalty * b^2
        - sum over documents of  counts . log softmax(x)

    A parameter vector starts with the user factors, item factors, user biases and item biases,
    in that order. Each row of factors is padded with zeros to `width = padded(n_topics)`. The
    pulls and the counts are not copied, so each evaluation reads their latest values.

    Parameters
    ----------
    ids : pair of ndarray of shape (n_ratings,)
        Each rating's user and item.
    ratings : ndarray of shape (n_ratings,)
    n_topics : int
        The number of factors, and of topics.
    penalties : pair of ndarray of shape (n_ids,)
        By side, the penalty on each row's factors.
    bias_penalties : pair of float
    pulls : pair of ndarray of shape (n_ids, width), or of None
    counts : pair of ndarray of shape (n_ids, width), or of None
        For the side whose rows are the documents, their topic counts times the text's weight.
    crew : Crew
    """

    def __init__(
        self,
        ids: tuple[Int32s, Int32s],
        ratings: Float32s,
        n_topics: int,
        *,
        penalties: Sequence[Float32s],
        bias_penalties: Sequence[float],
        pulls: Sequence[Float32s | None],
        counts: Sequence[Float32s | None],
        crew: Crew,
    ) -> None: ...
    def evaluate(
        self, point: Float32s, gradient: Float32s, scales: Sequence[float]
    ) -> tuple[float, float, tuple[float, float]]:
        """Write the gradient, and return the terms of the loss.

        Parameters
        ----------
        point : ndarray of shape (size,)
            The parameters, of which there are at least `(n_users + n_items) * (width + 1)`.
        gradient : ndarray of shape (size,)
            Written: the entries for the factors and biases.
        scales : pair of float
            By side, what multiplies `penalties`.

        Returns
        -------
        squared_error : float
            The ratings' term.
        other_terms : float
            All the others.
        factor_penalties : pair of float
            By side, the part of `other_terms` that `scales` multiply.
        """
