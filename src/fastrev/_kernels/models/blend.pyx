"""Blend's loops: each id's ridge regression, and sums over its neighbours."""

from libc.math cimport fabsf, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.simd cimport first_lane, splat, total, vec

from collections import namedtuple

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, even_cuts, require, require_indexes

cdef enum:
    UNKNOWN = -1
    MOST_STEPS = 12
    ROWS_PER_TASK = 8192
    VALUES_PER_TASK = 32768
    PAIRS_PER_TASK = 1024
    # So many rows share each load of the coefficients, and each store of their sum.
    ROWS_AT_ONCE = 4

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(run_regressions)
    DISPATCH_CYTHON(run_fitted_values)
    DISPATCH_CYTHON(run_neighbours)
    """
    double run_regressions(void *job, bint avx2)
    double run_fitted_values(void *job, bint avx2)
    double run_neighbours(void *job, bint avx2)

# Conjugate gradients stop once the squared norm of the residual is this small.
cdef extern from *:
    const double TOLERANCE "1e-12"

# One pair's sums, which are a row of the result. NeighbourSums names its columns in this order.
cdef struct PairSums:
    double s
    double s_residual
    double s_bias
    double s_squared
    double s_squared_residual
    double t
    double t_residual
    double t_bias

NeighbourSums = namedtuple(
    "NeighbourSums",
    ["s", "s_residual", "s_bias", "s_squared", "s_squared_residual", "t", "t_residual", "t_bias"],
)


cdef inline vec lane_sums(const vec *a, const vec *b, Py_ssize_t vectors) noexcept nogil:
    """Its lanes add up to a . b. Two sums take turns, so that neither waits for the other."""
    cdef vec even = splat(0)
    cdef vec odd = splat(0)
    cdef Py_ssize_t pair
    for pair in range(vectors // 2):
        even += a[2 * pair] * b[2 * pair]
        odd += a[2 * pair + 1] * b[2 * pair + 1]
    if vectors % 2:
        even += a[vectors - 1] * b[vectors - 1]
    return even + odd


cdef inline float dot(const vec *a, const vec *b, Py_ssize_t vectors) noexcept nogil:
    return first_lane(total(lane_sums(a, b, vectors)))


cdef require_lists(starts, entries, n_values, name):
    """Refuse unless `starts` cuts `entries` into lists of numbers below `n_values`."""
    require(len(starts) and (np.diff(starts) >= 0).all(), "starts decrease")
    require_indexes(starts, len(entries) + 1, "starts")
    require_indexes(entries, n_values, name)


# The regressors of some rows. A row's x is its own numbers, if any, followed by its other's.
cdef struct Design:
    Py_ssize_t row_vectors
    Py_ssize_t other_vectors
    const int32_t *other_ids  # (n_rows,)
    const vec *of_rows  # (n_rows, row_vectors)
    const vec *of_others  # (n_others, other_vectors)


cdef Design design_of(
    const int32_t[::1] other_ids,
    const float[:, ::1] regressors,
    const float[:, ::1] row_regressors,
) except *:
    """The caller keeps the arrays alive."""
    for width in row_regressors.shape[1], regressors.shape[1]:
        require(width % LANES == 0, "rows are not whole vectors")
    require(row_regressors.shape[0] == other_ids.shape[0], "each row needs its regressors")
    require_indexes(other_ids, regressors.shape[0], "other ids")
    return Design(
        row_vectors=row_regressors.shape[1] // LANES,
        other_vectors=regressors.shape[1] // LANES,
        other_ids=&other_ids[0],
        of_rows=<const vec *>&row_regressors[0, 0],
        of_others=<const vec *>&regressors[0, 0],
    )


cdef inline const vec *of_row(Design design, Py_ssize_t row) noexcept nogil:
    return design.of_rows + row * design.row_vectors


cdef inline const vec *of_other(Design design, Py_ssize_t row) noexcept nogil:
    return design.of_others + design.other_ids[row] * design.other_vectors


# Some ids' ridge regressions. With X an id's rows' regressors and W their weights, its
# coefficients c solve A c = b, where A = X' W X + penalty * I and b = X' W targets.
cdef struct Regressions:
    Design design
    Py_ssize_t first_id
    Py_ssize_t stop_id
    Py_ssize_t most_steps
    const int64_t *starts  # (n_ids + 1,)
    const float *targets  # (n_rows,)
    const float *weights  # (n_others,)
    const float *penalties  # (n_ids,)
    const uint8_t *is_wanted  # (n_ids,), or NULL if all are
    vec *coefficients  # (n_ids, vectors)
    vec *scratch  # (3, vectors)


cdef inline void add_products(
    vec *sums, const vec **rows, const vec *c, Py_ssize_t vectors, int n_rows
) noexcept nogil:
    cdef Py_ssize_t n, v
    for v in range(vectors):
        for n in range(n_rows):
            sums[n] += rows[n][v] * c[v]


cdef inline void add_multiples(
    vec *out, const vec **rows, const vec *factors, Py_ssize_t vectors, int n_rows
) noexcept nogil:
    cdef Py_ssize_t n, v
    cdef vec updated
    for v in range(vectors):
        updated = out[v]
        for n in range(n_rows):
            updated += factors[n] * rows[n][v]
        out[v] = updated


cdef inline void add_rows(
    vec *out, Regressions job, const vec *c, const float *targets, Py_ssize_t first, int n_rows
) noexcept nogil:
    """out += weight * (x . c - target) * x, for each of a few rows."""
    cdef Design design = job.design
    cdef const vec *own[ROWS_AT_ONCE]
    cdef const vec *others[ROWS_AT_ONCE]
    cdef vec[ROWS_AT_ONCE] errors
    cdef Py_ssize_t n
    for n in range(n_rows):
        own[n] = of_row(design, first + n)
        others[n] = of_other(design, first + n)
        errors[n] = splat(0)
    add_products(errors, own, c, design.row_vectors, n_rows)
    add_products(errors, others, c + design.row_vectors, design.other_vectors, n_rows)
    for n in range(n_rows):
        errors[n] = total(errors[n])
        if targets != NULL:
            errors[n] -= targets[first + n]
        errors[n] *= job.weights[design.other_ids[first + n]]
    add_multiples(out, own, errors, design.row_vectors, n_rows)
    add_multiples(out + design.row_vectors, others, errors, design.other_vectors, n_rows)


cdef inline void find_gradient(
    vec *out, Regressions job, Py_ssize_t id_, const vec *c, const float *targets
) noexcept nogil:
    """out = A c - b, which is A c if `targets` is NULL."""
    cdef Py_ssize_t row = job.starts[id_]
    cdef Py_ssize_t stop = job.starts[id_ + 1]
    cdef float penalty = job.penalties[id_]
    cdef Py_ssize_t v
    for v in range(job.design.row_vectors + job.design.other_vectors):
        out[v] = penalty * c[v]
    while row + ROWS_AT_ONCE <= stop:
        add_rows(out, job, c, targets, row, ROWS_AT_ONCE)
        row += ROWS_AT_ONCE
    while row < stop:
        add_rows(out, job, c, targets, row, 1)
        row += 1


cdef inline void conjugate_gradients(Regressions job, Py_ssize_t id_) noexcept nogil:
    """Move one id's coefficients towards the solution."""
    cdef Py_ssize_t vectors = job.design.row_vectors + job.design.other_vectors
    cdef vec *c = job.coefficients + id_ * vectors
    cdef vec *gradient = job.scratch  # A c - b
    cdef vec *direction = job.scratch + vectors
    cdef vec *product = job.scratch + 2 * vectors  # A direction
    cdef Py_ssize_t v, _
    cdef float squared_norm, step_size
    cdef float last_squared_norm = 1
    cdef bint is_warm = dot(c, c, vectors) > 0

    find_gradient(gradient, job, id_, c, job.targets)
    for v in range(vectors):
        direction[v] = splat(0)
    # The solution lies in the span of the rows and the start, which bounds the steps that it takes.
    for _ in range(min(job.starts[id_ + 1] - job.starts[id_] + is_warm, job.most_steps)):
        squared_norm = dot(gradient, gradient, vectors)
        if not squared_norm > TOLERANCE:
            break
        for v in range(vectors):
            direction[v] = squared_norm / last_squared_norm * direction[v] - gradient[v]
        find_gradient(product, job, id_, direction, NULL)
        step_size = squared_norm / dot(direction, product, vectors)
        for v in range(vectors):
            c[v] += step_size * direction[v]
            gradient[v] += step_size * product[v]
        last_squared_norm = squared_norm


