"""Adam on dense parameters, and on the rows of a table. adam.pyi gives the shapes."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memcpy, memset

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.simd cimport first_lane, products, total, vec

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from "adam.h" nogil:
    ctypedef struct AdamJob:
        float *weights
        float *first_moments
        float *second_moments
        const float **gradients
        const int64_t *rows
        int64_t n_rows
        int64_t width
        float scale
        float l2
        float first_gain
        float second_gain
        float rate
        float epsilon
    double adam_rows(AdamJob *job, bint avx2)
    double adam_run(AdamJob *job, bint avx2)

cdef extern from * nogil:
    "DISPATCH_CYTHON(squared_norm)"
    double squared_norm(void *job, bint avx2)

cdef enum:
    # Below this many weights, waking a thread costs more than it saves.
    WORTH_THREADS = 100_000
    # To limit rounding, a float sum covers this many vectors and is then added to a double.
    VECTORS_PER_SUM = 64


cdef inline double squared_norm_body "squared_norm_body"(void *task) noexcept nogil:
    """The sum of the squares of an AdamJob's gradients."""
    cdef const AdamJob *job = <AdamJob *>task
    cdef int64_t vectors = job.width // LANES
    cdef double result = 0
    cdef int64_t n, part, k
    cdef const float *gradient
    cdef const vec *run
    cdef int length
    for n in range(job.n_rows):
        gradient = job.gradients[n]
        for part in range((vectors + VECTORS_PER_SUM - 1) // VECTORS_PER_SUM):
            run = <const vec *>gradient + part * VECTORS_PER_SUM
            length = min(<int64_t>VECTORS_PER_SUM, vectors - part * VECTORS_PER_SUM)
            result += first_lane(total(products(run, run, length)))
        for k in range(vectors * LANES, job.width):
            result += gradient[k] * gradient[k]
    return result


cdef clip(AdamJob *job, max_norm):
    """Set the scale that brings the norm of a job's gradients down to `max_norm`, if given."""
    job.scale = 1
    if max_norm is not None:
        job.scale = max_norm / max(max_norm, sqrt(squared_norm(job, use_avx2())))


cdef void move_run(AdamJob job, int64_t first, int64_t end) noexcept nogil:
    """Move some of the weights of a job whose weights, and their gradients, lie end to end."""
    cdef const float *gradient = job.gradients[0] + first
    job.weights += first
    job.first_moments += first
    job.second_moments += first
    job.gradients = &gradient
    job.width = end - first
    adam_run(&job, use_avx2())


cdef move_all(AdamJob job, team):
    """Move all the weights of such a job, in runs that threads do not change."""
    if job.width <= WORTH_THREADS:
        move_run(job, 0, job.width)
        return

    def move_from(int64_t first):
        with nogil:
            move_run(job, first, min(first + WORTH_THREADS, job.width))

    team.map(move_from, range(0, job.width, WORTH_THREADS))


cdef move_rows(AdamJob whole, team):
    """Move the rows that a job lists."""
    cdef int64_t n_parts = 2 * whole.n_rows * whole.width // WORTH_THREADS
    if n_parts < 2:
        adam_rows(&whole, use_avx2())
        return

    def move_part(int64_t part):
        cdef int64_t first = whole.n_rows * part // n_parts
        cdef AdamJob job = whole
        job.n_rows = whole.n_rows * (part + 1) // n_parts - first
        job.rows += first
        job.gradients += first
        with nogil:
            adam_rows(&job, use_avx2())

    team.map(move_part, range(n_parts))


cdef class Moments:
    """Some weights and their two moments, each as one flat array."""

    cdef float[::1] weights
    cdef float[::1] first_moments
    cdef float[::1] second_moments

    cdef start(self, weights):
        self.weights = weights
        self.first_moments, self.second_moments = np.zeros((2, len(weights)), np.float32)

    cdef AdamJob job(self, float l2, double beta1, double beta2, float rate, float epsilon):
        """A step that has no gradients yet."""
        return AdamJob(
            weights=&self.weights[0],
            first_moments=&self.first_moments[0],
            second_moments=&self.second_moments[0],
            gradients=NULL,
            rows=NULL,
            n_rows=1,
            width=0,
            scale=1,
            l2=l2,
            first_gain=1 - beta1,
            second_gain=1 - beta2,
            rate=rate,
            epsilon=epsilon,
        )


cdef class VectorAdam(Moments):
    """Adam's two moments for some parameters that lie end to end."""

    cdef list sizes

    def __cinit__(self, float[::1] weights not None, sizes):
        self.sizes = [int(size) for size in sizes]
        require(min(self.sizes) >= 0 and sum(self.sizes) == weights.shape[0], "sizes do not add up")
        self.start(weights)

    def step(self, gradients, *, max_norm, l2, beta1, beta2, rate, epsilon, team):
        """Clip each parameter's gradient, and move all the weights."""
        cdef AdamJob job = self.job(l2, beta1, beta2, rate, epsilon)
        cdef const float[::1] gradient
        cdef const float *start
        require(len(gradients) == len(self.sizes), "one gradient a parameter")
        job.gradients = &start
        for given, size in zip(gradients, self.sizes):
            gradient = np.zeros(size, np.float32) if given is None else given
            job.width = size
            if gradient.shape[0] != job.width:
                require(False, "a gradient does not match its parameter")
            start = &gradient[0]
            clip(&job, max_norm)
            move_all(job, team)
            job.weights += job.width
            job.first_moments += job.width
            job.second_moments += job.width


cdef class RowAdam(Moments):
    """Adam's two moments for one table."""

    cdef int64_t n_table_rows
    cdef int64_t width
    cdef int64_t fixed_row
    # A step's distinct rows, and the address of each one's gradient. That is in the caller's array
    # until the row comes again, and then in `sums`. All three grow as needed.
    cdef int64_t n_distinct
    cdef int64_t[::1] distinct
    cdef uintptr_t[::1] addresses
    cdef float[:, ::1] sums
    # While gradients are summed: for each row of the table, 1 + its place in `distinct`, or 0.
    cdef int32_t[::1] places
    # If every row is moved: the whole table's gradient, which is zeros between steps.
    cdef float[:, ::1] table_gradient

    def __cinit__(self, float[:, ::1] weights not None, int64_t fixed_row, bint every_row=False):
        require(fixed_row in (0, -1), "the fixed row is the first or the last")
        self.start(np.asarray(weights).reshape(-1))
        self.n_table_rows = weights.shape[0]
        self.width = weights.shape[1]
        self.fixed_row = fixed_row
        self.places = np.zeros(self.n_table_rows, np.int32)
        self.table_gradient = np.zeros_like(weights) if every_row else None
        self.make_room(0)

    cdef make_room(self, int64_t n_rows):
        self.distinct = np.empty(n_rows, np.int64)
        self.addresses = np.empty(n_rows, np.uintp)
        self.sums = np.empty((n_rows, self.width), np.float32)

    cdef list checked(self, lookups):
        """The lookups, once found to be sound, with the entries of each gradient side by side."""
        cdef list sound = []
        cdef const int64_t[:] rows
        cdef const float[:, :] gradients
        cdef bint in_range = True
        cdef int64_t count = 0
        cdef int64_t n
        for rows, gradients in lookups:
            if rows is None or gradients is None:
                require(False, "arrays are missing")
            if gradients.shape[0] != rows.shape[0] or gradients.shape[1] != self.width:
                require(False, "gradients do not match their rows")
            for n in range(rows.shape[0]):
                in_range &= self.fixed_row <= rows[n] < self.n_table_rows
            if self.width > 1 and gradients.strides[1] != sizeof(float):
                gradients = np.ascontiguousarray(gradients)
            sound.append((rows, gradients))
            count += rows.shape[0]
        require(in_range, "rows are out of range")
        if min(count, self.n_table_rows) > self.distinct.shape[0]:
            self.make_room(min(2 * count, self.n_table_rows))
        return sound

    cdef void add_lookup(self, const int64_t[:] rows, const float[:, :] gradients) noexcept nogil:
        cdef const float **addresses = <const float **>&self.addresses[0]
        cdef int64_t width = self.width
        cdef int64_t n, k, row, place
        cdef const float *gradient
        cdef const float *earlier
        cdef float *summed
        for n in range(rows.shape[0]):
            row = rows[n]
            if row == self.fixed_row:
                continue
            gradient = &gradients[n, 0]
            place = self.places[row] - 1
            if place < 0:
                self.distinct[self.n_distinct] = row
                addresses[self.n_distinct] = gradient
                self.n_distinct += 1
                self.places[row] = self.n_distinct
                continue
            earlier = addresses[place]
            summed = &self.sums[place, 0]
            for k in range(width):
                summed[k] = earlier[k] + gradient[k]
            addresses[place] = summed

    cdef sum_rows(self, list lookups):
        """Find the distinct rows of some checked lookups, and the sum of the gradients of each."""
        cdef int64_t n
        self.n_distinct = 0
        for rows, gradients in lookups:
            self.add_lookup(rows, gradients)
        for n in range(self.n_distinct):
            self.places[self.distinct[n]] = 0

    cdef move_every_row(self, AdamJob listed, team):
        """Take a step on all the table, in which the rows that are not listed have no gradient."""
        cdef size_t row_bytes = self.width * sizeof(float)
        cdef const float *start = &self.table_gradient[0, 0]
        cdef AdamJob whole = listed
        cdef int64_t n
        whole.gradients = &start
        whole.width = self.weights.shape[0]
        for n in range(listed.n_rows):
            memcpy(&self.table_gradient[listed.rows[n], 0], listed.gradients[n], row_bytes)
        move_all(whole, team)
        for n in range(listed.n_rows):
            memset(&self.table_gradient[listed.rows[n], 0], 0, row_bytes)

    def step(self, lookups, *, max_norm, l2, beta1, beta2, rate, epsilon, team):
        """Sum each row's gradients, and move the rows that have one, or else every row."""
        sound = self.checked(lookups)  # keeps the memory that `addresses` points into
        self.sum_rows(sound)
        cdef AdamJob job = self.job(l2, beta1, beta2, rate, epsilon)
        job.gradients = <const float **>&self.addresses[0]
        job.rows = &self.distinct[0]
        job.n_rows = self.n_distinct
        job.width = self.width
        clip(&job, max_norm)
        if self.table_gradient is None:
            move_rows(job, team)
        else:
            self.move_every_row(job, team)
