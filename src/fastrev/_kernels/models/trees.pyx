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
    """Each row's sum of the values of the leaves that it reaches."""
    n_nodes = lefts.shape[0]
    require(features.shape[0] == thresholds.shape[0] == values.shape[0] == n_nodes, "nodes")
    require_indexes(roots, n_nodes, "roots")
    require_indexes(features, rows.shape[1], "features")
    nodes = np.arange(n_nodes)
    is_inner = np.not_equal(lefts, nodes)
    require((lefts >= nodes).all(), "a tree has a loop")
    require_indexes(lefts + is_inner, n_nodes, "children")

    # Nothing exceeds a leaf's limit, so a row that has reached a leaf stays there.
    cdef const double[::1] limits = np.where(is_inner, thresholds, np.inf)
    sums = np.zeros(rows.shape[0])
    cdef double[::1] out = sums
    cdef int32_t[ROWS_AT_ONCE] reached  # the node at which each row of the group is
    cdef Py_ssize_t group, first, size, tree, n
    cdef int32_t node, child
    cdef int32_t goes_right  # 0 or 1
    cdef int32_t moved  # not zero if any row moved in the last step
    with nogil:
        # Several rows descend together, which hides each step's wait and needs no branch.
        for group in range((rows.shape[0] + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE):
            first = group * ROWS_AT_ONCE
            size = min(ROWS_AT_ONCE, rows.shape[0] - first)
            for tree in range(roots.shape[0]):
                for n in range(size):
                    reached[n] = roots[tree]
                moved = 1
                while moved:
                    moved = 0
                    for n in range(size):
                        node = reached[n]
                        goes_right = rows[first + n, features[node]] > limits[node]
                        child = lefts[node] + goes_right
                        moved |= child ^ node
                        reached[n] = child
                for n in range(size):
                    out[first + n] += values[reached[n]]
    return sums
