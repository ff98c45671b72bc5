"""JMARS's objective for fixed states of the tokens, in the form that L-BFGS minimises."""

import math
from collections.abc import Sequence

import numpy as np

from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.common.vectors import axpy_dot, dot
from fastrev._kernels.models.jmars import ReviewTerms, TokenStates
from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.training import SIDES, Training, other_side
from fastrev.models.jmars.parameters import Parameters

# Per unit of text weight, as a standard normal prior on the aspect logits would give.
_LOGIT_PENALTY = 0.5
_SMALLEST_LOGIT_PENALTY = 0.01
# Per rating. Large aspect scales would let the factors escape their own penalty.
_SCALE_PENALTY = 0.2


class AspectObjective:
    """The loss and its gradient, for `LBFGS`. It reads the latest counts of `states`.

    Attributes
    ----------
    crew : Crew
        The threads that share an evaluation, while they stand by.
    penalties : Parameters
        The coefficient of each parameter's square in the loss, and zero for padding.
    pull : ndarray or None
        If the caller sets it, the loss has the term -2 * pull . point. With pull = lambda * centre,
        that turns lambda * |gamma|^2 into lambda * |gamma - centre|^2, up to a constant.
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
        self.crew = Crew(training.team)
        blocks = ReviewBlocks(training.ids, training.rng("blocks"))
        self._review_terms = ReviewTerms(states, blocks, text_weight, self.crew)
        self.pull: Float32s | None = None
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
        penalty = axpy_dot(gradient, gradient, 1, gradient, point, self.crew) / 2
        if self.pull is not None:
            axpy_dot(gradient, gradient, -2, self.pull, point, self.crew)
            penalty -= 2 * dot(self.pull, point, self.crew)

        loss, self.squared_error = self._review_terms.add_gradient(
            self.penalties.view(point).kernel_arrays, self.penalties.view(gradient).kernel_arrays
        )
        return loss + penalty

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
