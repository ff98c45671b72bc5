"""JMARS's word distributions phi, which the collapsed sampler keeps as counts of tokens."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Bools, Float64s, Int32s, Int64s, Strings
from fastrev.models.factorization.topics import distinctive_words

# A token's polarity, as in aspects.h.
POLARITIES = POSITIVE, NEGATIVE, NEUTRAL = range(3)
WITH_SENTIMENT = slice(POSITIVE, NEUTRAL)
# A token's aspect. One without any is general sentiment or, if it is neutral, background.
NO_ASPECT = -1
WITH_ASPECT = slice(NO_ASPECT)

# The Dirichlet priors eta. The larger is for a sentiment word in a distribution of sentiment, and
# for an ordinary word in any other distribution.
MATCHING_PRIOR = 0.01
OTHER_PRIOR = 0.001


@dataclasses.dataclass(frozen=True, eq=False)
class WordCounts:
    """How many training tokens of each word the sampler gave to each word distribution.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    totals : ndarray of shape (n_words,)
        All the tokens of each word.
    by_state : ndarray of shape (3, n_aspects + 1, n_words)
        The tokens by polarity and aspect. Those that are left are the items' own.
    is_sentiment_word : ndarray of shape (n_words,)
        Which words the priors treated as sentiment words.
    """

    words: Strings
    totals: Int64s
    by_state: Int32s
    is_sentiment_word: Bools

    @property
    def of_items(self) -> Int64s:
        """The tokens of the items' own distributions, all together, of shape (n_words,)."""
        counts: Int64s = self.totals - self.by_state.sum(axis=(0, 1))
        return counts

    def phi(self, counts: NDArray[Any], *, of_sentiment: bool) -> Float64s:
        """The posterior mean (n + eta) / sum(n + eta), for counts whose last axis is the words."""
        eta = np.where(self.is_sentiment_word == of_sentiment, MATCHING_PRIOR, OTHER_PRIOR)
        smoothed = counts + eta
        distributions: Float64s = smoothed / smoothed.sum(axis=-1, keepdims=True)
        return distributions

    def distributions(self) -> dict[str, Float64s]:
        """Every phi, by name."""
        named = {}
        for name, counts in self._neutral_counts().items():
            named[name] = self.phi(counts, of_sentiment=False)
        for opposites in self._sentiment_counts():
            for name, counts in opposites.items():
                named[name] = self.phi(counts, of_sentiment=True)
        return named

    def top_words(self, n: int) -> dict[str, list[str]]:
        """What sets each neutral phi apart from all the text, and each other from its opposite."""
        named = self._distinctive_words(self._neutral_counts(), n, usual=self.totals)
        for opposites in self._sentiment_counts():
            named |= self._distinctive_words(opposites, n, usual=None)
        return named

    def _distinctive_words(
        self, counts: dict[str, NDArray[Any]], n: int, usual: Int64s | None
    ) -> dict[str, list[str]]:
        lists = distinctive_words(self.words, np.array(list(counts.values())), n, usual)
        return dict(zip(counts, lists, strict=True))

    def _neutral_counts(self) -> dict[str, NDArray[Any]]:
        by_aspect = self.by_state[NEUTRAL, WITH_ASPECT]
        named = {f"aspect {aspect}": counts for aspect, counts in enumerate(by_aspect)}
        return named | {"background": self.by_state[NEUTRAL, NO_ASPECT], "item": self.of_items}

    def _sentiment_counts(self) -> list[dict[str, NDArray[Any]]]:
        """The positive and the negative counts of each aspect, and then of general sentiment."""
        n_aspects = len(self.by_state[NEUTRAL, WITH_ASPECT])
        prefixes = {aspect: f"aspect {aspect} " for aspect in range(n_aspects)} | {NO_ASPECT: ""}
        return [
            {
                f"{prefix}positive": self.by_state[POSITIVE, aspect],
                f"{prefix}negative": self.by_state[NEGATIVE, aspect],
            }
            for aspect, prefix in prefixes.items()
        ]