cdef inline double regressions_body "run_regressions_body"(void *task) noexcept nogil:
    cdef Regressions job = (<Regressions *>task)[0]
    cdef Py_ssize_t id_
    for id_ in range(job.first_id, job.stop_id):
        if job.is_wanted == NULL or job.is_wanted[id_]:
            conjugate_gradients(job, id_)
    return 0


def ridge_by_id(
    const int64_t[::1] starts not None,
    const int32_t[::1] other_ids not None,
    const float[::1] targets not None,
    const float[:, ::1] regressors not None,
    const float[::1] weights not None,
    const float[::1] penalties not None,
    team,
    float[:, ::1] out=None,
    const float[:, ::1] row_regressors=None,
    Py_ssize_t most_steps=MOST_STEPS,
    const uint8_t[::1] is_wanted=None,
):
    """For each id, a weighted ridge regression of its targets on its rows' regressors."""
    if row_regressors is None:
        row_regressors = np.zeros((other_ids.shape[0], 0), np.float32)
    cdef Design design = design_of(other_ids, regressors, row_regressors)
    cdef Py_ssize_t width = row_regressors.shape[1] + regressors.shape[1]
    require_lists(starts, other_ids, regressors.shape[0], "other ids")
    require(width, "there are no regressors")
    require(weights.shape[0] == regressors.shape[0], "each other needs a weight")
    require(targets.shape[0] == other_ids.shape[0], "each row needs a target")
    require(penalties.shape[0] == starts.shape[0] - 1, "each id needs a penalty")
    require(is_wanted is None or len(is_wanted) == len(penalties), "each id needs a mark")
    if out is None:
        out = np.zeros((penalties.shape[0], width), np.float32)
    require(out.shape[0] == penalties.shape[0] and out.shape[1] == width, "out has another shape")

    def solve(cut):
        cdef float[:, ::1] scratch = aligned_zeros(3, width)
        cdef Regressions job = Regressions(
            design=design,
            first_id=cut[0],
            stop_id=cut[1],
            most_steps=most_steps,
            starts=&starts[0],
            targets=&targets[0],
            weights=&weights[0],
            penalties=&penalties[0],
            is_wanted=NULL,
            coefficients=<vec *>&out[0, 0],
            scratch=<vec *>&scratch[0, 0],
        )
        if is_wanted is not None:
            job.is_wanted = &is_wanted[0]
        with nogil:
            run_regressions(&job, use_avx2())

    n_tasks = 1 + other_ids.shape[0] // ROWS_PER_TASK
    team.map(solve, even_cuts(np.asarray(starts), n_tasks))
    return np.asarray(out)


