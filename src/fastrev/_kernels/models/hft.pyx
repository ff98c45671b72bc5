"""HFT's loss and its gradient, computed together.

Below, x and b are the factors and the bias of a row, and x' and b' are those of the other id of one
of its ratings. Every rating is visited from both sides, so that a task writes only its own rows.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, MAX_VECTORS, use_avx2
from fastrev._kernels.common.crew cimport Crew, Job
from fastrev._kernels.common.grid cimport ITEMS, USERS
from fastrev._kernels.common.simd cimport first_lane, prefetch_row, products, splat, total, vec

import numpy as np

from fastrev._kernels.common.arrays import (
    even_cuts,
    padded,
    require,
    require_indexes,
    require_width,
)
from fastrev._kernels.common.codes import grouped

cdef extern from "hft.h" nogil:
    enum:
        RATINGS_AHEAD
    float topic_terms(const vec *x, const vec *counts, vec *gradient, int n_topics, int vectors)

# In ratings. A row's own terms cost about as much as a few ratings do.
WORK_PER_TASK = 8000
WORK_PER_ROW = 4
# The rows of a smaller table stay in the cache, where prefetching them only costs time.
FLOATS_WORTH_PREFETCHING = 100_000

cdef enum:
    # To limit rounding, a float sum covers this many terms and is then added to a double.
    ROWS_PER_SUM = 16
    RATINGS_PER_SUM = 64

# What a task adds up. The other terms include the penalty on the factors.
cdef enum:
    SQUARED_ERROR, OTHER_TERMS, FACTOR_PENALTY, SUMS

# One task. The arrays span the rows of its side, or of the other side.
ctypedef struct Rows:
    int64_t first  # the task has the rows [first, stop), which are also its visits
    int64_t stop
    int n_topics
    int vectors
    bint prefetches
    const int32_t *row_of_visit
    const int64_t *starts  # where each visit's ratings start
    const int32_t *other_ids  # with RATINGS_AHEAD to spare
    const float *ratings
    const vec *factors
    const float *biases
    const vec *other_factors
    const float *other_biases
    const float *penalties
    const vec *pulls  # or NULL
    const vec *counts  # or NULL
    float penalty_scale
    float bias_penalty
    vec *factor_gradient
    float *bias_gradient
    double *sums

cdef extern from * nogil:
    "DISPATCH_CYTHON(run_rows)"
    double run_rows(void *job, bint avx2)


cdef inline void set_row_terms(
    const Rows *job, int64_t first, int64_t stop, int vectors
) noexcept nogil:
    """Add up the terms that involve one row alone, and overwrite the gradient with theirs."""
    cdef vec factor_penalty = splat(0)
    cdef vec pulled = splat(0)
    cdef double others = 0
    cdef const vec *x
    cdef vec *gradient
    cdef float penalty, bias
    cdef int64_t row
    cdef int v
    for row in range(first, stop):
        x = job.factors + row * vectors
        gradient = job.factor_gradient + row * vectors
        penalty = job.penalty_scale * job.penalties[row]
        factor_penalty += penalty * products(x, x, vectors)
        for v in range(vectors):
            gradient[v] = (penalty + penalty) * x[v]
        if job.pulls:
            pulled += products(job.pulls + row * vectors, x, vectors)
            for v in range(vectors):
                gradient[v] -= <float>2 * job.pulls[row * vectors + v]
        if job.counts:
            others += topic_terms(x, job.counts + row * vectors, gradient, job.n_topics, vectors)
        bias = job.biases[row]
        job.bias_gradient[row] = <float>2 * job.bias_penalty * bias
        others += job.bias_penalty * bias * bias
    job.sums[FACTOR_PENALTY] += first_lane(total(factor_penalty))
    job.sums[OTHER_TERMS] += others + first_lane(total(factor_penalty - <float>2 * pulled))


cdef inline double add_rating_terms(const Rows *job, int64_t visit, int vectors) noexcept nogil:
    """Return the sum of e^2 over one row's ratings, where e = x . x' + b + b' - r.

    Its derivative is 2 e x' by x and 2 e by b, which are added to the gradient.
    """
    cdef int64_t row = job.row_of_visit[visit]
    cdef const vec *x = job.factors + row * vectors
    cdef vec bias = splat(job.biases[row])
    cdef vec[MAX_VECTORS] by_factors
    cdef vec by_bias = splat(0)
    cdef double squared_error = 0
    cdef const vec *other_x
    cdef vec error, squares
    cdef int64_t first = job.starts[visit]
    cdef int64_t stop = job.starts[visit + 1]
    cdef int64_t n, other
    cdef int v
    for v in range(vectors):
        by_factors[v] = splat(0)
    while first < stop:
        squares = splat(0)
        for n in range(first, min(first + RATINGS_PER_SUM, stop)):
            if job.prefetches:
                other = job.other_ids[n + RATINGS_AHEAD]
                prefetch_row(job.other_factors + other * vectors, vectors)
                prefetch_row(job.other_biases + other, 1)
            other = job.other_ids[n]
            other_x = job.other_factors + other * vectors
            error = (bias - splat(job.ratings[n])) + splat(job.other_biases[other])
            error += total(products(x, other_x, vectors))
            for v in range(vectors):
                by_factors[v] += error * other_x[v]
            by_bias += error
            squares += error * error
        squared_error += first_lane(squares)
        first += RATINGS_PER_SUM
    for v in range(vectors):
        job.factor_gradient[row * vectors + v] += <float>2 * by_factors[v]
    job.bias_gradient[row] += <float>2 * first_lane(by_bias)
    return squared_error


cdef inline void evaluate_rows(const Rows *job, int vectors) noexcept nogil:
    cdef int64_t first = job.first
    while first < job.stop:
        set_row_terms(job, first, min(first + ROWS_PER_SUM, job.stop), vectors)
        first += ROWS_PER_SUM
    cdef double squared_error = 0
    cdef int64_t visit
    for visit in range(job.first, job.stop):
        squared_error += add_rating_terms(job, visit, vectors)
    job.sums[SQUARED_ERROR] = squared_error


cdef inline double rows_body "run_rows_body"(void *task) noexcept nogil:
    cdef Rows job = (<Rows *> task)[0]
    if job.vectors == 1:
        evaluate_rows(&job, 1)
    elif job.vectors == 2:
        evaluate_rows(&job, 2)
    elif job.vectors == 4:
        evaluate_rows(&job, 4)
    elif job.vectors == 5:
        evaluate_rows(&job, 5)
    else:
        evaluate_rows(&job, job.vectors)
    return 0


@cython.final
cdef class _Side:
    """One side's ratings, row by row, and its rows cut into tasks."""

    cdef Rows rows
    cdef list arrays_of_rows  # keeps alive what its pointers point to
    cdef const int64_t[:, ::1] cuts

    def __cinit__(self, own_ids, other_ids, ratings, Py_ssize_t n_rows):
        n_ratings = np.bincount(own_ids, minlength=n_rows)
        work = np.r_[0, np.cumsum(n_ratings + WORK_PER_ROW)]
        cuts = np.array(even_cuts(work, 1 + work[n_rows] // WORK_PER_TASK), np.int64)
        # A task visits its rows by their numbers of ratings, so that the processor can foresee
        # where each ends.
        task_of_row = np.repeat(np.arange(len(cuts)), cuts[:, 1] - cuts[:, 0])
        row_of_visit = np.lexsort((np.minimum(n_ratings, 255).astype(np.uint8), task_of_row))
        visit_of_row = np.empty(n_rows, np.int32)
        visit_of_row[row_of_visit] = np.arange(n_rows)
        order, starts_array = grouped(visit_of_row[own_ids], n_rows)

        cdef const int32_t[::1] rows = row_of_visit.astype(np.int32)
        cdef const int64_t[::1] starts = starts_array
        cdef const int32_t[::1] others = np.pad(other_ids[order], (0, RATINGS_AHEAD))
        cdef const float[::1] values = ratings[order]
        self.cuts = cuts
        self.arrays_of_rows = [rows, starts, others, values]
        self.rows.row_of_visit = &rows[0]
        self.rows.starts = &starts[0]
        self.rows.other_ids = &others[0]
        self.rows.ratings = &values[0]

    cdef const vec *kept_table(self, const float[:, ::1] table, Py_ssize_t n_rows) except? NULL:
        """A table with a row like each of the factors', or NULL for None."""
        if table is None:
            return NULL
        require((table.shape[0], table.shape[1]) == (n_rows, self.rows.vectors * LANES), "tables")
        self.arrays_of_rows.append(table)
        return <const vec *> &table[0, 0]

    cdef void run(self, Py_ssize_t task, double *sums) noexcept nogil:
        cdef Rows job = self.rows
        cdef double[SUMS] own_sums = [0, 0, 0]  # the next task's may share a cache line
        job.first = self.cuts[task, 0]
        job.stop = self.cuts[task, 1]
        job.sums = own_sums
        run_rows(&job, use_avx2())
        for n in range(<int> SUMS):
            sums[n] = own_sums[n]


@cython.final
cdef class Terms(Job):
    """All the terms of the loss."""

    cdef Crew crew
    cdef _Side users
    cdef _Side items
    cdef Py_ssize_t n_users
    cdef Py_ssize_t n_rows  # of both sides
    cdef Py_ssize_t width
    cdef double[:, ::1] sums_by_task  # the users' tasks come first
    cdef tuple arrays_of_call

    def __cinit__(
        self,
        ids,
        ratings,
        int n_topics,
        *,
        penalties,
        bias_penalties,
        pulls,
        counts,
        Crew crew not None,
    ):
        self.width = padded(n_topics)
        require_width(self.width)
        require(n_topics > 0, "there are no topics")
        require(0 < len(ratings) == len(ids[USERS]) == len(ids[ITEMS]), "columns are uneven")
        cdef const float[::1] own_penalties
        cdef _Side own
        sides = []
        for side in USERS, ITEMS:
            own_penalties = penalties[side]
            require_indexes(ids[side], len(own_penalties), "ids")
            own = _Side(ids[side], ids[1 - side], ratings, len(own_penalties))
            own.arrays_of_rows.append(own_penalties)
            own.rows.penalties = &own_penalties[0]
            own.rows.bias_penalty = bias_penalties[side]
            own.rows.n_topics = n_topics
            own.rows.vectors = self.width // LANES
            own.rows.prefetches = len(penalties[1 - side]) * self.width > FLOATS_WORTH_PREFETCHING
            own.rows.pulls = own.kept_table(pulls[side], len(own_penalties))
            own.rows.counts = own.kept_table(counts[side], len(own_penalties))
            sides.append(own)
        self.users, self.items = sides
        self.crew = crew
        self.n_users = len(penalties[USERS])
        self.n_rows = self.n_users + len(penalties[ITEMS])
        self.n_tasks = len(self.users.cuts) + len(self.items.cuts)
        self.sums_by_task = np.zeros((self.n_tasks, SUMS))

    def evaluate(self, const float[::1] point not None, float[::1] gradient not None, scales):
        """Write the gradient, and return (squared_error, other_terms, factor_penalties)."""
        if not point.shape[0] == gradient.shape[0] >= self.n_rows * (self.width + 1):
            require(False, "vectors are too short")
        self.users.rows.penalty_scale, self.items.rows.penalty_scale = scales
        self.point_to(&self.users.rows, &point[0], &gradient[0], 0, self.n_users)
        self.point_to(&self.items.rows, &point[0], &gradient[0], self.n_users, 0)
        self.arrays_of_call = point, gradient
        self.crew.run(self)

        # Each side has visited every rating, so the squared error is taken from one.
        cdef Py_ssize_t split = self.users.cuts.shape[0]
        squared_error = self.sum_of(SQUARED_ERROR, 0, split)
        of_users = self.sum_of(FACTOR_PENALTY, 0, split)
        of_items = self.sum_of(FACTOR_PENALTY, split, self.n_tasks)
        return squared_error, self.sum_of(OTHER_TERMS, 0, self.n_tasks), (of_users, of_items)

    cdef void point_to(
        self, Rows *rows, const float *point, float *gradient, Py_ssize_t own, Py_ssize_t other
    ) noexcept:
        """`own` and `other` are the places of the two sides' first rows among all."""
        cdef Py_ssize_t biases = self.n_rows * self.width
        rows.factors = <const vec *> (point + own * self.width)
        rows.biases = point + biases + own
        rows.other_factors = <const vec *> (point + other * self.width)
        rows.other_biases = point + biases + other
        rows.factor_gradient = <vec *> (gradient + own * self.width)
        rows.bias_gradient = gradient + biases + own

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t split = self.users.cuts.shape[0]
        if task < split:
            self.users.run(task, &self.sums_by_task[task, 0])
        else:
            self.items.run(task - split, &self.sums_by_task[task, 0])

    cdef double sum_of(self, int column, Py_ssize_t first, Py_ssize_t stop) noexcept:
        cdef double result = 0
        cdef Py_ssize_t task
        for task in range(first, stop):
            result += self.sums_by_task[task, column]
        return result
