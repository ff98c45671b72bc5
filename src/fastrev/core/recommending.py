"""Top-n lists in bounded memory: items for users, and items that are like other items."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from fastrev._kernels.common.topk import PackedItems, top_k
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Strings
from fastrev._utils.display import Tabular
from fastrev.core.fitted import Fitted
from fastrev.core.lists import EMPTY, ListRequest, TopLists
from fastrev.core.tasks import Predict
from fastrev.core.training import ITEMS, USERS

RankingVectors = Callable[[int, Int32s], Float32s]
"""Takes a side and some of its ids, and gives vectors whose products order items as scores do."""
Similarity = Callable[[Int32s], Any]
"""Takes some items, and gives for each a row of its similarity to every item."""

_SCORES_PER_BLOCK = 1 << 20
_PRODUCTS_PER_TASK = 1 << 30
_MOST_USERS_PER_TASK = 4096


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Rankings(Tabular, Sequence[list[str]]):
    """For each user or item that was asked about, a list of item ids with the best first.

    It is a sequence: `rankings[0]` is the list for the first id.

    Attributes
    ----------
    asked : ndarray of shape (n_asked,)
        The ids that were asked about.
    items : ndarray of shape (n_asked, n)
        The lists. Where there were too few items, a row ends in None.
    scores : ndarray of shape (n_asked, n)
        Each item's unclipped predicted rating, or its similarity. It is NaN where `items` is None.
    label : str
        The heading of the asked ids in a table: "user", or "like" for similar items.
    """

    asked: Strings
    items: Strings
    scores: Float64s
    label: str = "user"

    def __len__(self) -> int:
        return len(self.asked)

    @overload
    def __getitem__(self, at: int) -> list[str]: ...
    @overload
    def __getitem__(self, at: slice) -> list[list[str]]: ...
    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return [self[n] for n in range(len(self))[at]]
        return [item for item in self.items[at] if item is not None]

    def to_columns(self) -> dict[str, list[Any]]:
        """The asked id, `rank` (from 1), `item` and `score`, with a row for each listed item."""
        rows, ranks = np.nonzero(~np.isnan(self.scores))
        return {
            self.label: self.asked[rows].tolist(),
            "rank": (ranks + 1).tolist(),
            "item": self.items[rows, ranks].tolist(),
            "score": self.scores[rows, ranks].tolist(),
        }


def top_items(request: ListRequest, predict: Predict, vectors: RankingVectors | None) -> TopLists:
    """Each user's items with the highest predictions.

    With `vectors`, a fused kernel ranks by their products, and only the winners are predicted.
    """
    fitted = request.fitted
    users = request.rows
    items = fitted.by_popularity[request.allowed[fitted.by_popularity]]
    seen = fitted.seen if request.exclude_seen else type(fitted.seen)(fitted.seen.shape)
    seen = seen[:, items]
    lists = TopLists.empty(len(users), request.n)
    positions = lists.items
    if vectors:
        item_vectors = vectors(ITEMS, items)
        packed = PackedItems(item_vectors)

        def choose(block: slice) -> None:
            user_vectors = vectors(USERS, users[block])
            positions[block] = packed.top_k(user_vectors, seen[users[block]], request.n)

        users_per_task = min(
            _PRODUCTS_PER_TASK // item_vectors.size,
            _SCORES_PER_BLOCK // request.n,
            _MOST_USERS_PER_TASK,
        )
        request.team.map(choose, request.blocks(users_per_task))
    else:
        for block in request.blocks(_SCORES_PER_BLOCK // len(items)):
            block_users = users[block]
            scores = predict(np.repeat(block_users, len(items)), np.tile(items, len(block_users)))
            scores = scores.reshape(-1, len(items))
            # Centred, so that float32 keeps their differences on any scale of ratings.
            centred = (scores - scores.mean()).astype(np.float32)
            positions[block] = top_k(centred, seen[block_users], request.n)

    is_filled = positions != EMPTY
    lists.items[is_filled] = items[positions[is_filled]]
    listed_users = np.repeat(users, request.n)[is_filled.ravel()]
    lists.scores[is_filled] = predict(listed_users, lists.items[is_filled])
    return lists


def similar_items(request: ListRequest, similarity: Similarity) -> TopLists:
    """For each item, up to n others of positive similarity."""
    from scipy.sparse import csr_array

    fitted = request.fitted
    order = fitted.by_popularity[request.allowed[fitted.by_popularity]]
    lists = TopLists.empty(len(request.rows), request.n)
    for block in request.blocks(_SCORES_PER_BLOCK // len(fitted.items)):
        items = request.rows[block]
        similarities = np.array(similarity(items), np.float32)
        similarities[np.arange(len(items)), items] = 0  # not like itself
        similarities = np.where(similarities > 0, similarities, -np.inf)
        similarities = np.ascontiguousarray(similarities[:, order])
        positions = top_k(similarities, csr_array(similarities.shape), request.n)
        lists.items[block] = np.where(positions == EMPTY, EMPTY, order[positions])
        lists.scores[block] = np.take_along_axis(similarities, positions, 1)
    return lists


def cosines(vectors: Any) -> Similarity:
    """The cosine between items' vectors, less their mean, which says nothing about any one item."""
    unit = vectors - vectors.mean(axis=0, dtype=np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True) + 1e-300
    return lambda items: unit[items] @ unit.T


def shared_raters(fitted: Fitted) -> Similarity:
    """The cosine between two items' sets of users."""
    by_user = fitted.seen[:, :-1].astype(np.float32)
    by_item = by_user.T.tocsr()
    norms = np.sqrt(np.maximum(np.diff(by_item.indptr), 1))
    return lambda items: (by_item[items] @ by_user).toarray() / norms[items, None] / norms


def with_unknown_items(lists: TopLists, scores: Float64s, first: int, n_unknown: int) -> TopLists:
    """Add to each list the items numbered from `first`, which all have that list's score."""
    shape = len(scores), n_unknown
    items = np.broadcast_to(np.arange(first, first + n_unknown, dtype=np.int32), shape)
    return TopLists(
        items=np.hstack([lists.items, items]),
        scores=np.hstack([lists.scores, np.broadcast_to(scores[:, None], shape)]),
    )


def named(
    lists: TopLists, n: int, fitted: Fitted, unknown_ids: Strings
) -> tuple[Strings, Float64s]:
    """Sort each list by falling score and then by popularity, and give its first n as ids."""
    names = np.concatenate([fitted.items.ids, unknown_ids, [None]])
    ranks = np.r_[fitted.popularity_ranks, np.arange(len(fitted.items), len(names))]
    scores = np.where(lists.items == EMPTY, np.nan, lists.scores)
    order = np.lexsort((ranks[lists.items], -scores))[:, :n]
    return names[np.take_along_axis(lists.items, order, 1)], np.take_along_axis(scores, order, 1)
