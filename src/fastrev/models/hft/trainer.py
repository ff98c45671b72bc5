"""Fits HFT by turns: sample every word's topic, then run L-BFGS on the ratings and the counts."""

import numpy as np

from fastrev._kernels.common import lbfgs
from fastrev._kernels.text.topics import TopicSampler
from fastrev._utils.arrays import Float32s
from fastrev.core.training import SIDES, Trainer, Training, kernel_seed, other_side
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.penalties import factor_penalties, fold_in_penalties
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.topics import softmax
from fastrev.models.hft.kappa import KappaEstimator
from fastrev.models.hft.objective import Objective
from fastrev.models.hft.weights import TopicFactors

# Pseudo-counts keep a topic that drew no token this round within reach of the next.
WORD_PSEUDO_COUNT = 0.1
DOCUMENT_PSEUDO_COUNT = 2.0


class HFTTrainer(Trainer[TopicFactors]):
    """The settings are those of `HFT`, and `document_side` is the side that `topics` names."""

    def __init__(
        self,
        training: Training,
        *,
        document_side: int,
        n_topics: int,
        text_weight: float,
        l2: float | None,
        bias_l2: float | None,
        vocabulary_size: int,
        lbfgs_iterations: int,
    ) -> None:
        self._training = training
        self._document_side = document_side
        self._text_weight = text_weight
        self._lbfgs_iterations = lbfgs_iterations
        self._rng = training.rng("topics")

        vocabulary, spans = training.words(vocabulary_size)
        self._words = vocabulary.words
        self._sampler = TopicSampler(
            spans, training.ids[document_side], training.sizes[document_side], training.team
        )
        self._ridge = ridge_biases(training, bias_l2, bias_l2)
        self._penalties = factor_penalties(training, l2, self._ridge.noise)
        self._objective = Objective(
            training, document_side, n_topics, self._penalties, self._ridge.penalties
        )
        self._lbfgs_learns_kappa = l2 is not None
        self._kappa_estimator = None
        if l2 is None and text_weight:
            self._kappa_estimator = KappaEstimator(
                training, self._objective, document_side, self._ridge.biases
            )

        self._point = self._objective.zeros()
        self._phi = np.ones((len(vocabulary), n_topics), np.float32)  # a column for each topic
        self._factors = Factors.zeros(
            training.sizes, n_topics, penalties=fold_in_penalties(training, self._ridge, l2)
        )

    def initialize(self) -> None:
        """Start from the ridge solution for the biases, and from random topic shares."""
        for side in SIDES:
            self._point.biases[side][:] = self._ridge.biases[side]
        # Random shares part the topics in the first round; equal ones would take dozens.
        logits = self._point.factors[self._document_side]
        logits[:] = self._rng.standard_normal(logits.shape, np.float32)

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, TopicFactors]:
        """Run one round of sampling and L-BFGS."""
        topic_counts = self._sample_topics()
        self._objective.weighted_counts[:] = self._text_weight * topic_counts
        if self._kappa_estimator:
            self._point.log_kappa = self._kappa_estimator.log_kappa(
                topic_counts, self._ridge.noise, self._penalties[other_side(self._document_side)]
            )
        preconditioner = self._objective.preconditioner(self._point)
        if not self._lbfgs_learns_kappa:
            preconditioner.log_kappa = 0  # so that no step moves it
        lbfgs.minimise(
            self._objective, self._point.vector, preconditioner.vector, self._lbfgs_iterations
        )
        return self._objective.squared_error / len(self._training.ratings), self._weights()

    def _sample_topics(self) -> Float32s:
        """Draw each word's topic in proportion to theta * phi, and return the documents' counts."""
        theta = softmax(self._point.factors[self._document_side])
        by_document, by_word = self._sampler.sample(
            theta, self._phi, kernel_seed(self._rng), self._training.team
        )
        # Given the counts, phi has a closed-form optimum.
        self._phi = by_word.astype(np.float32) + WORD_PSEUDO_COUNT
        self._phi /= self._phi.sum(axis=0)
        return by_document.astype(np.float32) + DOCUMENT_PSEUDO_COUNT

    def _factor_scale(self, side: int) -> float:
        """What turns the objective's variables into the paper's factors."""
        kappa = self._point.kappa
        return 1 / kappa if side == self._document_side else kappa

    def _weights(self) -> TopicFactors:
        for side in SIDES:
            self._factors.biases(side)[:] = self._point.biases[side]
            np.multiply(
                self._point.factors[side], self._factor_scale(side), out=self._factors.factors(side)
            )
        return TopicFactors.extending(
            self._factors, words=self._words, phi=self._phi.T, kappa=self._point.kappa
        )
