"""Lets a fit learn from further rows, whether their ids are new or known."""

import dataclasses
from collections.abc import Callable

import numpy as np

from fastrev._utils.arrays import Bools, Int32s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Fitted
from fastrev.core.fold_in import FoldInData
from fastrev.core.training import ITEMS, USERS, Weights
from fastrev.data.duplicates import pair_keys
from fastrev.data.reviews import Reviews


@dataclasses.dataclass(frozen=True, eq=False)
class UpdateData(FoldInData):
    """The rows of an update. They hold no pair twice, and any of their ids may be new.

    Attributes
    ----------
    earlier : Fitted
        The fit that is being updated.
    rated : pair of ndarray
        What `Fitted.rated` becomes: the earlier pairs, and then those that are new.
    positions : ndarray of shape (n_rows,)
        Where each row's pair is in `rated`.
    """

    earlier: Fitted
    rated: tuple[Int32s, Int32s]
    positions: Int64s

    @property
    def is_repeat(self) -> Bools:
        """Marks the rows whose pair the model has seen. Such a row replaces the earlier one."""
        return self.positions < self.earlier.n_ratings


def updated(
    fitted: Fitted, reviews: Reviews, learn: Callable[[UpdateData], Weights], n_threads: int | None
) -> Fitted:
    """A fit that has also learned from these rows. `learn` gives its weights."""
    reviews = reviews.without_repeats()
    users = fitted.users.extended(reviews.user_column)
    items = fitted.items.extended(reviews.item_column)
    user_rows = users.rows(reviews.user_column)
    item_rows = items.rows(reviews.item_column)

    positions = _positions_of_pairs(fitted, user_rows, item_rows, len(users))
    is_new_pair = positions >= fitted.n_ratings
    rated = (
        np.r_[fitted.rated[USERS], user_rows[is_new_pair]],
        np.r_[fitted.rated[ITEMS], item_rows[is_new_pair]],
    )
    with ThreadPool(n_threads) as team:
        data = UpdateData(
            reviews=reviews,
            ids=(user_rows, item_rows),
            sizes=(len(users), len(items)),
            ratings=fitted.scale.standardise(reviews.ratings),
            seed=fitted.seed,
            team=team,
            known=fitted.sizes,
            earlier=fitted,
            rated=rated,
            positions=positions,
        )
        weights = learn(data)
    return dataclasses.replace(fitted, users=users, items=items, rated=rated, weights=weights)


def _positions_of_pairs(fitted: Fitted, users: Int32s, items: Int32s, n_users: int) -> Int64s:
    """Each pair's last position in `fitted.rated`. The other pairs are numbered on from its end."""
    has_new_row = np.zeros(n_users, bool)
    has_new_row[users] = True
    earlier = np.flatnonzero(has_new_row[fitted.rated[USERS]])
    earlier_keys = pair_keys(fitted.rated[USERS][earlier], fitted.rated[ITEMS][earlier])
    order = np.argsort(earlier_keys, kind="stable")
    sorted_keys = earlier_keys[order]

    keys = pair_keys(users, items)
    after_last = np.searchsorted(sorted_keys, keys, side="right")
    is_repeat = np.searchsorted(sorted_keys, keys, side="left") < after_last
    positions: Int64s = fitted.n_ratings + np.cumsum(~is_repeat) - 1
    positions[is_repeat] = earlier[order[after_last[is_repeat] - 1]]
    return positions
