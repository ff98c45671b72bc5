"""The review vectors of CMLE's LDA and Equivalence ablations (section 4.1 of the paper)."""

import contextlib
import math
from collections.abc import Iterator
from types import ModuleType

import numpy as np

from fastrev._utils.arrays import Float32s, Int32s
from fastrev._utils.extras import import_extra
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.data.cache import cached
from fastrev.data.reviews import Reviews
from fastrev.data.text.bags import row_sums, word_counts
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.topics import softmax

# gensim's online LDA makes too few updates on a small set, unless it passes over it several times.
_REVIEWS_PER_UPDATE = 1000
_FEWEST_UPDATES = 10
_MOST_PASSES = 5


def import_gensim() -> ModuleType:
    """Import gensim for the LDA ablation, or say how to install it."""
    return import_extra("gensim", "gensim", "CMLE's LDA variant")


def review_topics(train: Reviews, *, vocabulary_size: int, n_topics: int, seed: int) -> Float32s:
    """Each review's topic shares under gensim's LDA. Other fits on the same rows reuse them."""
    key = "CMLE's review topics", vocabulary_size, n_topics, seed
    return cached(train, key, lambda: _fit_lda(train, vocabulary_size, n_topics, seed))


def _fit_lda(train: Reviews, vocabulary_size: int, n_topics: int, seed: int) -> Float32s:
    gensim = import_gensim()
    assert train.text_column is not None
    vocabulary = Vocabulary.of(train.text_column, vocabulary_size)
    with ThreadPool(1) as team:
        counts = word_counts(vocabulary.spans(train.text_column), team)
    corpus = gensim.matutils.Sparse2Corpus(counts.T)

    wanted_passes = math.ceil(_FEWEST_UPDATES * _REVIEWS_PER_UPDATE / len(train))
    lda = gensim.models.LdaModel(
        corpus,
        num_topics=n_topics,
        id2word=dict(enumerate(vocabulary.words)),
        chunksize=_REVIEWS_PER_UPDATE,
        passes=min(wanted_passes, _MOST_PASSES),
        eval_every=None,
        random_state=seed % 2**32,
    )
    chunks = gensim.utils.grouper(corpus, _REVIEWS_PER_UPDATE)
    # The first result of `inference` holds each review's Dirichlet parameters.
    dirichlets = np.concatenate([lda.inference(chunk)[0] for chunk in chunks])
    shares: Float32s = dirichlets / dirichlets.sum(axis=1, keepdims=True)
    return shares


def equivalent_reviews(weights: Factors, ids: tuple[Int32s, Int32s], unit: float = 1) -> Float32s:
    """w_d = softmax(w_u + w_v) for some reviews' ids, with the factors times `unit`."""
    logits = weights.factors(USERS)[ids[USERS]] + weights.factors(ITEMS)[ids[ITEMS]]
    logits *= unit
    return softmax(logits)


@contextlib.contextmanager
def reviews_tied_to_factors(
    reviews: Float32s, weights: Factors, ids: tuple[Int32s, Int32s], alpha: float
) -> Iterator[None]:
    """Wrap an epoch of the word level, so that it trains w_u and w_v in place of w_d.

    On entry `reviews` is set to w_d = softmax(w_u + w_v). The block must replace each row by its
    step s, as a word level with `hold_reviews` does. On exit the chain rule passes that on:

        w_u += alpha * w_d * (s - s . w_d), and likewise w_v

    `reviews` is then left with intermediate values.
    """
    w_d = equivalent_reviews(weights, ids)
    reviews[:] = w_d
    yield
    # These arrays have a row for each review, so they are reused in place.
    steps = reviews
    steps -= np.einsum("nk,nk->n", steps, w_d)[:, None]
    logit_steps = np.multiply(w_d, steps, out=w_d)
    for side in SIDES:
        factors = weights.factors(side)
        factors += alpha * row_sums(ids[side], len(factors), logit_steps)
