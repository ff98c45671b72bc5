"""L-BFGS's estimate of the inverse Hessian, which takes one pass to update and one to apply.

The symbols are those of Nocedal and Wright, Numerical Optimization, second edition, section 7.2.
Besides, D is the diagonal preconditioner and z = D y. H @ g is a weighted sum of D g and of the
past s and z, and the two-loop recursion can find the weights from dot products alone.
"""

cimport cython
from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.crew cimport Crew, Job
from fastrev._kernels.common.simd cimport first_lane, splat, total, vec

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require

cdef enum:
    MOST_PAIRS = 8
    MOST_ROWS = 2 * MOST_PAIRS
    # The history is stored a tile at a time: this many vectors of its first row, then of its
    # second, and so on. A pass then reads it in order, with the tile's sums in registers.
    TILE = 4
    VECTORS_PER_TASK = 128 * TILE

# Pair p of the history has the rows 2 p + S and 2 p + Z.
cdef enum:
    S, Z

# What each row is multiplied with.
cdef enum:
    WITH_G, WITH_Y, PRODUCTS

# One task of either pass. All the pointers are to the start of whole vectors of parameters.
ctypedef struct Pass:
    int64_t first  # the task has the vectors [first, stop)
    int64_t stop
    vec *history  # (n_tiles, row_capacity, TILE)
    int row_capacity
    int n_rows  # that have been written
    const vec *scaling
    const vec *point
    const vec *gradient
    double *sums  # (MOST_ROWS, PRODUCTS), written
    # For an update:
    const vec *old_point
    const vec *old_gradient
    int new_pair
    # For a step:
    const float *weights  # (n_rows,)
    float gamma
    float length
    vec *out

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(run_update)
    DISPATCH_CYTHON(run_step)
    """
    double run_update(void *job, bint avx2)
    double run_step(void *job, bint avx2)


cdef inline void update_tile(const Pass *job, int64_t start, int n, vec *sums) noexcept nogil:
    """Store the new pair in a tile of n vectors, and add each row's products with g and y."""
    cdef vec *tile = job.history + start * job.row_capacity
    cdef vec *pair = tile + 2 * job.new_pair * TILE
    cdef vec[TILE] g
    cdef vec[TILE] y
    cdef vec with_g, with_y
    cdef int v, row
    for v in range(n):
        g[v] = job.gradient[start + v]
        y[v] = g[v] - job.old_gradient[start + v]
        pair[S * TILE + v] = job.point[start + v] - job.old_point[start + v]
        pair[Z * TILE + v] = job.scaling[start + v] * y[v]
    for row in range(job.n_rows):
        with_g = sums[row * PRODUCTS + WITH_G]
        with_y = sums[row * PRODUCTS + WITH_Y]
        for v in range(n):
            with_g += tile[row * TILE + v] * g[v]
            with_y += tile[row * TILE + v] * y[v]
        sums[row * PRODUCTS + WITH_G] = with_g
        sums[row * PRODUCTS + WITH_Y] = with_y


cdef inline double update_body "run_update_body"(void *task) noexcept nogil:
    cdef Pass job = (<Pass *> task)[0]
    cdef vec[MOST_ROWS * PRODUCTS] sums
    cdef int n
    for n in range(job.n_rows * PRODUCTS):
        sums[n] = splat(0)
    cdef int64_t start = job.first
    while start + TILE <= job.stop:
        update_tile(&job, start, TILE, sums)
        start += TILE
    if start < job.stop:
        update_tile(&job, start, job.stop - start, sums)
    for n in range(job.n_rows * PRODUCTS):
        job.sums[n] = first_lane(total(sums[n]))
    return 0


cdef inline vec step_tile(const Pass *job, int64_t start, int n) noexcept nogil:
    """Write a tile of n vectors of the step, and return its terms of g @ H @ g."""
    cdef const vec *tile = job.history + start * job.row_capacity
    cdef vec[TILE] product
    cdef vec slope = splat(0)
    cdef vec base
    cdef int v, row
    for v in range(n):
        product[v] = job.gamma * job.scaling[start + v] * job.gradient[start + v]
    for row in range(job.n_rows):
        for v in range(n):
            product[v] += job.weights[row] * tile[row * TILE + v]
    for v in range(n):
        slope += product[v] * job.gradient[start + v]
        base = job.point[start + v] if job.point else splat(0)
        job.out[start + v] = base + job.length * product[v]
    return slope


cdef inline double step_body "run_step_body"(void *task) noexcept nogil:
    cdef Pass job = (<Pass *> task)[0]
    cdef vec slope = splat(0)
    cdef int64_t start = job.first
    while start + TILE <= job.stop:
        slope += step_tile(&job, start, TILE)
        start += TILE
    if start < job.stop:
        slope += step_tile(&job, start, job.stop - start)
    job.sums[0] = first_lane(total(slope))
    return 0


