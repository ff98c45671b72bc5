"""Ratings cut into a square grid of blocks, by user group and item group."""

cimport cython
from libc.stdint cimport uint8_t

from fastrev._kernels.common.simd cimport index_below, next_bits, state_after

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require
from fastrev._kernels.common.pairs import count_ids
from fastrev._utils.threads import ThreadPool

cdef enum:
    SMALLEST_BLOCK = 4096  # ratings, on average
    MOST_GROUPS = 64
    FEWEST_FOR_THREADS = 60_000  # ratings: fewer are sorted before a thread has started
    RATING_COLUMNS = 3  # NumPy holds a Rating as a row of three int32s

# The columns that residual_sums writes.
cdef enum:
    SUM, SUM_OF_SQUARES, SUM_COLUMNS


cdef Py_ssize_t choose_n_groups(Py_ssize_t n_ratings) noexcept:
    """The largest power of two, up to the limit, that leaves the blocks large enough."""
    cdef Py_ssize_t n_groups = 1
    while n_groups < MOST_GROUPS and 4 * n_groups * n_groups * SMALLEST_BLOCK <= n_ratings:
        n_groups *= 2
    return n_groups


cdef totals_before(amounts):
    """The sum of the amounts before each one, and then the sum of all."""
    totals = np.zeros(len(amounts) + 1, np.int64)
    np.cumsum(amounts, out=totals[1:])
    return totals


cdef cut_into_groups(counts, Py_ssize_t n_groups):
    """Ranges of ids that hold about equally many ratings."""
    return even_cuts(totals_before(counts), n_groups)


cdef group_of_each_id(list groups):
    lengths = [stop - start for start, stop in groups]
    return np.repeat(np.arange(len(groups), dtype=np.uint8), lengths)


@cython.final
cdef class _Sorter:
    """Fills a grid by a stable counting sort, in as many parts of the rows as it has groups."""

    cdef Grid grid
    cdef const int32_t[::1] users
    cdef const int32_t[::1] items
    cdef const float[::1] values
    cdef const uint8_t[::1] user_group  # (n_users,)
    cdef const uint8_t[::1] item_group  # (n_items,)
    # (n_parts, n_blocks): each part's number of ratings in each block, and then its next free place
    cdef int64_t[:, ::1] places
    cdef const int64_t[::1] draws_before  # (n_blocks + 1,): those that earlier blocks take
    cdef uint64_t seed

    def __cinit__(self, Grid grid, users, items, values, uint64_t seed):
        self.grid = grid
        self.users = users
        self.items = items
        self.values = values
        self.user_group = group_of_each_id(grid.groups[USERS])
        self.item_group = group_of_each_id(grid.groups[ITEMS])
        self.seed = seed

    cdef fill_grid(self, team):
        """Set the grid's `storage`, `ratings` and `starts`."""
        cdef Grid grid = self.grid
        parts = range(grid.n_groups)
        places = np.zeros((grid.n_groups, grid.n_groups * grid.n_groups), np.int64)
        self.places = places
        team.map(self.count_part, parts)

        block_sizes = places.sum(axis=0)
        starts = totals_before(block_sizes)
        places[:] = starts[:len(block_sizes)] + np.cumsum(places, axis=0) - places
        grid.starts = starts
        grid.storage = np.empty((grid.n_ratings, RATING_COLUMNS), np.int32)
        cdef int32_t[:, ::1] storage = grid.storage
        grid.ratings = <Rating *> &storage[0, 0]
        team.map(self.place_part, parts)

        # Files come sorted by item, time or rating, which would bias gradient descent.
        self.draws_before = totals_before(np.maximum(block_sizes - 1, 0))
        team.map(self.shuffle_stripe, range(grid.n_groups))

    cdef inline int64_t first_row(self, int64_t part) noexcept nogil:
        return self.grid.n_ratings * part // self.grid.n_groups

    def count_part(self, Py_ssize_t part):
        cdef const int32_t *users = &self.users[0]
        cdef const int32_t *items = &self.items[0]
        cdef const uint8_t *user_group = &self.user_group[0]
        cdef const uint8_t *item_group = &self.item_group[0]
        cdef int64_t *counts = &self.places[part, 0]
        cdef Py_ssize_t n_groups = self.grid.n_groups
        cdef int64_t n
        with nogil:
            for n in range(self.first_row(part), self.first_row(part + 1)):
                counts[user_group[users[n]] * n_groups + item_group[items[n]]] += 1

    def place_part(self, Py_ssize_t part):
        cdef const int32_t *users = &self.users[0]
        cdef const int32_t *items = &self.items[0]
        cdef const float *values = &self.values[0]
        cdef const uint8_t *user_group = &self.user_group[0]
        cdef const uint8_t *item_group = &self.item_group[0]
        cdef int64_t *next_free = &self.places[part, 0]
        cdef Rating *ratings = self.grid.ratings
        cdef Py_ssize_t n_groups = self.grid.n_groups
        cdef int64_t n, block, place
        cdef Rating rating
        with nogil:
            for n in range(self.first_row(part), self.first_row(part + 1)):
                rating.id[USERS] = users[n]
                rating.id[ITEMS] = items[n]
                rating.value = values[n]
                block = user_group[users[n]] * n_groups + item_group[items[n]]
                place = next_free[block]
                next_free[block] = place + 1
                ratings[place] = rating

    def shuffle_stripe(self, Py_ssize_t user_group):
        """A Fisher-Yates shuffle within each block of one user group."""
        cdef Py_ssize_t first = user_group * self.grid.n_groups
        cdef uint64_t stream = state_after(self.seed, self.draws_before[first])
        cdef Py_ssize_t block, n, drawn
        cdef Rating *ratings
        with nogil:
            for block in range(first, first + self.grid.n_groups):
                ratings = self.grid.ratings + self.grid.starts[block]
                for n in range(1, self.grid.starts[block + 1] - self.grid.starts[block]):
                    drawn = index_below(next_bits(&stream), n + 1)
                    ratings[n], ratings[drawn] = ratings[drawn], ratings[n]


