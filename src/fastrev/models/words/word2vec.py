"""word2vec's CBOW model, which is the word level without a vector for each review."""

import numpy as np

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.models.words.level import WordLevel
from fastrev.models.words.shards import WordShards

WINDOW = 5
NEGATIVES = 5
SUBSAMPLE = 1e-3
RATE = 0.075
# word2vec gives each word of the context the whole of their mean's step, and not a share of it.
_CONTEXT_GAIN = 2 * WINDOW
# Entries stay well below this unless training diverges.
_LARGEST_ENTRY = 100
_WORDS_TO_TRAIN_ON = 5_000_000
_FEWEST_PASSES = 2
_MOST_PASSES = 10


def passes_for(n_tokens: int) -> int:
    """A small corpus gets more passes, up to a few million words in all."""
    return min(max(_WORDS_TO_TRAIN_ON // n_tokens, _FEWEST_PASSES), _MOST_PASSES)


def word2vec(
    spans: Spans, counts: Int64s, size: int, rng: np.random.Generator, team: ThreadPool
) -> Float32s:
    """Train a vector of length `size` for each word, given how often each occurs in the texts."""
    level = WordLevel(
        spans,
        counts,
        rng,
        n_factors=size,
        window=WINDOW,
        negatives=NEGATIVES,
        subsample=SUBSAMPLE,
        has_reviews=False,
        context_gain=_CONTEXT_GAIN,
    )
    n_passes = passes_for(int(counts.sum()))
    rate = RATE
    while not _trains_steadily(level, rate, n_passes, team):
        rate /= 2
    return level.unpadded(level.inputs)


def _trains_steadily(level: WordLevel, rate: float, n_passes: int, team: ThreadPool) -> bool:
    """Train from a new start, unless the steps overshoot, as they can on very repetitive text."""
    level.initialize()
    shards = WordShards(level)
    for done in range(n_passes):
        shards.run_epoch(rate, start=done / n_passes, stop=(done + 1) / n_passes, team=team)
        if not -_LARGEST_ENTRY < level.inputs.min() <= level.inputs.max() < _LARGEST_ENTRY:
            return False
    return True
