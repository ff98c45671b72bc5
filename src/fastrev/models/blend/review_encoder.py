"""Describes each review by one vector: the LSA of its text, and then its own vector, shortened."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._kernels.common.arrays import LANES, MAX_WIDTH, padded
from fastrev._utils.arrays import Float32s
from fastrev._utils.memory import require_memory
from fastrev._utils.threads import one_blas_thread
from fastrev.core.fold_in import FoldInData
from fastrev.core.model_file import VECTORS_PREFIX, ArrayReader, prefixed
from fastrev.core.training import Training
from fastrev.models.blend.lsa import LSAEncoder
from fastrev.models.blend.profiling import bytes_for_profiles
from fastrev.models.ranking.ranker.given_vectors import MOST_DIRECTIONS, VectorEncoder, usual_length


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewEncoder:
    """Both of Blend's encoders. With neither, a review's vector has no numbers.

    Attributes
    ----------
    of_text : LSAEncoder or None
        None if the fit used no text.
    of_vectors : VectorEncoder or None
        None if the fit used no given vectors.
    constant : float
        A last number for each review that has a given vector, or 0 for none. A profile keeps only
        the direction of its reviews' sum, and of one number alone that would be just the sign.
    """

    of_text: LSAEncoder | None = None
    of_vectors: VectorEncoder | None = None
    constant: float = 0.0

    @classmethod
    def learn(cls, training: Training, vocabulary_size: int, width: int) -> tuple[Self, Float32s]:
        """Return the encoder, and the training reviews' vectors. `width` is that of the LSA."""
        reviews = training.reviews
        of_text = None
        from_text = np.zeros((len(reviews), 0), np.float32)
        if reviews.has_text:
            of_text, from_text = LSAEncoder.learn(training, vocabulary_size, width)
        if not reviews.has_vectors:
            return cls(of_text), from_text

        room = MAX_WIDTH - from_text.shape[1]
        of_vectors = VectorEncoder.learn(training, min(MOST_DIRECTIONS, width, room))
        if from_text.any():  # The two kinds count alike.
            of_vectors = of_vectors.scaled(_usual_length(from_text))
        encoder = cls(of_text, of_vectors)
        require_memory(
            bytes_for_profiles(len(reviews), sum(training.sizes), encoder.width),
            "Fitting Blend with vectors",
            "Lower n_factors, or train on a k-core.",
        )
        from_vectors = of_vectors.encode(reviews)
        if 0 < of_vectors.n_directions < LANES:  # The padding has room for it.
            encoder = cls(of_text, of_vectors, constant=_usual_length(from_vectors))
        return encoder, encoder._joined(from_text, from_vectors)

    @property
    def width(self) -> int:
        """The number of numbers in a review's vector."""
        of_text = len(self.of_text.mean) if self.of_text else 0
        return of_text + padded(self.n_vector_directions)

    @property
    def n_vector_directions(self) -> int:
        """How many of those come from the given vectors, before padding."""
        return self.of_vectors.n_directions if self.of_vectors else 0

    def encode(self, new: FoldInData) -> Float32s:
        """The vectors of further reviews."""
        from_text = np.zeros((len(new.reviews), 0), np.float32)
        if self.of_text is not None:
            from_text = self.of_text.encode(new.texts, new.team)
        if self.of_vectors is None:
            return from_text
        with one_blas_thread():
            return self._joined(from_text, self.of_vectors.encode(new.reviews))

    def _joined(self, from_text: Float32s, from_vectors: Float32s) -> Float32s:
        n_spare = padded(self.n_vector_directions) - self.n_vector_directions
        padding = np.zeros((len(from_text), n_spare), np.float32)
        padding[from_vectors.any(axis=1), -1:] = self.constant
        return np.hstack([from_text, from_vectors, padding])

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        entries: dict[str, Any] = {"reads_text": np.array([self.of_text is not None], np.int32)}
        if self.of_text is not None:
            entries |= prefixed("reader", self.of_text.stored())
        if self.of_vectors is not None:
            entries |= self.of_vectors.stored()
            entries[f"{VECTORS_PREFIX}.constant"] = np.float64(self.constant)
        return entries

    @classmethod
    def restored(cls, stored: ArrayReader, width: int | None) -> Self:
        """Read back what `stored` gave. `width` is that of the LSA, if it was set."""
        [reads_text] = stored.within("reads_text", np.int32, 1, below=2)
        of_text = LSAEncoder.restored(stored.under("reader"), width) if reads_text else None
        of_vectors = VectorEncoder.restored(stored)
        constant = stored.number(f"{VECTORS_PREFIX}.constant") if of_vectors else 0.0
        encoder = cls(of_text, of_vectors, constant)
        stored.require(encoder.width <= MAX_WIDTH, "reader.mean")
        return encoder


def _usual_length(vectors: Float32s) -> float:
    return usual_length(np.sqrt(np.einsum("nk,nk->n", vectors, vectors)))
