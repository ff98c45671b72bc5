"""A vector for each review: the given one or else LSA of its text, whitened by PCA."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from fastrev._kernels.common.arrays import padded, row_slices
from fastrev._utils.arrays import Float32s, fix_signs
from fastrev._utils.threads import ThreadPool, one_blas_thread
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.core.training import Size, Training
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.models.blend.lsa import LSAEncoder, bytes_for_basis

LSA_WIDTH = 64
"""The width of LSA's vectors, unless another is asked for."""

_VOCABULARY_SIZE = 20_000
# Below this share of the largest variance, a direction holds only float32's rounding errors.
_SMALLEST_VARIANCE = 1e-9


@dataclasses.dataclass(frozen=True, eq=False)
class _Whitening:
    """Maps x to (x - mean) @ directions, at a length of 1. A vector of zeros stays as it is."""

    mean: Float32s
    directions: Float32s

    @classmethod
    def learn(cls, blocks: Iterable[Float32s], n_inputs: int, width: int) -> Self:
        """Keep the directions of most variance, and scale each to a variance of 1."""
        n_vectors = 0
        sums = np.zeros(n_inputs)
        products = np.zeros((n_inputs, n_inputs))
        for block in blocks:
            vectors = block[block.any(axis=1)].astype(np.float64)
            n_vectors += len(vectors)
            sums += vectors.sum(axis=0)
            products += vectors.T @ vectors
        mean = sums / max(n_vectors, 1)
        covariance = products / max(n_vectors, 1) - np.outer(mean, mean)

        variances, directions = np.linalg.eigh(covariance)
        variances = variances[::-1][:width]
        directions = directions[:, ::-1][:, :width]
        # The mean counts here, as the covariance of equal vectors is the error of a subtraction.
        floor = _SMALLEST_VARIANCE * (variances[0] + _SMALLEST_VARIANCE**0.5 * (mean @ mean))
        scales = np.where(variances > floor, variances, np.inf) ** -0.5
        directions = directions * scales
        fix_signs(directions)
        return cls(mean.astype(np.float32), directions.astype(np.float32))

    def __call__(self, vectors: Float32s) -> Float32s:
        whitened: Float32s = (vectors - self.mean) @ self.directions
        whitened[~vectors.any(axis=1)] = 0
        lengths = np.linalg.norm(whitened, axis=1, keepdims=True)
        whitened /= np.where(lengths > 0, lengths, 1)
        return whitened


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewEmbedder:
    """Gives each review one vector, by a map that is learned from the training rows alone.

    It starts from the vectors of `Reviews.with_vectors` or, if the training rows have none, from
    latent semantic analysis (LSA) of their text. A review without text gets a vector of zeros.
    Make one with `learn`.
    """

    _lsa: LSAEncoder | None
    _n_inputs: int
    _whitening: _Whitening | None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, so all snapshots of a network share it

    @classmethod
    def learn(cls, training: Training, width: int | None = LSA_WIDTH) -> tuple[Self, Float32s]:
        """Learn the map from training rows that have vectors or text.

        Parameters
        ----------
        training : Training
            What a model's training code is given.
        width : int or None, default 64
            The vectors are whitened by PCA to at most this many dimensions, and scaled to a length
            of 1. None leaves given vectors as they are, and LSA's at 64 dimensions.

        Returns
        -------
        embedder : ReviewEmbedder
            The map, for further rows.
        vectors : ndarray of float32, shape (n_rows, width)
            The training rows' vectors.
        """
        given = training.reviews.vector_column
        lsa = None
        with one_blas_thread():
            if given is None:
                n_inputs = padded(width or LSA_WIDTH)
                lsa, vectors = LSAEncoder.learn(training, _VOCABULARY_SIZE, n_inputs)
            else:
                n_inputs = given.width

            def blocks() -> Iterator[Float32s]:
                return _blocks_of(vectors) if given is None else given.blocks()

            whitening = None if width is None else _Whitening.learn(blocks(), n_inputs, width)
            embedder = cls(lsa, n_inputs, whitening)
            return embedder, embedder._whitened(blocks())

    @property
    def width(self) -> int:
        """The number of entries in each vector that it gives."""
        return self._n_inputs if self._whitening is None else self._whitening.directions.shape[1]

    def encode(self, reviews: Reviews) -> Float32s:
        """The vectors of further rows.

        Parameters
        ----------
        reviews : Reviews
            If the training rows had vectors, these need vectors too, unless they have no text.

        Returns
        -------
        ndarray of float32, shape (n_rows, width)
            A vector for each row.
        """
        with one_blas_thread():
            if self._lsa is not None and reviews.text_column is not None:
                vectors = self._lsa.encode(reviews.text_column, ThreadPool(1))
                return self._whitened(_blocks_of(vectors))
            if self._lsa is None and (reviews.has_vectors or reviews.has_text):
                return self._whitened(self._given_blocks(reviews))
        return np.zeros((len(reviews), self.width), np.float32)

    def stored(self) -> dict[str, Any]:
        """The entries of a model file."""
        entries: dict[str, Any] = {
            "n_inputs": np.int64(self._n_inputs),
            "steps": np.array([self._lsa is not None, self._whitening is not None], np.int32),
        }
        if self._lsa is not None:
            entries |= prefixed("lsa", self._lsa.stored())
        if self._whitening is not None:
            entries |= {"mean": self._whitening.mean, "directions": self._whitening.directions}
        return entries

    @classmethod
    def restored(cls, stored: ArrayReader) -> Self:
        """Read back what `stored` gave."""
        n_inputs = int(stored.within("n_inputs", np.int64, low=1))
        has_lsa, has_whitening = stored.within("steps", np.int32, 2, below=2)
        lsa = LSAEncoder.restored(stored.under("lsa"), n_inputs) if has_lsa else None
        whitening = None
        if has_whitening:
            whitening = _Whitening(
                mean=stored.array("mean", np.float32, n_inputs),
                directions=stored.array("directions", np.float32, n_inputs, None),
            )
        return cls(lsa, n_inputs, whitening)

    def _given_blocks(self, reviews: Reviews) -> Iterator[Float32s]:
        given = reviews.vector_column
        if given is None or given.width != self._n_inputs:
            found = "none" if given is None else f"vectors of width {given.width:,}"
            raise DataError(
                f"The model was fitted on reviews with vectors of width {self._n_inputs:,}, and "
                f"these have {found}. Give them vectors from the same source, by with_vectors."
            )
        return given.blocks()

    def _whitened(self, blocks: Iterable[Float32s]) -> Float32s:
        if self._whitening is not None:
            blocks = map(self._whitening, blocks)
        return np.concatenate(list(blocks))


def bytes_for_vectors(size: Size, width: int | None) -> int:
    """About the most memory that `ReviewEmbedder.learn` takes, with three copies of the vectors."""
    return bytes_for_basis(size.tokens) + 12 * (width or LSA_WIDTH) * size.rows


def _blocks_of(vectors: Float32s) -> Iterator[Float32s]:
    return (vectors[rows] for rows in row_slices(vectors))