cdef struct FittedValues:
    Design design
    Py_ssize_t first_row
    Py_ssize_t stop_row
    const int32_t *ids  # (n_rows,)
    const vec *coefficients  # (n_ids, vectors)
    float *out  # (n_rows,)


cdef inline double fitted_values_body "run_fitted_values_body"(void *task) noexcept nogil:
    cdef FittedValues job = (<FittedValues *>task)[0]
    cdef Design design = job.design
    cdef const vec *c
    cdef vec sums
    cdef Py_ssize_t row
    for row in range(job.first_row, job.stop_row):
        c = job.coefficients + job.ids[row] * (design.row_vectors + design.other_vectors)
        sums = lane_sums(of_row(design, row), c, design.row_vectors)
        sums += lane_sums(of_other(design, row), c + design.row_vectors, design.other_vectors)
        job.out[row] = first_lane(total(sums))
    return 0


def fitted_values(
    const int32_t[::1] ids not None,
    const int32_t[::1] other_ids not None,
    const float[:, ::1] coefficients not None,
    const float[:, ::1] regressors not None,
    const float[:, ::1] row_regressors not None,
    team,
):
    """What each row's id predicts for it, by coefficients such as those of `ridge_by_id`."""
    cdef Design design = design_of(other_ids, regressors, row_regressors)
    cdef Py_ssize_t n_rows = ids.shape[0]
    require(other_ids.shape[0] == n_rows, "columns are uneven")
    require(coefficients.shape[1] == row_regressors.shape[1] + regressors.shape[1], "widths differ")
    require_indexes(ids, coefficients.shape[0], "ids")
    values = np.empty(n_rows, np.float32)
    cdef float[::1] out = values

    def evaluate(Py_ssize_t first):
        cdef FittedValues job = FittedValues(
            design=design,
            first_row=first,
            stop_row=min(first + VALUES_PER_TASK, n_rows),
            ids=&ids[0],
            coefficients=<const vec *>&coefficients[0, 0],
            out=&out[0],
        )
        with nogil:
            run_fitted_values(&job, use_avx2())

    team.map(evaluate, range(0, n_rows, VALUES_PER_TASK))
    return values


