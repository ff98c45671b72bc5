"""Decides which words JMARS's priors treat as sentiment words."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrev._utils.arrays import Bools, Float64s, Strings
from fastrev._utils.settings import Rule
from fastrev.data.text.tokens import tokenize
from fastrev.errors import DataError

WordChoice = Collection[str] | Collection[tuple[str, str]] | Mapping[str, str]
"""Words, or words with their part-of-speech tags."""

# Adjectives, adverbs and verbs, as Penn Treebank and Universal tags begin.
_SENTIMENT_TAGS = ("JJ", "RB", "VB", "ADJ", "ADV", "VERB")
# A word's shift is clear if it exceeds both of these.
_STANDARD_ERRORS = 3.0
_SMALLEST_SHIFT = 0.15


class WordList(Rule):
    """The rule of the setting `sentiment_words`."""

    def allows(self, value: Any) -> bool:
        """Whether the value is a `WordChoice`. A single string is not."""
        if isinstance(value, str | bytes) or not isinstance(value, Collection):
            return False
        return all(isinstance(entry, str) or _is_tagged_word(entry) for entry in _entries(value))

    def __str__(self) -> str:
        return "a collection of words, or of (word, tag) pairs,"


def _entries(choice: Collection[Any]) -> Iterable[Any]:
    return choice.items() if isinstance(choice, Mapping) else choice


def _is_tagged_word(entry: Any) -> bool:
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    return is_pair and all(isinstance(text, str) for text in entry)


def listed_words(choice: WordChoice) -> list[str]:
    """The words given, or those that a tagger mostly called an adjective, adverb or verb."""
    votes: Counter[str] = Counter()
    for entry in _entries(choice):
        if isinstance(entry, str):
            votes[entry.casefold()] += 1
        else:
            word, tag = entry
            votes[word.casefold()] += 1 if tag.upper().startswith(_SENTIMENT_TAGS) else -1
    chosen = [word for word, balance in votes.items() if balance > 0]
    return sorted(set(tokenize(" ".join(chosen))))


def is_listed(words: Strings, choice: WordChoice) -> Bools:
    """Whether each word of the vocabulary is among the `listed_words`."""
    listed = set(listed_words(choice))
    found = np.array([word in listed for word in words], bool)
    if listed and not found.any():
        raise DataError("None of the sentiment_words occurs in the training text.")
    return found


class RatingShifts(NamedTuple):
    """How each word goes with the ratings.

    Attributes
    ----------
    shifts : ndarray of shape (n_words,)
        The mean of the standardised residuals of the reviews that have the word.
    is_clear : ndarray of shape (n_words,)
        Whether that is too far from zero to be chance, and large enough to matter.
    """

    shifts: Float64s
    is_clear: Bools


def rating_shifts(counts: Any, residuals: Float64s) -> RatingShifts:
    """Measure the shifts, from a sparse matrix of reviews by words and each review's residual."""
    ones = np.ones_like(counts.data)
    has_word = type(counts)((ones, counts.indices, counts.indptr), counts.shape)
    # One pass over the matrix gives both the sums of the residuals and the numbers of reviews.
    summands = np.c_[residuals - residuals.mean(), np.ones(len(residuals))].astype(np.float32)
    sums, n_reviews = (has_word.T @ summands).T
    shifts = sums.astype(np.float64) / n_reviews / (residuals.std() or 1)
    threshold = np.maximum(_STANDARD_ERRORS / np.sqrt(n_reviews), _SMALLEST_SHIFT)
    return RatingShifts(shifts, is_clear=np.abs(shifts) > threshold)
