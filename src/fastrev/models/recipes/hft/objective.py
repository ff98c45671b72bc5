"""HFT's objective for fixed topics, in the variables that McAuley's program gives to L-BFGS."""

import math
from typing import NamedTuple

import numpy as np

from fastrev._kernels.common.arrays import LANES, aligned_zeros, even_cuts, padded
from fastrev._kernels.models.hft_joint import IdTerms, word_terms
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev.core.training import ITEMS, SIDES, USERS, Training

# In ratings. An id's own terms cost about as much as a few ratings do.
_WORK_PER_TASK = 50_000
_WORK_PER_ID = 4


class Parameters(NamedTuple):
    """Views into the one flat vector that L-BFGS works on, or into its gradient.

    Attributes
    ----------
    factors, biases : pair of ndarray
        gamma and beta, by side.
    psi : ndarray of shape (n_topics, padded(n_words))
        Each topic's weight for each word.
    alpha, kappa : ndarray of shape (1,)
        The constant term, and the sharpness of the topic shares.
    """

    factors: tuple[Float32s, Float32s]
    biases: tuple[Float32s, Float32s]
    psi: Float32s
    alpha: Float32s
    kappa: Float32s


class JointObjective:
    """The loss of `hft_joint.pyi` and its gradient, for ratings in stars.

    Attributes
    ----------
    size : int
        The length of a vector of parameters.
    background : ndarray of shape (padded(n_words),)
        Each word's weight in every topic, which the caller writes and L-BFGS leaves alone.
    squared_error : float
        The ratings' term at the point that was evaluated last.
    """

    def __init__(
        self,
        training: Training,
        stars: Float64s,
        *,
        document_side: int,
        n_topics: int,
        n_words: int,
        l2: float,
        bias_l2: float,
    ) -> None:
        self._training = training
        self._n_topics = n_topics
        self._n_words = n_words
        self._document_counts = aligned_zeros(training.sizes[document_side], padded(n_topics + 1))
        self._word_counts = aligned_zeros(n_topics, padded(n_words))
        self._rows_stop = sum(training.sizes) * (n_topics + 1)
        self.size = padded(self._rows_stop) + self._word_counts.size + LANES
        self.background = aligned_zeros(padded(n_words))
        self.squared_error = math.nan

        self._kernels = []
        self._tasks: list[tuple[int, int, int]] = []
        for side in SIDES:
            counts = self._document_counts if side == document_side else None
            kernel = IdTerms(
                training.ids, stars, training.sizes, side, n_topics, l2, bias_l2, counts
            )
            work = kernel.starts + _WORK_PER_ID * np.arange(training.sizes[side] + 1)
            cuts = even_cuts(work, 1 + int(work[-1]) // _WORK_PER_TASK)
            self._kernels.append(kernel)
            self._tasks += [(side, first, stop) for first, stop in cuts]

    def view(self, vector: Float32s) -> Parameters:
        """The parts of a flat vector."""
        n_users = self._training.sizes[USERS]
        rows = vector[: self._rows_stop].reshape(-1, self._n_topics + 1)
        return Parameters(
            factors=(rows[:n_users, :-1], rows[n_users:, :-1]),
            biases=(rows[:n_users, -1], rows[n_users:, -1]),
            psi=vector[padded(self._rows_stop) : -LANES].reshape(self._n_topics, -1),
            alpha=vector[-2:-1],
            kappa=vector[-1:],
        )

    def set_counts(self, by_document: Int32s, by_word: Int32s, text_weight: float) -> None:
        """Fix the topics, by the counts that `TopicSampler.sample` returns."""
        self._document_counts[:, : self._n_topics] = text_weight * by_document
        self._word_counts[:, : self._n_words] = text_weight * by_word.T

    def __call__(self, point: Float32s, gradient: Float32s) -> float:
        """Return the loss at a flat point, and write its gradient."""
        parameters = self.view(point)
        derivatives = self.view(gradient)
        alpha = parameters.alpha.item()
        kappa = parameters.kappa.item()

        def evaluate(task: tuple[int, int, int]) -> tuple[float, float, float, float]:
            side, first, stop = task
            return self._kernels[side].evaluate(first, stop, point, gradient, alpha, kappa)

        # With one task a side, waking a thread costs more than it saves.
        if len(self._tasks) > len(SIDES):
            by_task = self._training.team.map(evaluate, self._tasks)
        else:
            by_task = [evaluate(task) for task in self._tasks]
        by_side = np.zeros((len(SIDES), 4))
        for (side, _, _), sums in zip(self._tasks, by_task, strict=True):
            by_side[side] += sums
        squared_errors, other_terms, by_alpha, by_kappa = by_side.T.tolist()

        # Each side has visited every rating, so the ratings' sums are taken from one.
        self.squared_error = squared_errors[USERS]
        derivatives.alpha[:] = by_alpha[USERS]
        derivatives.kappa[:] = by_kappa[USERS] + by_kappa[ITEMS]
        of_words = word_terms(
            parameters.psi, self.background, self._word_counts, self._n_words, derivatives.psi
        )
        return self.squared_error + math.fsum(other_terms) + of_words
