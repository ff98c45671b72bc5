"""EASE, the linear item-to-item model with a closed form (Steck, 2019)."""

import dataclasses
from typing import Any, ClassVar, Self, cast

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.memory import require_memory
from fastrev._utils.settings import FloatRange, Rules
from fastrev._utils.threads import ThreadPool, one_blas_thread
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model import SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.recommending import Similarity, similar_by_rows
from fastrev.core.training import ITEMS, USERS, Epochs, Training
from fastrev.data.ids import UNKNOWN
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.models.ranking.base import TopNModel
from fastrev.models.ranking.inverse import invert

# The table then takes 10 GB, and its inversion about ten minutes on two cores.
_MOST_ITEMS = 50_000
_ITEMS_PER_TASK = 256
_USERS_PER_BLOCK = 256
_ITEMS_SHOWN = 5
_TOO_LARGE = "Use Ranker, which keeps no such table, or train on a k-core."


@dataclasses.dataclass(frozen=True, eq=False)
class ItemWeights:
    """EASE's weights. The sources are the items of the fit, without any that were folded in.

    Attributes
    ----------
    histories : CSR matrix of shape (n_users, n_sources)
        X, which has a one for each of a user's items.
    table : ndarray of shape (n_sources, n_items)
        B, what each source adds to the score of each item.
    precisions : ndarray of shape (n_sources,)
        The diagonal of P, with which the table gives all of P back.
    """

    histories: Any
    table: Float32s
    precisions: Float32s

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """The sum of the weights from each user's items. It is zero if either id is unknown."""
        scores = np.zeros(len(users))
        known = np.flatnonzero((users != UNKNOWN) & (items != UNKNOWN))
        known = known[np.argsort(users[known], kind="stable")]
        distinct, firsts, places = np.unique(users[known], return_index=True, return_inverse=True)
        bounds = np.r_[firsts, len(known)]
        for start in range(0, len(distinct), _USERS_PER_BLOCK):
            stop = min(start + _USERS_PER_BLOCK, len(distinct))
            all_scores = self.histories[distinct[start:stop]] @ self.table
            part = slice(bounds[start], bounds[stop])
            scores[known[part]] = all_scores[places[part] - start, items[known[part]]]
        return scores

    def copy(self) -> Self:
        """These same weights, since nothing changes them."""
        return self

    def is_finite(self) -> bool:
        """Whether the inversion held: P's diagonal is positive, and no weight is NaN."""
        return bool((self.precisions > 0).all() and np.isfinite(self.table.sum()))

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        pairs = self.histories.tocoo()
        return {
            "users": pairs.row.astype(np.int32),
            "items": pairs.col.astype(np.int32),
            "table": self.table,
            "precisions": self.precisions,
        }


