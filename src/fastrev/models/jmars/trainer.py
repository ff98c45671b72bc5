"""Fits JMARS by Gibbs EM: redraw every token's state, then run L-BFGS on the ratings and counts."""

import numpy as np

from fastrev._kernels.common.lbfgs import LBFGS
from fastrev._kernels.models.jmars import TokenStates
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Bools
from fastrev._utils.threads import one_blas_thread
from fastrev.core.training import ITEMS, SIDES, Trainer, Training, kernel_seed
from fastrev.data.text.bags import word_counts
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.models.factorization.penalties import factor_penalties, fold_in_penalties
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.sgd import randomise
from fastrev.models.factorization.shrinkage import Shrinkage
from fastrev.models.jmars.objective import AspectObjective
from fastrev.models.jmars.sentiment_words import WordChoice, is_listed, rating_shifts
from fastrev.models.jmars.start import (
    StateWeights,
    item_topics,
    weights_from_topics,
)
from fastrev.models.jmars.weights import AspectWeights, zeros_with_unknown
from fastrev.models.jmars.word_counts import MATCHING_PRIOR, OTHER_PRIOR, POLARITIES, WordCounts

_SWITCH_PRIOR = 1.0
# c: a sentiment word about a standardised rating r is positive with the chance sigmoid(c * r).
_SHARPNESS = 1.5
# Past this many words, a review's sentiment could outweigh its rating and pull the fit away.
_LONG_REVIEW = 500


class JMARSTrainer(Trainer[AspectWeights]):
    """The settings are those of `JMARS`."""

    def __init__(
        self,
        training: Training,
        *,
        n_factors: int,
        n_aspects: int,
        text_weight: float,
        l2: float | None,
        bias_l2: float | None,
        vocabulary_size: int,
        sentiment_words: WordChoice | None,
        lbfgs_iterations: int,
    ) -> None:
        self._training = training
        self._n_factors = n_factors
        self._n_aspects = n_aspects
        self._lbfgs_iterations = lbfgs_iterations
        self._rng = training.rng("aspects")
        self._vocabulary, self._spans = training.words(vocabulary_size)
        self._ridge = ridge_biases(training, bias_l2, bias_l2)

        residuals = training.ratings - self._ridge.biases[ITEMS][training.ids[ITEMS]]
        self._rating_shifts = rating_shifts(word_counts(self._spans, training.team), residuals)
        if sentiment_words is None:
            self._is_sentiment_word = self._rating_shifts.is_clear
        else:
            self._is_sentiment_word = is_listed(self._vocabulary.words, sentiment_words)

        self._states = token_states(
            training, self._spans, self._is_sentiment_word, n_aspects, _SHARPNESS
        )
        self._objective = AspectObjective(
            training,
            self._states,
            n_factors=n_factors,
            n_aspects=n_aspects,
            text_weight=_lowered_for_long_reviews(text_weight, self._spans),
            factor_penalties=factor_penalties(training, l2, self._ridge.noise),
            bias_penalties=self._ridge.penalties,
        )
        self._shrinkage = Shrinkage(training, self._ridge, n_factors) if l2 is None else None
        self._point = self._objective.zeros()
        self._optimiser = LBFGS(len(self._point.vector), self._objective.crew)
        self._fold_in_penalties = fold_in_penalties(training, self._ridge, l2)

    def initialize(self) -> None:
        """Start from ridge biases, small random factors, and the topics of a plain topic model."""
        for side in SIDES:
            randomise(self._point.factors(side), self._rng)
            self._point.biases(side)[:] = self._ridge.biases[side]
        topics = item_topics(self._training, self._spans, self._n_aspects, self._rng)
        self._point.logits(ITEMS)[:] = topics.logits
        self._draw_first_states(
            weights_from_topics(topics.phi, self._is_sentiment_word, self._rating_shifts.shifts)
        )

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, AspectWeights]:
        """Run one Gibbs sweep, and then L-BFGS."""
        self._states.sweep(self._point.kernel_arrays, kernel_seed(self._rng), self._training.team)
        if self._shrinkage:
            self._shrink(self._shrinkage)
        self._optimiser.minimise(
            self._objective,
            self._point.vector,
            self._objective.preconditioner(self._point).vector,
            self._lbfgs_iterations,
        )
        mse = self._objective.squared_error / len(self._training.ratings)
        if self._shrinkage:
            with one_blas_thread():
                self._shrinkage.follow([self._point.factors(side) for side in SIDES], mse)
        return mse, self._weights()

    def _shrink(self, shrinkage: Shrinkage) -> None:
        """Give the objective the present penalties on the factors, and spare what they spare."""
        pull = self._objective.zeros()
        for side in SIDES:
            self._objective.penalties.factors(side)[:] = shrinkage.penalties(side)
            pull.factors(side)[:] = shrinkage.penalties(side) * shrinkage.spared[side]
        self._objective.pull = pull.vector

    def _draw_first_states(self, weights: StateWeights) -> None:
        self._states.initialize(
            self._point.kernel_arrays,
            word_weights=weights.by_state,
            item_weights=weights.of_item,
            seed=kernel_seed(self._rng),
            team=self._training.team,
        )

    def _weights(self) -> AspectWeights:
        """A snapshot of the parameters and the word counts."""
        sizes = self._training.sizes
        parameters = zeros_with_unknown(sizes, self._n_factors, self._n_aspects)
        parameters.copy_from(self._point, sizes)
        counts = counts_of(self._states, self._vocabulary, self._is_sentiment_word, self._n_aspects)
        return AspectWeights(parameters, counts, self._fold_in_penalties)


def token_states(
    training: Training, spans: Spans, is_sentiment_word: Bools, n_aspects: int, sharpness: float
) -> TokenStates:
    """The sampler for these rows, under JMARS's priors. A rating of 0 is neutral."""
    return TokenStates(
        spans,
        training.ids,
        training.sizes,
        training.ratings,
        is_sentiment_word=is_sentiment_word,
        n_aspects=n_aspects,
        sharpness=sharpness,
        matching_prior=MATCHING_PRIOR,
        other_prior=OTHER_PRIOR,
        switch_prior=_SWITCH_PRIOR,
        team=training.team,
    )


def counts_of(
    states: TokenStates, vocabulary: Vocabulary, is_sentiment_word: Bools, n_aspects: int
) -> WordCounts:
    """A snapshot of the sampler's counts of the words."""
    padded_counts = states.word_counts.T.reshape(len(POLARITIES), -1, len(vocabulary))
    return WordCounts(
        words=vocabulary.words,
        totals=vocabulary.counts,
        by_state=padded_counts[:, : n_aspects + 1].copy(),
        is_sentiment_word=is_sentiment_word,
    )


def _lowered_for_long_reviews(text_weight: float, spans: Spans) -> float:
    """The weight, lowered in proportion if the average token lies in a long review."""
    typical_length = float(np.average(spans.lengths, weights=spans.lengths))
    return text_weight / max(1, typical_length / _LONG_REVIEW)
