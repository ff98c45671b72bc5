"""Where JMARS's sampler starts. From random states, aspects take hundreds of sweeps to part."""

import numpy as np

from fastrev._kernels.text.spans import Spans
from fastrev._kernels.text.topics import TopicSampler
from fastrev._utils.arrays import Bools, Float32s, Float64s
from fastrev.core.training import ITEMS, Training, kernel_seed
from fastrev.models.factorization.topics import softmax

POSITIVE, NEGATIVE, NEUTRAL = range(3)
_ROUNDS = 30
_ITEM_SHARE = 0.02
# A word whose reviews lie a quarter deviation above their items starts nine tenths positive.
_LEANING = 4.4


def item_topics(
    training: Training, spans: Spans, n_topics: int, rng: np.random.Generator
) -> tuple[Float32s, Float32s]:
    """A plain topic model of the items' text: their logits, and (words, topics) probabilities."""
    sampler = TopicSampler(spans, training.ids[ITEMS], training.sizes[ITEMS], training.team)
    theta = softmax(2 * rng.standard_normal((training.sizes[ITEMS], n_topics), np.float32))
    phi = np.ones((spans.n_words, n_topics), np.float32)
    for _ in range(_ROUNDS):
        by_item, by_word = sampler.sample(theta, phi, kernel_seed(rng), training.team)
        theta, phi = by_item.astype(np.float32) + 0.5, by_word.astype(np.float32) + 0.1
        phi /= phi.sum(axis=0)
    logits = np.log(theta)
    return logits - logits.mean(axis=1, keepdims=True), phi


def first_tables(topics: Float32s, flags: Bools, shifts: Float64s) -> tuple[Float64s, Float32s]:
    """Weights by (word, kind, aspect or none), and for the item's table.

    What all topics give a word is background, and the excess is its aspects'.
    """
    shared = topics.min(axis=1, keepdims=True)
    sources, positive = np.c_[topics - shared, shared], (1 + np.tanh(_LEANING * shifts)) / 2
    kinds = np.c_[flags * positive, flags * (1 - positive), ~flags]
    return kinds[:, :, None] * sources[:, None], _ITEM_SHARE * topics.mean(axis=1)
