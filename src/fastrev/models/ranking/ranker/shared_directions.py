"""Finds the directions in which the reviews of one user, or of one item, resemble each other.

A profile adds up an id's reviews, so only those directions can tell one id from another. Principal
components would also keep directions of much variance that are noise.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s, Int64s, fix_signs
from fastrev.core.training import SIDES, Training
from fastrev.data.text.bags import adder

# The directions are found from a sample of each side, which is bounded in rows and in numbers.
_MOST_ROWS = 50_000
_MOST_NUMBERS = 1 << 25
_MOST_ROWS_PER_ID = 50
_SPARE_DIRECTIONS = 8
_POWER_STEPS = 4
# A direction must beat the best one of shuffled rows by this many standard errors.
_STANDARD_ERRORS = 3


class Directions(NamedTuple):
    """Orthonormal directions, by falling covariance between two reviews of one id.

    Attributes
    ----------
    basis : ndarray of shape (width, n_directions)
    variances : ndarray of shape (n_directions,)
        The variance of the reviews along each.
    correlations : ndarray of shape (n_directions,)
        The correlation along each between two reviews of one id: the intraclass correlation.
    """

    basis: Float32s
    variances: Float64s
    correlations: Float64s


class _Side(NamedTuple):
    """Centred vectors of some users' or some items' reviews, and their ids counted from 0."""

    vectors: Float32s
    ids: Int64s

    @property
    def counts(self) -> Int64s:
        return np.bincount(self.ids)

    def pair_products(self, basis: Float32s) -> Float32s:
        """The sum of v (w @ basis) / count, over the ordered pairs v and w of one id's reviews."""
        projected = self.vectors @ basis
        counts = self.counts
        of_the_others = (adder(self.ids, len(counts)) @ projected)[self.ids] - projected
        weighted: Float32s = of_the_others / counts[self.ids, None].astype(np.float32)
        return self.vectors.T @ weighted


class PairSample:
    """Reviews of the users and the items that have several. Make one with `PairSample.of`."""

    def __init__(self, sides: list[_Side], training: Training) -> None:
        self._sides = sides
        self._training = training
        self._counts = np.concatenate([side.counts for side in sides])
        self._weight_of_pairs = max(1, int((self._counts - 1).sum()))

    @classmethod
    def of(
        cls, training: Training, rows: Int64s, vectors_of: Callable[[Int64s], Float32s], width: int
    ) -> Self:
        """A sample of these training rows. `vectors_of` gives the centred vectors of any."""
        # Twins are alike whatever their vectors mean.
        rows = rows[training.reviews.twin_groups[rows] == rows]
        rng = training.rng("sample of pairs")
        sides = []
        for side in SIDES:
            ids = rng.permutation(training.sizes[side])[training.ids[side]]
            by_id = rng.permutation(rows)
            by_id = by_id[np.argsort(ids[by_id], kind="stable")]
            ranks = np.arange(len(by_id)) - np.searchsorted(ids[by_id], ids[by_id])
            has_others = np.bincount(ids[by_id])[ids[by_id]] > 1
            chosen = by_id[has_others & (ranks < _MOST_ROWS_PER_ID)]
            chosen = chosen[: min(_MOST_ROWS, _MOST_NUMBERS // width)]
            sides.append(_Side(vectors_of(chosen), np.unique(ids[chosen], return_inverse=True)[1]))
        return cls(sides, training)

    def directions(self, n_directions: int) -> Directions:
        """Up to so many leading eigenvectors of the covariance between two reviews of one id."""
        width = self._sides[0].vectors.shape[1]
        shape = width, min(width, n_directions + _SPARE_DIRECTIONS)
        basis = self._training.rng("shared directions").standard_normal(shape, np.float32)
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(self._times_covariance(basis)).Q
        covariances, rotation = np.linalg.eigh(basis.T @ self._times_covariance(basis))
        basis = basis @ rotation[:, ::-1][:, :n_directions]
        fix_signs(basis)

        squares = sum(
            np.square(side.vectors @ basis).sum(axis=0, dtype=float) for side in self._sides
        )
        variances: Any = squares / max(1, self._counts.sum()) + 1e-6
        return Directions(basis, variances, covariances[::-1][:n_directions] / variances)

    def chance_correlation(self, n_directions: int) -> float:
        """A correlation that no direction would reach if the vectors had nothing to do with ids.

        This is Horn's parallel analysis: the same search is made with the ids shuffled.
        """
        rng = self._training.rng("chance")
        shuffled = [side._replace(ids=rng.permutation(side.ids)) for side in self._sides]
        by_chance = PairSample(shuffled, self._training).directions(n_directions).correlations
        standard_error = np.sqrt(2 * np.sum(1 - 1 / self._counts) + 1) / self._weight_of_pairs
        return float(by_chance.max(initial=0) + _STANDARD_ERRORS * standard_error)

    def _times_covariance(self, basis: Float32s) -> Float32s:
        of_users, of_items = self._training.team.map(
            lambda side: side.pair_products(basis), self._sides
        )
        return (of_users + of_items) / np.float32(self._weight_of_pairs)


def bytes_for_sample(n_rows: int, width: int) -> int:
    """About the memory that a `PairSample` of so many vectors takes."""
    return 4 * len(SIDES) * min(min(n_rows, _MOST_ROWS) * width, _MOST_NUMBERS)
