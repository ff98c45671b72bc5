"""The rows from which profiles are built, in a fit, a fold-in or an update."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fastrev._kernels.models.tables import Links
from fastrev._utils.arrays import Bools, Bytes, Float32s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.fold_in import FoldInData
from fastrev.core.training import ITEMS, USERS
from fastrev.data.ids import UNKNOWN
from fastrev.models.ranking.ranker import sparse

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


class ReviewVectors(NamedTuple):
    """Each row's review as a vector, of shape (n_rows, width). Without text the width is 0."""

    vectors: Float32s

    def write_sums(
        self, side: int, rows: Int32s, starts: Int64s, team: ThreadPool, out: Float32s
    ) -> None:
        """out[n] is the sum over `rows[starts[n] : starts[n + 1]]`."""
        members = Links(starts, rows, np.ones((len(rows), 1), np.float32), len(self.vectors))
        sparse.product(members, self.vectors, team, out)


class SummedVectors(NamedTuple):
    """What an update has in place of each review's vector: a way to make each side's sums."""

    of_side: Callable[[int], Float32s]

    def write_sums(
        self, side: int, rows: Int32s, starts: Int64s, team: ThreadPool, out: Float32s
    ) -> None:
        """The same as `ReviewVectors.write_sums`, for all of a side's rows."""
        out[:] = self.of_side(side)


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
    texts : ReviewVectors or SummedVectors
        What the rows' reviews say.
    periods : ndarray of shape (n_rows,)
        When each row was written, as `periods_of` gives it.
    wanted : pair of ndarray of shape (n_ids + 1,), or of None
        For each side, the ids whose features will be asked for, or None for all. The others go
        without what only their own features read.
    """

    data: FoldInData
    order: Int64s
    responses: Float32s
    texts: ReviewVectors | SummedVectors
    periods: Bytes
    wanted: tuple[Bools | None, Bools | None] = (None, None)

    @classmethod
    def of(
        cls,
        data: FoldInData,
        order: Int64s,
        thresholds: RatingThresholds,
        texts: ReviewVectors | SummedVectors,
        periods: Bytes,
    ) -> Self:
        """Put these rows in this order. `texts` stay in the order that they have."""
        shuffled = dataclasses.replace(
            data,
            reviews=data.reviews.take(slice(0)),  # no profile reads them
            ids=(data.ids[USERS][order], data.ids[ITEMS][order]),
            ratings=data.ratings[order],
        )
        return cls(shuffled, order, thresholds.responses(shuffled.ratings), texts, periods[order])

    def hiding(self, is_hidden: Bools) -> Self:
        """The same rows, where the hidden ones have unknown ids and so count in no profile.

        Only the hidden rows' features are wanted.
        """
        data = self.data
        users, items = (np.where(is_hidden, UNKNOWN, ids) for ids in data.ids)
        wanted_users, wanted_items = (
            np.bincount(ids[is_hidden], minlength=size + 1) > 0
            for ids, size in zip(data.ids, data.sizes, strict=True)
        )
        hidden = dataclasses.replace(data, ids=(users, items))
        return dataclasses.replace(self, data=hidden, wanted=(wanted_users, wanted_items))
