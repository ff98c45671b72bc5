"""Penalties on factors that adapt as a fit goes on, for the models that L-BFGS fits.

`MF` stops short of its optimum, and so can use a penalty just inside the noise edge. L-BFGS reaches
the optimum, and needs one at the edge. Such a penalty also shrinks every real factor by the whole
height of the noise, which is far too much for a strong one. So it is eased, one direction at a
time, as the ratings show that a direction is real.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.training import ITEMS, SIDES, USERS, Training, other_side
from fastrev.models.factorization.penalties import noise_edge
from fastrev.models.factorization.ridge import SMALLEST_NOISE, RidgeBiases, residuals

# Times MF's penalty, which is 0.9 of the edge.
_BEYOND_MF = 1.15
# An id's own noise is estimated as if it had this many more ratings, all of the usual noise.
_USUAL_RATINGS = 3


class Shrinkage:
    """Each id's penalty lambda * |gamma - s|^2, where s is the part of its factors that is spared.

    Attributes
    ----------
    edges : list of ndarray
        Each side's lambda for noise of deviation 1.
    deviation : float
        The present estimate of the noise's deviation, which multiplies `edges`.
    spared : list of ndarray
        Each side's s, of shape (n_ids, n_factors). It starts at zero.
    """

    def __init__(self, training: Training, ridge: RidgeBiases, n_factors: int) -> None:
        self._counts = [counts.astype(np.float32)[:, None] for counts in training.grid.counts]
        self._n_ratings = len(training.ratings)
        self._most_noise = ridge.noise
        # An id whose ratings scatter widely would be the first to grow factors from noise.
        squares = np.square(residuals(training, ridge)) / ridge.noise
        noises = [
            (np.bincount(ids, squares) + _USUAL_RATINGS) / (counts + _USUAL_RATINGS)
            for ids, counts in zip(training.ids, training.grid.counts, strict=True)
        ]
        self.edges = [
            (_BEYOND_MF * noise_edge(training, side, noises)).astype(np.float32) for side in SIDES
        ]
        self.deviation = math.sqrt(ridge.noise)
        self.spared = [np.zeros((size, n_factors), np.float32) for size in training.sizes]

    def penalties(self, side: int) -> Float32s:
        """One side's lambda, of shape (n_ids, 1)."""
        return self.deviation * self.edges[side][:, None]

    def follow(self, factors: Sequence[Float32s], mse: float) -> None:
        """Adapt to the factors that the ratings have grown, and to their training error.

        Along each principal direction, x is the sum of squares that the factors add to the ratings,
        over what they cost in penalty. It is near 0 for noise, and the share x^2 / (1 + x^2) of
        that direction is spared.
        """
        costs = [_gram(factors[side], self.penalties(side)) for side in SIDES]
        directions = np.linalg.eigh(costs[USERS] + costs[ITEMS]).eigenvectors
        mean_squares = [
            _along(directions, _gram(factors[side], self._counts[side])) / self._n_ratings
            for side in SIDES
        ]
        signal = self._n_ratings * mean_squares[USERS] * mean_squares[ITEMS]
        cost = np.sqrt(_along(directions, costs[USERS]) * _along(directions, costs[ITEMS]))
        # Anchors sum to zero over the topics, so a direction can be empty. Rounding may then leave
        # a trace of signal at no cost, which must not pass for a strong factor.
        x = np.where(cost > 0, signal / (cost + 1e-20), 0)
        shares_left = 1 / (1 + x**2)
        projection = ((directions * (1 - shares_left)) @ directions.T).astype(np.float32)
        self.spared = [factors[side] @ projection for side in SIDES]
        self.deviation = math.sqrt(self._held_out_error(mse, mean_squares, shares_left))

    def _held_out_error(
        self, mse: float, mean_squares: list[Float64s], shares_left: Float64s
    ) -> float:
        """The error by generalised cross-validation.

        The training error would not do as the noise. A lower penalty lowers it, and it would then
        lower the penalty again, until the factors had learned the noise by heart.
        """
        degrees_of_freedom = 0.0
        for side in SIDES:
            counts = self._counts[side]
            penalties = self.penalties(side)
            # One direction at a time, since NumPy is slow along a short last axis.
            for square, share in zip(mean_squares[other_side(side)], shares_left, strict=True):
                curvature = counts * np.float32(square)
                stiffness = curvature + penalties * np.float32(share)
                degrees_of_freedom += np.sum(curvature / (stiffness + 1e-20), dtype=float)
        share_free = max(1 - degrees_of_freedom / self._n_ratings, 1e-3)
        return min(max(mse / share_free**2, SMALLEST_NOISE), self._most_noise)


def _gram(factors: Float32s, weights: Float32s) -> Float64s:
    """The sum over ids of weight * gamma gamma^T."""
    return (factors.T @ (weights * factors)).astype(np.float64)


def _along(directions: Float64s, gram: Float64s) -> Float64s:
    """d^T gram d for each column d."""
    squares: Float64s = np.maximum(np.sum(directions * (gram @ directions), axis=0), 0)
    return squares
