"""TopicMF (Bao, Fang & Zhang, 2014)."""

import dataclasses
from typing import Any, ClassVar, cast

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH, aligned_zeros, padded
from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.models.topicmf import ReviewWords
from fastrev._utils.arrays import Float32s, Float64s, Strings
from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.explanation import Evidence
from fastrev.core.fold_in import FoldInData, NewIds
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import (
    ITEMS,
    SIDES,
    USERS,
    Epochs,
    Size,
    Training,
    decayed,
)
from fastrev.data.text.bags import inverse_frequencies, weighted, word_counts
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.fold_in import Prior, PriorOf
from fastrev.models.factorization.topics import distinctive_words, softmax, topic_evidence
from fastrev.models.mf import MF

# Large enough that factors too small to disturb a rating still tell the topics apart.
_FIRST_KAPPA = {"additive": 20.0, "multiplicative": 100.0}
_TOPIC_UPDATES = 3
_HOLD = 20.0
# No review's vector is longer than one. Unbounded, a topic that hardly any review uses would grow
# until its gradient blew the factors up.
_LONGEST_TOPIC = 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewTopicFactors(Factors):
    words: Strings
    word_weights: Float32s
    topic_words: Float32s
    kappa: Float64s

    def stored(self) -> dict[str, Any]:
        own = "words", "word_weights", "topic_words", "kappa"
        return super().stored() | {name: getattr(self, name) for name in own}


def with_gram(phi: Float32s) -> Float32s:
    """Words by topics, as the kernel takes them."""
    n_words, n_topics = phi.shape
    table = aligned_zeros(n_words + n_topics, padded(n_topics))
    table[:n_words, :n_topics], table[n_words:, :n_topics] = phi, np.einsum("wj,wk->jk", phi, phi)
    return table


@dataclasses.dataclass(kw_only=True, eq=False)
class TopicMF(MF):
    """MF in which the sizes of a pair's factors give the topic shares of its review.

    The shares are softmax(k1 * |p| + k2 * |q|) or, if multiplicative, softmax(k * |p * q|). Their
    mix of non-negative topics is fitted to the review's words by least squares.
    """

    needs_text = True
    fold_in_rounds = 8
    divergence_remedy = "Lower learning_rate or text_weight."
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "text_weight": (0.1, 10),
        "transform": ["additive", "multiplicative"],
    }

    n_factors: int = 8
    transform: str = "additive"
    text_weight: float = 1.0
    weighting: str = "tfidf"
    vocabulary_size: int = 5000

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "transform": OneOf("additive", "multiplicative"),
        "text_weight": FloatRange(high=1e6),
        "weighting": OneOf("tfidf", "frequency"),
        "vocabulary_size": IntRange(1),
    }

    def _weigh(self, counts: Any, word_weights: Float32s) -> Any:
        return weighted(counts, word_weights, to_sum=self.weighting == "frequency")

    def _bytes_needed(self, size: Size) -> float:
        return super()._bytes_needed(size) + 14 * size.tokens

    def _train(self, training: Training) -> Epochs:
        vocabulary, spans = training.words(self.vocabulary_size)
        rng, k, n_words = training.rng("topics"), self.n_factors, len(vocabulary)
        counts, word_weights = word_counts(spans, training.team), np.ones(n_words, np.float32)
        if self.weighting == "tfidf":
            word_weights[:] = inverse_frequencies(counts)
        matrix, ratings = self._weigh(counts, word_weights), self._rating_sgd(training)
        ratings.initialize()
        rows, blocks = ratings.weights.rows, ReviewBlocks(training.ids, rng)
        reviews = ReviewWords(matrix, training.ids, rows, k, self.transform == "multiplicative")
        phi = (matrix.mean(axis=0)[:, None] * rng.uniform(0.5, 1.5, (n_words, k))).astype(
            np.float32
        )
        kappa = np.full(2, _FIRST_KAPPA[self.transform])

        def text_epoch(rate: float) -> None:
            topics = with_gram(phi)
            sums = aligned_zeros(blocks.n_groups, *topics.shape)
            # The rating level descends half its squared error, so this takes half as well.
            step, kappas = rate * self.text_weight / 2, kappa.tolist()
            parts = blocks.sweep(
                lambda group, order: reviews.descend(order, topics, kappas, step, sums[group]),
                training.team,
            )
            kappa[:] *= np.exp(
                np.clip(-step * kappa * np.sum(parts, axis=0)[1:] / spans.n_texts, -1, 1)
            )
            by_word, by_topic = np.split(sums.sum(axis=0)[:, :k], [n_words])
            for _ in range(_TOPIC_UPDATES):
                phi[:] *= by_word / (np.einsum("wj,jk->wk", phi, by_topic) + 1e-20)
                phi[:] /= np.maximum(np.linalg.norm(phi, axis=0) / _LONGEST_TOPIC, 1)
                np.maximum(phi, 1e-9, out=phi)  # zero could never grow again

        for epoch in range(self.epochs):
            rate = decayed(self.learning_rate, epoch / self.epochs)
            text_epoch(rate)
            topics = phi.T.copy(), kappa.copy()
            yield (
                ratings.run_epoch(epoch, self.epochs)[0],
                ReviewTopicFactors(
                    ratings.weights.rows,
                    ratings.weights.n_factors,
                    ratings.weights.penalties,
                    0.0,
                    vocabulary.words,
                    word_weights,
                    *topics,
                ),
            )

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> Factors:
        words, kappa = stored.strings("words"), stored.within("kappa", np.float64, 2)
        word_weights = stored.within("word_weights", np.float32, len(words), low=1e-20)
        topics = stored.within("topic_words", np.float32, self.n_factors, len(words))
        return ReviewTopicFactors.extending(
            super()._restore(stored, sizes),
            words=words,
            word_weights=word_weights,
            topic_words=topics,
            kappa=kappa,
        )

    def _text_prior(self, new: FoldInData, weights: ReviewTopicFactors) -> PriorOf:
        """Each round steps on the text from the present rows, and holds the solution near there."""
        matrix = self._weigh(word_counts(new.spans(weights.words), new.team), weights.word_weights)
        topics, kappa = with_gram(weights.topic_words.T), weights.kappa.tolist()
        used, places = zip(*(np.unique(ids, return_inverse=True) for ids in new.ids), strict=True)
        ids, step = [x.astype(np.int32) for x in places], self.text_weight / 2 / _HOLD

        def prior(new_ids: NewIds) -> Prior:
            side = new_ids.side
            rows = [weights.rows[s][used[s]] for s in SIDES]
            reviews = ReviewWords(
                matrix, ids, rows, self.n_factors, self.transform == "multiplicative"
            )
            reviews.descend(new_ids.rows, topics, kappa, step, np.zeros_like(topics))
            return Prior(
                _HOLD * rows[side][-new.n_new(side) :, : self.n_factors].astype(float), _HOLD
            )

        return prior

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        weights = cast(ReviewTopicFactors, self._factors)
        if min(user, item) < 0:
            return []
        sizes = np.abs([weights.factors(USERS)[user], weights.factors(ITEMS)[item]])
        additive = self.transform == "additive"
        logits = weights.kappa @ sizes if additive else weights.kappa[0] * sizes.prod(axis=0)
        return topic_evidence(weights.words, weights.topic_words, softmax(logits[None])[0], "topic")

    def top_words(self, n: int = 10) -> list[list[str]]:
        """For each topic, the n words that most set it apart from the average topic."""
        weights = cast(ReviewTopicFactors, self._factors)
        return distinctive_words(weights.words, weights.topic_words, n)
