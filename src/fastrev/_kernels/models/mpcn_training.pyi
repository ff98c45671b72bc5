"""MPCN's scores and gradients for a batch."""

from collections.abc import Sequence
from typing import Any

from fastrev._kernels.models.mpcn_layers import Weights
from fastrev._kernels.models.mpcn_text import PairReviews
from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.threads import ThreadPool

class Step:
    """One pass, forward and backward, over a batch.

    Parameters
    ----------
    weights : Weights
    words : ndarray of shape (n_words, depth)
        The word vectors.
    text : PairReviews
    ratings : ndarray of shape (n_pairs,)
    noise : pair of records
        Each side's random draws, as in `networks/mpcn_kernels.py`.
    temperature : float
        That of the pointers' softmax.

    Attributes
    ----------
    scores : ndarray of shape (n_pairs,)
        `run` writes them.
    """

    scores: Float32s

    def __init__(
        self,
        weights: Weights,
        words: Float32s,
        text: PairReviews,
        ratings: Float32s,
        noise: Sequence[Any],
        temperature: float,
    ) -> None: ...
    def run(
        self, trains_words: bool, team: ThreadPool
    ) -> tuple[list[Float32s], tuple[Int64s, Float32s] | None]:
        """Write `scores`, and return the gradients of their mean squared error.

        Returns
        -------
        for_parameters : list of ndarray
            In the order and the shapes that `Weights` was given.
        for_words : (rows, gradients) or None
            If `trains_words`, the distinct tokens of the batch, and a row for each.
        """
