"""Trains a word level on several threads, with identical results at any thread count.

An epoch is a series of rounds. In a round, each shard trains its own copy of the word vectors on
its own reviews, and then the copies are merged in a fixed order. The number of shards depends on
the data alone.
"""

import itertools

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, even_cuts
from fastrev._kernels.models import word_level
from fastrev._utils.arrays import Float32s, Float64s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import decayed, kernel_seed
from fastrev.models.words.level import WordLevel

_FEWEST_SHARDS = 2
MOST_SHARDS = 16
_FEWEST_ROUNDS = 8
# A batch is one shard's work in one round. For each word and shard, a merge costs about a third as
# much as training on a token, so a batch has several tokens for each word.
_BATCH_TOKENS_PER_WORD = 8
_FEWEST_BATCH_TOKENS = 10_000
# About a fifth of a second of work, so that Ctrl-C is soon heard.
_MOST_BATCH_FLOATS = 600_000_000
# About how much of the gap to its optimum a row closes in one step at a rate of 1.
_STEEPEST_SIGMOID_SLOPE = 0.25


class _ShardedTable:
    """A table of word vectors, with a copy for each shard.

    `visits` is the expected number of steps that each row takes in one batch.
    """

    def __init__(self, table: Float32s, visits: Float64s, n_shards: int) -> None:
        self.merged = table
        self.copies = aligned_zeros(n_shards, *table.shape)
        self.visits = visits.astype(np.float32)


class WordShards:
    """Runs the epochs of a word level, and updates its vectors in place.

    Nothing else may change them between the epochs.

    By default `n_shards` is the largest power of two, from 2 to 16, that leaves an epoch at least
    eight rounds.
    """

    def __init__(self, level: WordLevel, n_shards: int | None = None) -> None:
        self._level = level
        input_visits = level.input_visits()
        wanted_batches = input_visits.sum() / _tokens_per_batch(level)
        if n_shards is None:
            most_shards = np.clip(wanted_batches / _FEWEST_ROUNDS, _FEWEST_SHARDS, MOST_SHARDS)
            n_shards = 2 ** int(np.log2(most_shards))
        self._n_shards: int = n_shards
        self._n_rounds = int(np.ceil(wanted_batches / n_shards))

        n_batches = self._n_rounds * n_shards
        self._has_copies = False
        self._inputs = _ShardedTable(level.inputs, input_visits / n_batches, n_shards)
        self._outputs = _ShardedTable(level.outputs, level.output_visits() / n_batches, n_shards)

    def run_epoch(self, first_rate: float, start: float, stop: float, team: ThreadPool) -> None:
        """Train on every review once, in a random order.

        The epoch is the part of the fit from `start` to `stop`, on a scale of 0 to 1. The rate is
        `first_rate` at 0, and falls with each round.
        """
        spans = self._level.spans
        order = self._level.rng.permutation(spans.n_texts)
        seed = kernel_seed(self._level.rng)
        token_offsets = np.r_[0, np.cumsum(spans.lengths[order])]
        cuts = even_cuts(token_offsets, self._n_rounds * self._n_shards)
        batches = [order[first:end] for first, end in cuts]
        for round_ in range(self._n_rounds):
            progress = start + (stop - start) * round_ / self._n_rounds
            rate = decayed(first_rate, progress)
            first_batch = round_ * self._n_shards
            self._train_copies(
                batches[first_batch : first_batch + self._n_shards], rate, seed, team
            )
            self._merge_copies(rate, team)

    def _train_copies(
        self, batches: list[Int64s], rate: float, seed: int, team: ThreadPool
    ) -> None:
        """A review is in one batch only, so the shards can share the table of review vectors."""

        def train(shard: int) -> None:
            inputs = self._inputs.copies[shard]
            outputs = self._outputs.copies[shard]
            if not self._has_copies:
                inputs[:] = self._inputs.merged
                outputs[:] = self._outputs.merged
            self._level.learn(batches[shard], inputs, outputs, rate, seed)

        team.map(train, range(self._n_shards))
        self._has_copies = True

    def _merge_copies(self, rate: float, team: ThreadPool) -> None:
        """Half of the threads merge each table."""
        n_words = len(self._level.inputs)
        cuts = even_cuts(np.arange(n_words + 1), (team.size + 1) // 2)
        progress_per_visit = _STEEPEST_SIGMOID_SLOPE * rate

        def merge(task: tuple[_ShardedTable, tuple[int, int]]) -> None:
            table, cut = task
            word_level.merge(table.merged, table.copies, table.visits, progress_per_visit, *cut)

        team.map(merge, itertools.product((self._inputs, self._outputs), cuts))


def _tokens_per_batch(level: WordLevel) -> float:
    """Enough to outweigh the cost of a merge, unless that would keep Ctrl-C waiting."""
    n_words, width = level.inputs.shape
    worth_a_merge = max(_BATCH_TOKENS_PER_WORD * n_words, _FEWEST_BATCH_TOKENS)
    floats_per_token = width * (level.negatives + 1)
    return float(min(worth_a_merge, _MOST_BATCH_FLOATS / floats_per_token))
