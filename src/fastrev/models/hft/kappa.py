"""Chooses HFT's kappa from how well the topics predict ratings.

Kappa divides one penalty between the two sides. Learned from the penalised loss, it grows until
the factors vanish unless the ratings alone could sustain them, and then the text adds nothing.
"""

import math

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.training import ITEMS, SIDES, Training
from fastrev.models.hft.objective import Objective

# Ids with more ratings than this count in proportion to their ratings, not their pairs of ratings.
_MANY_RATINGS = 10
_SMALLEST_VARIANCE = 1e-5
# The estimate is lowered by this much, so that chance agreement earns no weight.
_STANDARD_ERRORS = 1.0


class KappaEstimator:
    """Take item topics z, and users whose loadings on them have variance v.

    Two residuals of one user then have covariance v * (z_a @ z_b), which gives v by the method of
    moments. The ridge penalty that suits that variance is noise / v.
    """

    def __init__(
        self, training: Training, objective: Objective, side: int, biases: list[Float64s]
    ) -> None:
        self._objective, self._side, self._biases = objective, side, [x.copy() for x in biases]
        residuals = training.ratings.astype(np.float64)
        for s in SIDES:
            residuals -= biases[s][training.ids[s]]
        counts = training.grid.counts[1 - side]
        self._weights = 1 / (counts + _MANY_RATINGS)
        self._pairs = self._weights * counts * (counts - 1)
        self._shares = (training.grid.counts[side] / len(residuals)).astype(np.float32)
        own_squares = self._weights[training.ids[1 - side]] * residuals**2
        self._own_squares = np.bincount(training.ids[side], own_squares)
        self._chance = np.mean(residuals**2) * np.sqrt(2 * np.sum(self._weights * self._pairs))
        groups = training.reviews.twin_groups if side == ITEMS else np.arange(len(residuals))
        rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
        rows = rows[np.argsort(groups[rows], kind="stable")]
        self._twin_starts = np.flatnonzero(groups[rows] == rows)
        self._twin_documents = training.ids[side][rows]
        self._twin_residuals = residuals[rows] * np.sqrt(
            self._weights[training.ids[1 - side][rows]]
        )

    def log_kappa(self, topic_counts: Float32s, noise: float, penalties: Float64s) -> float:
        """`penalties` are those of the side without documents, which kappa squared multiplies."""
        probe, gradient = self._objective.zeros(), self._objective.zeros()
        for side in SIDES:
            self._objective.biases(probe, side)[:] = self._biases[side]
        topics = self._objective.factors(probe, self._side)
        np.log(topic_counts, out=topics)
        topics -= topics.mean(axis=1, keepdims=True)
        topics -= np.einsum("n,nk->k", self._shares, topics)
        # At zero loadings, the gradient is minus twice each id's sum of residual times topics.
        self._objective(probe, gradient)
        sums = self._objective.factors(gradient, 1 - self._side)
        observed = np.einsum("n,nk,nk->", self._weights, sums, sums) / 4
        observed -= np.einsum("n,nk,nk->", self._own_squares, topics, topics)
        covariance = np.einsum("nj,nk->jk", topics * self._shares[:, None], topics)
        expected = self._pairs.sum() * np.square(covariance).sum()
        # Twins agree with each other whatever their topics, so their pairs are no evidence.
        twins = self._twin_residuals[:, None] * topics[self._twin_documents]
        observed -= (
            np.square(np.add.reduceat(twins, self._twin_starts)).sum() - np.square(twins).sum()
        )
        observed -= _STANDARD_ERRORS * self._chance * np.sqrt(np.square(covariance).sum())
        variance = max(observed / expected if expected > 1e-9 else 0, _SMALLEST_VARIANCE)
        typical = np.average(penalties, weights=self._pairs + 1e-9)
        return math.log(noise / variance / typical) / 2
