"""Turns each review into a vector by latent semantic analysis, in memory that stays small."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.models.tables import VECTOR_WIDTH, Vectors
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int64s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.core.training import ITEMS, Training
from fastrev.data.text.stop_words import is_stop_word
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.models.ranking.ranker import sparse
from fastrev.models.ranking.ranker.vectors import computed, restored_vectors, stored_vectors

_VOCABULARY_SIZE = 30_000
# The basis and the words' frequencies come from a sample of at most this size.
_MOST_REVIEWS_SAMPLED = 50_000
_MOST_TOKENS_SAMPLED = 4_000_000


class Texts(NamedTuple):
    """The texts of the rows that are being learned.

    Attributes
    ----------
    spans : Spans
        Their words.
    vectors : Vectors
        A row for each text, which is zero if it has neither a known word nor a given vector.
    keyword_shares : ndarray of shape (n_words,)
        The share of reviews that has each word, or 0 for a word that cannot be a keyword.
    """

    spans: Spans
    vectors: Vectors
    keyword_shares: Float32s


@dataclasses.dataclass(frozen=True, eq=False)
class TextEncoder:
    """Gives a review the vector tf_idf @ basis - mean, where tf_idf has a length of 1.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    shares : ndarray of shape (n_words,)
        The share of the training reviews that has each word. Its idf is minus the logarithm.
    basis : Vectors
        For each word, its part in the leading directions of the items' joined texts.
    mean : ndarray of shape (64,)
        The mean of tf_idf @ basis over the training reviews that are not blank.
    """

    words: Strings
    shares: Float32s
    basis: Vectors
    mean: Float32s

    @classmethod
    def learn(cls, training: Training) -> tuple[Self, Texts]:
        """The encoder for these rows, which must have text, and their encoded texts."""
        texts = training.reviews.text_column
        assert texts is not None
        vocabulary = Vocabulary.of(texts, _VOCABULARY_SIZE, team=training.team)
        spans = vocabulary.spans(texts)
        n_texts = np.count_nonzero(spans.lengths)
        sample = _sample(spans, training)
        counts = _word_counts(spans, sample)

        # A word that the sample hardly has is rare, and then seldom comes twice in a review.
        n_with_word = np.bincount(counts.indices, minlength=len(vocabulary))
        rare_shares = np.minimum(vocabulary.counts / (n_texts + 1), 1 / (len(sample) + 1))
        shares = np.maximum(n_with_word / (len(sample) + 1), rare_shares).astype(np.float32)
        team = training.team
        tf_idf = sparse.tf_idf_of(counts, -np.log(shares), team)

        items = training.ids[ITEMS][sample]
        documents = sparse.documents(tf_idf, items, np.bincount(items), team)
        # The first direction is what all texts have in common.
        rng = training.rng("text basis")
        basis = sparse.singular_vectors(documents, VECTOR_WIDTH, rng, team, skip=1)
        mean = sparse.product(tf_idf, basis, team).mean(axis=0, dtype=np.float64)
        compact = computed(len(basis), basis.__getitem__, team)
        encoder = cls(vocabulary.words, shares, compact, mean.astype(np.float32))
        return encoder, encoder.encode(spans, team)

    @functools.cached_property
    def keyword_shares(self) -> Float32s:
        """`shares`, with 0 for the function words, which say nothing about an item."""
        return np.where(is_stop_word(self.words), np.float32(0), self.shares)

    def encode(self, spans: Spans, team: ThreadPool) -> Texts:
        """The vectors of some reviews, whose spans are in this vocabulary."""
        idf = -np.log(self.shares)

        def project(block: slice) -> Float32s:
            counts = _word_counts(spans, np.arange(block.start, block.stop))
            tf_idf = sparse.tf_idf_of(counts, idf, ThreadPool(1))
            vectors = self.basis.pooled(tf_idf, 0, tf_idf.n_sources)
            vectors[np.diff(tf_idf.starts) > 0] -= self.mean
            return vectors

        return Texts(spans, computed(spans.n_texts, project, team), self.keyword_shares)

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "words": self.words,
            "shares": self.shares,
            "mean": self.mean,
            **prefixed("basis", stored_vectors(self.basis)),
        }

    @classmethod
    def restored(cls, stored: ArrayReader) -> Self:
        """Read back what `stored` gave."""
        words = stored.strings("words")
        return cls(
            words=words,
            shares=stored.within("shares", np.float32, len(words), low=1e-20, below=1),
            basis=restored_vectors(stored.under("basis"), len(words)),
            mean=stored.array("mean", np.float32, VECTOR_WIDTH),
        )


def _sample(spans: Spans, training: Training) -> Int64s:
    """Random reviews that are not blank."""
    rows = training.rng("text sample").permutation(np.flatnonzero(spans.lengths))
    rows = rows[:_MOST_REVIEWS_SAMPLED]
    n_rows = 1 + np.searchsorted(np.cumsum(spans.lengths[rows]), _MOST_TOKENS_SAMPLED)
    return np.sort(rows[:n_rows])


def _word_counts(spans: Spans, texts: Int64s) -> Any:
    """A CSR matrix of some texts by the words, which holds how often each occurs."""
    from scipy.sparse import csr_array

    sizes, entries = spans.bags(texts, np.arange(len(texts) + 1))
    words, counts = entries.T
    starts = np.r_[0, np.cumsum(sizes)].astype(np.int32)
    shape = len(texts), spans.n_words
    return csr_array((counts.astype(np.float32), words.copy(), starts), shape)
