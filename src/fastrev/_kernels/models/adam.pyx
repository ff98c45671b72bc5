"""The neural models' training steps that cost most in PyTorch on a CPU."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2

import numpy as np

from fastrev._kernels.common.arrays import padded, require, require_indexes

cdef extern from "adam.h" nogil:
    ctypedef struct AdamJob:
        float *values
        float *means
        float *squares
        const float *gradients
        const int64_t *rows
        int64_t n_rows
        int64_t width
        float scale
        float l2
        float keep_mean
        float keep_square
        float rate
        float epsilon
    ctypedef struct MaskJob:
        float *out
        int64_t vectors
        float chance
        uint64_t seed
    double adam_rows(AdamJob *job, bint avx2)
    double fill_mask(MaskJob *job, bint avx2)

cdef int64_t WORTH_THREADS = 100_000


def dropout_mask(Py_ssize_t size, float chance, uint64_t seed):
    require(size >= 0 and 0 <= chance < 1, "size or chance")
    mask = np.empty(padded(size + 1), np.float32)
    cdef float[::1] out = mask
    cdef MaskJob job = MaskJob(&out[0], out.shape[0] // LANES, chance, seed)
    with nogil:
        fill_mask(&job, use_avx2())
    return mask[:size]


cdef class RowAdam:
    """Adam for one table. Row 0 and rows without a gradient stay as they are."""

    cdef float[:, ::1] values, means, squares
    cdef int32_t[::1] place

    def __cinit__(self, float[:, ::1] values not None):
        self.values, self.place = values, np.zeros(values.shape[0], np.int32)
        self.means, self.squares = np.zeros((2, values.shape[0], values.shape[1]), np.float32)

    cdef summed(self, uses):
        """The rows used, each once, and their gradients' sums."""
        cdef Py_ssize_t n, k, found = 0, width = self.values.shape[1]
        cdef const int64_t[::1] ids
        cdef const float[:, ::1] gradients
        for use in uses:
            ids, gradients = use
            require(use[1].shape == (len(use[0]), width), "gradients do not match their rows")
            require_indexes(ids, self.values.shape[0], "rows")
        room = min(sum([len(use[0]) for use in uses]), self.values.shape[0])
        cdef int64_t[::1] rows = np.empty(room + 1, np.int64)
        cdef float[:, ::1] sums = np.empty((room + 1, width), np.float32)
        cdef const float *part
        cdef float *total
        for ids, gradients in uses:
            with nogil:
                for n in range(ids.shape[0]):
                    part = &gradients[n, 0]
                    if self.place[ids[n]]:
                        total = &sums[self.place[ids[n]] - 1, 0]
                        for k in range(width):
                            total[k] += part[k]
                    elif ids[n]:
                        total, rows[found] = &sums[found, 0], ids[n]
                        for k in range(width):
                            total[k] = part[k]
                        found += 1
                        self.place[ids[n]] = found
        for n in range(found):
            self.place[rows[n]] = 0
        return rows[:found], np.asarray(sums[:found])

    def step(self, uses, most_norm, float l2, keep, float rate, float epsilon, team):
        """`uses` are (ids, gradients) pairs, and `keep` is the share of each moment that stays."""
        cdef const int64_t[::1] rows
        rows, sums = self.summed(uses)
        cdef const float[:, ::1] gradients = sums
        scale = 1 if most_norm is None else most_norm / max(most_norm, np.einsum("nk,nk->", sums, sums) ** 0.5)
        cdef AdamJob whole = AdamJob(
            &self.values[0, 0], &self.means[0, 0], &self.squares[0, 0], &gradients[0, 0], &rows[0],
            rows.shape[0], self.values.shape[1], scale, l2, keep[0], keep[1], rate, epsilon,
        )
        n_parts = team.size if sums.size > WORTH_THREADS else 1

        def work(part):
            cdef AdamJob job = whole
            cdef int64_t first = whole.n_rows * part // n_parts
            job.n_rows = whole.n_rows * (part + 1) // n_parts - first
            job.rows, job.gradients = whole.rows + first, whole.gradients + first * whole.width
            with nogil:
                adam_rows(&job, use_avx2())

        team.map(work, range(n_parts))
