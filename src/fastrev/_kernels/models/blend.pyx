"""Blend's loops over each id's own rows: a ridge regression, and sums over neighbours."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES

from collections import namedtuple

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes

cdef enum:
    UNKNOWN = -1
    MOST_STEPS = 12
    ROWS_PER_TASK = 8192
    PAIRS_PER_TASK = 1024

# Conjugate gradients stop once the squared norm of the residual is this small.
cdef double TOLERANCE = 1e-12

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


cdef inline float dot(const float *a, const float *b, Py_ssize_t width) noexcept nogil:
    """a . b, for a width that is a multiple of LANES. A sum for each lane lets it vectorise."""
    cdef float[LANES] sums
    cdef Py_ssize_t block, lane
    cdef float total = 0
    for lane in range(LANES):
        sums[lane] = 0
    for block in range(width // LANES):
        for lane in range(LANES):
            sums[lane] += a[block * LANES + lane] * b[block * LANES + lane]
    for lane in range(LANES):
        total += sums[lane]
    return total


cdef inline void axpy(float *y, float a, const float *x, Py_ssize_t width) noexcept nogil:
    """y += a * x."""
    cdef Py_ssize_t k
    for k in range(width):
        y[k] += a * x[k]


cdef require_lists(starts, entries, n_values, name):
    """Refuse unless `starts` cuts `entries` into lists of numbers below `n_values`."""
    require(len(starts) and (np.diff(starts) >= 0).all(), "starts decrease")
    require_indexes(starts, len(entries) + 1, "starts")
    require_indexes(entries, n_values, name)


# One id's ridge regression. With X its others' regressors and W their weights, the coefficients c
# solve A c = b, where A = X' W X + penalty * I and b = X' W targets.
cdef struct Regression:
    Py_ssize_t n_rows
    Py_ssize_t width
    const int32_t *other_ids  # (n_rows,)
    const float *targets  # (n_rows,)
    const float *regressors  # (n_others, width)
    const float *weights  # (n_others,)
    float penalty


cdef void conjugate_gradients(Regression problem, float *c, float *scratch) noexcept nogil:
    """Solve into c, of shape (width,), which starts at zero. `scratch` is (3, width)."""
    cdef Py_ssize_t width = problem.width
    cdef float *residual = scratch  # b - A c
    cdef float *direction = scratch + width
    cdef float *product = scratch + 2 * width  # A direction
    cdef const float *x
    cdef Py_ssize_t n, k, _
    cdef int32_t other
    cdef float squared_norm, step_size
    cdef float last_squared_norm = 1

    for k in range(width):
        residual[k] = 0
        direction[k] = 0
    for n in range(problem.n_rows):
        other = problem.other_ids[n]
        x = problem.regressors + other * width
        axpy(residual, problem.weights[other] * problem.targets[n], x, width)

    # The solution lies in the span of the rows, so it takes no more steps than there are rows.
    for _ in range(min(problem.n_rows, MOST_STEPS)):
        squared_norm = dot(residual, residual, width)
        if not squared_norm > TOLERANCE:
            break
        for k in range(width):
            direction[k] = residual[k] + squared_norm / last_squared_norm * direction[k]
            product[k] = problem.penalty * direction[k]
        for n in range(problem.n_rows):
            other = problem.other_ids[n]
            x = problem.regressors + other * width
            axpy(product, problem.weights[other] * dot(x, direction, width), x, width)
        step_size = squared_norm / dot(direction, product, width)
        axpy(c, step_size, direction, width)
        axpy(residual, -step_size, product, width)
        last_squared_norm = squared_norm


def ridge_by_id(
    const int64_t[::1] starts not None,
    const int32_t[::1] other_ids not None,
    const float[::1] targets not None,
    const float[:, ::1] regressors not None,
    const float[::1] weights not None,
    const float[::1] penalties not None,
    team,
    float[:, ::1] out=None,
):
    """For each id, a weighted ridge regression of its targets on its others' regressors."""
    cdef Py_ssize_t width = regressors.shape[1]
    require_lists(starts, other_ids, regressors.shape[0], "other ids")
    require(width and width % LANES == 0, "rows are not whole vectors")
    require(weights.shape[0] == regressors.shape[0], "each other needs a weight")
    require(targets.shape[0] == other_ids.shape[0], "each row needs a target")
    require(penalties.shape[0] == starts.shape[0] - 1, "each id needs a penalty")
    if out is None:
        out = np.zeros((penalties.shape[0], width), np.float32)
    require(out.shape[0] == penalties.shape[0] and out.shape[1] == width, "out has another shape")

    def solve(cut):
        cdef float[:, ::1] scratch = np.empty((3, width), np.float32)
        cdef Py_ssize_t first, stop, n
        cdef Regression problem
        first, stop = cut
        problem.width = width
        problem.regressors = &regressors[0, 0]
        problem.weights = &weights[0]
        with nogil:
            for n in range(first, stop):
                problem.n_rows = starts[n + 1] - starts[n]
                problem.other_ids = &other_ids[starts[n]]
                problem.targets = &targets[starts[n]]
                problem.penalty = penalties[n]
                conjugate_gradients(problem, &out[n, 0], &scratch[0, 0])

    n_tasks = 1 + other_ids.shape[0] // ROWS_PER_TASK
    team.map(solve, even_cuts(np.asarray(starts), n_tasks))
    return np.asarray(out)


