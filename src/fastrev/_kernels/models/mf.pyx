"""Biased matrix factorisation: one epoch of gradient descent over a grid, and scoring."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.grid cimport ITEMS, USERS, Grid, Rating

import math

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes, require_width

cdef extern from "mf.h" nogil:
    ctypedef struct BlockJob:
        const Rating *ratings
        int64_t n_ratings
        float *users
        float *items
        int vectors
        float rate
        float penalty_scale
        int damped
    double sgd_block(BlockJob *job, bint avx2)
    ctypedef struct ScoreJob:
        const float *user_rows
        const float *item_rows
        int vectors
        const int32_t *users
        const int32_t *items
        int64_t n_pairs
        double *scores
    void score_pairs(const ScoreJob *job)
    int64_t claim_task(int64_t *next_task, int64_t stop)
    void await_round(const int64_t *rounds_done, int64_t round)
    void finish_round(int64_t *rounds_done, int64_t round)

# About a tenth of a second of work between checks for Ctrl-C.
cdef int64_t FLOATS_PER_CALL = 200_000_000


cdef int factor_width(const float[:, ::1] users, const float[:, ::1] items) except -1:
    """The padded number of factors in a row, which ends in one more vector."""
    require(users.shape[1] == items.shape[1], "user and item rows differ in width")
    require_width(users.shape[1] - LANES)
    return users.shape[1] - LANES


cdef class _Epoch:
    """What the threads share during one epoch.

    A task is one block. Task t is the block of user group t % n_groups in round t // n_groups.
    """

    cdef Grid grid
    cdef BlockJob job  # complete but for its ratings
    cdef const int64_t[::1] shifts  # (n_groups,), by round
    cdef int64_t[:, ::1] rounds_done  # (2, n_groups), by side and group
    cdef double[::1] squared_errors  # (n_groups^2,), by block
    cdef int64_t next_task

    def work(self, int64_t stop):
        """Run tasks until all those before `stop` are claimed. Every thread calls this."""
        cdef BlockJob job = self.job
        cdef int64_t n_groups = self.grid.n_groups
        cdef int64_t task, round, user_group, item_group, block
        with nogil:
            while True:
                task = claim_task(&self.next_task, stop)
                if task < 0:
                    break
                round = task // n_groups
                user_group = task % n_groups
                item_group = (user_group + self.shifts[round]) % n_groups
                block = self.grid.block_of(USERS, user_group, item_group)
                job.ratings = self.grid.ratings + self.grid.starts[block]
                job.n_ratings = self.grid.starts[block + 1] - self.grid.starts[block]

                await_round(&self.rounds_done[USERS, user_group], round)
                await_round(&self.rounds_done[ITEMS, item_group], round)
                self.squared_errors[block] = sgd_block(&job, use_avx2())
                finish_round(&self.rounds_done[USERS, user_group], round)
                finish_round(&self.rounds_done[ITEMS, item_group], round)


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
    require(sorted(np.asarray(shifts)) == list(range(grid.n_groups)), "shifts are no permutation")

    squared_errors = np.zeros(n_blocks)
    cdef _Epoch epoch = _Epoch()
    epoch.grid = grid
    epoch.shifts = shifts
    epoch.rounds_done = np.zeros((2, grid.n_groups), np.int64)
    epoch.squared_errors = squared_errors
    epoch.job = BlockJob(
        ratings=NULL,
        n_ratings=0,
        users=&users[0, 0],
        items=&items[0, 0],
        vectors=width // LANES,
        rate=rate,
        penalty_scale=penalty_scale,
        damped=damped,
    )

    n_threads = min(team.size, grid.n_groups)
    n_calls = min(1 + grid.n_ratings * (width + LANES) // FLOATS_PER_CALL, n_blocks)
    for call in range(1, n_calls + 1):
        stop = n_blocks * call // n_calls
        team.map(epoch.work, [stop] * n_threads)
    return math.fsum(squared_errors)


cdef bint are_rows_or_unknown(const int32_t[::1] ids, Py_ssize_t n_rows) noexcept:
    """For the ten items of one list, NumPy would take longer over this than the scores do."""
    cdef int32_t lowest = -1
    cdef int32_t highest = -1
    cdef Py_ssize_t n
    for n in range(ids.shape[0]):
        lowest = min(lowest, ids[n])
        highest = max(highest, ids[n])
    return lowest == -1 and highest < n_rows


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
    cdef ScoreJob job = ScoreJob(
        user_rows=&user_rows[0, 0],
        item_rows=&item_rows[0, 0],
        vectors=width // LANES,
        users=&users[0],
        items=&items[0],
        n_pairs=users.shape[0],
        scores=&scores[0],
    )
    with nogil:
        score_pairs(&job)
    return scores_array
