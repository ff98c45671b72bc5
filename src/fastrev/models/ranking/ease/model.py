"""EASE's settings, and what it does with its weights."""

import dataclasses
from typing import Any, ClassVar, Self, cast

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.memory import require_memory
from fastrev._utils.settings import FloatRange, Rules
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model import SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.recommending import similar_by_rows
from fastrev.core.training import ITEMS, USERS, Epochs, Training
from fastrev.core.update import UpdateData
from fastrev.data.ids import UNKNOWN
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.models.ranking.base import TopNModel
from fastrev.models.ranking.ease.item_weights import TOO_LARGE, Equations, Table, ones_at

# The table then takes 10 GB, and its inversion about ten minutes on two cores.
_MOST_ITEMS = 50_000
_USERS_PER_BLOCK = 64
_ITEMS_SHOWN = 5


@dataclasses.dataclass(frozen=True, eq=False)
class EASEWeights:
    """EASE's weights.

    Attributes
    ----------
    histories : CSR matrix of shape (n_users, n_sources)
        X, which has a one for each of a user's items, but for items that were folded in.
    item_weights : Table or Equations
        B, what each of those items adds to the score of each item.
    """

    is_thread_safe: ClassVar[bool] = True

    histories: Any
    item_weights: Table | Equations

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """The sum of the weights from each user's items. It is zero if either id is unknown."""
        scores = np.zeros(len(users))
        known = np.flatnonzero((users != UNKNOWN) & (items != UNKNOWN))
        known = known[np.argsort(users[known], kind="stable")]
        distinct, firsts, places = np.unique(users[known], return_index=True, return_inverse=True)
        bounds = np.r_[firsts, len(known)]
        for start in range(0, len(distinct), _USERS_PER_BLOCK):
            stop = min(start + _USERS_PER_BLOCK, len(distinct))
            all_scores = self.item_weights.scores(self.histories[distinct[start:stop]])
            part = slice(bounds[start], bounds[stop])
            scores[known[part]] = all_scores[places[part] - start, items[known[part]]]
        return scores

    def copy(self) -> Self:
        """These same weights, since nothing changes them."""
        return self

    def is_finite(self) -> bool:
        """Whether the weights were solved for."""
        return self.item_weights.is_finite()

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        pairs = self.histories.tocoo()
        return {
            "users": pairs.row.astype(np.int32),
            "items": pairs.col.astype(np.int32),
            "is_updated": np.int64(isinstance(self.item_weights, Equations)),
            **self.item_weights.stored(),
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
    `update` drops the table and solves for each user's scores when they are asked for, which makes
    recommending slower until the next fit.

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
        B, in the order of `item_ids_`. An item that is folded in gets a column.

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
        item_weights = self._ease_weights.item_weights
        if isinstance(item_weights, Table):
            view = item_weights.table.view()
            view.flags.writeable = False
            return view
        n_items = len(self.fitted_.items)
        require_memory(8 * n_items**2, "EASE's table", TOO_LARGE)
        blocks = np.array_split(np.arange(n_items, dtype=np.int32), 1 + n_items // _USERS_PER_BLOCK)
        return np.hstack([item_weights.columns(block) for block in blocks])

    @property
    def _ease_weights(self) -> EASEWeights:
        return cast(EASEWeights, self.fitted_.weights)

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
        histories = ones_at(*training.ids, training.sizes)
        yield None, EASEWeights(histories, Table.solve(histories, self.l2, training.team))

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> EASEWeights:
        n_users, n_items = sizes
        precisions = stored.within("precisions", np.float32, None, low=1e-30)
        n_sources = len(precisions)
        stored.require(0 < n_sources <= n_items, "precisions")
        users = stored.within("users", np.int32, None, below=n_users)
        items = stored.within("items", np.int32, len(users), below=n_sources)
        histories = ones_at(users, items, (n_users, n_sources))
        if stored.within("is_updated", np.int64, below=2):
            equations = Equations.restored(stored, histories, precisions, n_items, self.l2)
            return EASEWeights(histories, equations)
        table = stored.array("table", np.float32, n_sources, n_items)
        return EASEWeights(histories, Table(table, precisions))

    def _fold_in(self, new: FoldInData) -> EASEWeights:
        from scipy.sparse import vstack

        old = self._ease_weights
        n_sources = old.histories.shape[1]
        rows = ones_at(*new.ids, new.sizes)
        histories = vstack([old.histories, rows[new.known[USERS] :, :n_sources]], "csr")
        if not new.n_new(ITEMS):
            return EASEWeights(histories, old.item_weights)
        shared_users = histories.T @ rows[:, new.known[ITEMS] :]
        return EASEWeights(histories, old.item_weights.with_items(shared_users))

    def _update(self, new: UpdateData) -> EASEWeights:
        old = self._ease_weights
        histories = ones_at(*new.rated, new.sizes)
        equations = Equations.after(old.item_weights, old.histories, histories, self.l2)
        return EASEWeights(histories, equations)

    def _similar_items(self, request: ListRequest) -> TopLists:
        return similar_by_rows(request, self._partial_correlations)

    def _partial_correlations(self, items: Int32s) -> Float32s:
        """-P[i, j] / sqrt(P[i, i] * P[j, j]). An item that was folded in has only its weights."""
        item_weights = self._ease_weights.item_weights
        roots = np.sqrt(item_weights.precisions)
        is_source = items < len(roots)
        similarities = item_weights.columns(items).T.copy()
        similarities[is_source] *= roots[items[is_source], None] / roots
        n_folded_in = len(self.fitted_.items) - len(roots)
        return np.pad(np.minimum(similarities, 1), ((0, 0), (0, n_folded_in)))

    def _account(self, user: int, item: int) -> ScoreTerms:
        if UNKNOWN in (user, item):
            return ScoreTerms({})
        weights = self._ease_weights
        users = np.array([user], np.int32)
        items = np.array([item], np.int32)
        sources = weights.histories[users].indices
        parts = weights.item_weights.columns(items)[sources, 0].astype(np.float64)
        shown = np.argsort(-np.abs(parts), kind="stable")[:_ITEMS_SHOWN]
        names = self.fitted_.items.ids
        terms = {f"item {names[sources[n]]}": parts[n] for n in shown}
        terms["the rest"] = weights.score(users, items)[0] - parts[shown].sum()
        return ScoreTerms(terms)


def _require_room(n_items: int) -> None:
    if n_items > _MOST_ITEMS:
        raise DataError(
            f"EASE keeps a weight for every pair of items, so it takes at most {_MOST_ITEMS:,} "
            f"items, and these rows have {n_items:,}. {TOO_LARGE}"
        )
    require_memory(4.5 * n_items**2, f"EASE's table for {n_items:,} items", TOO_LARGE)
