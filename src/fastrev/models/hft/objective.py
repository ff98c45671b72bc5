"""HFT's objective for fixed topic counts, in the form that L-BFGS minimises.

One side, the items or the users, has documents. Call its factors x, the other side's y, and the
documents' topic counts n. The objective is

    sum (r - b_u - b_i - x . y)^2 - mu * sum n_dk * log softmax(kappa * x_d)_k + penalties

The variables here are the topic logits kappa * x, y / kappa, and log kappa. Predictions and the
loss are the same, but kappa then appears in the penalties alone, which removes a long, narrow
valley.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, padded
from fastrev._kernels.models.hft import SideTerms
from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.training import ITEMS, SIDES, USERS, Training, other_side

# Below this many ratings, waking a thread costs more than it saves.
_RATINGS_WORTH_THREADS = 20_000
# Where the factors explain nothing, kappa has no finite optimum.
_LOG_KAPPA_LIMIT = 10


class Parameters:
    """Named views into the one flat vector that L-BFGS works on, or into its gradient.

    The vector holds the users' and then the items' padded rows of factors, their biases in the
    same order, and last of all log kappa.
    """

    def __init__(self, vector: Float32s, sizes: tuple[int, int], n_topics: int) -> None:
        self.vector = vector
        self._n_topics = n_topics
        self._n_users = sizes[USERS]
        self._n_ids = sizes[USERS] + sizes[ITEMS]

    @property
    def factors(self) -> tuple[Float32s, Float32s]:
        """By side, of shape (n_ids, n_topics): kappa * x for the documents, else y / kappa."""
        width = padded(self._n_topics)
        rows = self.vector[: self._n_ids * width].reshape(-1, width)[:, : self._n_topics]
        return rows[: self._n_users], rows[self._n_users :]

    @property
    def biases(self) -> tuple[Float32s, Float32s]:
        """By side, of shape (n_ids,)."""
        start = self._n_ids * padded(self._n_topics)
        biases = self.vector[start : start + self._n_ids]
        return biases[: self._n_users], biases[self._n_users :]

    @property
    def log_kappa(self) -> float:
        """The vector's last entry."""
        return float(self.vector[-1])

    @log_kappa.setter
    def log_kappa(self, value: float) -> None:
        self.vector[-1] = value

    @property
    def kappa(self) -> float:
        """kappa, kept within the limits at which float32 is safe."""
        return math.exp(min(max(self.log_kappa, -_LOG_KAPPA_LIMIT), _LOG_KAPPA_LIMIT))


class _SideSums(NamedTuple):
    """What the kernel adds up over one side's ids."""

    squared_error: float
    other_terms: float  # the text's term and all the penalties
    factor_penalty: float


class Objective:
    """The loss and its gradient, for `lbfgs.minimise`.

    Attributes
    ----------
    weighted_counts : ndarray of shape (n_documents, n_topics)
        mu * n, which the caller writes after each sampling of the topics.
    squared_error : float
        The ratings' term at the point that was evaluated last.
    penalty_scale : float
        Multiplies the penalties on the factors. It starts at 1.
    """

    def __init__(
        self,
        training: Training,
        document_side: int,
        n_topics: int,
        factor_penalties: Sequence[Float32s | Float64s],
        bias_penalties: Sequence[float],
    ) -> None:
        self._training = training
        self._document_side = document_side
        self._n_topics = n_topics
        self._factor_penalties = [penalties.astype(np.float32) for penalties in factor_penalties]
        self._bias_penalties = bias_penalties
        padded_counts = aligned_zeros(training.sizes[document_side], padded(n_topics))
        self.weighted_counts = padded_counts[:, :n_topics]
        self.squared_error = math.nan
        self.penalty_scale = 1.0
        self._kernels = [
            SideTerms(
                training.grid,
                side,
                n_topics,
                self._factor_penalties[side],
                bias_penalties[side],
                padded_counts if side == document_side else None,
            )
            for side in SIDES
        ]

    def zeros(self) -> Parameters:
        """A new vector of zeros."""
        n_parameters = sum(self._training.sizes) * (padded(self._n_topics) + 1) + 1
        return self.view(aligned_zeros(padded(n_parameters)))

    def view(self, vector: Float32s) -> Parameters:
        """The parts of a flat vector."""
        return Parameters(vector, self._training.sizes, self._n_topics)

    def __call__(self, point: Float32s, gradient: Float32s) -> float:
        """Return the loss at a flat point, and write its gradient."""
        grid = self._training.grid
        penalty_scales = self._penalty_scales(self.view(point).kappa)

        def evaluate(task: tuple[int, int]) -> tuple[float, float, float]:
            side, group = task
            return self._kernels[side].evaluate(group, point, gradient, penalty_scales[side])

        tasks = [(side, group) for side in SIDES for group in range(grid.n_groups)]
        if grid.n_ratings >= _RATINGS_WORTH_THREADS:
            by_task = self._training.team.map(evaluate, tasks)
        else:
            by_task = [evaluate(task) for task in tasks]
        by_side = np.reshape(by_task, (len(SIDES), grid.n_groups, -1)).sum(axis=1)
        sums = [_SideSums(*row) for row in by_side.tolist()]

        # One side's penalty grows as kappa^2 and the other's falls as kappa^-2.
        growing = sums[other_side(self._document_side)].factor_penalty
        falling = sums[self._document_side].factor_penalty
        is_representable = abs(growing - falling) < 1e30
        self.view(gradient).log_kappa = 2 * (growing - falling) if is_representable else 0

        # Each side has visited every rating, so the squared error is taken from one.
        self.squared_error = sums[USERS].squared_error
        return self.squared_error + (sums[USERS].other_terms + sums[ITEMS].other_terms)

    def preconditioner(self, point: Parameters) -> Parameters:
        """One over an estimate of the loss's curvature in each parameter, and zero for padding."""
        inverse = self.zeros()
        penalty_scales = self._penalty_scales(point.kappa)
        squares = [np.square(factors) for factors in point.factors]
        total_penalty = 0.0
        for side in SIDES:
            n_ratings = self._training.grid.counts[side].astype(np.float32)
            penalties = penalty_scales[side] * self._factor_penalties[side]
            from_ratings = n_ratings[:, None] * squares[other_side(side)].mean()
            curvature = 2 * (from_ratings + penalties[:, None]) + 1e-3
            if side == self._document_side:
                curvature = curvature + self.weighted_counts
            inverse.factors[side][:] = 1 / curvature
            inverse.biases[side][:] = 0.5 / (n_ratings + self._bias_penalties[side])
            total_penalty += float(np.einsum("n,nk->", penalties, squares[side]))
        inverse.log_kappa = 1 / (4 * total_penalty + 1)
        return inverse

    def _penalty_scales(self, kappa: float) -> list[float]:
        """What turns each side's squared variables into its squared factors."""
        scales = [1 / kappa**2 if side == self._document_side else kappa**2 for side in SIDES]
        return [self.penalty_scale * scale for scale in scales]
