"""CMLE's word level, on shards that merge in a fixed order so that threads cannot change a bit."""

from collections.abc import Sequence

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, even_cuts, padded, row_slices
from fastrev._kernels.models import cmle
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import decayed, kernel_seed

NOISE_EXPONENT = 0.75
_MOST_SHARDS = 16
_FEWEST_ROUNDS = 8
# A merge costs about a third of a token for each word and shard.
_TOKENS_PER_WORD = 8
_FEWEST_TOKENS = 10_000
_EPOCHS_TO_INFER, _TOKENS_TO_INFER = 15, 50_000
# The sigmoid's steepest slope: about how much of its gap a row closes in a step of rate 1.
_CURVATURE = 0.25
# About a fifth of a second of work, for Ctrl-C.
_FLOATS_PER_CALL = 600_000_000


def uniform_rows(n_rows: int, n_factors: int, rng: np.random.Generator) -> Float32s:
    """Padded rows, uniform within 0.5 / n_factors of zero."""
    rows = aligned_zeros(n_rows, padded(n_factors))
    for part in (rows[piece] for piece in row_slices(rows)):
        rng.random(dtype=np.float32, out=part)
        part -= 0.5
        part /= n_factors
        part[:, n_factors:] = 0
    return rows


def noise_table(counts: Int64s, nce_negatives: int | None) -> cmle.AliasTable:
    """Draws negatives. NCE takes the softmax's normaliser to be the number of rows."""
    noise = counts**NOISE_EXPONENT
    if nce_negatives is None:
        return cmle.AliasTable(noise)
    return cmle.AliasTable(noise, np.log(nce_negatives * noise / noise.mean()).astype(np.float32))


def merge_weights(pace: Float32s, n_shards: int) -> Float32s:
    """What the shards' summed changes to a row are worth, if each closed 1 - exp(-pace) of its gap.

    Rarely touched rows add their changes up. Rows that each shard settles alone are averaged,
    where a sum would overshoot.
    """
    pace = np.maximum(pace, np.float32(1e-6))
    return np.asarray(np.expm1(-n_shards * pace) / (n_shards * np.expm1(-pace)), np.float32)


class WordLevel:
    def __init__(
        self,
        spans: Spans,
        counts: Int64s,
        n_factors: int,
        window: int,
        negatives: int,
        subsample: float | None,
        rng: np.random.Generator,
        n_shards: int | None = None,
        *,
        nce: bool = False,
        hold_reviews: bool = False,
    ) -> None:
        self._hold = hold_reviews
        self._spans, self._window, self._negatives, self._rng = spans, window, negatives, rng
        self.reviews = uniform_rows(spans.n_texts, n_factors, rng)
        self.inputs = uniform_rows(len(counts), n_factors, rng)
        self.outputs = aligned_zeros(*self.inputs.shape)
        noise = counts**NOISE_EXPONENT
        self._noise = noise_table(counts, negatives if nce else None)
        self._keep, kept = None, counts.astype(np.float64)
        if subsample:
            rarity = subsample * counts.sum() / counts
            self._keep = np.minimum(np.sqrt(rarity) + rarity, 1).astype(np.float32)
            kept *= self._keep

        floats_per_token = self.inputs.shape[1] * (negatives + 1)
        per_call = max(_TOKENS_PER_WORD * len(counts), _FEWEST_TOKENS)
        n_calls = kept.sum() / min(per_call, _FLOATS_PER_CALL / floats_per_token)
        roomy = 2 ** int(np.log2(np.clip(n_calls / _FEWEST_ROUNDS, 2, _MOST_SHARDS)))
        self.n_shards: int = n_shards or roomy
        self._n_rounds = int(np.ceil(n_calls / self.n_shards))
        visits = kept, kept + negatives * kept.sum() * noise / noise.sum()
        self._visits = [(v / (self._n_rounds * self.n_shards)).astype(np.float32) for v in visits]
        self._shards = [aligned_zeros(self.n_shards, *self.inputs.shape) for _ in range(2)]
        self._shards[0][:] = self.inputs

    def epoch(self, rate: float, start: float, stop: float, team: ThreadPool) -> int:
        """Train on every review as the decay of `rate` progresses from `start` to `stop`.

        Returns the number of words trained on.
        """
        order, seed = self._rng.permutation(self._spans.n_texts), kernel_seed(self._rng)
        offsets = np.r_[0, np.cumsum(self._spans.lengths[order])]
        cuts = even_cuts(offsets, self._n_rounds * self.n_shards)
        n_words = 0
        for index in range(self._n_rounds):
            parts = [
                order[first:last] for first, last in cuts[index * self.n_shards :][: self.n_shards]
            ]
            progress = start + (stop - start) * index / self._n_rounds
            n_words += self._round(parts, decayed(rate, progress), seed, team)
        return n_words

    def infer(self, inputs: Float32s, outputs: Float32s, rate: float) -> Float32s:
        """Review vectors under known word vectors, which are put back after every few reviews."""
        width, tables = inputs.shape[1], (self.inputs, self.outputs)
        cuts = even_cuts(
            np.r_[0, np.cumsum(self._spans.lengths)],
            1 + self._spans.lengths.sum() // _TOKENS_TO_INFER,
        )
        for epoch in range(_EPOCHS_TO_INFER):
            now, seed = decayed(rate, epoch / _EPOCHS_TO_INFER), kernel_seed(self._rng)
            for cut in cuts:
                self.inputs[:, :width], self.outputs[:, :width] = inputs, outputs
                self._learn(np.arange(*cut), tables, now, seed)
        return self.reviews[:, :width]

    def _learn(self, order: Int64s, tables: Sequence[Float32s], rate: float, seed: int) -> int:
        return cmle.word_pass(
            self._spans, order, self.reviews, tables[0], tables[1], self._noise, self._keep,
            self._window, self._negatives, rate, seed, self._hold,
        )  # fmt: skip

    def _round(self, parts: list[Int64s], rate: float, seed: int, team: ThreadPool) -> int:
        def learn(shard: int) -> int:
            return self._learn(parts[shard], [copies[shard] for copies in self._shards], rate, seed)

        n_words = sum(team.map(learn, range(self.n_shards)))
        tables = self.inputs, self.outputs
        weights = [
            merge_weights(_CURVATURE * rate * visits, self.n_shards) for visits in self._visits
        ]

        def merge(task: tuple[int, tuple[int, int]]) -> None:
            table, rows = task
            cmle.merge(tables[table], self._shards[table], weights[table], *rows)

        cuts = even_cuts(np.arange(len(self.inputs) + 1), -(-team.size // 2))
        team.map(merge, [(table, rows) for table in range(2) for rows in cuts])
        return n_words
