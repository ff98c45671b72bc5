"""CMLE's middle level, which predicts a review's user and item from the review's vector.

    p(u | d) = softmax over users of w_d . w_u, and likewise p(v | d)    (Eq. 8)
    L_m = sum over reviews of log p(u | d) + log p(v | d)                (Eq. 10)

It is the only link between the text and the factors that predict ratings.
"""

import functools

import numpy as np

from fastrev._kernels.models import cmle
from fastrev._utils.arrays import Bools, Float32s, Int64s
from fastrev.core.training import ITEMS, SIDES, USERS, Training
from fastrev.models.factorization.factors import Factors
from fastrev.models.words.noise import NoiseOf

# Calls are kept short, so that Ctrl-C is soon heard.
_FLOATS_PER_CALL = 20_000_000


class ProjectionLevel:
    """The steps that ascend L_m. The users' side and the items' run side by side.

    `rows_with_text` are the training rows that take part.

    Attributes
    ----------
    noises : pair of AliasTable
        They draw the negative users and items.
    negatives : int
        How many each draws for a review.
    """

    def __init__(
        self,
        training: Training,
        rows_with_text: Int64s,
        rng: np.random.Generator,
        *,
        negatives: int,
        noise_of: NoiseOf,
    ) -> None:
        self._ids = training.ids
        self._team = training.team
        self._rows_with_text = rows_with_text
        self._rng = rng
        self.negatives = negatives
        counts = training.grid.counts
        self.noises = noise_of(counts[USERS]), noise_of(counts[ITEMS])

    def run_epoch(self, reviews: list[Float32s], factors: Factors, rate: float, seed: int) -> None:
        """Visit each review once on each side, and move w_u, w_v and that side's padded w_d.

        The sides are always at different reviews, so both can have the same table of w_d.
        """
        order = self._rng.permutation(self._rows_with_text)
        n_parts = 2 + reviews[USERS].size * self.negatives // _FLOATS_PER_CALL
        parts = np.array_split(order, n_parts)

        def project(turn: int, side: int) -> None:
            cmle.projection_pass(
                parts[(turn + side) % n_parts],
                reviews=reviews[side],
                ids=self._ids[side],
                table=factors.rows[side],
                noise=self.noises[side],
                negatives=self.negatives,
                rate=rate,
                seed=seed + side,
            )

        for turn in range(n_parts):
            self._team.map(functools.partial(project, turn), SIDES)


def projection_gradients(
    reviews: Float32s, has_text: Bools, mean_review: Float32s, *, alpha: float, negatives: int
) -> Float32s:
    """Each new review's pull on its user and its item: alpha * L_m's gradient at factors of zero.

    There every sigmoid is 1 / (negatives + 1). An id is the positive for its own reviews. For each
    of those it is also drawn as a negative for about `negatives` others, which are typical reviews.
    So each of its reviews adds to its gradient

        alpha * negatives / (negatives + 1) * (w_d - mean_review)

    Parameters
    ----------
    reviews : ndarray of shape (n_rows, n_factors)
        w_d for each of the new rows.
    has_text : ndarray of shape (n_rows,)
        Whether the row has a known word. The others add nothing.
    mean_review : ndarray of shape (n_factors,)
        The mean of w_d over the training reviews.
    alpha, negatives
        As in `CMLE`.
    """
    gradients: Float32s = (reviews - mean_review) * has_text[:, None]
    gradients *= alpha * negatives / (negatives + 1)
    return gradients
