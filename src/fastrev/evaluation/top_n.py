"""Judges a model's top-N lists against held-out rows. The definitions are those of trec_eval."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fastrev._kernels.common.pairs import find_pairs
from fastrev._utils.arrays import Bools, Float64s, Int32s, Int64s, Strings
from fastrev.core.model import Model
from fastrev.data.ids import UNKNOWN, IdColumn, IdIndex
from fastrev.data.reviews import Reviews
from fastrev.evaluation.names import Metric
from fastrev.evaluation.scoring import Scoring

# Lists are asked for in blocks of this many entries, which bounds the memory.
_ENTRIES_PER_CALL = 1 << 20


@dataclasses.dataclass(frozen=True)
class RankingBasis:
    """What ranking metrics rest on.

    Attributes
    ----------
    has_ratings : bool
        False if the rows are purchases or clicks.
    min_rating : float or None
        The lowest rating that made a row relevant. None means that every row was.
    n_relevant : int
        The number of relevant rows.
    n_users : int
        The number of users with a relevant row. A metric is the mean over them.
    n_new_users : int
        How many of those the model does not know.
    n_items : int
        The size of the catalogue: the number of items that the model knows.
    n_new_item_rows : int
        The number of relevant rows whose item is not in the catalogue, and so is always missed.
    n_seen_rows : int
        The number of relevant rows that the model was trained on, which are always missed too.
    """

    has_ratings: bool
    min_rating: float | None
    n_relevant: int
    n_users: int
    n_new_users: int
    n_items: int
    n_new_item_rows: int
    n_seen_rows: int


class ListScores(NamedTuple):
    """The ranking metrics of one model.

    Attributes
    ----------
    values : dict of Metric to float
        Each metric's value.
    users : ndarray of shape (n_users,)
        The users whose lists were judged.
    by_user : dict of Metric to ndarray of shape (n_users,)
        Each user's own value, of every metric but coverage.
    basis : RankingBasis
        The counts behind them.
    first_rows : ndarray of shape (n_users,)
        The position in the test set of each user's first relevant row.
    n_relevant : ndarray of shape (n_users,)
        How many relevant items each user has.
    """

    values: dict[Metric, float]
    users: Strings
    by_user: dict[Metric, Float64s]
    basis: RankingBasis
    first_rows: Int64s
    n_relevant: Int64s


def user_scores(metric: Metric, hits: Bools, n_relevant: Int64s) -> Float64s:
    """Each user's value of a metric.

    Parameters
    ----------
    metric : Metric
        A ranking metric other than coverage.
    hits : ndarray of shape (n_users, n_ranks)
        Whether the item at each rank of a user's list is relevant.
    n_relevant : ndarray of shape (n_users,)
        How many relevant items each user has, listed or not. It is at least 1.
    """
    hits = hits[:, : metric.k]
    ranks = np.arange(1, hits.shape[1] + 1)
    scores: Float64s
    if metric.kind == "ndcg":
        gain = (hits / np.log2(ranks + 1)).sum(axis=1)
        n_ideal = np.minimum(n_relevant, metric.k)
        ideal_gains = np.cumsum(1 / np.log2(np.arange(n_ideal.max()) + 2))
        scores = np.minimum(gain / ideal_gains[n_ideal - 1], 1)  # the two sums round differently
    elif metric.kind == "recall":
        scores = hits.sum(axis=1) / n_relevant
    elif metric.kind == "precision":
        scores = hits.sum(axis=1) / metric.k
    elif metric.kind == "hit_rate":
        scores = np.where(hits.any(axis=1), 1.0, 0.0)
    elif metric.kind == "map":
        precisions = hits.cumsum(axis=1) / ranks
        scores = (precisions * hits).sum(axis=1) / n_relevant
    else:
        scores = (hits / ranks).max(axis=1)
    return scores


class _RelevantItems:
    """Each user's relevant items, as rows of a model's catalogue.

    Attributes
    ----------
    users : ndarray of shape (n_users,)
        The users' ids, in order of first appearance.
    first_rows : ndarray of shape (n_users,)
        The position of each user's first row.
    counts : ndarray of shape (n_users,)
        How many relevant items each has, in the catalogue or not.
    """

    def __init__(self, rows: Reviews, item_rows: Int32s) -> None:
        column = rows.user_column
        codes = column.used()
        place_of_code = np.zeros(len(column.names), np.int64)
        place_of_code[codes] = np.arange(len(codes))
        places = place_of_code[column.codes]

        self.users = column.names[codes]
        self.first_rows = np.unique(places, return_index=True)[1]
        # A table made by choosing rows can hold a pair twice, which is still one item to find.
        n_names = len(rows.item_column.names)
        distinct_pairs = np.unique(places * n_names + rows.item_column.codes)
        self.counts = np.bincount(distinct_pairs // n_names)
        is_known = item_rows != UNKNOWN
        order = np.argsort(places[is_known], kind="stable")
        self._places = places[is_known][order].astype(np.int32)
        self._items = item_rows[is_known][order]

    def hits(self, first_user: int, lists: Int32s) -> Bools:
        """Mark the relevant items in the lists of consecutive users."""
        places = np.arange(first_user, first_user + len(lists), dtype=np.int32)
        block = slice(*np.searchsorted(self._places, [first_user, first_user + len(lists)]))
        listed = np.repeat(places, lists.shape[1]), lists.ravel()
        positions = find_pairs(listed, (self._places[block], self._items[block]))
        hits = np.zeros(lists.size, bool)
        hits[positions[positions >= 0]] = True
        return hits.reshape(lists.shape)


def _lists(model: Model, users: Strings, n: int, catalogue: IdIndex) -> Int32s:
    """What the model recommends, as rows of the catalogue. A short list ends in UNKNOWN."""
    items = model.recommend(users, n, unknown="ignore").items
    is_filled = np.not_equal(items, None)  # type: ignore[call-overload]
    lists = np.full(items.shape, UNKNOWN, np.int32)
    if is_filled.any():
        lists[is_filled] = catalogue.rows(IdColumn.of(items[is_filled], "item"))
    return lists


def score_lists(
    model: Model, test: Reviews, scoring: Scoring, located: tuple[Int32s, Int32s] | None = None
) -> ListScores:
    """Ask the model for the list of each user who has a relevant test row, and judge them all.

    `located` is `model.locate(test)`, if the caller has it already.
    """
    metrics = scoring.ranking
    fitted = model.fitted_
    n_items = len(fitted.items)
    is_relevant = scoring.is_relevant(test)
    rows = test.take(is_relevant)
    user_rows, item_rows = (side[is_relevant] for side in located or model.locate(test))
    relevant = _RelevantItems(rows, item_rows)
    n_users = len(relevant.users)

    by_user = {metric: np.empty(n_users) for metric in metrics if metric.kind != "coverage"}
    is_listed = {metric: np.zeros(n_items, bool) for metric in metrics if metric not in by_user}
    length = min(max(metric.k for metric in metrics), n_items)
    users_per_call = max(_ENTRIES_PER_CALL // length, 1)
    for start in range(0, n_users, users_per_call):
        block = slice(start, start + users_per_call)
        lists = _lists(model, relevant.users[block], length, fitted.items)
        hits = relevant.hits(start, lists)
        for metric, scores in by_user.items():
            scores[block] = user_scores(metric, hits, relevant.counts[block])
        for metric, marks in is_listed.items():
            listed = lists[:, : metric.k]
            marks[listed[listed != UNKNOWN]] = True

    basis = RankingBasis(
        has_ratings=test.has_ratings,
        min_rating=scoring.min_rating,
        n_relevant=len(rows),
        n_users=n_users,
        n_new_users=int((user_rows[relevant.first_rows] == UNKNOWN).sum()),
        n_items=n_items,
        n_new_item_rows=int((item_rows == UNKNOWN).sum()),
        n_seen_rows=int(fitted.seen[user_rows, item_rows].sum()),
    )
    values = {metric: float(array.mean()) for metric, array in (by_user | is_listed).items()}
    first_rows = np.flatnonzero(is_relevant)[relevant.first_rows]
    return ListScores(values, relevant.users, by_user, basis, first_rows, relevant.counts)
