"""The rows from which profiles are built, in a fit or in a fold-in."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from fastrev._utils.arrays import Bools, Float32s, Int64s
from fastrev.core.fold_in import FoldInData
from fastrev.core.training import ITEMS, USERS
from fastrev.data.ids import UNKNOWN

_TOP_QUANTILE = 0.9
# A low rating is more than one deviation below the mean.
_LOW = -1


class RatingThresholds(NamedTuple):
    """What counts as a top or a low rating. The model file holds the fields in this order.

    Attributes
    ----------
    top : float
        The lowest standardised rating that is a top rating.
    top_share, low_share : float
        The shares of the training ratings that are top and that are low.
    """

    top: float
    top_share: float
    low_share: float

    @classmethod
    def of(cls, ratings: Float32s) -> Self:
        """The thresholds of these standardised training ratings."""
        top = np.quantile(ratings, _TOP_QUANTILE, method="higher")
        return cls(
            top=float(top),
            top_share=float(np.mean(ratings >= top)),
            low_share=float(np.mean(ratings < _LOW)),
        )

    def responses(self, ratings: Float32s) -> Float32s:
        """Three centred columns: the rating, whether it is a top one, and whether it is low."""
        is_top = ratings >= self.top
        is_low = ratings < _LOW
        columns = [ratings, is_top - self.top_share, is_low - self.low_share]
        return np.stack(columns, axis=1, dtype=np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class ShuffledRows:
    """Rows in a random order, so that the first rows of a long history are a fair sample of it.

    Attributes
    ----------
    data : FoldInData
        The rows' ids and ratings.
    order : ndarray of shape (n_rows,)
        The position that each row had before the shuffle.
    responses : ndarray of shape (n_rows, 3)
        As `RatingThresholds.responses` gives them. Each id learns a bias on each column.
    vectors : ndarray of shape (n_rows, width)
        Each row's review as a vector. Without text the width is 0.
    """

    data: FoldInData
    order: Int64s
    responses: Float32s
    vectors: Float32s

    @classmethod
    def of(
        cls,
        data: FoldInData,
        vectors: Float32s | None,
        thresholds: RatingThresholds,
        rng: np.random.Generator,
    ) -> Self:
        """Shuffle these rows, with their reviews' vectors if there are any."""
        order = rng.permutation(len(data.ratings))
        shuffled = dataclasses.replace(
            data,
            reviews=data.reviews.take(order),
            ids=(data.ids[USERS][order], data.ids[ITEMS][order]),
            ratings=data.ratings[order],
        )
        if vectors is None:
            vectors = np.zeros((len(order), 0), np.float32)
        return cls(shuffled, order, thresholds.responses(shuffled.ratings), vectors[order])

    def hiding(self, is_hidden: Bools) -> Self:
        """The same rows, where the hidden ones have unknown ids and so count in no profile."""
        users = np.where(is_hidden, UNKNOWN, self.data.ids[USERS])
        items = np.where(is_hidden, UNKNOWN, self.data.ids[ITEMS])
        return dataclasses.replace(self, data=dataclasses.replace(self.data, ids=(users, items)))
