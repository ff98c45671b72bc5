"""What the topic models share: topic shares, and the words that describe a topic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Strings
from fastrev._utils.settings import IntRange
from fastrev.core.explanation import Evidence
from fastrev.data.text.stop_words import is_stop_word

_TOPICS_SHOWN = 4
_WORDS_SHOWN = 8


def row_means(table: NDArray[Any]) -> NDArray[Any]:
    """Each row's mean, as a column. On short rows this is several times as fast as `mean`."""
    means: NDArray[Any] = np.einsum("nk->n", table)[:, None] / table.shape[1]
    return means


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """The softmax of each row."""
    # NumPy reduces short rows slowly, unless the columns lie in one piece.
    largest = np.asfortranarray(logits).max(axis=1)
    weights: NDArray[Any] = np.exp(logits - largest[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def centred_logs(counts: NDArray[Any]) -> NDArray[Any]:
    """The logits, with a mean of zero, whose softmax gives each row's shares of these counts."""
    logs = np.log(counts)
    centred: NDArray[Any] = logs - row_means(logs)
    return centred


def distinctive_words(
    words: Strings, topics: NDArray[Any], n: int, usual: NDArray[Any] | None = None
) -> list[list[str]]:
    """For each topic, the n words that most set it apart. Stop words are left out.

    Words are ranked by p * log(p / q), their term in the Kullback-Leibler divergence of the
    topic's distribution p from the usual one q.

    Parameters
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    topics : ndarray of shape (n_topics, n_words)
        Each topic's weights or counts.
    n : int
        The length of a list.
    usual : ndarray of shape (n_words,) or None
        The weights or counts of q. None takes the mean of the topics.
    """
    IntRange(1).check("n", n)
    p = topics.astype(np.float64) + 1e-12
    p /= p.sum(axis=1, keepdims=True)
    q = p.mean(axis=0) if usual is None else usual / usual.sum()
    distinction = p * np.log(p / q)
    is_shown = ~is_stop_word(words)
    shown_words = words[is_shown]
    return [
        list(shown_words[np.argsort(-row, kind="stable")[:n]]) for row in distinction[:, is_shown]
    ]


def topic_evidence(
    words: Strings, topics: NDArray[Any], shares: NDArray[Any], kind: str
) -> list[Evidence]:
    """The topics with the largest shares, each with its words and its share."""
    topic_words = distinctive_words(words, topics, _WORDS_SHOWN)
    largest = np.argsort(-shares, kind="stable")[:_TOPICS_SHOWN]
    return [Evidence(f"{kind} {k}", " ".join(topic_words[k]), float(shares[k])) for k in largest]
