"""Texts as a sparse matrix of word counts."""

from typing import Any

import numpy as np

from fastrev._kernels.common.arrays import even_cuts
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool

_TOKENS_PER_TASK = 1_000_000


def word_counts(spans: Spans, team: ThreadPool) -> Any:
    """A SciPy CSR array of float32, with a row for each text and a column for each word."""
    from scipy.sparse import csr_array

    texts, before = np.arange(spans.n_texts + 1), np.r_[0, np.cumsum(spans.lengths)]
    cuts = even_cuts(before, 1 + before[-1] // _TOKENS_PER_TASK)
    parts = team.map(
        lambda cut: spans.bags(texts[cut[0] : cut[1]], texts[: cut[1] - cut[0] + 1]), cuts
    )
    starts = np.r_[0, np.cumsum(np.concatenate([sizes for sizes, _ in parts]))]
    words = np.concatenate([pairs[:, 0] for _, pairs in parts])
    counts = np.concatenate([pairs[:, 1] for _, pairs in parts], dtype=np.float32)
    if starts[-1] < 2**31:
        starts = starts.astype(np.int32)
    return csr_array((counts, words, starts), shape=(spans.n_texts, spans.n_words))


def adder(owners: Any, n_owners: int) -> Any:
    """A sparse matrix whose product with some rows adds them up by owner."""
    from scipy.sparse import csr_array

    ones = np.ones(len(owners), np.float32)
    return csr_array((ones, (owners, np.arange(len(owners)))), (n_owners, len(owners)))


def row_sums(owners: Any, n_owners: int, values: Any) -> Any:
    return adder(owners, n_owners) @ values


def row_totals(matrix: Any, values: Any) -> Any:
    """Sums by row of one value for each entry. SciPy's own would first sort every row."""
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape) @ np.ones(
        matrix.shape[1], np.float32
    )


def inverse_frequencies(counts: Any) -> Float32s:
    """Each word's idf. Every word must be in some text."""
    weights: Float32s = np.log((counts.shape[0] + 1) / np.bincount(counts.indices)).astype(
        np.float32
    )
    return weights


def weighted(counts: Any, word_weights: Float32s, *, to_sum: bool = False) -> Any:
    """Weigh the words in place, then scale each row to a length, or a sum, of one."""
    counts.data *= word_weights[counts.indices]
    sizes = (
        row_totals(counts, counts.data) if to_sum else np.sqrt(row_totals(counts, counts.data**2))
    )
    counts.data /= np.repeat(sizes, np.diff(counts.indptr))
    return counts
