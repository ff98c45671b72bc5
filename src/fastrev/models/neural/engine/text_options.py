"""How a model wants its text prepared. This module does not import torch."""

import os
from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Int32s, Int64s

LONGEST_REVIEW = 10_000
"""The most tokens of a single review that a network can read."""

MOST_REVIEWS = 1000
"""The most single reviews that a network can read for one user or item."""

_PERCENTILE = 98


class TextLimits(NamedTuple):
    """How much text a network reads for one user or item.

    Attributes
    ----------
    max_length : int, default 1000
        The most tokens in a text.
    n_reviews : int or None, default None
        With a number, each of that many reviews is a text of its own. None joins all the reviews
        into one text, which is called the document.
    """

    max_length: int = 1000
    n_reviews: int | None = None

    @property
    def n_tokens(self) -> int:
        """The most tokens in all the texts of one user or item."""
        return self.max_length * (self.n_reviews or 1)


class PercentileLimits(NamedTuple):
    """Limits for single reviews that the training rows decide, as in Sachdeva and McAuley's paper.

    Attributes
    ----------
    max_length : int or None
        The most tokens in a review. None is the 98th percentile of the reviews' lengths.
    n_reviews : int or None
        The most reviews of an id. None is the 98th percentile of the users' numbers of reviews for
        a user, and of the items' for an item.
    """

    max_length: int | None
    n_reviews: int | None

    def measured(self, lengths: Int64s, row_ids: Int32s) -> TextLimits:
        """One side's limits, from each row's number of tokens and its id. Only text counts."""
        has_words = lengths > 0
        counts = np.bincount(row_ids[has_words])
        return TextLimits(
            max_length=self.max_length or _percentile(lengths[has_words], LONGEST_REVIEW),
            n_reviews=self.n_reviews or _percentile(counts[counts > 0], MOST_REVIEWS),
        )


Limits = TextLimits | PercentileLimits


def _percentile(sizes: Int64s, most: int) -> int:
    """The least size that 98% of them do not exceed, or `most` if that is less."""
    return min(int(np.percentile(sizes, _PERCENTILE, method="inverted_cdf")), most)


class TextOptions(NamedTuple):
    """The vocabulary, the word vectors and the amount of text that a network is given.

    Attributes
    ----------
    vocabulary_size : int, default 50000
        How many of the most frequent training words get a vector.
    word_vectors : str or path, default "word2vec"
        "word2vec" trains them on the training text, and "random" draws them. Anything else is the
        path of a word2vec or GloVe file.
    word_vector_size : int, default 64
        Their length, unless they come from a file.
    random_deviation : float or None, default None
        The deviation of the entries of random vectors. None makes a vector's norm about 1.
    limits : TextLimits
        By default, one document of 1,000 tokens for each user and item.
    plain_vectors : bool, default False
        Whether the vectors are made as Sachdeva and McAuley make them: by word2vec with gensim's
        own settings, or from Xavier's uniform law, and in no case standardised.
    """

    vocabulary_size: int = 50_000
    word_vectors: str | os.PathLike[str] = "word2vec"
    word_vector_size: int = 64
    random_deviation: float | None = None
    limits: Limits = TextLimits()
    plain_vectors: bool = False
