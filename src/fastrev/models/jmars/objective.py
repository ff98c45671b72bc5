"""JMARS's objective for fixed states of the tokens, in the form that L-BFGS minimises."""

import math
from collections.abc import Sequence

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.vectors import axpy_dot
from fastrev._kernels.models.jmars import TokenStates
from fastrev._utils.arrays import Float32s, Float64s, Int64s
from fastrev.core.training import SIDES, Training, other_side
from fastrev.models.jmars.parameters import Parameters

# Per unit of text weight, as a standard normal prior on the aspect logits would give.
_LOGIT_PENALTY = 0.5
_SMALLEST_LOGIT_PENALTY = 0.01
# Per rating. Large aspect scales would let the factors escape their own penalty.
_SCALE_PENALTY = 0.2


class AspectObjective:
    """The loss and its gradient, for `lbfgs.minimise`. It reads the latest counts of `states`.

    Attributes
    ----------
    penalties : Parameters
        The coefficient of each parameter's square in the loss, and zero for padding.
    squared_error : float
        The ratings' term at the point that was evaluated last.
    """

    def __init__(
        self,
        training: Training,
        states: TokenStates,
        *,
        n_factors: int,
        n_aspects: int,
        text_weight: float,
        factor_penalties: Sequence[Float64s],
        bias_penalties: Sequence[float],
    ) -> None:
        self._training = training
        self._states = states
        self._n_factors = n_factors
        self._n_aspects = n_aspects
        self._text_weight = text_weight
        self._blocks = ReviewBlocks(training.ids, training.rng("blocks"))
        self.squared_error = math.nan

        self.penalties = self.zeros()
        logit_penalty = max(_LOGIT_PENALTY * text_weight, _SMALLEST_LOGIT_PENALTY)
        for side in SIDES:
            self.penalties.factors(side)[:] = factor_penalties[side][:, None]
            self.penalties.logits(side)[:] = logit_penalty
            self.penalties.biases(side)[:] = bias_penalties[side]
        self.penalties.scale_offsets[:] = _SCALE_PENALTY * len(training.ratings)

    def zeros(self) -> Parameters:
        """A new vector of zeros."""
        return Parameters.zeros(self._training.sizes, self._n_factors, self._n_aspects)

    def __call__(self, point: Float32s, gradient: Float32s) -> float:
        """Return the loss at a flat point, and write its gradient."""
        # The gradient starts as 2 * penalties * point, whose product with the point is twice the
        # penalty.
        np.multiply(point, self.penalties.vector, out=gradient)
        penalty = axpy_dot(gradient, gradient, 1, gradient, point) / 2

        parameters = self.penalties.view(point).kernel_arrays
        user_gradient, item_gradient, offset_gradient = self.penalties.view(gradient).kernel_arrays
        # Every review moves the scales, so each group of blocks adds to a gradient of its own.
        offset_gradients = aligned_zeros(self._blocks.n_groups, *offset_gradient.shape)

        def add_block(group: int, reviews: Int64s) -> tuple[float, float]:
            gradients = user_gradient, item_gradient, offset_gradients[group]
            return self._states.add_gradient(parameters, reviews, self._text_weight, gradients)

        by_block = self._blocks.sweep(add_block, self._training.team)
        offset_gradient += offset_gradients.sum(axis=0)
        loss, self.squared_error = np.sum(by_block, axis=0).tolist()
        return float(loss + penalty)

    def preconditioner(self, point: Parameters) -> Parameters:
        """One over an estimate of the loss's curvature in each parameter, and zero for padding."""
        curvature = self.zeros()
        tokens_by_review = self._states.review_counts.sum(axis=1)
        mean_squares = [np.square(point.factors(side)).mean() for side in SIDES]
        for side in SIDES:
            n_ratings = self._training.grid.counts[side]
            tokens_by_id = np.bincount(self._training.ids[side], tokens_by_review)
            weighted_tokens = self._text_weight * tokens_by_id
            of_biases = curvature.biases(side)
            of_biases[:] = 2 * n_ratings + weighted_tokens / 10
            curvature.factors(side)[:] = of_biases[:, None] * mean_squares[other_side(side)] + 1e-3
            curvature.logits(side)[:] = weighted_tokens[:, None] / (2 * self._n_aspects)
        curvature.scale_offsets[:] = len(tokens_by_review) * np.prod(mean_squares)

        vector = curvature.vector
        vector += 2 * self.penalties.vector
        inverse = np.divide(1, vector, out=vector, where=vector > 0)
        return curvature.view(inverse)
