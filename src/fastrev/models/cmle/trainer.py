"""Fits CMLE: each epoch trains the words, then the projection, and then the ratings."""

import dataclasses
import functools
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from fastrev._utils.arrays import Float32s
from fastrev.core.training import SIDES, Trainer, Training, kernel_seed
from fastrev.errors import DivergenceError
from fastrev.models.cmle.ablations import review_topics, reviews_tied_to_factors
from fastrev.models.cmle.projection_level import ProjectionLevel
from fastrev.models.cmle.weights import WordFactors
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.sgd import RatingDescent
from fastrev.models.words.level import WordLevel
from fastrev.models.words.noise import NoiseOf
from fastrev.models.words.shards import WordShards

_REVIEWS_FOR_A_MEAN = 20_000


class CMLETrainer(Trainer[WordFactors]):
    """Ascends L = L_t + alpha * L_m + L_b (Eq. 12), one term at a time.

    The settings are those of `CMLE`. `rating_level` trains L_b, `noise_of` follows `sampling`,
    and `diverged` makes the error to raise from a phrase that says when it happened.
    """

    shares_negatives: ClassVar[bool] = True
    """Whether words of different reviews share their negatives."""

    def __init__(
        self,
        training: Training,
        *,
        rating_level: RatingDescent,
        alpha: float,
        text_learning_rate: float,
        window: int,
        negatives: int,
        subsample: float | None,
        vocabulary_size: int,
        min_count: int,
        variant: str,
        noise_of: NoiseOf,
        diverged: Callable[[str], DivergenceError],
    ) -> None:
        self._training = training
        self._alpha = alpha
        self._text_learning_rate = text_learning_rate
        self._vocabulary_size = vocabulary_size
        self._variant = variant
        self._has_projection = alpha > 0 and variant != "equivalence"
        self._diverged = diverged
        # The ratings have a stream of their own, so that alpha = 0 gives exactly MF.
        self._rng = training.rng("text")

        vocabulary, spans = training.words(vocabulary_size, min_count)
        n_factors = rating_level.weights.n_factors
        rows_with_text = np.flatnonzero(spans.lengths)
        self._rows_for_mean = rows_with_text[:: 1 + len(rows_with_text) // _REVIEWS_FOR_A_MEAN]

        self._word_level = WordLevel(
            spans,
            vocabulary.counts,
            self._rng,
            n_factors=n_factors,
            window=window,
            negatives=negatives,
            subsample=subsample,
            noise_of=noise_of,
            share_negatives=self.shares_negatives,
            hold_reviews=variant == "equivalence",
        )
        self._projection_level = ProjectionLevel(
            training, rows_with_text, self._rng, negatives=negatives, noise_of=noise_of
        )
        self._rating_level = rating_level

        # The weights are views of the tables that the levels train.
        level = self._word_level
        self._reviews = level.unpadded(level.reviews)
        self._weights = WordFactors.extending(
            rating_level.weights,
            words=vocabulary.words,
            word_counts=vocabulary.counts,
            input_vectors=level.unpadded(level.inputs),
            output_vectors=level.unpadded(level.outputs),
            mean_review=np.zeros(n_factors, np.float32),
            review_vectors=self._reviews,
        )

    def initialize(self) -> None:
        """Start the ratings as MF does, and the text from small random vectors."""
        self._rating_level.initialize()
        self._word_level.initialize()
        if self._variant == "lda":
            self._reviews[:] = review_topics(
                self._training.reviews,
                vocabulary_size=self._vocabulary_size,
                n_topics=self._weights.n_factors,
                seed=self._training.seed,
            )

    def run_epoch(self, epoch: int, n_epochs: int) -> tuple[float, WordFactors]:
        """Train each level on every review once."""
        self._train_words(epoch, n_epochs)
        training_mse, factors = self._train_factors(epoch, n_epochs)

        mean_review = self._reviews[self._rows_for_mean].mean(axis=0, dtype=np.float64)
        self._weights.mean_review[:] = mean_review
        return training_mse, dataclasses.replace(self._weights, offset=factors.offset)

    @functools.cached_property
    def _word_shards(self) -> WordShards:
        """Made when first needed, since some ablations have no word level."""
        return WordShards(self._word_level)

    def _train_words(self, epoch: int, n_epochs: int) -> None:
        """Ascend L_t. The RandomD, RandomW and LDA ablations do without it."""
        if self._variant == "full":
            self._run_word_shards(epoch, n_epochs)
        elif self._variant == "equivalence":
            ids = self._training.ids
            with reviews_tied_to_factors(self._reviews, self._weights, ids, self._alpha):
                self._run_word_shards(epoch, n_epochs)
        if not np.isfinite(self._weights.output_vectors).all():
            raise self._diverged(f"in the words of epoch {epoch + 1}")

    def _run_word_shards(self, epoch: int, n_epochs: int) -> None:
        self._word_shards.run_epoch(
            self._text_learning_rate,
            start=epoch / n_epochs,
            stop=(epoch + 1) / n_epochs,
            team=self._training.team,
        )

    def _train_factors(self, epoch: int, n_epochs: int) -> tuple[float, Factors]:
        """Ascend alpha * L_m, and then L_b."""
        # The seed is drawn even if it goes unused, because the word level's draws follow it.
        seed = kernel_seed(self._rng)
        if self._has_projection:
            reviews = [self._reviews_to_project() for _ in SIDES]
            rate = self._alpha * self._rating_level.rate(epoch, n_epochs)
            self._projection_level.run_epoch(reviews, self._weights, rate, seed)
        return self._rating_level.run_epoch(epoch, n_epochs)

    def _reviews_to_project(self) -> Float32s:
        """The padded w_d for one visit to each review, which moves it."""
        if self._variant == "random_d":
            # A review moves only after its one visit, so moving a copy keeps it frozen.
            return self._word_level.reviews.copy()
        return self._word_level.reviews
