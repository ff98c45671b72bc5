"""Biased matrix factorisation: one epoch of gradient descent over a grid, and scoring."""

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.grid cimport ITEMS, USERS, Grid, Rating
from fastrev._kernels.common.simd cimport first_lane, prefetch_row, products, total, vec

import math

import numpy as np

from fastrev._kernels.common.arrays import require, require_width

cdef extern from "platform.h" nogil:
    void yield_core()

cdef extern from * nogil:
    enum:
        RELAXED "__ATOMIC_RELAXED"
        ACQUIRE "__ATOMIC_ACQUIRE"
        RELEASE "__ATOMIC_RELEASE"
    int64_t atomic_load "__atomic_load_n"(const int64_t *source, int order)
    void atomic_store "__atomic_store_n"(int64_t *target, int64_t value, int order)
    bint compare_and_swap "__sync_bool_compare_and_swap"(int64_t *target, int64_t old, int64_t new)

cdef extern from * nogil:
    "DISPATCH_CYTHON(sgd_block)"
    double sgd_block(void *job, bint avx2)

# A row is its factors and then one vector that starts with these, so that an update reads
# adjacent memory.
cdef enum:
    BIAS, BIAS_STEP, BIAS_DECAY, FACTOR_PENALTY

# How far ahead a loop fetches rows into the cache.
cdef enum:
    STEPS_AHEAD = 16
    PAIRS_AHEAD = 12

# About a tenth of a second of work between checks for Ctrl-C.
cdef int64_t FLOATS_PER_CALL = 200_000_000

ctypedef struct BlockJob:
    const Rating *ratings  # (n_ratings,): one block of the grid
    int64_t n_ratings
    vec *users  # (n_users, vectors + 1), written
    vec *items  # (n_items, vectors + 1), written
    int vectors  # of factors in a row; 0 for a model of biases alone
    float rate
    float penalty_rate  # the rate times the scale of the penalties
    bint damped  # shorten a step on the factors that would overshoot its own rating

# The two rows of one rating.
ctypedef struct Rows:
    vec *p
    vec *q


cdef inline Rows rows_of(const BlockJob *job, int64_t n, int vectors) noexcept nogil:
    cdef int64_t stride = vectors + 1
    cdef Rows rows
    rows.p = job.users + stride * job.ratings[n].id[USERS]
    rows.q = job.items + stride * job.ratings[n].id[ITEMS]
    return rows


cdef inline float error_of(Rows rows, float rating, int vectors) noexcept nogil:
    """e = r - b_u - b_i - p . q"""
    cdef const float *user = <const float *> (rows.p + vectors)
    cdef const float *item = <const float *> (rows.q + vectors)
    cdef float error = rating - user[BIAS] - item[BIAS]
    if vectors:
        error -= first_lane(total(products(rows.p, rows.q, vectors)))
    return error


cdef inline void take_step(
    const BlockJob *job, Rows rows, float error, bint damped, int vectors
) noexcept nogil:
    """Move both rows of one rating."""
    cdef float *user = <float *> (rows.p + vectors)
    cdef float *item = <float *> (rows.q + vectors)
    cdef float one = 1

    # Dividing by 1 + rate * penalty, unlike subtracting, is stable at any penalty.
    cdef float shrink_p = one / (one + job.penalty_rate * user[FACTOR_PENALTY])
    cdef float shrink_q = one / (one + job.penalty_rate * item[FACTOR_PENALTY])

    # b += rate * (bias_step * e - bias_decay * b)
    cdef float step = job.rate * error
    user[BIAS] = user[BIAS] * (one - job.rate * user[BIAS_DECAY]) + step * user[BIAS_STEP]
    item[BIAS] = item[BIAS] * (one - job.rate * item[BIAS_DECAY]) + step * item[BIAS_STEP]

    # rate * (|p|^2 + |q|^2) is the share of its error that the step would remove. Past 2 the
    # error grows.
    cdef vec squares
    cdef float share_removed
    if damped:
        squares = products(rows.p, rows.p, vectors) + products(rows.q, rows.q, vectors)
        share_removed = job.rate * first_lane(total(squares))
        if share_removed > one:
            step /= share_removed

    # p = (p + rate * e * q) / (1 + rate * penalty), and likewise for q
    cdef vec old_p, old_q
    cdef int v
    for v in range(vectors):
        old_p = rows.p[v]
        old_q = rows.q[v]
        rows.p[v] = (old_p + step * old_q) * shrink_p
        rows.q[v] = (old_q + step * old_p) * shrink_q


