"""Ranker's lists of items for users."""

import numpy as np

from fastrev._utils.arrays import Bools, Float64s, Int32s
from fastrev.core.lists import EMPTY, ListRequest, TopLists
from fastrev.data.ids import UNKNOWN
from fastrev.models.ranking.ranker.links import links_of
from fastrev.models.ranking.ranker.weights import RankerWeights

_USERS_PER_TASK = 256


def top_items(weights: RankerWeights, request: ListRequest) -> TopLists:
    """Each user's best items. Only a list that the shortlist cannot fill costs more than that."""
    lists = TopLists.empty(len(request.rows), request.n)
    is_known = request.rows != UNKNOWN
    if not is_known.all():
        items, scores = _popular_now(weights, request)
        lists.items[~is_known, : len(items)] = items
        lists.scores[~is_known, : len(items)] = scores
    scorer = weights.scorer

    def fill(block: slice) -> None:
        places = block.start + np.flatnonzero(is_known[block])
        users = request.rows[places]
        for place, user, items, scores in zip(
            places, users, *scorer.shortlists(users), strict=True
        ):
            items, scores = _list_of_user(weights, request, user, items, scores)
            lists.items[place, : len(items)] = items
            lists.scores[place, : len(items)] = scores

    request.team.map(fill, request.blocks(_USERS_PER_TASK))
    return lists


def _list_of_user(
    weights: RankerWeights, request: ListRequest, user: int, items: Int32s, scores: Float64s
) -> tuple[Int32s, Float64s]:
    """Choose from the user's shortlist and its scores or, if too little of it is left, from all."""
    fitted = request.fitted
    history, _ = links_of(weights.signals.histories, user)
    seen = history[:0]
    is_wanted = items != EMPTY
    if not request.exclude_seen:
        items = np.r_[items[is_wanted], np.unique(history)]
        scores = weights.score(np.full_like(items, user), items)
        is_wanted = np.ones(len(items), bool)
    elif fitted.n_ratings == len(weights.signals.histories.targets):
        seen = history
    else:
        # A row that was folded in for a known user is seen, though it is not in their history.
        seen = fitted.seen.indices[fitted.seen.indptr[user] : fitted.seen.indptr[user + 1]]
        if len(seen) != len(history):
            is_wanted &= ~np.isin(items, seen)
    if request.is_restricted:
        is_wanted &= request.allowed[items]

    if np.count_nonzero(is_wanted) >= request.n:
        return _best(items[is_wanted], scores[is_wanted], request)
    is_left: Bools = request.allowed.copy()
    is_left[seen] = False
    items = np.flatnonzero(is_left).astype(np.int32)
    return _best(items, weights.score(np.full_like(items, user), items), request)


def _best(items: Int32s, scores: Float64s, request: ListRequest) -> tuple[Int32s, Float64s]:
    order = np.lexsort((request.fitted.popularity_ranks[items], -scores))[: request.n]
    return items[order], scores[order]


def _popular_now(weights: RankerWeights, request: ListRequest) -> tuple[Int32s, Float64s]:
    fitted = request.fitted
    scores = weights.signals.catalogue.popularity_now
    order = fitted.cached(
        "popular now", lambda: np.lexsort((fitted.popularity_ranks, -scores)).astype(np.int32)
    )
    if request.is_restricted:
        order = order[request.allowed[order]]
    items = order[: request.n]
    return items, scores[items]
