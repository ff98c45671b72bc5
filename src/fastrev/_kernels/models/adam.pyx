"""Adam on a table of which a batch used only some rows. adam.pyi gives the shapes."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport use_avx2

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes

cdef extern from "adam.h" nogil:
    ctypedef struct AdamJob:
        float *weights
        float *first_moments
        float *second_moments
        const float *gradients
        const int64_t *rows
        int64_t n_rows
        int64_t width
        float scale
        float l2
        float beta1
        float beta2
        float rate
        float epsilon
    double adam_rows(AdamJob *job, bint avx2)
    double adam_run(AdamJob *job, bint avx2)

cdef enum:
    # Below this many weights, waking a thread costs more than it saves.
    WORTH_THREADS = 100_000


cdef class RowAdam:
    """Adam's two moments for one table."""

    cdef float[:, ::1] weights
    cdef float[:, ::1] first_moments
    cdef float[:, ::1] second_moments
    cdef int64_t fixed_row
    # While gradients are summed: for each row of the table, 1 + its place among the sums, or 0.
    cdef int32_t[::1] places
    # If every row is moved: the whole table's gradient, which is zeros between steps.
    cdef object table_gradient

    def __cinit__(self, float[:, ::1] weights not None, int64_t fixed_row, bint every_row=False):
        require(fixed_row in (0, -1), "the fixed row is the first or the last")
        self.weights = weights
        moments = np.zeros((2, weights.shape[0], weights.shape[1]), np.float32)
        self.first_moments = moments[0]
        self.second_moments = moments[1]
        self.fixed_row = fixed_row
        self.places = np.zeros(weights.shape[0], np.int32)
        if every_row:
            self.table_gradient = np.zeros_like(weights)

    cdef Py_ssize_t count_checked(self, lookups) except -1:
        """The number of rows that were looked up, with repeats, once all are found to be sound."""
        cdef Py_ssize_t count = 0
        cdef const int64_t[::1] rows
        cdef const float[:, ::1] gradients
        for rows, gradients in lookups:
            require(rows is not None and gradients is not None, "arrays are missing")
            require(
                gradients.shape[0] == rows.shape[0] and gradients.shape[1] == self.weights.shape[1],
                "gradients do not match their rows",
            )
            require_indexes(rows, self.weights.shape[0], "rows", self.fixed_row)
            count += rows.shape[0]
        return count

    cdef summed(self, lookups):
        """The distinct rows that were looked up, and the sum of the gradients of each."""
        cdef Py_ssize_t width = self.weights.shape[1]
        cdef Py_ssize_t most_rows = min(self.count_checked(lookups), self.weights.shape[0])
        cdef int64_t[::1] distinct = np.empty(most_rows + 1, np.int64)
        cdef float[:, ::1] sums = np.empty((most_rows + 1, width), np.float32)
        cdef Py_ssize_t n_distinct = 0
        cdef Py_ssize_t n, k
        cdef int64_t row
        cdef const int64_t[::1] rows
        cdef const float[:, ::1] gradients
        cdef const float *gradient
        cdef float *total
        for rows, gradients in lookups:
            with nogil:
                for n in range(rows.shape[0]):
                    row = rows[n]
                    if row == self.fixed_row:
                        continue
                    gradient = &gradients[n, 0]
                    if self.places[row]:
                        total = &sums[self.places[row] - 1, 0]
                        for k in range(width):
                            total[k] += gradient[k]
                    else:
                        total = &sums[n_distinct, 0]
                        for k in range(width):
                            total[k] = gradient[k]
                        distinct[n_distinct] = row
                        n_distinct += 1
                        self.places[row] = n_distinct
        for n in range(n_distinct):
            self.places[distinct[n]] = 0
        return distinct[:n_distinct], np.asarray(sums[:n_distinct])

    cdef move_every_row(self, AdamJob whole, rows, sums, team):
        """Take the step of `whole` on all the table, in runs that threads do not change."""
        cdef const float[:, ::1] gradients = self.table_gradient
        cdef int64_t size = self.table_gradient.size

        def move_run(int64_t first):
            cdef AdamJob job = whole
            job.weights += first
            job.first_moments += first
            job.second_moments += first
            job.gradients = &gradients[0, 0] + first
            job.width = min(<int64_t> WORTH_THREADS, size - first)
            with nogil:
                adam_run(&job, use_avx2())

        self.table_gradient[rows] = sums
        team.map(move_run, range(0, size, WORTH_THREADS))
        self.table_gradient[rows] = 0

    def step(
        self,
        lookups,
        *,
        max_norm,
        float l2,
        float beta1,
        float beta2,
        float rate,
        float epsilon,
        team,
    ):
        """Sum each row's gradients, and move the rows that have one, or else every row."""
        cdef const int64_t[::1] rows
        rows, sums = self.summed(lookups)
        cdef const float[:, ::1] gradients = sums
        scale = 1
        if max_norm is not None:
            norm = np.einsum("nk,nk->", sums, sums) ** 0.5
            scale = max_norm / max(max_norm, norm)
        cdef AdamJob whole = AdamJob(
            weights=&self.weights[0, 0],
            first_moments=&self.first_moments[0, 0],
            second_moments=&self.second_moments[0, 0],
            gradients=&gradients[0, 0],
            rows=&rows[0],
            n_rows=rows.shape[0],
            width=self.weights.shape[1],
            scale=scale,
            l2=l2,
            beta1=beta1,
            beta2=beta2,
            rate=rate,
            epsilon=epsilon,
        )
        if self.table_gradient is not None:
            self.move_every_row(whole, np.asarray(rows), sums, team)
            return
        n_parts = team.size if sums.size > WORTH_THREADS else 1

        def move_part(part):
            cdef int64_t first = whole.n_rows * part // n_parts
            cdef int64_t end = whole.n_rows * (part + 1) // n_parts
            cdef AdamJob job = whole
            job.n_rows = end - first
            job.rows += first
            job.gradients += first * job.width
            with nogil:
                adam_rows(&job, use_avx2())

        team.map(move_part, range(n_parts))
