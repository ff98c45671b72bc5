"""Ranker's lists: items for a user, and items that are like an item."""

from typing import Any

import numpy as np

from fastrev._utils.arrays import Bools, Float32s, Float64s, Int32s
from fastrev.core.lists import EMPTY, ListRequest, TopLists
from fastrev.data.ids import UNKNOWN
from fastrev.models.ranking.ranker.catalogue import SHARED
from fastrev.models.ranking.ranker.item_texts import WEIGHT
from fastrev.models.ranking.ranker.links import links_of
from fastrev.models.ranking.ranker.signals import Signals
from fastrev.models.ranking.ranker.weights import RankerWeights

_USERS_PER_TASK = 256
_LEAST_SIMILARITY = 1e-9
# The shares of the similarity that come from the items' users and, if there is any, their text.
_SHARE_OF_SPECTRAL = 0.1
_SHARE_OF_KEYWORDS = 0.25
_SHARE_OF_CONTENTS = 0.15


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
    if _is_restricted(request):
        is_wanted &= request.allowed[items]

    if np.count_nonzero(is_wanted) >= request.n:
        return _best(items[is_wanted], scores[is_wanted], request)
    is_left: Bools = request.allowed.copy()
    is_left[seen] = False
    items = np.flatnonzero(is_left).astype(np.int32)
    return _best(items, weights.score(np.full_like(items, user), items), request)


def _is_restricted(request: ListRequest) -> bool:
    return request.candidates is not None or len(request.excluded) > 0


def _best(items: Int32s, scores: Float64s, request: ListRequest) -> tuple[Int32s, Float64s]:
    order = np.lexsort((request.fitted.popularity_ranks[items], -scores))[: request.n]
    return items[order], scores[order]


def _popular_now(weights: RankerWeights, request: ListRequest) -> tuple[Int32s, Float64s]:
    fitted = request.fitted
    scores = weights.signals.catalogue.popularity_now
    order = fitted.cached(
        "popular now", lambda: np.lexsort((fitted.popularity_ranks, -scores)).astype(np.int32)
    )
    if _is_restricted(request):
        order = order[request.allowed[order]]
    items = order[: request.n]
    return items, scores[items]


def shared_user_cosines(signals: Signals, item: int) -> tuple[Int32s, Float32s]:
    """An item's neighbours, and the cosines of their sets of users, shrunk where those are few."""
    degrees = signals.catalogue.degrees
    neighbours, values = links_of(signals.catalogue.neighbours, item)
    cosines = values[:, SHARED] / np.sqrt((degrees[item] + 3) * (degrees[neighbours] + 3))
    return neighbours, np.minimum(cosines, 1)


def similarities(signals: Signals, item: int) -> Float32s:
    """How like one item each item is: a weighted mean of four cosines, from 0 to 1."""
    texts = signals.item_texts
    has_text = len(texts.contents) and texts.n_texts[item] > 0
    row: Any
    if has_text:
        # Even opposite texts stay a little alike, so that every item with text has similar items.
        row = np.maximum(texts.contents.cosines(item), 1e-6) * _SHARE_OF_CONTENTS
        share_of_users = 1 - _SHARE_OF_CONTENTS - _SHARE_OF_KEYWORDS
        words, values = links_of(texts.keywords, item)
        for word, weight in zip(words, _SHARE_OF_KEYWORDS * values[:, WEIGHT], strict=True):
            others, their_weights = links_of(texts.postings, word)
            row[others] += weight * their_weights[:, 0]
    else:
        row = np.maximum(signals.catalogue.spectral.cosines(item), 0) * _SHARE_OF_SPECTRAL
        share_of_users = 1 - _SHARE_OF_SPECTRAL
    neighbours, cosines = shared_user_cosines(signals, item)
    row[neighbours] += share_of_users * cosines
    return np.asarray(row, np.float32)


def similar_items(signals: Signals, request: ListRequest) -> TopLists:
    """For each item, up to n others of positive similarity."""
    lists = TopLists.empty(len(request.rows), request.n)
    for place, item in enumerate(request.rows):
        row = similarities(signals, item)
        row[item] = 0
        if _is_restricted(request):
            row[~request.allowed] = 0
        lowest = max(np.partition(row, -request.n)[-request.n], _LEAST_SIMILARITY)
        items = np.flatnonzero(row >= lowest).astype(np.int32)
        items, scores = _best(items, row[items].astype(np.float64), request)
        lists.items[place, : len(items)] = items
        lists.scores[place, : len(items)] = scores
    return lists
