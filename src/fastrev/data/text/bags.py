"""Texts as a sparse matrix of word counts, and tf-idf weights for it.

A sparse matrix here is always a SciPy CSR array of float32.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrev._kernels.common.arrays import even_cuts
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

_TOKENS_PER_TASK = 1_000_000


class _Bags(NamedTuple):
    """The bags of words of some consecutive texts."""

    sizes: Int64s
    """The number of distinct words in each text."""
    words: Int32s
    """Those words, for one text after another."""
    counts: Int32s
    """How often each of them occurs in its text."""


def word_counts(spans: Spans, team: ThreadPool) -> Any:
    """Count the words of each text, as a sparse matrix of shape (n_texts, n_words)."""
    from scipy.sparse import csr_array

    positions = np.arange(spans.n_texts + 1)

    def count(cut: tuple[int, int]) -> _Bags:
        first, stop = cut
        one_text_each = positions[: stop - first + 1]
        sizes, entries = spans.bags(positions[first:stop], one_text_each)
        words, counts = entries.T
        return _Bags(sizes, words, counts)

    token_offsets = np.r_[0, np.cumsum(spans.lengths)]
    n_tasks = 1 + token_offsets[-1] // _TOKENS_PER_TASK
    parts = team.map(count, even_cuts(token_offsets, n_tasks))

    row_starts = np.r_[0, np.cumsum(np.concatenate([part.sizes for part in parts]))]
    words = np.concatenate([part.words for part in parts])
    counts = np.concatenate([part.counts for part in parts], dtype=np.float32)
    # With 64-bit row starts, SciPy would widen the words to 64 bits as well.
    if row_starts[-1] < 2**31:
        row_starts = row_starts.astype(np.int32)
    return csr_array((counts, words, row_starts), shape=(spans.n_texts, spans.n_words))


def adder(row_ids: Any, n_ids: int) -> Any:
    """A sparse matrix whose product with some rows adds them up by id, such as by user.

    Its shape is (n_ids, n_rows), and it has a one at `(row_ids[n], n)` for each row `n`.
    """
    from scipy.sparse import csr_array

    n_rows = len(row_ids)
    ones = np.ones(n_rows, np.float32)
    return csr_array((ones, (row_ids, np.arange(n_rows))), shape=(n_ids, n_rows))


def row_sums(row_ids: Any, n_ids: int, values: Any) -> Any:
    """Add up the rows of `values` by id. Row `n` belongs to `row_ids[n]`."""
    return adder(row_ids, n_ids) @ values


def inverse_frequencies(counts: Any) -> Float32s:
    """Each word's idf, `log((n_texts + 1) / n_texts_with_word)`, whose divisor is at least 1."""
    n_texts = counts.shape[0]
    n_texts_with_word = np.maximum(np.bincount(counts.indices, minlength=counts.shape[1]), 1)
    idf: Float32s = np.log((n_texts + 1) / n_texts_with_word).astype(np.float32)
    return idf


def weighted(counts: Any, word_weights: Float32s, *, to_sum: bool = False) -> Any:
    """Multiply each word's counts by its weight and normalise each row, all in place.

    A row is scaled to a Euclidean length of one or, with `to_sum`, to a sum of one.
    """
    counts.data *= word_weights[counts.indices]
    if to_sum:
        norms = _sum_by_row(counts, counts.data)
    else:
        norms = np.sqrt(_sum_by_row(counts, counts.data**2))
    entries_per_row = np.diff(counts.indptr)
    counts.data /= np.repeat(norms, entries_per_row)
    return counts


def _sum_by_row(matrix: Any, values: Any) -> Any:
    """Add up, by row, one value for each stored entry. SciPy's `sum` would first sort every row."""
    with_values = type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)
    return with_values @ np.ones(matrix.shape[1], np.float32)
