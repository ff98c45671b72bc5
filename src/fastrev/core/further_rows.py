"""Places further rows among the ids and the pairs of a fit, for `fold_in` and `update`."""

from typing import NamedTuple, Self

import numpy as np

from fastrev._kernels.common.pairs import find_pairs
from fastrev._utils.arrays import Bools, Int32s, Int64s
from fastrev.core.fitted import Fitted
from fastrev.core.training import ITEMS, USERS
from fastrev.data.ids import IdIndex
from fastrev.data.reviews import Reviews


class FurtherRows(NamedTuple):
    """Some rows, and what they make of a fit's ids and pairs.

    Attributes
    ----------
    users, items : IdIndex
        The fit's ids, followed by the new ones.
    ids : pair of ndarray of shape (n_rows,)
        Each row's user and item in those.
    rated : pair of ndarray
        The fit's pairs, followed by the new ones.
    positions : ndarray of shape (n_rows,)
        Where each row's pair is in `rated`.
    is_new_pair : ndarray of shape (n_rows,)
        Whether the fit has not seen the pair.
    """

    users: IdIndex
    items: IdIndex
    ids: tuple[Int32s, Int32s]
    rated: tuple[Int32s, Int32s]
    positions: Int64s
    is_new_pair: Bools

    @classmethod
    def of(cls, fitted: Fitted, reviews: Reviews) -> Self:
        """Place these rows."""
        users, user_rows = fitted.users.extended(reviews.user_column)
        items, item_rows = fitted.items.extended(reviews.item_column)
        positions = find_pairs(fitted.rated, (user_rows, item_rows))
        is_new_pair = positions < 0
        positions[is_new_pair] = fitted.n_ratings + np.arange(np.count_nonzero(is_new_pair))
        rated = (
            np.concatenate([fitted.rated[USERS], user_rows[is_new_pair]]),
            np.concatenate([fitted.rated[ITEMS], item_rows[is_new_pair]]),
        )
        return cls(users, items, (user_rows, item_rows), rated, positions, is_new_pair)

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.users), len(self.items)
