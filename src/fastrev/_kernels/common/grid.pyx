"""Ratings cut into a square grid of blocks, by user group and item group."""

from libc.stdint cimport uint8_t

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes

cdef enum:
    SMALLEST_BLOCK = 4096  # ratings, on average
    MOST_GROUPS = 64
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


cdef count_ids(const int32_t[::1] ids, Py_ssize_t n_ids):
    """How often each id occurs."""
    require_indexes(ids, n_ids, "ids")
    counts_array = np.zeros(n_ids, np.int64)
    cdef int64_t[::1] counts = counts_array
    cdef Py_ssize_t n
    with nogil:
        for n in range(ids.shape[0]):
            counts[ids[n]] += 1
    return counts_array


cdef cut_into_groups(counts, Py_ssize_t n_groups):
    """Ranges of ids that hold about equally many ratings."""
    ratings_before = np.r_[0, np.cumsum(counts)]
    return even_cuts(ratings_before, n_groups)


cdef group_of_each_id(list groups):
    lengths = [stop - start for start, stop in groups]
    return np.repeat(np.arange(len(groups), dtype=np.uint8), lengths)


cdef sort_into_blocks(
    Grid grid, const int32_t[::1] users, const int32_t[::1] items, const float[::1] values
):
    """Fill grid.ratings and grid.starts, by a counting sort."""
    cdef Py_ssize_t n_ratings = grid.n_ratings
    cdef Py_ssize_t n_groups = grid.n_groups
    cdef Py_ssize_t n_blocks = n_groups * n_groups
    cdef const uint8_t[::1] user_group = group_of_each_id(grid.groups[USERS])
    cdef const uint8_t[::1] item_group = group_of_each_id(grid.groups[ITEMS])

    grid.storage = np.empty((n_ratings, RATING_COLUMNS), np.int32)
    cdef int32_t[:, ::1] storage = grid.storage
    cdef Rating *ratings = <Rating *> &storage[0, 0]
    cdef int64_t[::1] starts = np.zeros(n_blocks + 1, np.int64)
    cdef int64_t[::1] n_filled = np.zeros(n_blocks, np.int64)
    cdef Py_ssize_t n, block
    cdef Rating *rating
    with nogil:
        for n in range(n_ratings):
            block = user_group[users[n]] * n_groups + item_group[items[n]]
            starts[block + 1] += 1
        for block in range(n_blocks):
            starts[block + 1] += starts[block]
        for n in range(n_ratings):
            block = user_group[users[n]] * n_groups + item_group[items[n]]
            rating = ratings + starts[block] + n_filled[block]
            rating.id[USERS] = users[n]
            rating.id[ITEMS] = items[n]
            rating.value = values[n]
            n_filled[block] += 1
    grid.ratings = ratings
    grid.starts = starts


cdef void shuffle_blocks(Grid grid, uint64_t stream) noexcept nogil:
    """A Fisher-Yates shuffle within each block."""
    cdef Py_ssize_t block, n, drawn
    cdef Rating *ratings
    for block in range(grid.n_groups * grid.n_groups):
        ratings = grid.ratings + grid.starts[block]
        for n in range(1, grid.starts[block + 1] - grid.starts[block]):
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
    ):
        self.n_ratings = values.shape[0]
        require(
            0 < self.n_ratings == users.shape[0] == items.shape[0], "columns are empty or uneven"
        )
        self.n_groups = choose_n_groups(self.n_ratings)
        self.sizes = (n_users, n_items)
        self.counts = (count_ids(users, n_users), count_ids(items, n_items))
        self.groups = (
            cut_into_groups(self.counts[USERS], self.n_groups),
            cut_into_groups(self.counts[ITEMS], self.n_groups),
        )
        sort_into_blocks(self, users, items, values)
        # Files come sorted by item, time or rating, which would bias gradient descent.
        with nogil:
            shuffle_blocks(self, seed)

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
        cdef const Rating *rating
        with nogil:
            for other_group in range(self.n_groups):
                block = self.block_of(side, group, other_group)
                for n in range(self.starts[block], self.starts[block + 1]):
                    rating = self.ratings + n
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
        cdef const Rating *rating
        cdef double residual
        cdef double *sums
        with nogil:
            for other_group in range(self.n_groups):
                block = self.block_of(side, group, other_group)
                for n in range(self.starts[block], self.starts[block + 1]):
                    rating = self.ratings + n
                    residual = rating.value - biases[rating.id[1 - side]]
                    sums = &out[rating.id[side], 0]
                    sums[SUM] += residual
                    sums[SUM_OF_SQUARES] += residual * residual
