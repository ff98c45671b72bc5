"""Evaluates regression trees that are held in plain arrays."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.simd cimport above, choose, splat, vec

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, padded, require, require_indexes

# Each lane of a vector belongs to one of a group of rows.
ctypedef struct TreesJob:
    const float *rows  # (n_rows, n_features)
    int64_t n_rows
    int64_t n_features
    const int32_t *roots  # (n_trees,)
    int64_t n_trees
    const int64_t *inner_nodes  # (n_inner,), children first
    int64_t n_inner
    const int32_t *features  # (n_nodes,)
    const int32_t *lefts  # (n_nodes,)
    const float *thresholds  # (n_nodes,)
    vec *outcomes  # (n_nodes,): the value of the leaf that is reached from each node
    vec *columns  # (n_features,), scratch
    vec *out  # (n_groups,)

cdef extern from * nogil:
    "DISPATCH_CYTHON(run_trees)"
    double run_trees(void *job, bint avx2)


cdef inline vec sums_of_group(TreesJob job) noexcept nogil:
    """Settle every node from the leaves up. That is more steps than a descent, but none waits."""
    cdef vec sums = splat(0)
    cdef const vec *children
    cdef int64_t n, node
    for n in range(job.n_inner):
        node = job.inner_nodes[n]
        children = job.outcomes + job.lefts[node]
        job.outcomes[node] = choose(
            above(job.columns[job.features[node]], splat(job.thresholds[node])),
            children[1],
            children[0],
        )
    for n in range(job.n_trees):
        sums += job.outcomes[job.roots[n]]
    return sums


cdef inline double trees_body "run_trees_body"(void *task) noexcept nogil:
    cdef TreesJob job = (<TreesJob *>task)[0]
    cdef const float *row
    cdef int64_t group, lane, feature
    for group in range((job.n_rows + LANES - 1) // LANES):
        for lane in range(min(<int64_t>LANES, job.n_rows - group * LANES)):
            row = job.rows + (group * LANES + lane) * job.n_features
            for feature in range(job.n_features):
                (<float *>job.columns)[feature * LANES + lane] = row[feature]
        job.out[group] = sums_of_group(job)
    return 0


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

    # A float32 is above a threshold just if it is above the threshold rounded down.
    narrow = np.clip(thresholds, -3e38, 3e38).astype(np.float32)
    is_too_high = np.greater(narrow, thresholds)
    narrow[is_too_high] = np.nextafter(narrow[is_too_high], np.float32(-np.inf))
    cdef const float[::1] limits = narrow
    cdef const int64_t[::1] inner_nodes = nodes[is_inner][::-1].copy()
    at_leaves = aligned_zeros(n_nodes, LANES)
    at_leaves[:] = np.asarray(values, np.float32)[:, None]
    cdef float[:, ::1] outcomes = at_leaves
    cdef float[:, ::1] columns = aligned_zeros(rows.shape[1], LANES)
    cdef float[::1] out = np.empty(padded(rows.shape[0]), np.float32)
    cdef TreesJob job = TreesJob(
        rows=&rows[0, 0],
        n_rows=rows.shape[0],
        n_features=rows.shape[1],
        roots=&roots[0],
        n_trees=roots.shape[0],
        inner_nodes=&inner_nodes[0],
        n_inner=inner_nodes.shape[0],
        features=&features[0],
        lefts=&lefts[0],
        thresholds=&limits[0],
        outcomes=<vec *>&outcomes[0, 0],
        columns=<vec *>&columns[0, 0],
        out=<vec *>&out[0],
    )
    with nogil:
        run_trees(&job, use_avx2())
    return np.array(out[: rows.shape[0]], np.float64)