cdef class NeighbourFeatures:
    """How an id rated the others that are like a target, by shared raters and by text."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] other_ids
    cdef const float[::1] residuals
    cdef const int64_t[::1] rater_starts
    cdef const int32_t[::1] raters
    cdef const float[::1] rater_weights
    cdef const float[::1] biases
    cdef const float[:, ::1] vectors
    cdef const float[::1] inverse_norms  # (n_others,): 1 / sqrt(weight of each other's raters)

    def __cinit__(
        self, starts, other_ids, residuals, rater_starts, raters, rater_weights, biases, vectors
    ):
        n_ids = len(starts) - 1
        n_others = len(rater_starts) - 1
        require_lists(starts, other_ids, n_others, "other ids")
        require_lists(rater_starts, raters, n_ids, "raters")
        require(len(residuals) == len(other_ids), "each entry needs a residual")
        require(len(rater_weights) == n_ids, "each id needs a weight")
        require(len(biases) == len(vectors) == n_others, "each other needs a bias and a vector")
        require(vectors.shape[1] % LANES == 0, "rows are not whole vectors")
        self.starts = starts
        self.other_ids = other_ids
        self.residuals = residuals
        self.rater_starts = rater_starts
        self.raters = raters
        self.rater_weights = rater_weights
        self.biases = biases
        self.vectors = vectors

        rated = np.repeat(np.arange(n_others), np.diff(rater_starts))
        listed_raters = raters[rater_starts[0] : rater_starts[n_others]]
        totals = np.bincount(rated, rater_weights[listed_raters], n_others)
        self.inverse_norms = (1 / np.sqrt(totals + 1e-9)).astype(np.float32)

    cdef void add_pair(
        self, int32_t own_id, int32_t target, float *target_weights, PairSums *sums
    ) noexcept nogil:
        """Add to one pair's sums. `target_weights`, of shape (n_ids,), is zero before and after."""
        cdef Py_ssize_t width = self.vectors.shape[1]
        cdef Py_ssize_t n, m
        cdef int32_t other
        cdef float s, t, text_product

        # Spread out the target's raters, so that each other's overlap with them takes one pass.
        for m in range(self.rater_starts[target], self.rater_starts[target + 1]):
            target_weights[self.raters[m]] = self.rater_weights[self.raters[m]]
        target_weights[own_id] = 0

        for n in range(self.starts[own_id], self.starts[own_id + 1]):
            other = self.other_ids[n]
            if other == target:
                continue
            s = 0
            for m in range(self.rater_starts[other], self.rater_starts[other + 1]):
                s += target_weights[self.raters[m]]
            s *= self.inverse_norms[other] * self.inverse_norms[target]
            text_product = max(dot(&self.vectors[other, 0], &self.vectors[target, 0], width), 0)
            t = text_product * text_product * text_product

            sums.s += s
            sums.s_residual += s * self.residuals[n]
            sums.s_bias += s * self.biases[other]
            sums.s_squared += s * s
            sums.s_squared_residual += s * s * self.residuals[n]
            sums.t += t
            sums.t_residual += t * self.residuals[n]
            sums.t_bias += t * self.biases[other]

        for m in range(self.rater_starts[target], self.rater_starts[target + 1]):
            target_weights[self.raters[m]] = 0

    def sums(self, const int32_t[::1] ids not None, const int32_t[::1] targets not None, team):
        """The sums over each pair's neighbours."""
        cdef Py_ssize_t n_pairs = ids.shape[0]
        cdef Py_ssize_t n_ids = self.rater_weights.shape[0]
        require(targets.shape[0] == n_pairs, "columns are uneven")
        require_indexes(ids, n_ids, "ids", UNKNOWN)
        require_indexes(targets, self.biases.shape[0], "targets", UNKNOWN)
        table = np.zeros((n_pairs, len(NeighbourSums._fields)))
        cdef double[:, ::1] out = table
        # The threads draw their tasks from one iterator, so that each needs its scratch only once.
        task_starts = iter(range(0, n_pairs, PAIRS_PER_TASK))

        def work(_):
            cdef float[::1] scratch = np.zeros(n_ids, np.float32)
            cdef Py_ssize_t first, n
            for first in task_starts:
                with nogil:
                    for n in range(first, min(first + PAIRS_PER_TASK, n_pairs)):
                        if ids[n] != UNKNOWN and targets[n] != UNKNOWN:
                            self.add_pair(ids[n], targets[n], &scratch[0], <PairSums *> &out[n, 0])

        n_threads = min(team.size, 1 + n_pairs // PAIRS_PER_TASK)
        team.map(work, range(n_threads))
        return NeighbourSums(*table.T)
