"""Decides which words JMARS's priors treat as sentiment words."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fastrev._utils.arrays import Bools, Float64s, Strings
from fastrev._utils.settings import Rule
from fastrev.data.text.tokens import tokenize
from fastrev.errors import DataError

WordChoice = Collection[str] | Collection[tuple[str, str]] | Mapping[str, str]

# Adjectives, adverbs and verbs, as Penn Treebank and Universal tags begin.
_SENTIMENT_TAGS = ("JJ", "RB", "VB", "ADJ", "ADV", "VERB")
_STANDARD_ERRORS, _SMALLEST_SHIFT = 3.0, 0.15


class WordList(Rule):
    def allows(self, value: Any) -> bool:
        if isinstance(value, str | bytes) or not isinstance(value, Collection):
            return False
        entries = value.items() if isinstance(value, Mapping) else value
        return all(isinstance(entry, str) or _is_tagged(entry) for entry in entries)

    def __str__(self) -> str:
        return "a collection of words, or of (word, tag) pairs,"


def _is_tagged(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and [isinstance(x, str) for x in entry] == [True, True]


def listed_words(choice: WordChoice) -> list[str]:
    """The words given, or those that a tagger mostly called an adjective, adverb or verb."""
    votes: Counter[str] = Counter()
    for entry in choice.items() if isinstance(choice, Mapping) else choice:
        word, tag = (entry, "ADJ") if isinstance(entry, str) else entry
        votes[word.casefold()] += 1 if tag.upper().startswith(_SENTIMENT_TAGS) else -1
    return sorted(set(tokenize(" ".join(word for word, count in votes.items() if count > 0))))


def listed_flags(words: Strings, choice: WordChoice) -> Bools:
    listed = set(listed_words(choice))
    flags = np.array([word in listed for word in words], bool)
    if listed and not flags.any():
        raise DataError("None of the sentiment_words occurs in the training text.")
    return flags


def rating_association(counts: Any, residuals: Float64s) -> tuple[Float64s, Bools]:
    """For each word, its reviews' mean residual in deviations, and whether it is clearly not 0."""
    present = type(counts)((np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape)
    columns = np.c_[residuals - residuals.mean(), np.ones(len(residuals))].astype(np.float32)
    sums, n_reviews = (present.T @ columns).T
    shifts = sums.astype(np.float64) / n_reviews / (residuals.std() or 1)
    clear = np.abs(shifts) > np.maximum(_STANDARD_ERRORS / np.sqrt(n_reviews), _SMALLEST_SHIFT)
    return shifts, clear
