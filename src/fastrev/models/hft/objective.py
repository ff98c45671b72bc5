"""HFT's objective for fixed topic counts, in the form that L-BFGS minimises.

The paper's variables are the documents' factors x, the other side's factors y, and kappa. Here
they are the topic logits kappa * x, y / kappa, and log kappa. Predictions and the loss are the
same, but kappa then appears in the penalty alone, which removes a long, narrow valley.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, padded
from fastrev._kernels.models.hft import SideTerms
from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.training import ITEMS, SIDES, USERS, Training

# Below this many ratings, waking a thread costs more than it saves.
_RATINGS_WORTH_THREADS = 20_000
# Where the factors explain nothing, kappa has no finite optimum.
_LOG_KAPPA_LIMIT = 10


class Objective:
    def __init__(
        self,
        training: Training,
        document_side: int,
        n_topics: int,
        factor_penalties: Sequence[Float64s],
        bias_penalties: Sequence[float],
    ) -> None:
        self._training, self._document_side, self._n_topics = training, document_side, n_topics
        self._penalties = [penalties.astype(np.float32) for penalties in factor_penalties]
        self._bias_penalties = bias_penalties
        self._width, self._n_rows = padded(n_topics), sum(training.sizes)
        self._counts = aligned_zeros(training.sizes[document_side], self._width)
        self.counts = self._counts[:, :n_topics]
        """Each document's topic counts, times the text's weight."""
        self.squared_error = math.nan
        """Of the point last evaluated."""
        self._terms = [
            SideTerms(
                training.grid,
                side,
                n_topics,
                self._penalties[side],
                bias_penalties[side],
                self._counts if side == document_side else None,
            )
            for side in SIDES
        ]

    def zeros(self) -> Float32s:
        """A new parameter vector. Its last entry is log kappa."""
        return aligned_zeros(padded(self._n_rows * (self._width + 1) + 1))

    def _rows(self, side: int) -> slice:
        n_users = self._training.sizes[USERS]
        return slice(n_users, self._n_rows) if side == ITEMS else slice(n_users)

    def factors(self, point: Float32s, side: int) -> Float32s:
        table = point[: self._n_rows * self._width].reshape(self._n_rows, self._width)
        return table[self._rows(side), : self._n_topics]

    def biases(self, point: Float32s, side: int) -> Float32s:
        return point[self._n_rows * self._width :][self._rows(side)]

    def kappa(self, point: Float32s) -> float:
        return math.exp(min(max(float(point[-1]), -_LOG_KAPPA_LIMIT), _LOG_KAPPA_LIMIT))

    def _penalty_scales(self, point: Float32s) -> list[float]:
        squared = self.kappa(point) ** 2
        return [1 / squared if side == self._document_side else squared for side in SIDES]

    def __call__(self, point: Float32s, gradient: Float32s) -> float:
        grid, scales = self._training.grid, self._penalty_scales(point)

        def evaluate(task: tuple[int, int]) -> tuple[float, float, float]:
            side, group = task
            return self._terms[side].evaluate(group, point, gradient, scales[side])

        tasks = [(side, group) for side in SIDES for group in range(grid.n_groups)]
        threaded = grid.n_ratings >= _RATINGS_WORTH_THREADS
        parts = self._training.team.map(evaluate, tasks) if threaded else list(map(evaluate, tasks))
        error, rest, penalty = np.reshape(parts, (2, -1, 3)).sum(axis=1).T.tolist()
        balance = penalty[1 - self._document_side] - penalty[self._document_side]
        gradient[-1] = 2 * balance if abs(balance) < 1e30 else 0
        self.squared_error = error[USERS]
        return float(self.squared_error + sum(rest))

    def scaling(self, point: Float32s) -> Float32s:
        """One over an estimate of each parameter's curvature; zero for the padding."""
        scaling, scales, penalty = self.zeros(), self._penalty_scales(point), 0.0
        squares = [np.square(self.factors(point, side)) for side in SIDES]
        for side in SIDES:
            counts = self._training.grid.counts[side].astype(np.float32)
            penalties = scales[side] * self._penalties[side]
            curvature = 2 * (counts[:, None] * squares[1 - side].mean() + penalties[:, None]) + 1e-3
            if side == self._document_side:
                curvature = curvature + self.counts
            self.factors(scaling, side)[:] = 1 / curvature
            self.biases(scaling, side)[:] = 0.5 / (counts + self._bias_penalties[side])
            penalty += float(np.einsum("n,nk->", penalties, squares[side]))
        scaling[-1] = 1 / (4 * penalty + 1)
        return scaling
