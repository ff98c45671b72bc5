"""Where JMARS's sampler starts. From random states, aspects take hundreds of sweeps to part."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._kernels.text.spans import Spans
from fastrev._kernels.text.topics import sample_topics
from fastrev._utils.arrays import Bools, Float32s, Float64s
from fastrev.core.training import ITEMS, Training, kernel_seed
from fastrev.models.factorization.topics import softmax

_TOPIC_SWEEPS = 30
_ITEM_PSEUDO_COUNT = 0.5
_WORD_PSEUDO_COUNT = 0.1
# About this share of the tokens start as their item's own.
_ITEM_SHARE = 0.02
# A word whose reviews lie a quarter deviation above their items starts nine tenths positive.
_POSITIVITY_SLOPE = 4.4


class ItemTopics(NamedTuple):
    """A plain topic model, in which all the reviews of an item form one document.

    Attributes
    ----------
    logits : ndarray of shape (n_items, n_topics)
        The log of each item's topic shares, less its mean.
    phi : ndarray of shape (n_words, n_topics)
        Each topic's distribution over the words.
    """

    logits: Float32s
    phi: Float32s


class StateWeights(NamedTuple):
    """Each word's weight in each state, from which `TokenStates.initialize` draws.

    Attributes
    ----------
    by_state : ndarray of shape (n_words, 3, n_aspects + 1)
        By polarity and aspect.
    of_item : ndarray of shape (n_words,)
        In the item's own state.
    """

    by_state: Float64s
    of_item: NDArray[Any]


def item_topics(
    training: Training, spans: Spans, n_topics: int, rng: np.random.Generator
) -> ItemTopics:
    """Fit the plain topic model, from random topic shares."""
    n_items = training.sizes[ITEMS]
    bags = DocumentBags(spans, training.ids[ITEMS], n_items, training.team)
    theta = softmax(2 * rng.standard_normal((n_items, n_topics), np.float32))
    phi = np.ones((spans.n_words, n_topics), np.float32)
    for _ in range(_TOPIC_SWEEPS):
        by_item, by_word = sample_topics(bags, theta, phi, kernel_seed(rng), training.team)
        theta = by_item.astype(np.float32) + _ITEM_PSEUDO_COUNT  # its rows need not sum to 1
        phi = by_word.astype(np.float32) + _WORD_PSEUDO_COUNT
        phi /= phi.sum(axis=0)
    logits = np.log(theta)
    return ItemTopics(logits - logits.mean(axis=1, keepdims=True), phi)


def weights_from_topics(phi: Float32s, is_sentiment_word: Bools, shifts: Float64s) -> StateWeights:
    """Turn each topic into an aspect, and make a sentiment word as positive as its rating shift.

    What all the topics give a word belongs to no aspect, and the excess is its aspects'.
    """
    shared = phi.min(axis=1, keepdims=True)
    by_aspect = np.c_[phi - shared, shared]
    positivity = (1 + np.tanh(_POSITIVITY_SLOPE * shifts)) / 2
    positive = is_sentiment_word * positivity
    negative = is_sentiment_word * (1 - positivity)
    neutral = ~is_sentiment_word
    by_polarity = np.c_[positive, negative, neutral]
    return StateWeights(
        by_state=by_polarity[:, :, None] * by_aspect[:, None, :],
        of_item=_ITEM_SHARE * phi.mean(axis=1),
    )