@dataclasses.dataclass(kw_only=True, eq=False)
class EASE(TopNModel):
    """A linear model that rebuilds each item's column of purchases from all the other columns.

    X has a one where a user has a row for an item, whatever the rating. The weights B minimise

        |X - X B|^2 + lambda * |B|^2,  with a zero diagonal

    and the scores are X B. With P as the inverse of X'X + lambda * I, the solution is
    B[i, j] = -P[i, j] / P[j, j]. An unknown user gets the items with the most rows.

    B has a weight for every pair of items, so memory grows with the square of the catalogue and
    time with its cube. A fit refuses more than 50,000 items, or a table that would not fit.

    Parameters
    ----------
    l2 : float, default 100.0
        lambda. The best value grows with the number of rows for each item, so tune it.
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
    item_weights_ : ndarray of shape (n_fitted_items, n_items)
        B, read-only and in the order of `item_ids_`. An item that is folded in gets a column.

    References
    ----------
    Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019.
    """

    search_space: ClassVar[SearchSpace] = {"l2": (3, 5000)}
    l2_form = "once"
    divergence_remedy = "Raise l2."

    l2: float = 100.0

    _setting_rules: ClassVar[Rules] = {"l2": FloatRange(zero=False, high=1e12)}

    @property
    def item_weights_(self) -> Float32s:
        """What each item of a user's (row) adds to the score of each item (column)."""
        view = self._item_weights.table.view()
        view.flags.writeable = False
        return view

    @property
    def _item_weights(self) -> ItemWeights:
        return cast(ItemWeights, self.fitted_.weights)

    def check(self, train: Reviews) -> None:
        """Raise the error that `fit` would, also if the catalogue is too large for the table.

        Parameters
        ----------
        train : Reviews
            The rows that the model is to be fitted on.
        """
        super().check(train)
        _require_room(train.n_items)

    def _train(self, training: Training) -> Epochs:
        histories = _ones_at(*training.ids, training.sizes)
        yield None, _solve(histories, self.l2, training.team)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> ItemWeights:
        precisions = stored.within("precisions", np.float32, None, low=1e-30)
        n_sources = len(precisions)
        stored.require(0 < n_sources <= sizes[ITEMS], "precisions")
        users = stored.within("users", np.int32, None, below=sizes[USERS])
        items = stored.within("items", np.int32, len(users), below=n_sources)
        return ItemWeights(
            histories=_ones_at(users, items, (sizes[USERS], n_sources)),
            table=stored.array("table", np.float32, n_sources, sizes[ITEMS]),
            precisions=precisions,
        )

    def _fold_in(self, new: FoldInData) -> ItemWeights:
        """A new user gets a row of X. A new item gets the column P X' x, which is its ridge fit."""
        from scipy.sparse import vstack

        old = self._item_weights
        n_sources = len(old.precisions)
        rows = _ones_at(*new.ids, new.sizes)
        histories = vstack([old.histories, rows[new.known[USERS] :, :n_sources]], "csr")
        if not new.n_new(ITEMS):
            return dataclasses.replace(old, histories=histories)

        require_memory(8 * n_sources * new.sizes[ITEMS], "EASE's wider table", _TOO_LARGE)
        # P is (I - B) times its own diagonal.
        co_counts = histories.T @ rows[:, new.known[ITEMS] :]
        scaled = co_counts.toarray() * old.precisions[:, None]
        with one_blas_thread():
            columns = scaled - old.table[:, :n_sources] @ scaled
        return ItemWeights(histories, np.hstack([old.table, columns]), old.precisions)

    def _similar_items(self, request: ListRequest) -> TopLists:
        return similar_by_rows(request, self._item_similarity())

    def _item_similarity(self) -> Similarity:
        weights = self._item_weights
        n_sources, n_items = weights.table.shape
        roots = np.sqrt(weights.precisions)

        def partial_correlations(items: Int32s) -> Float32s:
            # -P[i, j] / sqrt(P[i, i] * P[j, j]). An item that was folded in has only its weights.
            own_roots = np.where(items < n_sources, roots[np.minimum(items, n_sources - 1)], 0)
            ratios = np.where(own_roots[:, None] > 0, own_roots[:, None] / roots, 1)
            similarities = np.minimum(weights.table[:, items].T * ratios, 1)
            return np.pad(similarities, ((0, 0), (0, n_items - n_sources)))

        return partial_correlations

    def _account(self, user: int, item: int) -> ScoreTerms:
        if UNKNOWN in (user, item):
            return ScoreTerms({})
        weights = self._item_weights
        sources = weights.histories[[user]].indices
        parts = weights.table[sources, item].astype(np.float64)
        order = np.argsort(-np.abs(parts), kind="stable")
        names = self.fitted_.items.ids
        terms = {f"item {names[sources[n]]}": parts[n] for n in order[:_ITEMS_SHOWN]}
        terms["the user's other items"] = parts[order[_ITEMS_SHOWN:]].sum()
        return ScoreTerms(terms)


def _require_room(n_items: int) -> None:
    if n_items > _MOST_ITEMS:
        raise DataError(
            f"EASE keeps a weight for every pair of items, so it takes at most {_MOST_ITEMS:,} "
            f"items, and these rows have {n_items:,}. {_TOO_LARGE}"
        )
    require_memory(4.5 * n_items**2, f"EASE's table for {n_items:,} items", _TOO_LARGE)


def _ones_at(users: Int32s, items: Int32s, shape: tuple[int, int]) -> Any:
    """A CSR matrix that is one at these pairs, even at those that are repeated."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(users), bool), (users, items)), shape=shape).astype(np.float32)


def _solve(histories: Any, l2: float, team: ThreadPool) -> ItemWeights:
    n_items = histories.shape[1]
    by_item = histories.T.tocsr()
    table = np.empty((n_items, n_items), np.float32)

    def count_shared_users(start: int) -> None:
        items = slice(start, min(start + _ITEMS_PER_TASK, n_items))
        (by_item[items] @ histories).toarray(out=table[items])

    team.map(count_shared_users, range(0, n_items, _ITEMS_PER_TASK))
    table[np.diag_indices(n_items)] += l2
    try:
        invert(table, team)
    except np.linalg.LinAlgError:
        table[:] = np.nan  # `fit` reports it, with the remedy
    precisions = table.diagonal().copy()
    table /= -precisions
    np.fill_diagonal(table, 0)
    return ItemWeights(histories, table, precisions)
