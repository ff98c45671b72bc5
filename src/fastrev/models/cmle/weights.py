"""CMLE's weights: factors, and the word and review vectors that share their space."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from fastrev._utils.arrays import Bools, Float32s, Int64s, Strings
from fastrev.core.model_file import ArrayReader
from fastrev.data.text.stop_words import is_stop_word
from fastrev.models.factorization.factors import Factors

LARGEST_SNAPSHOT_BYTES = 256_000_000
"""A larger table of review vectors is not copied, since no prediction needs it."""
# A rare word's vector is mostly noise, so typos would crowd a list of nearest words. A small corpus
# has few common words, and then its most frequent ones are listed.
_COMMON_COUNT = 20
_FEWEST_LISTABLE = 500


@dataclasses.dataclass(frozen=True, eq=False)
class WordFactors(Factors):
    """The factors w_u and w_v, with all that the text levels learn.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    word_counts : ndarray of shape (n_words,)
        How often each word occurs in the training text.
    input_vectors : ndarray of shape (n_words, n_factors)
        e, which stands for a word in the context of another.
    output_vectors : ndarray of shape (n_words, n_factors)
        e_hat. A review vector's product with one says how likely that word is.
    mean_review : ndarray of shape (n_factors,)
        The mean of w_d, with which fold-in compares new reviews.
    review_vectors : ndarray of shape (n_training_rows, n_factors) or None
        w_d. It is None in weights from a file, and in a copy if the table is very large.
        The Equivalence ablation has no w_d of its own, and leaves intermediate values here.
    factor_unit : float
        What the factors were multiplied by where they met w_d. It is 1 unless they were trained in
        stars, as the paper's recipe trains them.
    """

    words: Strings
    word_counts: Int64s
    input_vectors: Float32s
    output_vectors: Float32s
    mean_review: Float32s
    review_vectors: Float32s | None
    factor_unit: float = 1.0

    def stored(self) -> dict[str, Any]:
        """The entries of the model file. No prediction needs the review vectors."""
        entries = super().stored() | {
            "words": self.words,
            "word_counts": self.word_counts,
            "input_vectors": self.input_vectors,
            "word_vectors": self.output_vectors,
            "mean_review": self.mean_review,
        }
        return entries | ({} if self.factor_unit == 1 else {"factor_unit": self.factor_unit})

    @classmethod
    def restored_around(cls, factors: Factors, stored: ArrayReader) -> Self:
        """Read back the words' entries, and join them to factors that are already restored."""
        words = stored.strings("words")
        n_words = len(words)
        n_factors = factors.n_factors
        factor_unit = stored.number("factor_unit") if "factor_unit" in stored else 1.0
        stored.require(factor_unit > 0, "factor_unit")
        return cls.extending(
            factors,
            words=words,
            word_counts=stored.within("word_counts", np.int64, n_words, low=1, below=2**48),
            input_vectors=stored.array("input_vectors", np.float32, n_words, n_factors),
            output_vectors=stored.array("word_vectors", np.float32, n_words, n_factors),
            mean_review=stored.array("mean_review", np.float32, n_factors),
            review_vectors=None,
            factor_unit=factor_unit,
        )

    def copy(self) -> Self:
        """A snapshot that further training leaves alone."""
        reviews = None
        if self.review_vectors is not None and self.review_vectors.nbytes <= LARGEST_SNAPSHOT_BYTES:
            reviews = self.review_vectors.copy()
        return dataclasses.replace(
            super().copy(),
            input_vectors=self.input_vectors.copy(),
            output_vectors=self.output_vectors.copy(),
            mean_review=self.mean_review.copy(),
            review_vectors=reviews,
        )

    @property
    def has_word_vectors(self) -> bool:
        """Whether the word level was trained. Some ablations skip it, and leave e_hat at zero."""
        return bool(self.output_vectors.any())

    def nearest_words(self, side: int, row: int, n: int) -> list[str]:
        """The n listable words whose e_hat is nearest in angle to an id's factors."""
        # Negative sampling gives all the vectors of a table one shared offset, which says nothing
        # about any of them.
        word_vectors = self.output_vectors - self.output_vectors.mean(axis=0)
        factors = self.factors(side)
        direction = factors[row] - factors.mean(axis=0)

        closeness = word_vectors @ direction
        closeness /= np.linalg.norm(word_vectors, axis=1) + 1e-12
        ranking = np.argsort(-closeness, kind="stable")
        shown = ranking[self._is_listable[ranking]]
        return list(self.words[shown[:n]])

    @functools.cached_property
    def _is_listable(self) -> Bools:
        is_common = self.word_counts >= _COMMON_COUNT
        is_common[:_FEWEST_LISTABLE] = True  # the most frequent words come first
        return is_common & ~is_stop_word(self.words)
