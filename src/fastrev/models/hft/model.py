"""Hidden Factors as Topics (McAuley & Leskovec, 2013)."""

import dataclasses
from typing import ClassVar, cast

import numpy as np

from fastrev._kernels.common import lbfgs
from fastrev._kernels.common.arrays import MAX_WIDTH, padded
from fastrev._kernels.common.lbfgs import MANY_PARAMETERS
from fastrev._kernels.text.topics import TopicSampler
from fastrev._utils.arrays import Float32s, Strings
from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.explanation import Evidence
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import (
    SIDE_NAMES,
    SIDES,
    Epochs,
    FoldInData,
    Size,
    Training,
    kernel_seed,
)
from fastrev.models.factorization.factors import FactorModel, Factors
from fastrev.models.factorization.fold_in import TextPrior
from fastrev.models.factorization.penalties import factor_penalties, newcomer_penalties
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.topics import distinctive_words, softmax, topic_evidence
from fastrev.models.hft.kappa import KappaEstimator
from fastrev.models.hft.objective import Objective

# Pseudo-counts keep a topic that drew no token this round within reach of the next.
_WORD_PSEUDO_COUNT = 0.1
_DOCUMENT_PSEUDO_COUNT = 2.0
_FOLD_IN_SWEEPS = 20


@dataclasses.dataclass(frozen=True, eq=False)
class TopicFactors(Factors):
    words: Strings
    topic_words: Float32s
    """Row k is topic k's distribution over the words."""
    kappa: float


@dataclasses.dataclass(kw_only=True, eq=False)
class HFT(FactorModel):
    """MF in which softmax(kappa * factors) are also an item's or a user's topic shares.

    An epoch is one round: draw every token's topic, then run L-BFGS on the ratings and the counts.
    A number for `l2` is the paper's penalty, and L-BFGS then learns kappa too. None takes the
    penalty from the noise, as MF does, and kappa from how well the topics predict ratings.
    """

    needs_text = True
    divergence_remedy = "Lower text_weight, or raise l2."
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "text_weight": (0.01, 10),
        "topics": ["item", "user"],
    }
    l2_form = "once"

    n_factors: int = 8
    lbfgs_iterations: int = 20
    topics: str = "item"
    text_weight: float = 1.0
    l2: float | None = None
    bias_l2: float | None = None
    vocabulary_size: int = 5000

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "lbfgs_iterations": IntRange(1),
        "topics": OneOf("item", "user"),
        "text_weight": FloatRange(high=1e6),
        "l2": FloatRange(),
        "bias_l2": FloatRange(),
        "vocabulary_size": IntRange(1),
    }

    def _bytes_needed(self, size: Size) -> float:
        """L-BFGS holds about twenty vectors, or fourteen if they are long."""
        floats = (padded(self.n_factors) + 1) * size.ids
        return 4 * floats * (22 if floats < MANY_PARAMETERS else 16) + 3 * size.tokens

    def _train(self, training: Training) -> Epochs:
        side, rng = SIDE_NAMES.index(self.topics), training.rng("topics")
        vocabulary, spans = training.words(self.vocabulary_size)
        sampler = TopicSampler(spans, training.ids[side], training.sizes[side], training.team)
        ridge = ridge_biases(training, self.bias_l2, self.bias_l2)
        penalties = factor_penalties(training, self.l2, ridge.noise)
        objective = Objective(training, side, self.n_factors, penalties, ridge.penalties)
        estimator = None
        if self.l2 is None and self.text_weight:
            estimator = KappaEstimator(training, objective, side, ridge.biases)
        point, core = objective.zeros(), Factors.zeros(training.sizes, self.n_factors)
        core.penalties[:] = newcomer_penalties(training, ridge, self.l2)
        for s in SIDES:
            objective.biases(point, s)[:] = ridge.biases[s]
        # Random shares part the topics in the first round; equal ones would take dozens.
        logits = objective.factors(point, side)
        logits[:] = rng.standard_normal(logits.shape, np.float32)
        phi = np.ones((len(vocabulary), self.n_factors), np.float32)

        for _ in range(self.epochs):
            theta = softmax(logits)
            by_document, by_word = sampler.sample(theta, phi, kernel_seed(rng), training.team)
            # Given the counts, the word distributions have a closed-form optimum.
            phi = by_word.astype(np.float32) + _WORD_PSEUDO_COUNT
            phi /= phi.sum(axis=0)
            counts = by_document.astype(np.float32) + _DOCUMENT_PSEUDO_COUNT
            objective.counts[:] = self.text_weight * counts
            if estimator:
                point[-1] = estimator.log_kappa(counts, ridge.noise, penalties[1 - side])
            scaling = objective.scaling(point)
            if self.l2 is None:
                scaling[-1] = 0
            lbfgs.minimise(objective, point, scaling, self.lbfgs_iterations)

            kappa = objective.kappa(point)
            weights = TopicFactors(*core.core, vocabulary.words, phi.T, kappa)
            for s in SIDES:
                weights.biases(s)[:] = objective.biases(point, s)
                weights.factors(s)[:] = objective.factors(point, s)
                weights.factors(s)[:] *= 1 / kappa if s == side else kappa
            yield objective.squared_error / len(training.ratings), weights

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> Factors:
        words, kappa = stored.strings("words"), stored.number("kappa")
        stored.require(kappa > 0, "kappa")
        topics = stored.within("topic_words", np.float32, self.n_factors, len(words))
        return TopicFactors(*super()._restore(stored, sizes).core, words, topics, kappa)

    def _text_prior(self, new: FoldInData, weights: TopicFactors) -> TextPrior:
        """New documents' topics are sampled under the known word distributions."""
        side, rng = SIDE_NAMES.index(self.topics), new.rng("topics")
        (rows, owners), counts = new.of(side), np.ones((new.n_new(side), self.n_factors))
        sampler = TopicSampler(new.spans(weights.words, rows), owners, len(counts), new.team)
        for _ in range(_FOLD_IN_SWEEPS):
            drawn = sampler.sample(counts, weights.topic_words.T, kernel_seed(rng), new.team)[0]
            counts[:] = drawn + _DOCUMENT_PSEUDO_COUNT
        logits = np.log(counts) - np.log(counts).mean(axis=1, keepdims=True)
        curvature = self.text_weight * weights.kappa**2 * counts.mean(axis=1) / 2
        found = curvature[:, None] * logits / weights.kappa, curvature
        return lambda s: found if s == side else (np.zeros((new.n_new(s), self.n_factors)), 0.0)

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        weights, side = cast(TopicFactors, self._factors), SIDE_NAMES.index(self.topics)
        if (row := (user, item)[side]) < 0:
            return []
        shares = softmax(weights.kappa * weights.factors(side)[[row]])[0]
        return topic_evidence(weights.words, weights.topic_words, shares, f"{self.topics}'s topic")

    def top_words(self, n: int = 10) -> list[list[str]]:
        """For each topic, the n words that most set it apart from the average topic."""
        weights = cast(TopicFactors, self._factors)
        return distinctive_words(weights.words, weights.topic_words, n)
