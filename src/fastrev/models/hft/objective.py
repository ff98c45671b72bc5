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

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, padded
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.models.hft import Terms
from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.training import ITEMS, SIDES, USERS, Training, other_side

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


class Objective:
    """The loss and its gradient, for `LBFGS`.

    If `anchored`, the loss has the term -2 * pull . gamma for each id in place of the text's.
    With pull = lambda * anchor, that turns lambda * |gamma|^2 into lambda * |gamma - anchor|^2, up
    to a constant. Kappa is then 1, and its derivative is not written.

    Attributes
    ----------
    crew : Crew
        The threads that share an evaluation, while they stand by.
    weighted_counts : ndarray of shape (n_documents, n_topics)
        mu * n, which the caller writes after each sampling of the topics. Empty if `anchored`.
    pulls : list of ndarray of shape (n_ids, n_topics)
        By side, for the caller to write. Empty unless `anchored`.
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
        *,
        anchored: bool = False,
    ) -> None:
        self._training = training
        self._document_side = document_side
        self._n_topics = n_topics
        self._factor_penalties = [penalties.astype(np.float32) for penalties in factor_penalties]
        self._anchored = anchored
        self.crew = Crew(training.team)
        self.squared_error = math.nan
        self.penalty_scale = 1.0

        pulls: list[Float32s | None] = [None, None]
        counts: list[Float32s | None] = [None, None]
        self.pulls = []
        self.weighted_counts = np.zeros((0, n_topics), np.float32)
        if anchored:
            for side in SIDES:
                pulls[side] = table = aligned_zeros(training.sizes[side], padded(n_topics))
                self.pulls.append(table[:, :n_topics])
        else:
            table = aligned_zeros(training.sizes[document_side], padded(n_topics))
            counts[document_side] = table
            self.weighted_counts = table[:, :n_topics]
        self._terms = Terms(
            training.ids,
            training.ratings,
            n_topics,
            penalties=self._factor_penalties,
            bias_penalties=bias_penalties,
            pulls=pulls,
            counts=counts,
            crew=self.crew,
        )

        self._n_ratings = [n.astype(np.float32) for n in training.grid.counts]
        self._inverse = self.zeros()
        for side in SIDES:
            self._inverse.biases[side][:] = 0.5 / (self._n_ratings[side] + bias_penalties[side])

    def zeros(self) -> Parameters:
        """A new vector of zeros."""
        n_parameters = sum(self._training.sizes) * (padded(self._n_topics) + 1) + 1
        return self.view(aligned_zeros(padded(n_parameters)))

    def view(self, vector: Float32s) -> Parameters:
        """The parts of a flat vector."""
        return Parameters(vector, self._training.sizes, self._n_topics)

    def __call__(self, point: Float32s, gradient: Float32s) -> float:
        """Return the loss at a flat point, and write its gradient."""
        if self._anchored:
            scales = [self.penalty_scale] * len(SIDES)
            self.squared_error, other_terms, _ = self._terms.evaluate(point, gradient, scales)
            return self.squared_error + other_terms

        scales = self._penalty_scales(self.view(point).kappa)
        self.squared_error, other_terms, penalties = self._terms.evaluate(point, gradient, scales)

        # One side's penalty grows as kappa^2 and the other's falls as kappa^-2.
        growing = penalties[other_side(self._document_side)]
        falling = penalties[self._document_side]
        is_representable = abs(growing - falling) < 1e30
        self.view(gradient).log_kappa = 2 * (growing - falling) if is_representable else 0
        return self.squared_error + other_terms

    def preconditioner(self, point: Parameters) -> Parameters:
        """One over an estimate of the loss's curvature in each parameter, and zero for padding.

        The next call overwrites it.
        """
        inverse = self._inverse
        penalty_scales = self._penalty_scales(point.kappa)
        squares = [np.einsum("nk,nk->n", factors, factors) for factors in point.factors]
        total_penalty = 0.0
        for side in SIDES:
            penalties = penalty_scales[side] * self._factor_penalties[side]
            of_others = squares[other_side(side)]
            mean_square = of_others.sum() / (len(of_others) * self._n_topics)
            from_ratings = self._n_ratings[side] * mean_square
            curvature = (2 * (from_ratings + penalties) + 1e-3)[:, None]
            if side == self._document_side and not self._anchored:
                curvature = curvature + self.weighted_counts
            inverse.factors[side][:] = 1 / curvature
            total_penalty += float(np.einsum("n,n->", penalties, squares[side]))
        inverse.log_kappa = 1 / (4 * total_penalty + 1)
        return inverse

    def _penalty_scales(self, kappa: float) -> list[float]:
        """What turns each side's squared variables into its squared factors."""
        scales = [self.penalty_scale * kappa**2] * len(SIDES)
        scales[self._document_side] = self.penalty_scale / kappa**2
        return scales
