"""JMARS's M-step objective, in the form that L-BFGS minimises."""

import math
from collections.abc import Sequence

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, padded
from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.vectors import axpy_dot
from fastrev._kernels.models.jmars import TokenStates
from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.training import SIDES, USERS, Training

# Per unit of text weight, as a standard normal prior on the aspect logits would give.
_LOGIT_PENALTY = 0.5
_SMALLEST_LOGIT_PENALTY = 0.01
# Per rating: large tilts would let the factors escape their own penalty.
_TILT_PENALTY = 0.2


class AspectObjective:
    """A point is the users' rows, the items' rows and the tilts, as aspects.h lays them out."""

    def __init__(
        self,
        training: Training,
        states: TokenStates,
        shape: tuple[int, int],
        text_weight: float,
        factor_penalties: Sequence[Float64s],
        bias_penalties: Sequence[float],
    ) -> None:
        self._training, self._states, self._text_weight = training, states, text_weight
        self._n_factors, self._n_aspects = shape
        self._blocks = ReviewBlocks(training.ids, training.rng("blocks"))
        self._width = padded(self._n_factors) + padded(self._n_aspects + 1)
        self.squared_error = math.nan
        """Of the point last evaluated."""
        self._penalties = self.zeros()
        for side in SIDES:
            factors, logits, biases = self.columns(self._penalties, side)
            factors[:], biases[:] = factor_penalties[side][:, None], bias_penalties[side]
            logits[:] = max(_LOGIT_PENALTY * text_weight, _SMALLEST_LOGIT_PENALTY)
        self.parts(self._penalties)[2][:, : self._n_factors] = _TILT_PENALTY * len(training.ratings)

    def zeros(self) -> Float32s:
        n_rows = sum(self._training.sizes)
        return aligned_zeros(n_rows * self._width + self._n_aspects * padded(self._n_factors))

    def parts(self, point: Float32s) -> tuple[Float32s, Float32s, Float32s]:
        n_users, end = self._training.sizes[USERS], sum(self._training.sizes) * self._width
        rows = point[:end].reshape(-1, self._width)
        return rows[:n_users], rows[n_users:], point[end:].reshape(self._n_aspects, -1)

    def columns(self, point: Float32s, side: int) -> tuple[Float32s, Float32s, Float32s]:
        return columns(self.parts(point)[side], self._n_factors, self._n_aspects)

    def __call__(self, point: Float32s, gradient: Float32s) -> float:
        np.multiply(point, self._penalties, out=gradient)
        penalty = axpy_dot(gradient, gradient, 1, gradient, point) / 2
        parameters, (users, items, tilts) = self.parts(point), self.parts(gradient)
        by_group = aligned_zeros(self._blocks.n_groups, *tilts.shape)
        parts = self._blocks.sweep(
            lambda group, order: self._states.add_terms(
                parameters, order, self._text_weight, (users, items, by_group[group])
            ),
            self._training.team,
        )
        tilts += by_group.sum(axis=0)
        loss, self.squared_error = np.sum(parts, axis=0).tolist()
        return float(loss + penalty)

    def scaling(self, point: Float32s) -> Float32s:
        """One over an estimate of each parameter's curvature; zero for the padding."""
        curvature, tokens = self.zeros(), self._states.review_counts.sum(axis=1)
        squares = [np.square(self.columns(point, side)[0]).mean() for side in SIDES]
        for side in SIDES:
            counts = self._training.grid.counts[side]
            text = self._text_weight * np.bincount(self._training.ids[side], tokens)
            factors, logits, biases = self.columns(curvature, side)
            biases[:] = 2 * counts + text / 10
            factors[:] = biases[:, None] * squares[1 - side] + 1e-3
            logits[:] = text[:, None] / (2 * self._n_aspects)
        self.parts(curvature)[2][:, : self._n_factors] = len(tokens) * np.prod(squares)
        curvature += 2 * self._penalties
        return np.divide(1, curvature, out=curvature, where=curvature > 0)


def columns(rows: Float32s, n_factors: int, n_aspects: int) -> tuple[Float32s, Float32s, Float32s]:
    """Views of the rows' factors, aspect logits and biases."""
    aspects = rows[:, padded(n_factors) :]
    return rows[:, :n_factors], aspects[:, :n_aspects], aspects[:, n_aspects]
