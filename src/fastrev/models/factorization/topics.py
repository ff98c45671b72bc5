"""What the topic models share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Strings
from fastrev._utils.settings import IntRange
from fastrev.core.explanation import Evidence

_TOPICS_SHOWN, _WORDS_SHOWN = 4, 8


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    weights: NDArray[Any] = np.exp(logits - logits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def distinctive_words(
    words: Strings, topics: NDArray[Any], n: int, usual: NDArray[Any] | None = None
) -> list[list[str]]:
    """For each row of weights, the n words that most set it apart from `usual` or the mean."""
    IntRange(1).check("n", n)
    shares = topics.astype(np.float64) + 1e-12
    shares /= shares.sum(axis=1, keepdims=True)
    usual = shares.mean(axis=0) if usual is None else usual / usual.sum()
    distinction = shares * np.log(shares / usual)
    return [list(words[np.argsort(-row, kind="stable")[:n]]) for row in distinction]


def topic_evidence(
    words: Strings, topics: NDArray[Any], shares: NDArray[Any], kind: str
) -> list[Evidence]:
    """The largest topics, each with its words and share."""
    lists = distinctive_words(words, topics, _WORDS_SHOWN)
    largest = np.argsort(-shares, kind="stable")[:_TOPICS_SHOWN]
    return [Evidence(f"{kind} {n}", " ".join(lists[n]), float(shares[n])) for n in largest]
