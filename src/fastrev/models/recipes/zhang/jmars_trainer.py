"""Fits JMARS as the code of Zhang et al.'s first author does, in stars and from a random start."""

import dataclasses
import math

import numpy as np

from fastrev._kernels.common.arrays import LANES, aligned_zeros
from fastrev._kernels.common.lbfgs import LBFGS
from fastrev._kernels.common.vectors import dot
from fastrev._kernels.models.jmars import TokenStates
from fastrev._utils.arrays import Float32s
from fastrev.core.training import SIDES, USERS, Trainer, Training, kernel_seed
from fastrev.models.factorization.factors import MODERATE_PENALTIES
from fastrev.models.factorization.fold_in import FoldInPenalties
from fastrev.models.jmars.objective import AspectObjective
from fastrev.models.jmars.parameters import Parameters
from fastrev.models.jmars.sentiment_words import WordChoice, is_listed
from fastrev.models.jmars.trainer import counts_of, token_states
from fastrev.models.jmars.weights import AspectWeights, zeros_with_unknown
from fastrev.models.jmars.word_counts import POLARITIES
from fastrev.models.recipes.stars import Stars

NEUTRAL_STARS = 3.0
"""b: a sentiment word about a rating of r stars is positive with the chance sigmoid(r - b)."""
_SHARPNESS = 1.0
_FIRST_DEVIATION = 0.1
# The place of the global bias, in one more vector after those of `Parameters`.
_GLOBAL_BIAS = -LANES


class PlainObjective:
    """The M-step's loss with a learned global bias, and a penalty that draws all else to zero.

    `training` has the ratings less the neutral one. The settings are those of the recipe.
    """

    def __init__(
        self,
        training: Training,
        states: TokenStates,
        *,
        n_factors: int,
        n_aspects: int,
        text_weight: float,
        l2: float,
        bias_l2: float,
    ) -> None:
        self._reviews_terms = AspectObjective(
            training,
            states,
            n_factors=n_factors,
            n_aspects=n_aspects,
            text_weight=text_weight,
            factor_penalties=[np.zeros(size) for size in training.sizes],
            bias_penalties=(0, 0),
        )
        self._reviews_terms.penalties.vector[:] = 0
        self.crew = self._reviews_terms.crew
        self._scratch = self._reviews_terms.zeros()

        self._penalties = self.zeros()
        penalties = self.view(self._penalties)
        for side in SIDES:
            penalties.factors(side)[:] = l2
            penalties.logits(side)[:] = l2
            penalties.biases(side)[:] = bias_l2
        penalties.scale_offsets[:] = l2
        # The parameters hold each M_a less the identity.
        self._origin = self.zeros()
        self.view(self._origin).scale_offsets[:] = -1

    @property
    def squared_error(self) -> float:
        """The ratings' term at the point that was evaluated last."""
        return self._reviews_terms.squared_error

    def zeros(self) -> Float32s:
        """A new flat point of zeros."""
        return aligned_zeros(len(self._scratch.vector) + LANES)

    def view(self, point: Float32s) -> Parameters:
        """Named views of all of a point but its global bias."""
        return self._scratch.view(point[:_GLOBAL_BIAS])

    def for_kernels(self, point: Float32s) -> Parameters:
        """A copy, until the next call, whose users' biases hold the global one less the neutral."""
        self._scratch.vector[:] = point[:_GLOBAL_BIAS]
        self._scratch.biases(USERS)[:] += point[_GLOBAL_BIAS] - NEUTRAL_STARS
        return self._scratch

    def __call__(self, point: Float32s, gradient: Float32s) -> float:
        """Return the loss at a flat point, and write its gradient."""
        loss = self._reviews_terms(self.for_kernels(point).vector, gradient[:_GLOBAL_BIAS])
        gradient[_GLOBAL_BIAS:] = 0
        gradient[_GLOBAL_BIAS] = self.view(gradient).biases(USERS).sum(dtype=np.float64)

        distances = point - self._origin
        pulls = self._penalties * distances
        gradient += 2 * pulls
        return loss + dot(pulls, distances, self.crew)