@cython.final
cdef class InverseHessian(Job):
    """H, from the last few steps and the changes of the gradient over them."""

    cdef Crew crew
    cdef Py_ssize_t size
    cdef object history
    cdef const float[::1] scaling
    cdef double[:, ::1] sums_by_task
    cdef Pass shared  # what all the tasks of the present pass have in common
    cdef bint is_update
    cdef list arrays_of_pass  # keeps alive what `shared` points to

    cdef int capacity  # m
    cdef int oldest
    cdef readonly int n_pairs
    cdef double gamma
    # Dot products, by the pairs' places. In `s_y`, the first pair is never the newer one.
    cdef double[MOST_PAIRS] s_g
    cdef double[MOST_PAIRS] z_g
    cdef double[MOST_PAIRS][MOST_PAIRS] s_y
    cdef double[MOST_PAIRS][MOST_PAIRS] z_y
    cdef float[MOST_ROWS] weights

    def __cinit__(self, Py_ssize_t size, int capacity, Crew crew not None):
        require(size > 0 and size % LANES == 0, "vectors are empty or not padded")
        require(0 < capacity <= MOST_PAIRS, "the history is too short or too long")
        self.crew = crew
        self.size = size
        self.capacity = capacity
        self.n_tasks = (size // LANES + VECTORS_PER_TASK - 1) // VECTORS_PER_TASK
        self.sums_by_task = np.zeros((self.n_tasks, MOST_ROWS * PRODUCTS))
        self.history = aligned_zeros((size + TILE * LANES) * 2 * capacity)
        cdef float[::1] history = self.history
        self.shared.history = <vec *> &history[0]
        self.shared.row_capacity = 2 * capacity
        self.shared.weights = self.weights

    def reset(self, const float[::1] scaling not None):
        """Forget every step, so that H is the diagonal matrix `scaling`."""
        self.shared.scaling = self.vectors_of(scaling)
        self.scaling = scaling
        self.shared.n_rows = 0
        self.oldest = 0
        self.n_pairs = 0
        self.gamma = 1

    def step(
        self,
        float[::1] out not None,
        const float[::1] point,
        float length,
        const float[::1] gradient not None,
    ):
        """Set out = point + length * H @ gradient, and return gradient @ H @ gradient."""
        self.shared.out = <vec *> self.vectors_of(out)
        self.shared.point = NULL
        if point is not None:
            self.shared.point = self.vectors_of(point)
        self.shared.gradient = self.vectors_of(gradient)
        self.shared.length = length
        self.shared.gamma = self.gamma
        self.set_weights()
        self.run_pass(False, [out, point, gradient])
        return self.sum_over_tasks(0)

    def update(
        self,
        const float[::1] old_point not None,
        const float[::1] point not None,
        const float[::1] old_gradient not None,
        const float[::1] gradient not None,
    ):
        """Learn from a step. Return False if it had to be left out."""
        self.shared.old_point = self.vectors_of(old_point)
        self.shared.point = self.vectors_of(point)
        self.shared.old_gradient = self.vectors_of(old_gradient)
        self.shared.gradient = self.vectors_of(gradient)
        if self.n_pairs == self.capacity:
            self.oldest = self.place(1)
            self.n_pairs -= 1
        cdef int new = self.place(self.n_pairs)
        self.shared.new_pair = new
        self.shared.n_rows = max(self.shared.n_rows, 2 * (new + 1))
        self.run_pass(True, [old_point, point, old_gradient, gradient])

        cdef int pair
        for pair in range(self.shared.n_rows // 2):
            self.s_g[pair] = self.sum_over_tasks((2 * pair + S) * PRODUCTS + WITH_G)
            self.z_g[pair] = self.sum_over_tasks((2 * pair + Z) * PRODUCTS + WITH_G)
            self.s_y[pair][new] = self.sum_over_tasks((2 * pair + S) * PRODUCTS + WITH_Y)
            self.z_y[pair][new] = self.sum_over_tasks((2 * pair + Z) * PRODUCTS + WITH_Y)
            self.z_y[new][pair] = self.z_y[pair][new]
        # Any other pair would leave H no longer positive definite.
        if not (self.s_y[new][new] > 0 and self.z_y[new][new] > 0):
            return False
        self.gamma = self.s_y[new][new] / self.z_y[new][new]
        self.n_pairs += 1
        return True

    cdef void set_weights(self) noexcept:
        """Algorithm 7.4, in which q = g - sum alpha y and r = gamma D q + sum (alpha - beta) s."""
        cdef double[MOST_PAIRS] alpha
        cdef double[MOST_PAIRS] of_s
        cdef double s_q, y_r
        cdef int i, j, pair
        for i in range(MOST_ROWS):
            self.weights[i] = 0
        for i in reversed(range(self.n_pairs)):
            pair = self.place(i)
            s_q = self.s_g[pair]
            for j in range(i + 1, self.n_pairs):
                s_q -= alpha[j] * self.s_y[pair][self.place(j)]
            alpha[i] = s_q / self.s_y[pair][pair]
        for i in range(self.n_pairs):
            pair = self.place(i)
            y_r = self.gamma * self.z_g[pair]
            for j in range(self.n_pairs):
                y_r -= self.gamma * alpha[j] * self.z_y[pair][self.place(j)]
            for j in range(i):
                y_r += of_s[j] * self.s_y[self.place(j)][pair]
            of_s[i] = alpha[i] - y_r / self.s_y[pair][pair]
            self.weights[2 * pair + S] = of_s[i]
            self.weights[2 * pair + Z] = -self.gamma * alpha[i]

    cdef int place(self, int rank) noexcept:
        """Where the pair lies that has this many older ones."""
        return (self.oldest + rank) % self.capacity

    cdef const vec *vectors_of(self, const float[::1] array) except NULL:
        if array.shape[0] != self.size:
            require(False, "vectors are uneven")
        return <const vec *> &array[0]

    cdef run_pass(self, bint is_update, list arrays):
        if not self.shared.scaling:
            require(False, "there is no scaling yet")
        self.is_update = is_update
        self.arrays_of_pass = arrays
        self.crew.run(self)

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Pass job = self.shared
        job.first = task * VECTORS_PER_TASK
        job.stop = min(job.first + VECTORS_PER_TASK, self.size // LANES)
        job.sums = &self.sums_by_task[task, 0]
        if self.is_update:
            run_update(&job, use_avx2())
        else:
            run_step(&job, use_avx2())

    cdef double sum_over_tasks(self, int column) noexcept:
        cdef double result = 0
        cdef Py_ssize_t task
        for task in range(self.n_tasks):
            result += self.sums_by_task[task, column]
        return result
