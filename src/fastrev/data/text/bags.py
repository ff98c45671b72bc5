"""Texts as a sparse matrix of word counts, and tf-idf weights for it.

A sparse matrix here is always a SciPy CSR array of float32.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrev._kernels.common.arrays import even_cuts
from fastrev._kernels.text.spans import Spans
from fastrev._kernels.text.word_rows import add_by_word, weight_rows
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

_TOKENS_PER_TASK = 250_000
_ENTRIES_PER_TASK = 250_000
# Each task of a sum by word fills a table of all the words.
_MOST_TABLES = 32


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
    cuts = even_cuts(token_offsets, n_tasks)
    parts = team.map(count, cuts)

    row_starts = np.r_[0, np.cumsum(np.concatenate([part.sizes for part in parts]))]
    words = np.empty(row_starts[-1], np.int32)
    counts = np.empty(row_starts[-1], np.float32)

    def join(part: int) -> None:
        first, stop = cuts[part]
        words[row_starts[first] : row_starts[stop]] = parts[part].words
        counts[row_starts[first] : row_starts[stop]] = parts[part].counts

    team.map(join, range(len(parts)))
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


def sums_by_word(matrix: Any, team: ThreadPool | None = None, *, of_ones: bool = False) -> Float64s:
    """The sum of each column or, with `of_ones`, its number of entries."""
    n_tasks = min(1 + matrix.nnz // _ENTRIES_PER_TASK, _MOST_TABLES)

    def add(task: int) -> Float64s:
        entries = slice(matrix.nnz * task // n_tasks, matrix.nnz * (task + 1) // n_tasks)
        words = np.ascontiguousarray(matrix.indices[entries], np.int32)
        sums = np.zeros(matrix.shape[1])
        add_by_word(words, None if of_ones else matrix.data[entries], sums)
        return sums

    total: Float64s = np.sum((team or ThreadPool(1)).map(add, range(n_tasks)), axis=0)
    return total


def inverse_frequencies(counts: Any, team: ThreadPool | None = None) -> Float32s:
    """Each word's idf, `log((n_texts + 1) / n_texts_with_word)`, whose divisor is at least 1."""
    n_texts = counts.shape[0]
    n_texts_with_word = np.maximum(sums_by_word(counts, team, of_ones=True), 1)
    idf: Float32s = np.log((n_texts + 1) / n_texts_with_word).astype(np.float32)
    return idf


def weighted(
    counts: Any, word_weights: Float32s, team: ThreadPool | None = None, *, to_sum: bool = False
) -> Any:
    """Multiply each word's counts by its weight and normalise each row, all in place.

    A row is scaled to a Euclidean length of one or, with `to_sum`, to a sum of one.
    """
    starts = counts.indptr.astype(np.int64)
    words = np.ascontiguousarray(counts.indices, np.int32)
    weights = np.ascontiguousarray(word_weights, np.float32)

    def weight(cut: tuple[int, int]) -> None:
        first, stop = cut
        weight_rows(starts[first : stop + 1], words, counts.data, weights, to_sum)

    (team or ThreadPool(1)).map(weight, even_cuts(starts, 1 + counts.nnz // _ENTRIES_PER_TASK))
    return counts
