"""Ranker's lists of items for users."""

from collections.abc import Iterable

import numpy as np

from fastrev._kernels.common.topk import sorted_lists
from fastrev._utils.arrays import Bools, Float64s, Int32s
from fastrev.core.lists import EMPTY, ListRequest, TopLists
from fastrev.data.ids import UNKNOWN
from fastrev.models.ranking.ranker.links import links_of
from fastrev.models.ranking.ranker.weights import RankerWeights

_USERS_PER_TASK = 256


def top_items(weights: RankerWeights, request: ListRequest) -> TopLists:
    """Each user's best items. Only a list that the shortlist cannot fill costs more than that."""
    lists = TopLists.empty(len(request.rows), request.n)
    known = (request.rows != UNKNOWN).nonzero()[0]
    if len(known) < len(request.rows):
        is_unknown = request.rows == UNKNOWN
        items, scores = _popular_now(weights, request)
        lists.items[is_unknown, : len(items)] = items
        lists.scores[is_unknown, : len(items)] = scores
    scorer = weights.scorer
    fitted = request.fitted
    # Then a shortlist lacks just the items that the user has seen.
    is_usual = request.exclude_seen and fitted.n_ratings == len(weights.signals.histories.targets)

    def fill(start: int) -> None:
        places = known[start : start + _USERS_PER_TASK]
        users = request.rows[places]
        shortlists, their_scores = scorer.shortlists(users)
        unfinished: Iterable[int] = range(len(users))
        if is_usual:
            if request.is_restricted:
                shortlists[~request.allowed[shortlists]] = EMPTY
            best, scores = sorted_lists(
                shortlists, their_scores, fitted.popularity_ranks, request.n
            )
            lists.items[places] = best
            lists.scores[places] = scores
            unfinished = (best[:, -1] == EMPTY).nonzero()[0].tolist()
        for row in unfinished:
            items, scores = _list_of_user(
                weights, request, users[row], shortlists[row], their_scores[row]
            )
            lists.items[places[row], : len(items)] = items
            lists.scores[places[row], : len(items)] = scores

    request.team.map(fill, range(0, len(known), _USERS_PER_TASK))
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