# NeighbourFeatures describes these.
cdef struct Neighbourhoods:
    const int64_t *starts
    const int32_t *other_ids
    const float *residuals
    const int64_t *rater_starts
    const int32_t *raters
    const float *rater_weights
    const float *biases
    const vec *texts
    Py_ssize_t vectors
    const float *inverse_norms  # (n_others,): 1 / sqrt(weight of each other's raters)

cdef struct NeighboursJob:
    Neighbourhoods tables
    Py_ssize_t n_pairs
    const int32_t *ids
    const int32_t *targets
    float *target_weights  # (n_ids,), which is zero between pairs
    PairSums *out


cdef inline float sum_at(const float *values, const int32_t *at, Py_ssize_t size) noexcept nogil:
    """values[at].sum(). Four sums take turns, so that none waits for its last addition."""
    cdef float a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t n = 0
    while n + 4 <= size:
        a += values[at[n]]
        b += values[at[n + 1]]
        c += values[at[n + 2]]
        d += values[at[n + 3]]
        n += 4
    while n < size:
        a += values[at[n]]
        n += 1
    return (a + b) + (c + d)


cdef inline PairSums sums_of_pair(
    Neighbourhoods tables, int32_t own_id, int32_t target, float *target_weights
) noexcept nogil:
    cdef PairSums sums = PairSums(0, 0, 0, 0, 0, 0, 0, 0)
    cdef const vec *target_text = tables.texts + target * tables.vectors
    cdef Py_ssize_t n, m, first
    cdef int32_t other
    cdef float s, t, text_product

    # Spread out the target's raters, so that each other's overlap with them takes one pass.
    for m in range(tables.rater_starts[target], tables.rater_starts[target + 1]):
        target_weights[tables.raters[m]] = tables.rater_weights[tables.raters[m]]
    target_weights[own_id] = 0

    for n in range(tables.starts[own_id], tables.starts[own_id + 1]):
        other = tables.other_ids[n]
        if other == target:
            continue
        first = tables.rater_starts[other]
        s = sum_at(target_weights, tables.raters + first, tables.rater_starts[other + 1] - first)
        s *= tables.inverse_norms[other] * tables.inverse_norms[target]
        text_product = dot(tables.texts + other * tables.vectors, target_text, tables.vectors)
        text_product = (text_product + fabsf(text_product)) / 2  # max(it, 0), with no branch
        t = text_product * text_product * text_product

        sums.s += s
        sums.s_residual += s * tables.residuals[n]
        sums.s_bias += s * tables.biases[other]
        sums.s_squared += s * s
        sums.s_squared_residual += s * s * tables.residuals[n]
        sums.t += t
        sums.t_residual += t * tables.residuals[n]
        sums.t_bias += t * tables.biases[other]

    for m in range(tables.rater_starts[target], tables.rater_starts[target + 1]):
        target_weights[tables.raters[m]] = 0
    return sums


