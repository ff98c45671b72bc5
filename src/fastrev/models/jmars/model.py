"""JMARS: jointly modelling aspects, ratings and sentiments (Diao et al., 2014)."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, cast

import numpy as np

from fastrev._kernels.common import lbfgs
from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._kernels.models import jmars
from fastrev._utils.arrays import Int32s
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev.core import recommending
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import WIDTHS, Model, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import (
    ITEMS,
    SIDES,
    Epochs,
    Size,
    Training,
    kernel_seed,
)
from fastrev.data.text.bags import word_counts
from fastrev.models.factorization.penalties import factor_penalties, fold_in_penalties
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.sgd import randomise
from fastrev.models.factorization.topics import distinctive_words
from fastrev.models.jmars.objective import AspectObjective
from fastrev.models.jmars.sentiment_words import (
    WordChoice,
    WordList,
    listed_flags,
    listed_words,
    rating_association,
)
from fastrev.models.jmars.start import NEUTRAL, first_tables, item_topics
from fastrev.models.jmars.weights import AspectWeights

_WORD_PRIORS, _SWITCH_PRIOR = (0.01, 0.001), 1.0
_SHARPNESS = 1.5
# L-BFGS reaches the optimum that descent stops short of, so it needs a little more penalty.
_CAUTION = 1.7
# Past this many words, a review's sentiment could outweigh its rating and pull the fit away.
_LONG_REVIEW = 500


@dataclasses.dataclass(kw_only=True, eq=False)
class JMARS(Model):
    """A rating mixes the aspects' ratings, and each word of a review has one of five sources.

    They are the background, the item, an aspect, overall sentiment and sentiment about an aspect.
    An epoch is one Gibbs sweep over the words, then L-BFGS. `sentiment_words` takes words, or a
    tagger's (word, tag) pairs; None picks the words that go with high or low training ratings.
    """

    needs_text = True
    divergence_remedy = "Lower text_weight, or raise l2."
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "text_weight": (0.002, 0.2),
        "n_aspects": [3, 5, 7],
    }
    l2_form = "once"

    epochs: int = 20
    n_factors: int = 8
    n_aspects: int = 5
    lbfgs_iterations: int = 5
    text_weight: float = 0.02
    l2: float | None = None
    bias_l2: float | None = None
    vocabulary_size: int = 8000
    sentiment_words: WordChoice | None = None

    _setting_rules: ClassVar[Rules] = {
        "epochs": IntRange(1),
        "n_factors": IntRange(1, MAX_WIDTH),
        "n_aspects": IntRange(1, 63),
        "lbfgs_iterations": IntRange(1),
        "text_weight": FloatRange(high=1e6),
        "l2": FloatRange(),
        "bias_l2": FloatRange(),
        "vocabulary_size": IntRange(1),
        "sentiment_words": WordList(),
    }

    def settings(self) -> dict[str, Any]:
        listed = None if self.sentiment_words is None else listed_words(self.sentiment_words)
        return super().settings() | {"sentiment_words": listed}

    def _bytes_needed(self, size: Size) -> float:
        width = self.n_factors + self.n_aspects + 8
        return 4 * 22 * width * size.ids + 20 * self.n_aspects * size.rows + 12 * size.tokens

    def _train(self, training: Training) -> Epochs:
        vocabulary, spans = training.words(self.vocabulary_size)
        ridge, rng = ridge_biases(training, self.bias_l2, self.bias_l2), training.rng("aspects")
        residuals = training.ratings - ridge.biases[ITEMS][training.ids[ITEMS]]
        shifts, flags = rating_association(word_counts(spans, training.team), residuals)
        if self.sentiment_words is not None:
            flags = listed_flags(vocabulary.words, self.sentiment_words)
        states = jmars.TokenStates(
            spans, training.ids, training.sizes, training.ratings, flags, self.n_aspects,
            _SHARPNESS, _WORD_PRIORS, _SWITCH_PRIOR, training.team,
        )  # fmt: skip
        penalties = factor_penalties(training, self.l2, ridge.noise * _CAUTION), ridge.penalties
        shape = self.n_factors, self.n_aspects
        typical_length = float(np.average(spans.lengths, weights=spans.lengths))
        text_weight = self.text_weight / max(1, typical_length / _LONG_REVIEW)
        objective = AspectObjective(training, states, shape, text_weight, *penalties)
        point, for_newcomers = objective.zeros(), fold_in_penalties(training, ridge, self.l2)
        for side in SIDES:
            factors, _, biases = objective.columns(point, side)
            randomise(factors, rng)
            biases[:] = ridge.biases[side]
        parts = objective.parts(point)
        objective.columns(point, ITEMS)[1][:], topics = item_topics(
            training, spans, self.n_aspects, rng
        )
        states.start(parts, *first_tables(topics, flags, shifts), kernel_seed(rng), training.team)

        for _ in range(self.epochs):
            states.sweep(parts, kernel_seed(rng), training.team)
            lbfgs.minimise(objective, point, objective.scaling(point), self.lbfgs_iterations)
            users, items = (np.pad(parts[side], ((1, 0), (0, 0))) for side in SIDES)
            tables = states.word_counts.T.reshape(3, -1, len(vocabulary))[:, : self.n_aspects + 1]
            text = vocabulary.words, vocabulary.counts, tables.copy(), flags, for_newcomers
            weights = AspectWeights((users, items), parts[2].copy(), self.n_factors, *text)
            yield objective.squared_error / len(training.ratings), weights

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> AspectWeights:
        return AspectWeights.restored(stored, sizes, self.n_factors, self.n_aspects)

    def _fold_in(self, new: FoldInData) -> AspectWeights:
        return cast(AspectWeights, self.fitted_.weights).folded_in(new)

    def _account(self, user: int, item: int) -> ScoreTerms:
        return cast(AspectWeights, self.fitted_.weights).account(user, item)

    def _item_similarity(self) -> Callable[[Int32s], Any]:
        return recommending.cosines(
            np.hstack(cast(AspectWeights, self.fitted_.weights).columns(ITEMS)[:2])[1:]
        )

    @property
    def sentiment_words_(self) -> list[str]:
        """The words that the priors treated as sentiment words."""
        weights = cast(AspectWeights, self.fitted_.weights)
        return list(weights.words[weights.flags])

    def top_words(self, n: int = 10) -> dict[str, list[str]]:
        """The n words that most set each table apart, and all the items' tables as one."""
        weights = cast(AspectWeights, self.fitted_.weights)
        words, totals, tables = weights.words, weights.word_totals, weights.tables
        aspects = [f"aspect {n}" for n in range(len(weights.tilts))]
        neutral = np.vstack([tables[NEUTRAL], totals - tables.sum(axis=(0, 1))])
        lists = distinctive_words(words, neutral, n, totals)
        named = dict(zip([*aspects, "background", "item"], lists, strict=True))
        for at, aspect in enumerate([*aspects, ""]):
            names = f"{aspect} positive".strip(), f"{aspect} negative".strip()
            named.update(zip(names, distinctive_words(words, tables[:NEUTRAL, at], n), strict=True))
        return named