cdef inline double plain_steps(
    const BlockJob *job, int64_t first, bint damped, int vectors
) noexcept nogil:
    """Take a step for each rating from `first` on, and return the sum of their squared errors."""
    cdef double squared_error = 0
    cdef Rows rows
    cdef float error
    cdef int64_t n
    for n in range(first, job.n_ratings):
        rows = rows_of(job, n, vectors)
        error = error_of(rows, job.ratings[n].value, vectors)
        take_step(job, rows, error, damped, vectors)
        squared_error += error * error
    return squared_error


cdef inline double sgd_steps(const BlockJob *job, bint damped, int vectors) noexcept nogil:
    """The same as `plain_steps` from the first rating, but with the steps overlapped.

    An error is a long chain of sums, for which its step must wait. So the next rating's error is
    begun before this one's step, unless that step moves one of its rows.
    """
    cdef int64_t n_overlapped = job.n_ratings - STEPS_AHEAD
    if n_overlapped <= 0:
        return plain_steps(job, 0, damped, job.vectors)
    cdef Rows rows = rows_of(job, 0, vectors)
    cdef Rows next_rows = rows_of(job, 1, vectors)
    cdef Rows later_rows, distant_rows
    cdef float error = error_of(rows, job.ratings[0].value, vectors)
    cdef float next_error
    cdef double squared_error = 0
    cdef int64_t n
    for n in range(n_overlapped):
        distant_rows = rows_of(job, n + STEPS_AHEAD, vectors)
        prefetch_row(distant_rows.p, vectors + 1)
        prefetch_row(distant_rows.q, vectors + 1)
        # Found early, since a processor may hold a load back behind the stores of a step.
        later_rows = rows_of(job, n + 2, vectors)

        squared_error += error * error
        if next_rows.p != rows.p and next_rows.q != rows.q:
            next_error = error_of(next_rows, job.ratings[n + 1].value, vectors)
            take_step(job, rows, error, damped, vectors)
        else:
            take_step(job, rows, error, damped, vectors)
            next_error = error_of(next_rows, job.ratings[n + 1].value, vectors)
        error = next_error
        rows = next_rows
        next_rows = later_rows
    return squared_error + plain_steps(job, n_overlapped, damped, vectors)


cdef inline double sgd_block_body "sgd_block_body"(void *task) noexcept nogil:
    """The common widths each get a copy of the loop, in which the loops over a row unroll."""
    cdef BlockJob job = (<BlockJob *> task)[0]
    if job.vectors == 0:
        return sgd_steps(&job, False, 0)
    if job.damped:
        return sgd_steps(&job, True, job.vectors)
    if job.vectors == 1:
        return sgd_steps(&job, False, 1)
    if job.vectors == 2:
        return sgd_steps(&job, False, 2)
    if job.vectors == 3:
        return sgd_steps(&job, False, 3)
    if job.vectors == 4:
        return sgd_steps(&job, False, 4)
    if job.vectors == 5:
        return sgd_steps(&job, False, 5)
    if job.vectors == 7:
        return sgd_steps(&job, False, 7)
    if job.vectors == 8:
        return sgd_steps(&job, False, 8)
    return sgd_steps(&job, False, job.vectors)


cdef int factor_width(const float[:, ::1] users, const float[:, ::1] items) except -1:
    """The padded number of factors in a row, which ends in one more vector."""
    require(users.shape[1] == items.shape[1], "user and item rows differ in width")
    require_width(users.shape[1] - LANES)
    return users.shape[1] - LANES


