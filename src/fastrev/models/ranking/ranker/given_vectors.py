"""Shortens the vectors that came with the reviews, for Ranker and Blend to make profiles from."""

import dataclasses
import warnings
from typing import Any, Self, cast

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s, Int64s
from fastrev._utils.memory import require_memory
from fastrev.core.model_file import VECTORS_PREFIX, ArrayReader, prefixed
from fastrev.core.training import Training
from fastrev.data.reviews import Reviews
from fastrev.data.vectors import VectorColumn
from fastrev.errors import DataError, DataWarning
from fastrev.models.ranking.ranker.shared_directions import PairSample, bytes_for_sample

MOST_DIRECTIONS = 64
"""The most numbers that a review's vector is shortened to."""

# A number is clipped to this many deviations, so that one wild vector cannot take over a profile.
_LIMIT = 6
# A number that varies by less than this share of its mean varies only by rounding.
_RESOLUTION = 1e-6
_TINY = 1e-45


@dataclasses.dataclass(frozen=True, eq=False)
class VectorEncoder:
    """Gives a review clip(vector / scale - centre) @ basis, or zeros if its vector is zeros.

    Attributes
    ----------
    log_scales : ndarray of shape (width,)
        The logarithm of each number's standard deviation among the training reviews.
    centre : ndarray of shape (width,)
        Each number's mean among them, over its deviation.
    basis : ndarray of shape (width, n_directions)
        The directions in which the reviews of one user or one item agree beyond chance. Each is
        shrunk by how near to chance it is. There are none for vectors that are only noise.
    """

    log_scales: Float64s
    centre: Float64s
    basis: Float32s

    @classmethod
    def learn(cls, training: Training, most_directions: int = MOST_DIRECTIONS) -> Self:
        """The encoder for these rows, which must have vectors. Its lengths are up to about 1."""
        column = cast(VectorColumn, training.reviews.vector_column)
        n_bytes = bytes_for_sample(len(column.rows), column.width)
        require_memory(n_bytes, "Learning from the vectors", "Train on a k-core.")
        rows = np.flatnonzero(column.is_present())
        means, deviations = _moments(column.take(rows))
        scales = np.maximum(deviations, _RESOLUTION * np.abs(means) + _TINY)
        plain = cls(np.log(scales), means / scales, np.zeros((column.width, 0), np.float32))
        if not most_directions:
            return plain

        def standardised(chosen: Int64s) -> Float32s:
            return column.take(chosen).mapped(plain._standardised, column.width)

        sample = PairSample.of(training, rows, standardised, column.width)
        basis, variances, correlations = sample.directions(most_directions)
        chance = sample.chance_correlation(most_directions)
        is_kept = correlations > chance
        weights = (1 - chance / correlations[is_kept]) / np.sqrt(variances[is_kept].sum())
        return dataclasses.replace(plain, basis=(basis[:, is_kept] * weights).astype(np.float32))

    @property
    def n_directions(self) -> int:
        """The number of numbers in an encoded vector."""
        return int(self.basis.shape[1])

    def scaled(self, factor: float) -> Self:
        """An encoder whose vectors are this many times as long."""
        return dataclasses.replace(self, basis=self.basis * np.float32(factor))

    def encode(self, reviews: Reviews, rows: Any = slice(None)) -> Float32s:
        """The short vectors of some of the reviews. They are zeros if the reviews have none."""
        if reviews.vector_column is None:
            return np.zeros((len(reviews.ratings[rows]), self.n_directions), np.float32)

        def project(vectors: Float32s) -> Float32s:
            return self._standardised(vectors) @ self.basis

        return reviews.vector_column.take(rows).mapped(project, self.n_directions)

    def _standardised(self, vectors: Float32s) -> Float32s:
        scores = vectors * np.exp(-self.log_scales)
        scores -= self.centre
        scores[~vectors.any(axis=1)] = 0
        return np.clip(scores, -_LIMIT, _LIMIT, out=scores).astype(np.float32)

    def check_further_rows(self, reviews: Reviews) -> None:
        """Refuse rows whose reviews could not be described as those of the fit were."""
        found = f"The model was fitted with vectors of {len(self.centre):,} numbers, and these rows"
        remedy = (
            "Give them vectors from the same encoder, with with_vectors, fastrev.embed or vectors= "
            "(--encoder or --vectors)."
        )
        if reviews.vector_column is not None:
            if reviews.vector_column.width != len(self.centre):
                raise DataError(f"{found} have {reviews.vector_column.width:,}. {remedy}")
        elif reviews.has_text:
            raise DataError(f"{found} have text but no vectors. {remedy}")
        else:
            message = f"{found} have none, so they count as rows without a review. {remedy}"
            warnings.warn(message, DataWarning, stacklevel=4)

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        entries = {"log_scales": self.log_scales, "centre": self.centre, "basis": self.basis}
        return prefixed(VECTORS_PREFIX, entries)

    @classmethod
    def restored(cls, stored: ArrayReader) -> Self | None:
        """Read back what `stored` gave, or give None if the fit had no vectors."""
        # A file has format 3 only if it holds an encoder. A later one may do without.
        if stored.format < 3 or (stored.format > 3 and f"{VECTORS_PREFIX}.basis" not in stored):
            return None
        stored = stored.under(VECTORS_PREFIX)
        log_scales = stored.within("log_scales", np.float64, None, low=-200, below=200)
        basis = stored.array("basis", np.float32, len(log_scales), None)
        stored.require(basis.shape[1] <= MOST_DIRECTIONS, "basis")
        return cls(log_scales, stored.array("centre", np.float64, len(log_scales)), basis)


def _moments(column: VectorColumn) -> tuple[Float64s, Float64s]:
    """Each number's mean and standard deviation. Two passes keep a large offset harmless."""
    n_rows = max(1, len(column.rows))
    means = np.zeros(column.width)
    for block in column.blocks():
        means += block.sum(axis=0, dtype=np.float64) / n_rows
    squares = np.zeros(column.width)
    for block in column.blocks():
        squares += np.square(block - means).sum(axis=0)
    return means, np.sqrt(squares / n_rows)


def usual_length(lengths: Float32s) -> float:
    """The root mean square of those lengths that are not zero, or 1 if all are."""
    present = lengths[lengths > 0]
    return float(np.sqrt(np.square(present, dtype=np.float64).mean())) if len(present) else 1.0
