"""Fits HFT by the steps of McAuley's program."""

import dataclasses
import math

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._kernels.text.topics import sample_topics
from fastrev.core.training import SIDES, Trainer, Training, kernel_seed
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.topics import softmax
from fastrev.models.recipes.hft.objective import JointObjective
from fastrev.models.recipes.hft.plain_lbfgs import PlainLBFGS
from fastrev.models.recipes.hft.weights import ShiftedTopicFactors
from fastrev.models.recipes.stars import Stars


class McAuleyTrainer(Trainer[ShiftedTopicFactors]):
    """The settings are those of `HFT`, and `document_side` is the side that `topics` names."""

    def __init__(
        self,
        training: Training,
        *,
        document_side: int,
        n_topics: int,
        text_weight: float,
        l2: float,
        bias_l2: float,
        vocabulary_size: int,
        lbfgs_iterations: int,
    ) -> None:
        self._training = training
        self._document_side = document_side
        self._text_weight = text_weight
        self._lbfgs_iterations = lbfgs_iterations
        self._stars = Stars.of(training)
        self._rng = training.rng("topics")

        vocabulary, spans = training.words(vocabulary_size)
        self._words = vocabulary.words
        self._bags = DocumentBags(
            spans, training.ids[document_side], training.sizes[document_side], training.team
        )
        self._objective = JointObjective(
            training,
            self._stars.ratings,
            document_side=document_side,
            n_topics=n_topics,
            n_words=len(vocabulary),
            l2=l2,
            bias_l2=bias_l2,
        )
        self._optimiser = PlainLBFGS(self._objective, self._objective.size, self._objective.crew)
        self._vector = aligned_zeros(self._objective.size)
        self._point = self._objective.view(self._vector)
        self._psi = self._point.psi[:, : len(vocabulary)]
        self._background = self._objective.background[: len(vocabulary)]
        self._factors = Factors.zeros(training.sizes, n_topics)

    def initialize(self) -> None:
        """Start with kappa at 1 and all else at zero, so that the first topics are uniform."""
        self._point.kappa[:] = 1
        # The program takes the words' frequencies here, and not their logarithms.
        self._background[:] = self._bags.word_counts / self._bags.word_counts.sum()

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, ShiftedTopicFactors]:
        """Run one round of sampling and L-BFGS."""
        self._sample_topics()
        # This leaves phi as it is, but shortens the point, by which L-BFGS decides when to stop.
        means = self._psi.mean(axis=0)
        self._psi -= means
        self._background += means

        self._optimiser.minimise(self._vector, self._lbfgs_iterations)
        mse = self._objective.squared_error / len(self._stars.ratings)
        return mse / self._stars.deviation**2, self._weights()

    def _sample_topics(self) -> None:
        """Draw in proportion to theta * exp(psi). The program leaves out phi's normaliser."""
        theta = softmax(self._point.kappa * self._point.factors[self._document_side])
        by_document, by_word = sample_topics(
            self._bags, theta, softmax(self._psi.T), kernel_seed(self._rng), self._training.team
        )
        self._objective.set_counts(by_document, by_word, self._text_weight)

    def _weights(self) -> ShiftedTopicFactors:
        """The point, converted from stars to standardised ratings."""
        deviation = self._stars.deviation
        kappa = self._point.kappa.item()
        # Negating kappa and all the factors changes nothing, and a model's kappa is positive.
        factor_unit = math.copysign(math.sqrt(deviation), kappa)
        for side in SIDES:
            np.divide(self._point.biases[side], deviation, out=self._factors.biases(side))
            np.divide(self._point.factors[side], factor_unit, out=self._factors.factors(side))
        offset = (self._point.alpha.item() - self._stars.mean) / deviation
        return ShiftedTopicFactors.extending(
            dataclasses.replace(self._factors, offset=offset),
            words=self._words,
            phi=softmax(self._background + self._psi),
            kappa=kappa * factor_unit,
        )