@cython.final
cdef class _Epoch:
    """What the threads share during one epoch.

    A block may start once both its groups have finished the round before. That gives the serial
    result with no barrier between rounds, whichever thread takes it.

    Rows are slow to move between cores that share no cache. So each thread has some groups of the
    side with more rows for its own, and takes another's only when none of those can start. A
    `group` here is of that side, and its `partner` in a round is of the other.
    """

    cdef Grid grid
    cdef BlockJob job  # complete but for its ratings
    cdef int side
    cdef int64_t n_threads
    cdef const int64_t[::1] shifts  # (n_groups,), by round
    cdef int64_t[::1] rounds_claimed  # (n_groups,)
    cdef int64_t[:, ::1] rounds_done  # (2, n_groups), by side and group
    cdef double[::1] squared_errors  # (n_groups^2,), by block
    cdef int64_t n_due  # how many blocks to have run, counted by round and then by group

    cdef inline int64_t partner(self, int64_t group, int64_t round) noexcept nogil:
        cdef int64_t n_groups = self.grid.n_groups
        if self.side == USERS:
            return (group + self.shifts[round]) % n_groups
        return (group + n_groups - self.shifts[round]) % n_groups

    cdef inline bint is_due(self, int64_t group, int64_t round) noexcept nogil:
        return round * self.grid.n_groups + group < self.n_due

    cdef inline bint can_start(self, int64_t group, int64_t round) noexcept nogil:
        if not self.is_due(group, round):
            return False
        cdef int64_t partner = self.partner(group, round)
        return (
            atomic_load(&self.rounds_done[self.side, group], ACQUIRE) == round
            and atomic_load(&self.rounds_done[1 - self.side, partner], ACQUIRE) == round
        )

    cdef bint is_all_claimed(self) noexcept nogil:
        cdef int64_t group
        for group in range(self.grid.n_groups):
            if self.is_due(group, atomic_load(&self.rounds_claimed[group], RELAXED)):
                return False
        return True

    cdef bint try_groups(self, int64_t first, int64_t stop) noexcept nogil:
        """Run the earliest block of these groups that can start; return whether there was one."""
        cdef int64_t chosen_group = -1
        cdef int64_t chosen_round = self.grid.n_groups
        cdef int64_t group, round
        for group in range(first, stop):
            round = atomic_load(&self.rounds_claimed[group], RELAXED)
            if round < chosen_round and self.can_start(group, round):
                chosen_group = group
                chosen_round = round
        if chosen_group < 0:
            return False
        # This fails if another thread was first, and the caller then looks again.
        if compare_and_swap(&self.rounds_claimed[chosen_group], chosen_round, chosen_round + 1):
            self.run_block(chosen_group, chosen_round)
        return True

    cdef void run_block(self, int64_t group, int64_t round) noexcept nogil:
        cdef int64_t partner = self.partner(group, round)
        cdef int64_t block = self.grid.block_of(self.side, group, partner)
        cdef BlockJob job = self.job
        job.ratings = self.grid.ratings + self.grid.starts[block]
        job.n_ratings = self.grid.starts[block + 1] - self.grid.starts[block]
        self.squared_errors[block] = sgd_block(&job, use_avx2())
        atomic_store(&self.rounds_done[self.side, group], round + 1, RELEASE)
        atomic_store(&self.rounds_done[1 - self.side, partner], round + 1, RELEASE)

    def work(self, int64_t thread):
        """Run blocks until all that are due have been claimed. Every thread calls this."""
        cdef int64_t n_groups = self.grid.n_groups
        cdef int64_t first = n_groups * thread // self.n_threads
        cdef int64_t stop = n_groups * (thread + 1) // self.n_threads
        with nogil:
            while not self.is_all_claimed():
                if not (self.try_groups(first, stop) or self.try_groups(0, n_groups)):
                    yield_core()