class RandomStartTrainer(Trainer[AspectWeights]):
    """The settings are those of the recipe. The weights are in stars, less the mean rating."""

    def __init__(
        self,
        training: Training,
        *,
        n_factors: int,
        n_aspects: int,
        text_weight: float,
        l2: float,
        bias_l2: float,
        vocabulary_size: int,
        sentiment_words: WordChoice | None,
        lbfgs_iterations: int,
    ) -> None:
        stars = Stars.of(training)
        around_neutral = (stars.ratings - NEUTRAL_STARS).astype(np.float32)
        self._training = training = dataclasses.replace(training, ratings=around_neutral)
        self._mean = stars.mean
        self._lbfgs_iterations = lbfgs_iterations
        self._rng = training.rng("aspects")
        # Stopping restrains the fit. New ids are solved for exactly, and so need a real penalty.
        self._fold_in_penalties = FoldInPenalties(
            bias=max(float(bias_l2), MODERATE_PENALTIES.bias),
            constant=max(float(l2), MODERATE_PENALTIES.constant),
        )

        self._vocabulary, spans = training.words(vocabulary_size)
        listed = () if sentiment_words is None else sentiment_words
        self._is_sentiment_word = is_listed(self._vocabulary.words, listed)
        self._states = token_states(training, spans, self._is_sentiment_word, n_aspects, _SHARPNESS)
        self._objective = PlainObjective(
            training,
            self._states,
            n_factors=n_factors,
            n_aspects=n_aspects,
            text_weight=text_weight,
            l2=l2,
            bias_l2=bias_l2,
        )
        self._point = self._objective.zeros()
        self._optimiser = LBFGS(len(self._point), self._objective.crew)
        # The same for every parameter, so it sets only the length of a round's first step.
        self._scaling = np.full_like(self._point, 1 / (2 * len(training.ratings)))

    def initialize(self) -> None:
        """Draw every token's state, and all the parameters but the biases."""
        # That code starts it at zero. The first sweep then finds nearly all sentiment negative,
        # which holds the ratings down for longer than the factors take to overfit.
        self._point[_GLOBAL_BIAS] = self._mean
        parameters = self._objective.view(self._point)
        # Under parameters of zero, equal weights make the five switches equally likely.
        self._states.initialize(
            parameters.kernel_arrays,
            word_weights=np.ones(
                (len(self._vocabulary), len(POLARITIES), parameters.n_aspects + 1)
            ),
            item_weights=np.ones(len(self._vocabulary)),
            seed=kernel_seed(self._rng),
            team=self._training.team,
        )
        for side in SIDES:
            for table in parameters.factors(side), parameters.logits(side):
                table[:] = self._rng.normal(0, _FIRST_DEVIATION, table.shape)
        # A diagonal M_a starts with the norm of a full matrix of such entries.
        deviation = _FIRST_DEVIATION * math.sqrt(parameters.n_factors)
        offsets = parameters.scale_offsets
        offsets[:] = self._rng.normal(0, deviation, offsets.shape) - 1

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, AspectWeights]:
        """Run one Gibbs sweep, and then the steps on the parameters."""
        arrays = self._objective.for_kernels(self._point).kernel_arrays
        self._states.sweep(arrays, kernel_seed(self._rng), self._training.team)
        self._optimiser.minimise(
            self._objective, self._point, self._scaling, self._lbfgs_iterations
        )
        return self._objective.squared_error / len(self._training.ratings), self._weights()

    def _weights(self) -> AspectWeights:
        """A snapshot. What the global bias has beyond the mean goes to the known users' biases."""
        sizes = self._training.sizes
        present = self._objective.for_kernels(self._point)
        parameters = zeros_with_unknown(sizes, present.n_factors, present.n_aspects)
        parameters.copy_from(present, sizes)
        counts = counts_of(
            self._states, self._vocabulary, self._is_sentiment_word, present.n_aspects
        )
        penalties = self._fold_in_penalties, self._fold_in_penalties
        weights = AspectWeights(parameters, counts, penalties)
        weights.biases(USERS)[:] += NEUTRAL_STARS - self._mean
        return weights
