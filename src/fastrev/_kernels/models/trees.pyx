"""Evaluates regression trees that are held in plain arrays."""

from libc.stdint cimport int32_t

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes

cdef enum:
    ROWS_AT_ONCE = 8


def leaf_sums(
    const float[:, ::1] rows not None,
    const int32_t[::1] roots not None,
    const int32_t[::1] features not None,
    const int32_t[::1] lefts not None,
    const double[::1] thresholds not None,
    const double[::1] values not None,
):
    """Each row's sum of leaf values. A row goes to node lefts[n], or the next if it is above the threshold.

    A leaf is its own left, with a threshold that nothing exceeds.
    """
    nodes = np.arange(lefts.shape[0])
    require(features.shape[0] == lefts.shape[0] == thresholds.shape[0] == values.shape[0], "nodes")
    require_indexes(roots, len(nodes), "roots")
    require_indexes(features, rows.shape[1], "features")
    inner = np.not_equal(lefts, nodes)
    require((lefts >= nodes).all(), "a tree has a loop")
    require_indexes(lefts + inner, len(nodes), "children")
    cdef const double[::1] limits = np.where(inner, thresholds, np.inf)
    sums = np.zeros(rows.shape[0])
    cdef double[::1] out = sums
    cdef int32_t[ROWS_AT_ONCE] at
    cdef Py_ssize_t group, first, size, tree, n
    cdef int32_t moved, child
    with nogil:
        # Several rows descend together, which hides each step's wait and needs no branch.
        for group in range((rows.shape[0] + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE):
            first = group * ROWS_AT_ONCE
            size = min(ROWS_AT_ONCE, rows.shape[0] - first)
            for tree in range(roots.shape[0]):
                for n in range(size):
                    at[n] = roots[tree]
                moved = 1
                while moved:
                    moved = 0
                    for n in range(size):
                        child = lefts[at[n]] + (rows[first + n, features[at[n]]] > limits[at[n]])
                        moved |= child ^ at[n]
                        at[n] = child
                for n in range(size):
                    out[first + n] += values[at[n]]
    return sums
