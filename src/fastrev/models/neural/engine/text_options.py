"""How a model wants its text prepared. This module does not import torch."""

import os
from typing import NamedTuple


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
    """

    vocabulary_size: int = 50_000
    word_vectors: str | os.PathLike[str] = "word2vec"
    word_vector_size: int = 64
    random_deviation: float | None = None
    limits: TextLimits = TextLimits()
