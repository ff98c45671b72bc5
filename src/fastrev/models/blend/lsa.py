"""Turns each review into a vector, by latent semantic analysis (LSA) of the training text."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.core.fold_in import FoldInData
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import SIDES, Training
from fastrev.data.text.bags import inverse_frequencies, row_sums, weighted, word_counts

# The randomised SVD follows a few more directions than it keeps, which makes those more exact.
_SPARE_DIRECTIONS = 8
_POWER_STEPS = 3
_TASKS_PER_STEP = 2
# Past about this many reviews, an id's text stops gaining weight in the basis.
_ENOUGH_REVIEWS = 20


@dataclasses.dataclass(frozen=True, eq=False)
class LSAEncoder:
    """Gives a review the vector tf_idf @ basis - mean, where tf_idf has a length of 1.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    idf : ndarray of shape (n_words,)
        Each word's inverse document frequency among the training reviews.
    basis : ndarray of shape (n_words, width)
        The leading directions of the users' and the items' joined texts.
    mean : ndarray of shape (width,)
        The mean of tf_idf @ basis over the training reviews that are not blank.
    """

    words: Strings
    idf: Float32s
    basis: Float32s
    mean: Float32s

    @classmethod
    def learn(cls, training: Training, vocabulary_size: int, width: int) -> tuple[Self, Float32s]:
        """Return the encoder, and the training reviews' vectors."""
        vocabulary, spans = training.words(vocabulary_size)
        frequencies = _term_frequencies(spans, training.team)
        idf = inverse_frequencies(frequencies)
        tf_idf = weighted(frequencies, idf)
        basis = _leading_directions(_documents(tf_idf, training), width, training)
        mean = tf_idf.sum(axis=0, dtype=np.float64) @ basis / np.count_nonzero(_has_words(tf_idf))
        encoder = cls(vocabulary.words, idf, basis, mean.astype(np.float32))
        return encoder, encoder._project(tf_idf)

    def encode(self, new: FoldInData) -> Float32s:
        """The vector of each row's review. It is zero for a review with no known word."""
        frequencies = _term_frequencies(new.spans(self.words), new.team)
        return self._project(weighted(frequencies, self.idf))

    def _project(self, tf_idf: Any) -> Float32s:
        vectors: Float32s = tf_idf @ self.basis
        np.subtract(vectors, self.mean, out=vectors, where=_has_words(tf_idf)[:, None])
        return vectors

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "words": self.words,
            "word_weights": self.idf,
            "basis": self.basis,
            "mean": self.mean,
        }

    @classmethod
    def restored(cls, stored: ArrayReader, width: int) -> Self:
        """Read back what `stored` gave."""
        words = stored.strings("words")
        return cls(
            words=words,
            idf=stored.within("word_weights", np.float32, len(words), low=1e-20),
            basis=stored.array("basis", np.float32, len(words), width),
            mean=stored.array("mean", np.float32, width),
        )


def _term_frequencies(spans: Spans, team: ThreadPool) -> Any:
    """A CSR matrix of texts by words, which holds 1 + log(count) where a word occurs."""
    counts = word_counts(spans, team)
    counts.data = 1 + np.log(counts.data)
    return counts


def _has_words(tf_idf: Any) -> Any:
    return np.diff(tf_idf.indptr) > 0


def _documents(tf_idf: Any, training: Training) -> Any:
    """A CSR matrix with a row for each user and each item: the scaled sum of its reviews' rows."""
    from scipy.sparse import diags_array, vstack

    by_side = []
    for side in SIDES:
        counts = training.grid.counts[side]
        scales = (counts * (1 + counts / _ENOUGH_REVIEWS)) ** -0.5
        scaling = diags_array(scales.astype(np.float32))
        by_side.append(scaling @ row_sums(training.ids[side], len(counts), tf_idf))
    return vstack(by_side, "csr")


def _leading_directions(documents: Any, width: int, training: Training) -> Float32s:
    """The leading right singular vectors but the first, which is what all texts have in common.

    They come from a randomised SVD. If there are fewer than `width`, zeros fill the last columns.
    """

    def power_step(columns: Float32s) -> Any:
        return documents.T @ (documents @ columns)

    n_words = documents.shape[1]
    n_directions = 1 + width + _SPARE_DIRECTIONS
    basis = training.rng("basis").standard_normal((n_words, n_directions), np.float32)
    for _ in range(_POWER_STEPS):
        parts = training.team.map(power_step, np.array_split(basis, _TASKS_PER_STEP, axis=1))
        basis = np.linalg.qr(np.hstack(parts)).Q

    # Rotate within the subspace that was found, to order its directions by falling variance.
    projected = documents @ basis
    rotation = np.linalg.eigh(projected.T @ projected).eigenvectors[:, ::-1]
    basis = (basis @ rotation)[:, 1 : 1 + width]
    n_missing = width - basis.shape[1]
    return np.pad(basis, ((0, 0), (0, n_missing))).astype(np.float32)
