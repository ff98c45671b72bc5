"""Texts as the kernels read them."""

import numpy as np

from fastrev._kernels.text.spans import Spans


def spans_of(texts, n_words):
    """Each token is its own word, except that the token `n_words` is out of the vocabulary."""
    stops = np.cumsum([len(text) for text in texts])
    starts = np.r_[0, stops[:-1]]
    tokens = np.concatenate(texts).astype(np.int32)
    word_of = np.r_[np.arange(n_words), -1].astype(np.int32)
    return Spans(tokens, starts, stops, word_of, n_words)
