"""The review vectors of CMLE's LDA and Equivalence ablations."""

import contextlib
import weakref
from collections.abc import Iterator

import numpy as np

from fastrev._utils.arrays import Float32s, Int32s
from fastrev._utils.extras import import_extra
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.data.reviews import Reviews
from fastrev.data.text.bags import row_sums, word_counts
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.topics import softmax

_REVIEWS_PER_UPDATE = 1000
_FEWEST_UPDATES, _MOST_PASSES = 10, 5

_TOPICS: weakref.WeakKeyDictionary[Reviews, dict[tuple[int, int, int], Float32s]]
_TOPICS = weakref.WeakKeyDictionary()


def review_topics(train: Reviews, n_words: int, n_topics: int, seed: int) -> Float32s:
    """Each review's topic shares under gensim's LDA, kept for other fits on the same rows."""
    gensim = import_extra("gensim", "gensim", "CMLE's LDA variant")
    known, key = _TOPICS.setdefault(train, {}), (n_words, n_topics, seed)
    if key not in known:
        assert train.text_column is not None
        vocabulary = Vocabulary.of(train.text_column, n_words)
        with ThreadPool(1) as team:
            counts = word_counts(vocabulary.spans(train.text_column), team)
        corpus = gensim.matutils.Sparse2Corpus(counts.T)
        passes = -(-_FEWEST_UPDATES * _REVIEWS_PER_UPDATE // len(train))
        lda = gensim.models.LdaModel(
            corpus,
            num_topics=n_topics,
            id2word=dict(enumerate(vocabulary.words)),
            chunksize=_REVIEWS_PER_UPDATE,
            passes=min(passes, _MOST_PASSES),
            eval_every=None,
            random_state=seed % 2**32,
        )
        chunks = gensim.utils.grouper(corpus, _REVIEWS_PER_UPDATE)
        weights = np.concatenate([lda.inference(chunk)[0] for chunk in chunks])
        known[key] = weights / weights.sum(axis=1, keepdims=True)
    return known[key]


@contextlib.contextmanager
def equated(
    reviews: Float32s, weights: Factors, ids: tuple[Int32s, Int32s], alpha: float
) -> Iterator[None]:
    """Set reviews to softmax(p + q), then pass the steps that the block leaves there to p and q."""
    shares = softmax(weights.factors(USERS)[ids[USERS]] + weights.factors(ITEMS)[ids[ITEMS]])
    reviews[:] = shares
    yield
    reviews -= np.einsum("nk,nk->n", reviews, shares)[:, None]
    shares *= reviews
    for side in SIDES:
        factors = weights.factors(side)
        factors += alpha * row_sums(ids[side], len(factors), shares)
