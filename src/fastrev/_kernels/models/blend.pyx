"""Blend's loops: each id's ridge regression, sums over its neighbours, and the network's output."""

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
    UNITS_AT_ONCE = 32

UNITS_PER_BLOCK = UNITS_AT_ONCE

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


# The regressors of some rows. A row's x is its own numbers, if any, followed by its other's.
cdef struct Design:
    Py_ssize_t row_width
    Py_ssize_t other_width
    const int32_t *other_ids  # (n_rows,)
    const float *of_rows  # (n_rows, row_width)
    const float *of_others  # (n_others, other_width)


cdef Design design_of(
    const int32_t[::1] other_ids,
    const float[:, ::1] regressors,
    const float[:, ::1] row_regressors,
) except *:
    """The caller keeps the arrays alive."""
    cdef Design design
    design.row_width = row_regressors.shape[1]
    design.other_width = regressors.shape[1]
    for width in design.row_width, design.other_width:
        require(width % LANES == 0, "rows are not whole vectors")
    require(row_regressors.shape[0] == other_ids.shape[0], "each row needs its regressors")
    require_indexes(other_ids, regressors.shape[0], "other ids")
    design.other_ids = &other_ids[0]
    design.of_rows = &row_regressors[0, 0]
    design.of_others = &regressors[0, 0]
    return design


cdef inline float row_dot(const Design *design, Py_ssize_t row, const float *c) noexcept nogil:
    """x . c, for one row's x."""
    cdef const float *of_other = design.of_others + design.other_ids[row] * design.other_width
    cdef float total = dot(of_other, c + design.row_width, design.other_width)
    if design.row_width:
        total += dot(design.of_rows + row * design.row_width, c, design.row_width)
    return total


cdef inline void add_row(float *y, float a, const Design *design, Py_ssize_t row) noexcept nogil:
    """y += a * x, for one row's x."""
    cdef const float *of_other = design.of_others + design.other_ids[row] * design.other_width
    axpy(y, a, design.of_rows + row * design.row_width, design.row_width)
    axpy(y + design.row_width, a, of_other, design.other_width)


# One id's ridge regression. With X its rows' regressors and W their weights, the coefficients c
# solve A c = b, where A = X' W X + penalty * I and b = X' W targets.
cdef struct Regression:
    Py_ssize_t first_row
    Py_ssize_t stop_row
    Py_ssize_t most_steps
    const Design *design
    const float *targets  # (n_rows,)
    const float *weights  # (n_others,)
    float penalty


cdef void conjugate_gradients(Regression problem, float *c, float *scratch) noexcept nogil:
    """Move c, of shape (width,), towards the solution. `scratch` is (3, width)."""
    cdef const Design *design = problem.design
    cdef Py_ssize_t width = design.row_width + design.other_width
    cdef float *residual = scratch  # b - A c
    cdef float *direction = scratch + width
    cdef float *product = scratch + 2 * width  # A direction
    cdef Py_ssize_t n, k, _
    cdef float squared_norm, step_size, error, weight
    cdef float last_squared_norm = 1
    cdef bint is_warm = dot(c, c, width) > 0

    for k in range(width):
        residual[k] = -problem.penalty * c[k]
        direction[k] = 0
    for n in range(problem.first_row, problem.stop_row):
        error = problem.targets[n]
        if is_warm:
            error -= row_dot(design, n, c)
        add_row(residual, problem.weights[design.other_ids[n]] * error, design, n)

    # The solution lies in the span of the rows and the start, which bounds the steps that it takes.
    for _ in range(min(problem.stop_row - problem.first_row + is_warm, problem.most_steps)):
        squared_norm = dot(residual, residual, width)
        if not squared_norm > TOLERANCE:
            break
        for k in range(width):
            direction[k] = residual[k] + squared_norm / last_squared_norm * direction[k]
            product[k] = problem.penalty * direction[k]
        for n in range(problem.first_row, problem.stop_row):
            weight = problem.weights[design.other_ids[n]]
            add_row(product, weight * row_dot(design, n, direction), design, n)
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
    const float[:, ::1] row_regressors=None,
    Py_ssize_t most_steps=MOST_STEPS,
):
    """For each id, a weighted ridge regression of its targets on its rows' regressors."""
    if row_regressors is None:
        row_regressors = np.zeros((other_ids.shape[0], 0), np.float32)
    cdef Design design = design_of(other_ids, regressors, row_regressors)
    cdef Py_ssize_t width = design.row_width + design.other_width
    require_lists(starts, other_ids, regressors.shape[0], "other ids")
    require(width, "there are no regressors")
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
        problem.most_steps = most_steps
        problem.design = &design
        problem.targets = &targets[0]
        problem.weights = &weights[0]
        with nogil:
            for n in range(first, stop):
                problem.first_row = starts[n]
                problem.stop_row = starts[n + 1]
                problem.penalty = penalties[n]
                conjugate_gradients(problem, &out[n, 0], &scratch[0, 0])

    n_tasks = 1 + other_ids.shape[0] // ROWS_PER_TASK
    team.map(solve, even_cuts(np.asarray(starts), n_tasks))
    return np.asarray(out)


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
    require(coefficients.shape[1] == design.row_width + design.other_width, "widths differ")
    require_indexes(ids, coefficients.shape[0], "ids")
    values = np.empty(n_rows, np.float32)
    cdef float[::1] out = values

    def evaluate(Py_ssize_t first):
        cdef Py_ssize_t n
        with nogil:
            for n in range(first, min(first + ROWS_PER_TASK, n_rows)):
                out[n] = row_dot(&design, n, &coefficients[ids[n], 0])

    team.map(evaluate, range(0, n_rows, ROWS_PER_TASK))
    return values


def network_outputs(
    const float[:, ::1] inputs not None,
    const float[:, ::1] hidden not None,
    const float[::1] output not None,
):
    """relu(inputs @ hidden) @ output."""
    require(inputs.shape[1] == hidden.shape[0], "each input needs its weights")
    require(hidden.shape[1] == output.shape[0], "each unit needs a weight")
    require(output.shape[0] % UNITS_AT_ONCE == 0, "units are not whole blocks")
    outputs = np.zeros(inputs.shape[0], np.float32)
    cdef float[::1] out = outputs
    cdef float[UNITS_AT_ONCE] sums  # few enough to stay in registers
    cdef Py_ssize_t block, first, n, k, unit
    with nogil:
        for block in range(output.shape[0] // UNITS_AT_ONCE):
            first = block * UNITS_AT_ONCE
            for n in range(inputs.shape[0]):
                for unit in range(UNITS_AT_ONCE):
                    sums[unit] = 0
                for k in range(inputs.shape[1]):
                    axpy(sums, inputs[n, k], &hidden[k, first], UNITS_AT_ONCE)
                for unit in range(UNITS_AT_ONCE):
                    sums[unit] = max(sums[unit], <float> 0)
                out[n] += dot(sums, &output[first], UNITS_AT_ONCE)
    return outputs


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
