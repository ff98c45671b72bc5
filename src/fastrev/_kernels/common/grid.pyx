"""Ratings cut into a square grid of blocks by user group and item group.

Blocks in different rows and columns share no user and no item, so threads can work on them at
once. The grid depends on the data alone, never on the number of threads.
"""

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes

cdef enum:
    SMALLEST_BLOCK = 4096
    MOST_GROUPS = 64


cdef count(const int32_t[::1] ids, Py_ssize_t size):
    require_indexes(ids, size, "ids")
    counts = np.zeros(size, np.int64)
    cdef int64_t[::1] view = counts
    cdef Py_ssize_t n
    with nogil:
        for n in range(ids.shape[0]):
            view[ids[n]] += 1
    return counts


cdef class Grid:
    def __cinit__(
        self,
        const int32_t[::1] users not None,
        const int32_t[::1] items not None,
        const float[::1] values not None,
        Py_ssize_t n_users,
        Py_ssize_t n_items,
        uint64_t seed,
    ):
        cdef Py_ssize_t n, block, size = values.shape[0], side = 1
        require(0 < size == users.shape[0] == items.shape[0], "columns are empty or uneven")
        while side < MOST_GROUPS and 4 * side * side * SMALLEST_BLOCK <= size:
            side *= 2
        self.n_ratings, self.n_groups, self.sizes = size, side, (n_users, n_items)
        self.counts = count(users, n_users), count(items, n_items)
        self.groups = tuple([even_cuts(np.r_[0, np.cumsum(c)], side) for c in self.counts])
        labels = [
            np.repeat(np.arange(side, dtype=np.uint8), [stop - start for start, stop in ranges])
            for ranges in self.groups
        ]
        cdef const unsigned char[::1] user_group = labels[USERS], item_group = labels[ITEMS]

        self.storage = np.empty(3 * size, np.int32)
        cdef int32_t[::1] storage = self.storage
        cdef Rating *ratings = <Rating *> &storage[0]
        cdef int64_t[::1] starts = np.zeros(side * side + 1, np.int64)
        cdef int64_t[::1] filled = np.zeros(side * side, np.int64)
        cdef Rating *first
        cdef Rating *place
        with nogil:
            for n in range(size):
                starts[user_group[users[n]] * side + item_group[items[n]] + 1] += 1
            for block in range(side * side):
                starts[block + 1] += starts[block]
            for n in range(size):
                block = user_group[users[n]] * side + item_group[items[n]]
                place = ratings + starts[block] + filled[block]
                place.id[USERS], place.id[ITEMS], place.value = users[n], items[n], values[n]
                filled[block] += 1
            # Files come sorted by item, time or rating, which would bias gradient descent.
            for block in range(side * side):
                first = ratings + starts[block]
                for n in range(1, filled[block]):
                    place = first + index_below(next_bits(&seed), n + 1)
                    first[n], place[0] = place[0], first[n]
        self.ratings, self.starts = ratings, starts

    cdef Py_ssize_t block_of(self, int side, Py_ssize_t group, Py_ssize_t other) noexcept nogil:
        return group * self.n_groups + other if side == USERS else other * self.n_groups + group

    cdef check_stripe(self, int side, Py_ssize_t group):
        if not (USERS <= side <= ITEMS and 0 <= group < self.n_groups):
            require(False, "no such group")

    def block(self, Py_ssize_t user_group, Py_ssize_t item_group):
        """Copies of one block's users, items and values, in the order that kernels visit them."""
        self.check_stripe(USERS, user_group)
        self.check_stripe(ITEMS, item_group)
        cdef Py_ssize_t block = self.block_of(USERS, user_group, item_group)
        users, items, bits = self.storage.reshape(-1, 3)[self.starts[block]:self.starts[block + 1]].T
        return users.copy(), items.copy(), bits.view(np.float32).copy()

    def partner_sums(
        self, int side, Py_ssize_t group, const double[::1] values not None, double[::1] out not None
    ):
        """For each id of one group, add to `out` the values of its partners on the other side."""
        self.check_stripe(side, group)
        require((out.shape[0], values.shape[0]) == (self.sizes[side], self.sizes[1 - side]), "sizes")
        cdef Py_ssize_t other, block, n
        with nogil:
            for other in range(self.n_groups):
                block = self.block_of(side, group, other)
                for n in range(self.starts[block], self.starts[block + 1]):
                    out[self.ratings[n].id[side]] += values[self.ratings[n].id[1 - side]]

    def residual_sums(
        self,
        int side,
        Py_ssize_t group,
        const double[::1] biases not None,
        double[:, ::1] out not None,
    ):
        """For each id of one group, add to `out` the sums of (value - partner's bias) and its square."""
        self.check_stripe(side, group)
        shapes = out.shape[0], out.shape[1], biases.shape[0]
        require(shapes == (self.sizes[side], 2, self.sizes[1 - side]), "sizes")
        cdef Py_ssize_t other, block, n
        cdef double residual
        cdef double *sums
        with nogil:
            for other in range(self.n_groups):
                block = self.block_of(side, group, other)
                for n in range(self.starts[block], self.starts[block + 1]):
                    residual = self.ratings[n].value - biases[self.ratings[n].id[1 - side]]
                    sums = &out[self.ratings[n].id[side], 0]
                    sums[0] += residual
                    sums[1] += residual * residual
