"""The baseline that every recommender should beat: the same best-known items for everyone."""

import dataclasses
from typing import Any, Self, cast

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s, Int64s
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model_file import ArrayReader
from fastrev.core.recommending import RankingVectors, top_by_products
from fastrev.core.training import ITEMS, Epochs, Training
from fastrev.core.update import UpdateData
from fastrev.data.ids import UNKNOWN
from fastrev.models.ranking.base import TopNModel


@dataclasses.dataclass(frozen=True, eq=False)
class ItemCounts:
    """Popular's weights.

    Attributes
    ----------
    counts : ndarray of shape (n_items,)
        The number of rows of each item.
    """

    counts: Int64s

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Each item's count, which is zero for an unknown item."""
        return np.where(items == UNKNOWN, 0.0, self.counts[items])

    def copy(self) -> Self:
        """These same counts, since nothing changes them."""
        return self

    def is_finite(self) -> bool:
        """True, as for any whole numbers."""
        return True

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {"counts": self.counts}


@dataclasses.dataclass(kw_only=True, eq=False)
class Popular(TopNModel):
    """Lists the items that have the most rows, whatever their ratings, to every user.

    Nothing is minimised. With x[u, i] as 1 if the user u has a row for the item i, and else 0,

        score[u, i] = sum over all users v of x[v, i]

    Parameters
    ----------
    epochs : int, default 20
        Has no effect, since the model is fitted in one pass.
    patience : int or None, default 10
        Has no effect either.
    clip : bool, default True
        Has no effect, since scores are not ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        Has no effect, since nothing is drawn at random.

    Attributes
    ----------
    item_counts_ : ndarray of shape (n_items,)
        The scores, in the order of `item_ids_`.

    References
    ----------
    Cremonesi, Koren and Turrin, "Performance of Recommender Algorithms on Top-N Recommendation
    Tasks", RecSys 2010, where it is TopPop.
    """

    @property
    def item_counts_(self) -> Int64s:
        """The number of rows of each item, in the order of `item_ids_`."""
        return self._counts.counts.copy()

    @property
    def _counts(self) -> ItemCounts:
        return cast(ItemCounts, self.fitted_.weights)

    def _train(self, training: Training) -> Epochs:
        yield None, ItemCounts(np.bincount(training.ids[ITEMS]))

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> ItemCounts:
        return ItemCounts(stored.within("counts", np.int64, sizes[ITEMS]))

    def _fold_in(self, new: FoldInData) -> ItemCounts:
        new_items = new.new_ids(ITEMS)
        return ItemCounts(np.r_[self._counts.counts, np.bincount(new_items.row_ids)])

    def _update(self, new: UpdateData) -> ItemCounts:
        return ItemCounts(np.bincount(new.rated[ITEMS]))

    def _top_items(self, request: ListRequest) -> TopLists:
        def counts_as_biases() -> RankingVectors:
            n_users, n_items = request.fitted.sizes
            return RankingVectors(
                user_factors=np.zeros((n_users, 0), np.float32),
                item_factors=np.zeros((n_items, 0), np.float32),
                item_biases=self._counts.counts.astype(np.float32),
            )

        vectors = request.fitted.cached("counts as biases", counts_as_biases)
        return top_by_products(request, vectors, self._unclipped)

    def _account(self, user: int, item: int) -> ScoreTerms:
        count = 0 if item == UNKNOWN else self._counts.counts[item]
        return ScoreTerms({"rows of the item": float(count)})
