"""What Ranker knows of the items from the text of their reviews."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from fastrev._kernels.models import linking
from fastrev._kernels.models.tables import Links, Vectors
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.models.ranking.ranker import links, vectors
from fastrev.models.ranking.ranker.rows import Rows
from fastrev.models.ranking.ranker.text import Texts

# The columns of a link to a keyword, as in tables.h.
WEIGHT, N_REVIEWS = range(2)
_KEYWORD_COLUMNS = 2
_N_KEYWORDS = 32
_ITEMS_PER_WORD = 64


@dataclasses.dataclass(frozen=True, eq=False)
class ItemTexts:
    """The items' tables of text. Each is a sum over reviews, so further reviews can be added.

    Attributes
    ----------
    keywords : Links
        From each item to the words that set its reviews apart, as `linking.keywords` says.
    n_texts : ndarray of shape (n_items,)
        Each item's number of reviews that are not blank.
    contents : Vectors
        The sum of the vectors of each item's reviews.
    audiences : Vectors
        The sum of the directions of its users' own texts, on whatever items.
    n_ranked : int
        The number of items at the last fit or update. The later ones were folded in.
    """

    keywords: Links
    n_texts: Float32s
    contents: Vectors
    audiences: Vectors
    n_ranked: int

    @classmethod
    def before_any_row(cls) -> Self:
        """Tables for `updated` to fill, or to stand for a fit without text."""
        return cls(
            keywords=links.no_links(_KEYWORD_COLUMNS),
            n_texts=np.zeros(0, np.float32),
            contents=vectors.zero_vectors(),
            audiences=vectors.zero_vectors(),
            n_ranked=0,
        )

    def updated(
        self, rows: Rows, texts: Texts, user_texts: Vectors, n_items: int, team: ThreadPool
    ) -> Self:
        """These tables with the reviews of further rows. `user_texts` already has those."""
        is_written = ((texts.spans.lengths > 0) | (texts.vectors.scales > 0))[rows.reviews]
        n_added = np.bincount(rows.items[is_written], minlength=n_items)
        n_texts = n_added.astype(np.float32)
        n_texts[: len(self.n_texts)] += self.n_texts

        reviews = links.grouped(rows.items, rows.reviews, (n_items, texts.spans.n_texts))
        find_keywords = functools.partial(
            linking.keywords,
            texts.spans,
            reviews,
            links.resized(self.keywords, n_items, texts.spans.n_words),
            n_texts=n_texts,
            shares=texts.keyword_shares,
            most=_N_KEYWORDS,
        )
        users = links.grouped(rows.items, rows.users, (n_items, len(user_texts)))
        directions = vectors.unit_scaled(user_texts)
        return type(self)(
            keywords=links.renewed(self.keywords, n_added > 0, find_keywords, team),
            n_texts=n_texts,
            contents=vectors.pooled(reviews, texts.vectors, team, onto=self.contents),
            audiences=vectors.pooled(users, directions, team, onto=self.audiences),
            n_ranked=n_items,
        )

    def with_new_items_of(self, newer: Self) -> Self:
        """These tables with the rows that newer ones have for further items."""
        n_known = len(self.n_texts)
        is_of_new_item = links.sources_of(newer.keywords) >= n_known
        return type(self)(
            keywords=links.joined(self.keywords, links.only(newer.keywords, is_of_new_item)),
            n_texts=np.r_[self.n_texts, newer.n_texts[n_known:]],
            contents=vectors.extended(self.contents, newer.contents),
            audiences=vectors.extended(self.audiences, newer.audiences),
            n_ranked=self.n_ranked,
        )

    @functools.cached_property
    def postings(self) -> Links:
        """From each word to the items in which it weighs most, and to any that were folded in."""
        from scipy.sparse import csr_array

        keywords = self.keywords
        shape = keywords.n_sources, keywords.n_targets
        weights = csr_array((keywords.values[:, WEIGHT], keywords.targets, keywords.starts), shape)
        every = links.from_matrix(weights.T.tocsr())
        if self.n_ranked == len(self.n_texts):
            return linking.strongest(every, _ITEMS_PER_WORD)
        is_ranked = every.targets < self.n_ranked
        strongest = linking.strongest(links.only(every, is_ranked), _ITEMS_PER_WORD)
        return links.joined(strongest, links.only(every, ~is_ranked))

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "n_texts": self.n_texts,
            **prefixed("keywords", links.stored_links(self.keywords)),
            **prefixed("contents", vectors.stored_vectors(self.contents)),
            **prefixed("audiences", vectors.stored_vectors(self.audiences)),
        }

    @classmethod
    def restored(cls, stored: ArrayReader, n_items: int, n_words: int, n_ranked: int) -> Self:
        """Read back what `stored` gave."""
        shape = n_items, n_words
        return cls(
            keywords=links.restored_links(stored.under("keywords"), shape, _KEYWORD_COLUMNS),
            n_texts=stored.within("n_texts", np.float32, n_items),
            contents=vectors.restored_vectors(stored.under("contents"), n_items),
            audiences=vectors.restored_vectors(stored.under("audiences"), n_items),
            n_ranked=n_ranked,
        )
