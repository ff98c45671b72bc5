"""Top-n lists in bounded memory: items for users, and items that are like other items."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from fastrev._kernels.common.topk import PackedItems, top_k
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s, Strings
from fastrev._utils.display import Tabular
from fastrev._utils.memory import require_memory
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Fitted
from fastrev.core.tasks import Predict
from fastrev.core.training import ITEMS, USERS

RankingVectors = Callable[[int, Int32s], Float32s]
"""Takes a side and some of its ids, and gives vectors whose products order items as scores do."""
Similarity = Callable[[Int32s], Any]
"""Takes some items, and gives for each a row of its similarity to every item."""

_SCORES_PER_BLOCK = 1 << 20
_PRODUCTS_PER_TASK = 1 << 30
_MOST_USERS_PER_TASK = 4096
_BYTES_PER_LIST_ENTRY = 48
# In a list of positions, an entry for which no item was left.
_EMPTY = -1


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


def by_popularity(fitted: Fitted, items: Int32s) -> Int64s:
    """The order of some items from the most rated to the least, which is how ties are settled."""
    # The extra count at the end is an unknown item's.
    counts = np.bincount(fitted.rated[ITEMS], minlength=len(fitted.items) + 1)
    return np.argsort(-counts[items], kind="stable")


def top_items(
    users: Int32s,
    items: Int32s,
    names: Strings,
    n: int,
    *,
    excluded: Any,
    predict: Predict,
    vectors: RankingVectors | None,
    team: ThreadPool,
) -> tuple[Strings, Float64s]:
    """Each user's n best items, as `Rankings.items` and `Rankings.scores`.

    Parameters
    ----------
    users : ndarray of shape (n_asked,)
        Rows of the model's tables.
    items, names : ndarray of shape (n_candidates,)
        The candidates' rows and ids. Of two with equal scores, the earlier wins.
    n : int
        The length of a list.
    excluded : CSR matrix shaped like `Fitted.seen`
        The pairs that may not be listed.
    predict : callable
        Scores pairs.
    vectors : callable or None
        If given, a fused kernel ranks by their products, and only the winners are scored.
    team : ThreadPool
        The threads for that kernel.
    """
    positions = _empty_lists(len(users), n, len(items))
    excluded = excluded[:, items]
    if len(items) and vectors:
        _choose_by_products(positions, users, items, excluded, vectors, team)
    elif len(items):
        _choose_by_scores(positions, users, items, excluded, predict)

    is_filled = positions != _EMPTY
    listed_users = np.repeat(users, positions.shape[1])[is_filled.ravel()]
    scores = np.zeros(positions.shape)
    scores[is_filled] = predict(listed_users, items[positions[is_filled]])
    return _sorted_lists(positions, scores, names)


def _choose_by_products(
    positions: Int32s,
    users: Int32s,
    items: Int32s,
    excluded: Any,
    vectors: RankingVectors,
    team: ThreadPool,
) -> None:
    n = positions.shape[1]
    item_vectors = vectors(ITEMS, items)
    packed = PackedItems(item_vectors)

    def choose(block: slice) -> None:
        positions[block] = packed.top_k(vectors(USERS, users[block]), excluded[users[block]], n)

    users_per_task = min(
        _PRODUCTS_PER_TASK // item_vectors.size, _SCORES_PER_BLOCK // n, _MOST_USERS_PER_TASK
    )
    team.map(choose, _blocks(len(users), users_per_task))


def _choose_by_scores(
    positions: Int32s, users: Int32s, items: Int32s, excluded: Any, predict: Predict
) -> None:
    for block in _blocks(len(users), _SCORES_PER_BLOCK // len(items)):
        block_users = users[block]
        scores = predict(np.repeat(block_users, len(items)), np.tile(items, len(block_users)))
        scores = scores.reshape(-1, len(items))
        # Centred, so that float32 keeps their differences on any scale of ratings.
        centred = (scores - scores.mean()).astype(np.float32)
        positions[block] = top_k(centred, excluded[block_users], positions.shape[1])


def similar_items(
    fitted: Fitted, items: Int32s, n: int, similarity: Similarity
) -> tuple[Strings, Float64s]:
    """For each item, up to n others of positive similarity, as in `Rankings`."""
    from scipy.sparse import csr_array

    order = by_popularity(fitted, np.arange(len(fitted.items), dtype=np.int32))
    positions = _empty_lists(len(items), n, len(order))
    scores = np.zeros(positions.shape)
    for block in _blocks(len(items), _SCORES_PER_BLOCK // len(order)):
        similarities = np.array(similarity(items[block]), np.float32)
        similarities[np.arange(len(similarities)), items[block]] = 0  # not like itself
        similarities = np.where(similarities > 0, similarities, -np.inf)
        similarities = np.ascontiguousarray(similarities[:, order])
        nothing_excluded = csr_array(similarities.shape)
        positions[block] = top_k(similarities, nothing_excluded, positions.shape[1])
        scores[block] = np.take_along_axis(similarities, positions[block], 1)
    return _sorted_lists(positions, scores, fitted.items.ids[order])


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


def _blocks(size: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    for start in range(0, size, step):
        yield slice(start, start + step)


def _empty_lists(n_asked: int, n: int, n_items: int) -> Int32s:
    n = max(1, min(n, n_items))
    require_memory(_BYTES_PER_LIST_ENTRY * n_asked * n, "These lists", "Ask for fewer at a time.")
    return np.full((n_asked, n), _EMPTY, np.int32)


def _sorted_lists(positions: Int32s, scores: Float64s, names: Strings) -> tuple[Strings, Float64s]:
    """Order each list by falling score and then by position, and put names for positions."""
    scores = np.where(positions == _EMPTY, np.nan, scores)
    order = np.lexsort((positions, -scores))
    positions = np.take_along_axis(positions, order, 1)
    names_then_none = np.append(names, [None])
    return names_then_none[positions], np.take_along_axis(scores, order, 1)