cdef inline double neighbours_body "run_neighbours_body"(void *task) noexcept nogil:
    cdef NeighboursJob job = (<NeighboursJob *>task)[0]
    cdef Py_ssize_t n
    for n in range(job.n_pairs):
        if job.ids[n] != UNKNOWN and job.targets[n] != UNKNOWN:
            job.out[n] = sums_of_pair(job.tables, job.ids[n], job.targets[n], job.target_weights)
    return 0


cdef class NeighbourFeatures:
    """How an id rated the others that are like a target, by shared raters and by text."""

    cdef Neighbourhoods tables
    cdef Py_ssize_t n_ids, n_others
    cdef object borrowed  # keeps alive all that the pointers point into

    def __cinit__(
        self,
        const int64_t[::1] starts not None,
        const int32_t[::1] other_ids not None,
        const float[::1] residuals not None,
        const int64_t[::1] rater_starts not None,
        const int32_t[::1] raters not None,
        const float[::1] rater_weights not None,
        const float[::1] biases not None,
        const float[:, ::1] vectors not None,
    ):
        n_ids = len(starts) - 1
        n_others = len(rater_starts) - 1
        require_lists(starts, other_ids, n_others, "other ids")
        require_lists(rater_starts, raters, n_ids, "raters")
        require(len(residuals) == len(other_ids), "each entry needs a residual")
        require(len(rater_weights) == n_ids, "each id needs a weight")
        require(len(biases) == len(vectors) == n_others, "each other needs a bias and a vector")
        require(vectors.shape[1] % LANES == 0, "rows are not whole vectors")
        self.n_ids = n_ids
        self.n_others = n_others

        cdef float[::1] inverse_norms = np.empty(n_others, np.float32)
        cdef Py_ssize_t other, size
        cdef float weight
        with nogil:
            for other in range(self.n_others):
                size = rater_starts[other + 1] - rater_starts[other]
                weight = sum_at(&rater_weights[0], &raters[rater_starts[other]], size)
                inverse_norms[other] = 1 / sqrt(weight + 1e-9)
        self.borrowed = (
            (starts, other_ids, residuals),
            (rater_starts, raters, rater_weights),
            (biases, vectors, inverse_norms),
        )
        self.tables = Neighbourhoods(
            starts=&starts[0],
            other_ids=&other_ids[0],
            residuals=&residuals[0],
            rater_starts=&rater_starts[0],
            raters=&raters[0],
            rater_weights=&rater_weights[0],
            biases=&biases[0],
            texts=<const vec *>&vectors[0, 0],
            vectors=vectors.shape[1] // LANES,
            inverse_norms=&inverse_norms[0],
        )

    def sums(self, const int32_t[::1] ids not None, const int32_t[::1] targets not None, team):
        """The sums over each pair's neighbours."""
        cdef Py_ssize_t n_pairs = ids.shape[0]
        require(targets.shape[0] == n_pairs, "columns are uneven")
        require_indexes(ids, self.n_ids, "ids", UNKNOWN)
        require_indexes(targets, self.n_others, "targets", UNKNOWN)
        table = np.zeros((n_pairs, len(NeighbourSums._fields)))
        cdef double[:, ::1] out = table
        # The threads draw their tasks from one iterator, so that each needs its scratch only once.
        task_starts = iter(range(0, n_pairs, PAIRS_PER_TASK))

        def work(_):
            cdef float[::1] scratch = np.zeros(self.n_ids, np.float32)
            cdef NeighboursJob job
            cdef Py_ssize_t first
            for first in task_starts:
                job = NeighboursJob(
                    tables=self.tables,
                    n_pairs=min(PAIRS_PER_TASK, n_pairs - first),
                    ids=&ids[first],
                    targets=&targets[first],
                    target_weights=&scratch[0],
                    out=<PairSums *>&out[first, 0],
                )
                with nogil:
                    run_neighbours(&job, use_avx2())

        n_threads = min(team.size, 1 + n_pairs // PAIRS_PER_TASK)
        team.map(work, range(n_threads))
        return NeighbourSums(*table.T)
