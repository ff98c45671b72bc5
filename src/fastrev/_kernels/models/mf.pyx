"""Biased matrix factorisation: one epoch of gradient descent over a grid, and scoring."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.grid cimport ITEMS, USERS, Grid, Rating

import math

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes, require_width

cdef extern from "mf.h" nogil:
    enum:
        BIAS
    ctypedef struct BlockJob:
        const Rating *ratings
        int64_t n_ratings
        float *users
        float *items
        int vectors
        float rate
        float penalty_scale
        int damped
    double descend_block(BlockJob *job, bint avx2)
    int64_t claim_before(int64_t *next, int64_t stop)
    void await_round(const int64_t *rounds_done, int64_t round)
    void finish_round(int64_t *rounds_done, int64_t round)

# About a tenth of a second of work between checks for Ctrl-C.
cdef int64_t FLOATS_PER_CALL = 200_000_000


cdef int factor_width(const float[:, ::1] users, const float[:, ::1] items) except -1:
    require(users.shape[1] == items.shape[1], "user and item rows differ in width")
    require_width(users.shape[1] - LANES)
    return users.shape[1] - LANES


cdef class _Epoch:
    cdef Grid grid
    cdef BlockJob job
    cdef const int64_t[::1] shifts
    cdef int64_t[:, ::1] rounds_done
    cdef double[::1] losses
    cdef int64_t next_ticket

    def work(self, int64_t stop):
        cdef BlockJob job = self.job
        cdef int64_t ticket, round, row, column, block, side = self.grid.n_groups
        with nogil:
            while True:
                ticket = claim_before(&self.next_ticket, stop)
                if ticket < 0:
                    break
                round, row = ticket // side, ticket % side
                column = (row + self.shifts[round]) % side
                block = self.grid.block_of(USERS, row, column)
                job.ratings = self.grid.ratings + self.grid.starts[block]
                job.n_ratings = self.grid.starts[block + 1] - self.grid.starts[block]
                await_round(&self.rounds_done[USERS, row], round)
                await_round(&self.rounds_done[ITEMS, column], round)
                self.losses[block] = descend_block(&job, use_avx2())
                finish_round(&self.rounds_done[USERS, row], round)
                finish_round(&self.rounds_done[ITEMS, column], round)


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
    """Visit every rating once, updating the rows in place; return the summed squared error.

    Round r takes the blocks (g, g + shifts[r]) for every group g. With `damped`, no step on
    the factors removes more than the whole of its error.
    """
    cdef int64_t width = factor_width(users, items), n_blocks = grid.n_groups * grid.n_groups
    require((users.shape[0], items.shape[0]) == grid.sizes, "rows do not match the grid")
    require(sorted(np.asarray(shifts)) == list(range(grid.n_groups)), "shifts are no permutation")
    cdef _Epoch epoch = _Epoch()
    epoch.grid, epoch.shifts = grid, shifts
    epoch.job = BlockJob(
        NULL, 0, &users[0, 0], &items[0, 0], width // LANES, rate, penalty_scale, damped
    )
    epoch.rounds_done = np.zeros((2, grid.n_groups), np.int64)
    epoch.losses = losses = np.zeros(n_blocks)
    n_calls = min(1 + grid.n_ratings * (width + LANES) // FLOATS_PER_CALL, n_blocks)
    for call in range(1, n_calls + 1):
        team.map(epoch.work, [n_blocks * call // n_calls] * min(team.size, grid.n_groups))
    return math.fsum(losses)


def score(
    const float[:, ::1] user_rows not None,
    const float[:, ::1] item_rows not None,
    const int32_t[::1] users not None,
    const int32_t[::1] items not None,
):
    """Biases plus the product of the factors for each pair. Index -1 stands for a row of zeros."""
    cdef Py_ssize_t n, f, lane, width = factor_width(user_rows, item_rows)
    require(users.shape[0] == items.shape[0], "columns are uneven")
    require_indexes(users, user_rows.shape[0], "users", -1)
    require_indexes(items, item_rows.shape[0], "items", -1)
    scores = np.zeros(users.shape[0])
    cdef double[::1] out = scores
    cdef const float *p
    cdef const float *q
    cdef float[LANES] sums
    with nogil:
        for n in range(users.shape[0]):
            if users[n] >= 0:
                out[n] += user_rows[users[n], width + BIAS]
            if items[n] >= 0:
                out[n] += item_rows[items[n], width + BIAS]
            if users[n] >= 0 and items[n] >= 0 and width:
                p, q = &user_rows[users[n], 0], &item_rows[items[n], 0]
                for lane in range(LANES):
                    sums[lane] = 0
                for f in range(width // LANES):
                    for lane in range(LANES):
                        sums[lane] += p[f * LANES + lane] * q[f * LANES + lane]
                for lane in range(LANES):
                    out[n] += sums[lane]
    return scores
