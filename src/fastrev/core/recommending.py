"""The usual ways to make top-n lists, in bounded memory: by products of vectors, or by scores."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.common.topk import PackedItems, SeenItems, top_k
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev.core.fitted import Fitted
from fastrev.core.lists import EMPTY, ListRequest, TopLists
from fastrev.core.tasks import Predict
from fastrev.data.ids import UNKNOWN

Similarity = Callable[[Int32s], Any]
"""Takes some items, and gives for each a row of its similarity to every item."""

_SCORES_PER_BLOCK = 1 << 20
_PRODUCTS_PER_TASK = 1 << 30
_MOST_ROWS_PER_TASK = 4096


class RankingVectors(NamedTuple):
    """Tables by which `user_factors[u] . item_factors[i] + item_biases[i]` orders a user's items.

    An unknown user's factors count as zero. With no biases, `item_biases` is None.
    """

    user_factors: Float32s
    item_factors: Float32s
    item_biases: Float32s | None


def top_by_products(request: ListRequest, vectors: RankingVectors, predict: Predict) -> TopLists:
    """Each user's best items. A fused kernel chooses them, and only those are predicted."""
    fitted = request.fitted
    seen = fitted.cached("seen", lambda: SeenItems(fitted.seen)) if request.exclude_seen else None
    table = "packed for users"
    if vectors.item_biases is not None and request.rows[0] == UNKNOWN and len(request.rows) == 1:
        # The factors add nothing, and beside them a coarse copy cannot tell small biases apart.
        table = "packed biases"
        vectors = RankingVectors(
            vectors.user_factors[:, :0], vectors.item_factors[:, :0], vectors.item_biases
        )
    lists = _largest_products(request, table, vectors, seen, similar=False)
    return _with_predictions(request, lists.items, predict)


def top_by_scores(request: ListRequest, predict: Predict) -> TopLists:
    """Each user's best items, found by predicting every pair."""
    from scipy.sparse import csr_array

    items = request.allowed_by_popularity
    chosen = TopLists.empty(len(request.rows), request.n).items
    for block in request.blocks(_SCORES_PER_BLOCK // len(items)):
        users = request.rows[block]
        scores = predict(np.repeat(users, len(items)), np.tile(items, len(users)))
        scores = scores.reshape(-1, len(items))
        # Centred, so that float32 keeps their differences on any scale of ratings.
        centred = (scores - scores.mean()).astype(np.float32)
        if request.exclude_seen:
            seen = request.fitted.seen[users][:, items]
        else:
            seen = csr_array(scores.shape)
        positions = top_k(centred, seen, request.n)
        chosen[block] = np.where(positions == EMPTY, EMPTY, items[positions])
    return _with_predictions(request, chosen, predict)


def similar_by_cosine(request: ListRequest, item_vectors: Callable[[], Any]) -> TopLists:
    """For each item, up to n others whose vectors have a positive cosine with its own.

    `item_vectors` is called once for a fit.
    """
    unit = request.fitted.cached("unit vectors", lambda: _centred_unit_vectors(item_vectors()))
    vectors = RankingVectors(unit, unit, None)
    return _largest_products(request, "packed unit vectors", vectors, None, similar=True)


def similar_by_rows(request: ListRequest, similarity: Similarity) -> TopLists:
    """For each item, up to n others of positive similarity, found by comparing every pair."""
    from scipy.sparse import csr_array

    order = request.allowed_by_popularity
    lists = TopLists.empty(len(request.rows), request.n)
    for block in request.blocks(_SCORES_PER_BLOCK // len(request.fitted.items)):
        items = request.rows[block]
        similarities = np.array(similarity(items), np.float32)
        similarities[np.arange(len(items)), items] = 0  # not like itself
        similarities = np.where(similarities > 0, similarities, -np.inf)
        similarities = np.ascontiguousarray(similarities[:, order])
        positions = top_k(similarities, csr_array(similarities.shape), request.n)
        lists.items[block] = np.where(positions == EMPTY, EMPTY, order[positions])
        lists.scores[block] = np.take_along_axis(similarities, positions, 1)
    return lists


def shared_raters(fitted: Fitted) -> Similarity:
    """The cosine between two items' sets of users."""

    def build() -> Similarity:
        by_user = fitted.seen[:, :-1].astype(np.float32)
        by_item = by_user.T.tocsr()
        norms = np.sqrt(np.maximum(np.diff(by_item.indptr), 1))
        return lambda items: (by_item[items] @ by_user).toarray() / norms[items, None] / norms

    return fitted.cached("shared raters", build)


def _largest_products(
    request: ListRequest,
    table: str,
    vectors: RankingVectors,
    seen: SeenItems | None,
    *,
    similar: bool,
) -> TopLists:
    """`table` is the name under which the fit keeps all the items' vectors, once packed."""
    fitted = request.fitted

    def pack(items: Int32s) -> PackedItems:
        return PackedItems(vectors.item_factors, items, vectors.item_biases)

    if request.candidates is None:
        packed = fitted.cached(table, lambda: pack(fitted.by_popularity))
    else:
        packed = pack(request.allowed_by_popularity)

    def choose(rows: Int32s) -> tuple[Int32s, Float64s]:
        return packed.top_k(vectors.user_factors, rows, request.n, seen, request.excluded, similar)

    if len(request.rows) == 1:
        return TopLists(*choose(request.rows))
    rows_per_task = min(
        _PRODUCTS_PER_TASK // (vectors.item_factors.size + len(fitted.items)),
        _SCORES_PER_BLOCK // request.n,
        _MOST_ROWS_PER_TASK,
    )
    tasks = [request.rows[block] for block in request.blocks(rows_per_task)]
    items, scores = zip(*request.team.map(choose, tasks), strict=True)
    return TopLists(np.concatenate(items), np.concatenate(scores))


def _with_predictions(request: ListRequest, items: Int32s, predict: Predict) -> TopLists:
    """An EMPTY place is predicted as an unknown item, and then ignored."""
    scores = predict(request.rows.repeat(request.n), items.ravel())
    return TopLists(items, scores.reshape(items.shape))


def _centred_unit_vectors(vectors: Any) -> Float32s:
    """The vectors less their mean, which says nothing about any one item, at a length of 1."""
    mean = vectors.mean(axis=0, dtype=np.float64)
    unit = np.empty(vectors.shape, np.float32)
    for rows in row_slices(vectors):
        centred = vectors[rows] - mean
        unit[rows] = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300)
    return unit