cdef class Grid:
    """Blocks of ratings that threads can work on at once."""

    def __cinit__(
        self,
        const int32_t[::1] users not None,
        const int32_t[::1] items not None,
        const float[::1] values not None,
        Py_ssize_t n_users,
        Py_ssize_t n_items,
        uint64_t seed,
        team=None,
    ):
        self.n_ratings = values.shape[0]
        require(
            0 < self.n_ratings == users.shape[0] == items.shape[0], "columns are empty or uneven"
        )
        self.n_groups = choose_n_groups(self.n_ratings)
        self.sizes = (n_users, n_items)
        if team is None or self.n_ratings < FEWEST_FOR_THREADS:
            team = ThreadPool(1)
        columns = [(users, n_users), (items, n_items)]
        self.counts = tuple(team.map(lambda column: count_ids(*column), columns))
        self.groups = (
            cut_into_groups(self.counts[USERS], self.n_groups),
            cut_into_groups(self.counts[ITEMS], self.n_groups),
        )
        _Sorter(self, users, items, values, seed).fill_grid(team)

    cdef Py_ssize_t block_of(self, int side, Py_ssize_t group, Py_ssize_t other) noexcept nogil:
        """The number of the block in this side's `group` and the other side's group `other`."""
        if side == USERS:
            return group * self.n_groups + other
        return other * self.n_groups + group

    cdef check_stripe(self, int side, Py_ssize_t group):
        """Require that the side has this group, whose blocks are a row or column of the grid."""
        if not (USERS <= side <= ITEMS and 0 <= group < self.n_groups):
            require(False, "no such group")

    def block(self, Py_ssize_t user_group, Py_ssize_t item_group):
        """Copies of one block's users, items and values."""
        self.check_stripe(USERS, user_group)
        self.check_stripe(ITEMS, item_group)
        cdef Py_ssize_t block = self.block_of(USERS, user_group, item_group)
        users, items, value_bits = self.storage[self.starts[block]:self.starts[block + 1]].T
        return users.copy(), items.copy(), value_bits.view(np.float32).copy()

    def partner_sums(
        self,
        int side,
        Py_ssize_t group,
        const double[::1] values not None,
        double[::1] out not None,
    ):
        """For each id of one group, add up a value of the other id of each of its ratings."""
        self.check_stripe(side, group)
        shapes = (out.shape[0], values.shape[0])
        require(shapes == (self.sizes[side], self.sizes[1 - side]), "sizes")
        cdef Py_ssize_t other_group, block, n
        cdef const Rating *ratings = self.ratings
        cdef const Rating *rating
        with nogil:
            for other_group in range(self.n_groups):
                block = self.block_of(side, group, other_group)
                for n in range(self.starts[block], self.starts[block + 1]):
                    rating = ratings + n
                    out[rating.id[side]] += values[rating.id[1 - side]]

    def residual_sums(
        self,
        int side,
        Py_ssize_t group,
        const double[::1] biases not None,
        double[:, ::1] out not None,
    ):
        """For each id of one group, add up the residuals of its ratings, and their squares."""
        self.check_stripe(side, group)
        shapes = (out.shape[0], out.shape[1], biases.shape[0])
        require(shapes == (self.sizes[side], SUM_COLUMNS, self.sizes[1 - side]), "sizes")
        cdef Py_ssize_t other_group, block, n
        cdef const Rating *ratings = self.ratings
        cdef const Rating *rating
        cdef double residual
        cdef double *all_sums = &out[0, 0]
        cdef double *sums
        with nogil:
            for other_group in range(self.n_groups):
                block = self.block_of(side, group, other_group)
                for n in range(self.starts[block], self.starts[block + 1]):
                    rating = ratings + n
                    residual = rating.value - biases[rating.id[1 - side]]
                    sums = all_sums + <int64_t> SUM_COLUMNS * rating.id[side]
                    sums[SUM] += residual
                    sums[SUM_OF_SQUARES] += residual * residual
