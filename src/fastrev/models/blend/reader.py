"""Reads each review as a vector."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._utils.arrays import Float32s, Strings
from fastrev.core.fold_in import FoldInData
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import SIDES, Training
from fastrev.data.text.bags import inverse_frequencies, row_sums, weighted, word_counts

_SPARE_DIRECTIONS, _POWER_STEPS = 8, 3
# Past about this many reviews, an id's text stops gaining weight in the basis.
_ENOUGH_REVIEWS = 20


def _damped(counts: Any) -> Any:
    counts.data = 1 + np.log(counts.data)
    return counts


def _basis(matrix: Any, training: Training, width: int) -> Float32s:
    """The leading directions of the users' and the items' joined texts, after the common one."""
    from scipy.sparse import diags_array, vstack

    parts = []
    for side in SIDES:
        counts = training.grid.counts[side]
        scale = diags_array(((counts * (1 + counts / _ENOUGH_REVIEWS)) ** -0.5).astype(np.float32))
        parts.append(scale @ row_sums(training.ids[side], len(counts), matrix))
    documents, n_directions = vstack(parts, "csr"), 1 + width + _SPARE_DIRECTIONS
    basis = training.rng("basis").standard_normal((matrix.shape[1], n_directions), np.float32)
    for _ in range(_POWER_STEPS):
        halves = training.team.map(
            lambda half: documents.T @ (documents @ half), np.array_split(basis, 2, axis=1)
        )
        basis = np.linalg.qr(np.hstack(halves))[0]
    projected = documents @ basis
    basis = (basis @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1])[:, 1 : 1 + width]
    return np.pad(basis, ((0, 0), (0, width - basis.shape[1]))).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Reader:
    words: Strings
    word_weights: Float32s
    basis: Float32s
    mean: Float32s

    @classmethod
    def learn(cls, training: Training, vocabulary_size: int, width: int) -> tuple[Self, Float32s]:
        """Also returns the training reviews' vectors."""
        vocabulary, spans = training.words(vocabulary_size)
        matrix = _damped(word_counts(spans, training.team))
        weights = inverse_frequencies(matrix)
        basis = _basis(weighted(matrix, weights), training, width)
        mean = (
            matrix.sum(axis=0, dtype=np.float64) @ basis / np.count_nonzero(np.diff(matrix.indptr))
        )
        reader = cls(vocabulary.words, weights, basis, mean.astype(np.float32))
        return reader, reader._vectors(matrix)

    def _vectors(self, matrix: Any) -> Float32s:
        """Centred, and zero for a blank review."""
        vectors: Float32s = matrix @ self.basis
        np.subtract(vectors, self.mean, out=vectors, where=np.diff(matrix.indptr)[:, None] > 0)
        return vectors

    def read(self, new: FoldInData) -> Float32s:
        counts = _damped(word_counts(new.spans(self.words), new.team))
        return self._vectors(weighted(counts, self.word_weights))

    @classmethod
    def restored(cls, stored: ArrayReader, width: int) -> Self:
        words = stored.strings("words")
        return cls(
            words,
            stored.within("word_weights", np.float32, len(words), low=1e-20),
            stored.array("basis", np.float32, len(words), width),
            stored.array("mean", np.float32, width),
        )
