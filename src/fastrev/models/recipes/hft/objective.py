"""HFT's objective for fixed topics, in the variables that McAuley's program gives to L-BFGS."""

import math
from typing import NamedTuple

from fastrev._kernels.common.arrays import LANES, aligned_zeros, padded
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.models.hft_joint import IdTerms, JointTerms
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev.core.training import SIDES, USERS, Training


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
    crew : Crew
        The threads that share an evaluation, while they stand by.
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
        self.background = aligned_zeros(padded(n_words))
        self.squared_error = math.nan
        self.crew = Crew(training.team)

        sides = []
        for side in SIDES:
            counts = self._document_counts if side == document_side else None
            sides.append(
                IdTerms(training.ids, stars, training.sizes, side, n_topics, l2, bias_l2, counts)
            )
        users, items = sides
        self._terms = JointTerms(
            users, items, self.background, self._word_counts, n_words, self.crew
        )
        self.size = self._terms.size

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
        """Fix the topics, by the counts that `sample_topics` returns."""
        self._document_counts[:, : self._n_topics] = text_weight * by_document
        self._word_counts[:, : self._n_words] = text_weight * by_word.T

    def __call__(self, point: Float32s, gradient: Float32s) -> float:
        """Return the loss at a flat point, and write its gradient."""
        self.squared_error, other_terms = self._terms.evaluate(point, gradient)
        return self.squared_error + other_terms