def sgd_epoch(
    Grid grid not None,
    float[:, ::1] users not None,
    float[:, ::1] items not None,
    const int64_t[::1] shifts not None,
    float rate,
    float penalty_scale,
    team,
    bint damped=False,
):
    """Take one gradient step for every rating, and return the sum of the squared errors."""
    cdef int64_t width = factor_width(users, items)
    cdef int64_t n_blocks = grid.n_groups * grid.n_groups
    require((users.shape[0], items.shape[0]) == grid.sizes, "rows do not match the grid")
    is_permutation = sorted(np.asarray(shifts).tolist()) == list(range(grid.n_groups))
    require(is_permutation, "shifts are no permutation")

    squared_errors = np.zeros(n_blocks)
    cdef _Epoch epoch = _Epoch()
    epoch.grid = grid
    epoch.shifts = shifts
    epoch.rounds_claimed = np.zeros(grid.n_groups, np.int64)
    epoch.side = USERS if users.shape[0] >= items.shape[0] else ITEMS
    epoch.n_threads = min(team.size, grid.n_groups)
    epoch.rounds_done = np.zeros((2, grid.n_groups), np.int64)
    epoch.squared_errors = squared_errors
    epoch.job = BlockJob(
        ratings=NULL,
        n_ratings=0,
        users=<vec *> &users[0, 0],
        items=<vec *> &items[0, 0],
        vectors=width // LANES,
        rate=rate,
        penalty_rate=rate * penalty_scale,
        damped=damped,
    )

    n_calls = min(1 + grid.n_ratings * (width + LANES) // FLOATS_PER_CALL, n_blocks)
    for call in range(1, n_calls + 1):
        epoch.n_due = n_blocks * call // n_calls
        team.map(epoch.work, range(epoch.n_threads))
    return math.fsum(squared_errors)


def is_finite(const float[:, ::1] rows not None):
    """Whether no entry is NaN or infinite."""
    cdef const float *entries = &rows[0, 0]
    cdef int are_finite = True
    cdef Py_ssize_t n
    with nogil:
        for n in range(rows.shape[0] * rows.shape[1]):
            are_finite &= fabsf(entries[n]) <= FLT_MAX
    return bool(are_finite)


cdef bint are_rows_or_unknown(const int32_t[::1] ids, Py_ssize_t n_rows) noexcept:
    """For the ten items of one list, NumPy would take longer over this than the scores do."""
    cdef int32_t lowest = -1
    cdef int32_t highest = -1
    cdef Py_ssize_t n
    for n in range(ids.shape[0]):
        lowest = min(lowest, ids[n])
        highest = max(highest, ids[n])
    return lowest == -1 and highest < n_rows


cdef inline double plus_products(
    double score, const float *p, const float *q, Py_ssize_t width
) noexcept nogil:
    """score + p . q, in plain floats, so that it is the same with and without AVX2."""
    cdef float sums[LANES]
    cdef Py_ssize_t v, lane
    for lane in range(LANES):
        sums[lane] = 0
    for v in range(width // LANES):
        for lane in range(LANES):
            sums[lane] += p[v * LANES + lane] * q[v * LANES + lane]
    for lane in range(LANES):
        score += sums[lane]
    return score


def score(
    const float[:, ::1] user_rows not None,
    const float[:, ::1] item_rows not None,
    const int32_t[::1] users not None,
    const int32_t[::1] items not None,
):
    """b_u + b_i + p_u . q_i for each pair."""
    cdef Py_ssize_t width = factor_width(user_rows, item_rows)
    require(users.shape[0] == items.shape[0], "columns are uneven")
    require(are_rows_or_unknown(users, user_rows.shape[0]), "users are out of range")
    require(are_rows_or_unknown(items, item_rows.shape[0]), "items are out of range")
    scores_array = np.empty(users.shape[0])
    cdef double[::1] scores = scores_array
    cdef Py_ssize_t n_pairs = users.shape[0]
    cdef int row_vectors = width // LANES + 1
    cdef Py_ssize_t n, later
    cdef int32_t user, item
    cdef double found
    with nogil:
        for n in range(n_pairs):
            later = n + PAIRS_AHEAD
            if later < n_pairs and users[later] >= 0 and items[later] >= 0:
                prefetch_row(&user_rows[users[later], 0], row_vectors)
                prefetch_row(&item_rows[items[later], 0], row_vectors)
            user = users[n]
            item = items[n]
            found = 0
            if user >= 0:
                found += user_rows[user, width + BIAS]
            if item >= 0:
                found += item_rows[item, width + BIAS]
            if user >= 0 and item >= 0 and width:
                found = plus_products(found, &user_rows[user, 0], &item_rows[item, 0], width)
            scores[n] = found
    return scores_array
