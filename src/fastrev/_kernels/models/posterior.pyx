"""Moves some ids' factors and biases to fit their new ratings, without forgetting the others."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes, require_width

cdef extern from "posterior.h" nogil:
    ctypedef struct IdTerms:
        pass
    ctypedef struct StepJob:
        int64_t first
        int64_t stop
        int vectors
        float *rows
        const float *other_rows
        const float *usual_other
        const int32_t *ids
        const IdTerms *terms
        const float *anchors
        const float *pulls
        const int64_t *starts
        const int32_t *other_ids
        const float *targets
    double step_ids(StepJob *job, bint avx2)

cdef int64_t RATINGS_PER_TASK = 10_000


def step(
    float[:, ::1] rows not None,
    const float[:, ::1] other_rows not None,
    *,
    const int32_t[::1] ids not None,
    const float[:, ::1] anchors not None,
    const float[:, ::1] terms not None,
    const float[:, ::1] pulls,
    const float[::1] usual_other not None,
    const int64_t[::1] starts not None,
    const int32_t[::1] other_ids not None,
    const float[::1] targets not None,
    team,
):
    """Solve each id's regression, and write its row."""
    cdef Py_ssize_t n_ids = ids.shape[0]
    cdef Py_ssize_t width = usual_other.shape[0]
    require_width(width)
    require(width, "there are no factors")
    require(rows.shape[1] == other_rows.shape[1] == anchors.shape[1] == width + LANES, "widths")
    require(anchors.shape[0] == terms.shape[0] == starts.shape[0] - 1 == n_ids, "ids are uneven")
    require(terms.shape[1] * sizeof(float) == sizeof(IdTerms), "terms")
    require(pulls is None or np.shape(pulls) == np.shape(anchors), "pulls")
    require(targets.shape[0] == other_ids.shape[0], "columns are uneven")
    require_indexes(ids, rows.shape[0], "ids")
    require_indexes(other_ids, other_rows.shape[0], "other ids")
    require_indexes(starts, other_ids.shape[0] + 1, "starts")
    require((np.diff(starts) >= 0).all(), "starts fall")

    def solve(cut):
        cdef StepJob job
        job.first, job.stop = cut
        job.vectors = width // LANES
        job.rows = &rows[0, 0]
        job.other_rows = &other_rows[0, 0]
        job.usual_other = &usual_other[0]
        job.ids = &ids[0]
        job.terms = <const IdTerms *> &terms[0, 0]
        job.anchors = &anchors[0, 0]
        job.pulls = NULL
        if pulls is not None:
            job.pulls = &pulls[0, 0]
        job.starts = &starts[0]
        job.other_ids = &other_ids[0]
        job.targets = &targets[0]
        with nogil:
            step_ids(&job, use_avx2())

    team.map(solve, even_cuts(np.asarray(starts), 1 + other_ids.shape[0] // RATINGS_PER_TASK))
