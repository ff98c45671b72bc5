"""Ranker's lists of items that are like an item."""

import numpy as np

from fastrev._kernels.models.linking import highest
from fastrev._kernels.models.tables import Vectors
from fastrev._utils.arrays import Float32s
from fastrev.core.lists import ListRequest, TopLists
from fastrev.models.ranking.ranker.catalogue import SHARED
from fastrev.models.ranking.ranker.item_texts import WEIGHT
from fastrev.models.ranking.ranker.links import links_of
from fastrev.models.ranking.ranker.signals import Signals
from fastrev.models.ranking.ranker.vectors import unit_scaled

_ITEMS_PER_TASK = 64
# A similarity is a weighted mean of cosines. What these leave goes to that of the items' users.
_SHARE_OF_KEYWORDS = 0.25
_SHARE_OF_CONTENTS = 0.15
_SHARE_OF_SPECTRAL = 0.1  # in place of those two, for an item without text
# Even unlike texts stay a little alike, so that every item with text has similar items.
_LEAST_FOR_TEXTS = 1e-6


def similar_items(signals: Signals, request: ListRequest) -> TopLists:
    """For each item, up to n others of positive similarity."""
    contents, spectral = request.fitted.cached(
        "directions of items",
        lambda: (unit_scaled(signals.item_texts.contents), unit_scaled(signals.catalogue.spectral)),
    )
    lists = TopLists.empty(len(request.rows), request.n)

    def fill(block: slice) -> None:
        for place, item in enumerate(request.rows[block].tolist(), start=block.start):
            similarities = _similarities(signals, contents, spectral, item)
            similarities[item] = 0
            if request.is_restricted:
                similarities *= request.allowed
            items = highest(similarities, request.n)
            lists.items[place, : len(items)] = items
            lists.scores[place, : len(items)] = similarities[items]

    request.team.map(fill, request.blocks(_ITEMS_PER_TASK))
    return lists


def _similarities(signals: Signals, contents: Vectors, spectral: Vectors, item: int) -> Float32s:
    texts = signals.item_texts
    if len(contents) and texts.n_texts[item]:
        similarities = contents.products(item, _SHARE_OF_CONTENTS, _LEAST_FOR_TEXTS)
        words, values = links_of(texts.keywords, item)
        texts.postings.spread(words, values[:, WEIGHT] * _SHARE_OF_KEYWORDS, similarities)
        share_of_users = 1 - _SHARE_OF_CONTENTS - _SHARE_OF_KEYWORDS
    else:
        similarities = spectral.products(item, _SHARE_OF_SPECTRAL, 0)
        share_of_users = 1 - _SHARE_OF_SPECTRAL

    # The cosine between two sets of users, shrunk where those are few.
    degrees = signals.catalogue.degrees
    neighbours, sums = links_of(signals.catalogue.neighbours, item)
    cosines = sums[:, SHARED] / np.sqrt((degrees[item] + 3) * (degrees[neighbours] + 3))
    similarities[neighbours] += share_of_users * np.minimum(cosines, 1)
    return similarities
