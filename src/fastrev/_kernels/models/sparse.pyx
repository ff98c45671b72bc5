"""Products of a sparse matrix, which is held as `Links` of one column, and tf-idf weights."""

from libc.math cimport logf, sqrtf
from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.simd cimport splat, vec
from fastrev._kernels.models.tables cimport Links, LinksView

import numpy as np

from fastrev._kernels.common.arrays import require

cdef enum:
    # A strip's row is one cache line, so that far more of its rows stay in the cache.
    STRIP_VECTORS = 2
    # So many sums stay in registers.
    MOST_SUMS = 8
    # The term frequencies of counts below this are looked up.
    TABULATED_COUNTS = 64

STRIP_WIDTH = STRIP_VECTORS * LANES

ctypedef struct ProductJob:
    LinksView matrix
    int64_t first_row
    int64_t stop_row
    const vec *dense
    int64_t vectors
    vec *out

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(run_product)
    DISPATCH_CYTHON(run_gram_product)
    """
    double run_product(void *job, bint avx2)
    double run_gram_product(void *job, bint avx2)


cdef ProductJob job_of(
    Links matrix, int64_t first, int64_t stop, const float[:, ::1] dense, float[:, ::1] out
) except *:
    require(0 <= first <= stop <= matrix.n_sources, "the range of rows")
    require(dense.shape[1] == out.shape[1] and out.shape[1] % LANES == 0, "the rows' widths")
    return ProductJob(
        matrix=matrix.view_of_shape(matrix.n_sources, dense.shape[0], 1),
        first_row=first,
        stop_row=stop,
        dense=<const vec *>&dense[0, 0],
        vectors=dense.shape[1] // LANES,
        out=<vec *>&out[0, 0],
    )


cdef inline int64_t write_columns(
    ProductJob job, int64_t row, int64_t first, int n_sums
) noexcept nogil:
    """Write a row's vectors from `first` on, `n_sums` at a time. Return the first that is left."""
    cdef vec[MOST_SUMS] sums
    cdef const vec *dense
    cdef int64_t at, v
    while first + n_sums <= job.vectors:
        for v in range(n_sums):
            sums[v] = splat(0)
        for at in range(job.matrix.starts[row], job.matrix.starts[row + 1]):
            dense = job.dense + job.matrix.targets[at] * job.vectors + first
            for v in range(n_sums):
                sums[v] += job.matrix.values[at] * dense[v]
        for v in range(n_sums):
            job.out[row * job.vectors + first + v] = sums[v]
        first += n_sums
    return first


cdef inline double product_body "run_product_body"(void *task) noexcept nogil:
    cdef ProductJob job = (<ProductJob *>task)[0]
    cdef int64_t row, done
    for row in range(job.first_row, job.stop_row):
        done = write_columns(job, row, 0, MOST_SUMS)
        done = write_columns(job, row, done, 2)
        write_columns(job, row, done, 1)
    return 0


def write_product(
    Links matrix not None,
    int64_t first,
    int64_t stop,
    const float[:, ::1] dense not None,
    float[:, ::1] out not None,
):
    """out[first:stop] = matrix[first:stop] @ dense."""
    require(out.shape[0] == matrix.n_sources, "out has another shape")
    cdef ProductJob job = job_of(matrix, first, stop, dense, out)
    with nogil:
        run_product(&job, use_avx2())


cdef inline void add_entry(vec *sums, ProductJob job, int64_t at) noexcept nogil:
    cdef const vec *dense = job.dense + <int64_t>job.matrix.targets[at] * STRIP_VECTORS
    cdef int64_t v
    for v in range(STRIP_VECTORS):
        sums[v] += job.matrix.values[at] * dense[v]


cdef inline double gram_product_body "run_gram_product_body"(void *task) noexcept nogil:
    cdef ProductJob job = (<ProductJob *>task)[0]
    # Two sums take turns, so that neither waits for its last addition.
    cdef vec[STRIP_VECTORS] sums, other_sums
    cdef vec *out
    cdef float value
    cdef int64_t row, first, stop, pair, at, v
    for row in range(job.first_row, job.stop_row):
        first = job.matrix.starts[row]
        stop = job.matrix.starts[row + 1]
        for v in range(STRIP_VECTORS):
            sums[v] = other_sums[v] = splat(0)
        for pair in range((stop - first) // 2):
            add_entry(sums, job, first + 2 * pair)
            add_entry(other_sums, job, first + 2 * pair + 1)
        if (stop - first) % 2:
            add_entry(sums, job, stop - 1)
        for v in range(STRIP_VECTORS):
            sums[v] += other_sums[v]
        for at in range(first, stop):
            out = job.out + <int64_t>job.matrix.targets[at] * STRIP_VECTORS
            value = job.matrix.values[at]
            for v in range(STRIP_VECTORS):
                out[v] += value * sums[v]
    return 0


def add_gram_product(
    Links matrix not None, const float[:, ::1] strip not None, float[:, ::1] out not None
):
    """out += matrix.T @ (matrix @ strip)."""
    require(strip.shape[1] == STRIP_WIDTH and len(out) == len(strip), "the strips' shapes")
    cdef ProductJob job = job_of(matrix, 0, matrix.n_sources, strip, out)
    with nogil:
        run_gram_product(&job, use_avx2())


def weigh_counts(Links counts not None, int64_t first, int64_t stop, const float[::1] idf not None):
    """In some rows, replace each count by (1 + log(count)) * idf, and make the length 1."""
    require(0 <= first <= stop <= counts.n_sources, "the range of rows")
    cdef LinksView matrix = counts.view_of_shape(counts.n_sources, len(idf), 1)
    cdef float[:, ::1] values = counts.values
    cdef float[TABULATED_COUNTS] frequencies
    cdef int64_t row, at
    cdef int32_t count
    cdef float squares, length
    with nogil:
        for count in range(1, TABULATED_COUNTS):
            frequencies[count] = 1 + logf(count)
        for row in range(first, stop):
            squares = 0
            for at in range(matrix.starts[row], matrix.starts[row + 1]):
                if 1 <= values[at, 0] < TABULATED_COUNTS:
                    values[at, 0] = frequencies[<int32_t>values[at, 0]] * idf[matrix.targets[at]]
                else:
                    values[at, 0] = (1 + logf(values[at, 0])) * idf[matrix.targets[at]]
                squares += values[at, 0] * values[at, 0]
            length = sqrtf(squares)
            for at in range(matrix.starts[row], matrix.starts[row + 1]):
                values[at, 0] /= length
