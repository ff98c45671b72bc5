"""Collaborative Multi-Level Embedding (Zhang, Yuan, Han & Wang, 2016)."""

import dataclasses
from typing import Any, ClassVar, cast

import numpy as np

from fastrev._kernels.models import cmle
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Int64s
from fastrev._utils.extras import import_extra
from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.explanation import Evidence
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import (
    ITEMS,
    SIDE_NAMES,
    USERS,
    Epochs,
    Size,
    Training,
    decayed,
    kernel_seed,
)
from fastrev.data.reviews import Reviews
from fastrev.data.text.bags import row_sums
from fastrev.errors import DataError, SettingError
from fastrev.models.cmle.ablations import equated, review_topics
from fastrev.models.cmle.weights import WordFactors
from fastrev.models.cmle.word_level import WordLevel, noise_table
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.fold_in import Prior, PriorOf
from fastrev.models.mf import MF

_REVIEWS_FOR_A_MEAN = 20_000
_FLOATS_PER_CALL = 20_000_000


@dataclasses.dataclass(kw_only=True, eq=False)
class CMLE(MF):
    """MF whose factors are also trained to be picked out by vectors learned from their reviews.

    An epoch trains the three levels in turn: words, projection (weighted by `alpha`), ratings.
    The other values of `variant` are the paper's ablations.
    """

    needs_text = True
    divergence_remedy = "Lower learning_rate, text_learning_rate or alpha."
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "alpha": (0.02, 0.6),
        "learning_rate": (0.03, 0.2),
    }

    alpha: float = 0.1
    text_learning_rate: float = 0.1
    window: int = 5
    negatives: int = 5
    subsample: float | None = 1e-3
    vocabulary_size: int = 20_000
    min_count: int = 1
    variant: str = "full"
    sampling: str = "negative"

    _setting_rules: ClassVar[Rules] = {
        "alpha": FloatRange(),
        "text_learning_rate": FloatRange(zero=False),
        "window": IntRange(1, 64),
        "negatives": IntRange(1, 63),
        "subsample": FloatRange(high=1),
        "vocabulary_size": IntRange(1),
        "min_count": IntRange(1),
        "variant": OneOf("full", "random_d", "random_w", "lda", "equivalence"),
        "sampling": OneOf("negative", "nce"),
    }

    def check(self, train: Reviews) -> None:
        super().check(train)
        if self.variant == "lda":
            import_extra("gensim", "gensim", "CMLE's LDA variant")

    def prepare(self, train: Reviews) -> None:
        if self.variant == "lda" and self.random_state is not None:
            review_topics(train, self.vocabulary_size, self.n_factors, self.random_state)

    def _word_level(self, spans: Spans, counts: Int64s, rng: np.random.Generator) -> WordLevel:
        sampling = self.window, self.negatives, self.subsample
        nce, hold = self.sampling == "nce", self.variant == "equivalence"
        return WordLevel(spans, counts, self.n_factors, *sampling, rng, nce=nce, hold_reviews=hold)

    def _bytes_needed(self, size: Size) -> float:
        """A vector for each review, and up to 34 copies of one for each word."""
        n_words = min(self.vocabulary_size, size.tokens // 50)
        return super()._bytes_needed(size) + 4 * self.n_factors * (size.rows + 34 * n_words)

    def _train(self, training: Training) -> Epochs:
        vocabulary, spans = training.words(self.vocabulary_size, self.min_count)
        rng, ratings = training.rng("text"), self._rating_sgd(training)
        ratings.initialize()
        words = self._word_level(spans, vocabulary.counts, rng)
        rows, reviews = ratings.weights.rows, words.reviews[:, : self.n_factors]
        if self.variant == "lda":
            shape = self.vocabulary_size, self.n_factors
            reviews[:] = review_topics(training.reviews, *shape, training.seed)
        nce_negatives = self.negatives if self.sampling == "nce" else None
        users, items = (noise_table(counts, nce_negatives) for counts in training.grid.counts)
        with_text = np.flatnonzero(spans.lengths)
        n_calls = 1 + words.reviews.size * self.negatives // _FLOATS_PER_CALL
        vectors = words.outputs[:, : self.n_factors]
        text = vocabulary.words, vocabulary.counts, words.inputs[:, : self.n_factors], vectors
        weights = WordFactors(
            ratings.weights.rows,
            ratings.weights.n_factors,
            ratings.weights.penalties,
            0.0,
            *text,
            np.zeros(self.n_factors, np.float32),
        )
        typical = with_text[:: 1 + len(with_text) // _REVIEWS_FOR_A_MEAN]

        for epoch in range(self.epochs):
            start, stop = epoch / self.epochs, (epoch + 1) / self.epochs
            if self.variant == "equivalence":
                with equated(reviews, weights, training.ids, self.alpha):
                    words.epoch(self.text_learning_rate, start, stop, training.team)
            elif self.variant == "full":
                words.epoch(self.text_learning_rate, start, stop, training.team)
            if not np.isfinite(vectors).all():
                raise self._diverged(f"in the words of epoch {epoch + 1}")
            rate, seed = decayed(self.learning_rate, start), kernel_seed(rng)
            if self.alpha and self.variant != "equivalence":
                # A review moves only after its one visit, so moving a copy keeps it frozen.
                moving = words.reviews.copy() if self.variant == "random_d" else words.reviews
                for order in np.array_split(rng.permutation(with_text), n_calls):
                    cmle.projection_pass(
                        order, moving, training.ids, rows, (users, items), self.negatives,
                        self.alpha * rate, seed,
                    )  # fmt: skip
            weights.mean_review[:] = reviews[typical].mean(axis=0, dtype=np.float64)
            yield ratings.run_epoch(epoch, self.epochs)[0], weights

    def nearest_words(self, *, user: object = None, item: object = None, n: int = 10) -> list[str]:
        """The n words whose vectors point most nearly the same way as one user's or item's."""
        if (user is None) == (item is None):
            raise SettingError("nearest_words takes either user= or item=.")
        IntRange(1).check("n", n)
        side, name, raw_id = (USERS, "user", user) if item is None else (ITEMS, "item", item)
        if (row := (self.fitted_.users, self.fitted_.items)[side].row(raw_id)) < 0:
            raise DataError(f"The {name} {raw_id!r} is not in the training data.")
        return self._word_factors().nearest_words(side, row, n)

    def _word_factors(self) -> WordFactors:
        weights = cast(WordFactors, self._factors)
        if not weights.word_vectors.any():
            raise SettingError(f"CMLE with variant={self.variant!r} learns no word vectors.")
        return weights

    def keyed_vectors(self) -> Any:
        """The input word vectors, as gensim's KeyedVectors."""
        weights = self._word_factors()
        keyed = import_extra("gensim.models", "gensim", "KeyedVectors").KeyedVectors(
            weights.n_factors
        )
        keyed.add_vectors(weights.words.tolist(), weights.input_vectors)
        for word, count in zip(weights.words, weights.word_counts.tolist(), strict=True):
            keyed.set_vecattr(word, "count", count)
        return keyed

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> Factors:
        return WordFactors.around(super()._restore(stored, sizes), stored)

    def _text_prior(self, new: FoldInData, weights: WordFactors) -> PriorOf | None:
        """The projection's gradient at a new row, from review vectors learned under known words."""
        if self.variant != "full":
            return None
        spans = new.spans(weights.words)
        words = self._word_level(spans, weights.word_counts, new.rng("text"))
        reviews = words.infer(weights.input_vectors, weights.word_vectors, self.text_learning_rate)
        pulls = (reviews - weights.mean_review) * (spans.lengths > 0)[:, None]
        pulls *= self.alpha * self.negatives / (self.negatives + 1)
        return lambda ids: Prior(row_sums(ids.row_ids, ids.n_ids, pulls[ids.rows]))

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        weights = cast(WordFactors, self._factors)
        return [
            Evidence(
                f"words nearest the {SIDE_NAMES[side]}",
                " ".join(weights.nearest_words(side, row, 10)),
            )
            for side, row in enumerate((user, item))
            if row >= 0 and weights.word_vectors.any()
        ]
