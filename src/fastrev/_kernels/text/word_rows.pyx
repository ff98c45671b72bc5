"""Passes over the rows of a sparse matrix of words, which threads can share."""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes


def add_by_word(
    const int32_t[::1] words not None, const float[::1] values, double[::1] out not None
):
    """Add each value to its word's entry of `out`. None stands for ones."""
    require(values is None or values.shape[0] == words.shape[0], "entries are uneven")
    require_indexes(words, out.shape[0], "words")
    cdef bint has_values = values is not None
    cdef Py_ssize_t n
    with nogil:
        for n in range(words.shape[0]):
            out[words[n]] += values[n] if has_values else 1


def weight_rows(
    const int64_t[::1] starts not None,
    const int32_t[::1] words not None,
    float[::1] values not None,
    const float[::1] word_weights not None,
    bint to_sum,
):
    """Multiply some rows' values by their words' weights, and normalise each row."""
    require(starts.shape[0] and words.shape[0] == values.shape[0], "entries are uneven")
    require_indexes(starts, words.shape[0] + 1, "starts")
    require_indexes(words[np.min(starts):np.max(starts)], word_weights.shape[0], "words")
    cdef Py_ssize_t row, n
    cdef float norm, value
    with nogil:
        for row in range(starts.shape[0] - 1):
            norm = 0
            for n in range(starts[row], starts[row + 1]):
                value = values[n] * word_weights[words[n]]
                values[n] = value
                norm += value if to_sum else value * value
            if not to_sum:
                norm = sqrtf(norm)
            for n in range(starts[row], starts[row + 1]):
                values[n] /= norm
