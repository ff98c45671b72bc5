"""CMLE's weights: factors, and the word vectors that share their space."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._utils.arrays import Float32s, Int64s, Strings
from fastrev.core.model_file import ArrayReader
from fastrev.models.factorization.factors import Factors

_TRAINED = "input_vectors", "word_vectors", "mean_review"


@dataclasses.dataclass(frozen=True, eq=False)
class WordFactors(Factors):
    words: Strings
    word_counts: Int64s
    input_vectors: Float32s
    word_vectors: Float32s
    """The output vectors: a review vector's product with one says how likely that word is."""
    mean_review: Float32s

    @classmethod
    def around(cls, factors: Factors, stored: ArrayReader) -> Self:
        words, k = stored.strings("words"), factors.n_factors
        counts = stored.within("word_counts", np.int64, len(words), low=1, below=2**48)
        inputs, outputs = (stored.array(name, np.float32, len(words), k) for name in _TRAINED[:2])
        return cls(
            factors.rows,
            factors.n_factors,
            factors.penalties,
            factors.offset,
            words,
            counts,
            inputs,
            outputs,
            stored.array("mean_review", np.float32, k),
        )

    def stored(self) -> dict[str, Any]:
        return super().stored() | {x: getattr(self, x) for x in ("words", "word_counts", *_TRAINED)}

    def copy(self) -> Self:
        return dataclasses.replace(super().copy(), **{x: getattr(self, x).copy() for x in _TRAINED})

    def nearest_words(self, side: int, row: int, n: int) -> list[str]:
        # Negative sampling gives every vector one shared offset, which says nothing about any.
        factors, vectors = self.factors(side), self.word_vectors - self.word_vectors.mean(axis=0)
        closeness = vectors @ (factors[row] - factors.mean(axis=0))
        closeness /= np.linalg.norm(vectors, axis=1) + 1e-12
        return list(self.words[np.argsort(-closeness, kind="stable")[:n]])
