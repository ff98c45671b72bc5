"""Single passes over every pair that a model has seen, for folding in and updating."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

import numpy as np

from fastrev._kernels.common.arrays import require

cdef enum:
    ABSENT = -1
    # The filter has 2^5 bits for each slot of the table.
    EXTRA_FILTER_BITS = 5


cdef inline uint64_t hash_of(int32_t user, int32_t item) noexcept nogil:
    """Mixes a pair into the high bits of a number."""
    cdef uint64_t key = (<uint64_t> <uint32_t> user << 32 | <uint32_t> item) * 0x9E3779B97F4A7C15ULL
    return (key ^ key >> 32) * 0xBF58476D1CE4E5B9ULL


cdef class _PairTable:
    """A hash table of pairs, behind a filter of bits that is small enough to stay in the cache."""

    cdef const int32_t[::1] users
    cdef const int32_t[::1] items
    cdef int64_t[::1] slots  # a pair's first position in `users` and `items`, or ABSENT
    cdef uint8_t[::1] filter
    cdef int slot_bits

    def __cinit__(self, users, items):
        require(len(users) == len(items), "columns are uneven")
        self.users = users
        self.items = items
        self.slot_bits = max(len(users), 64).bit_length() + 1
        self.slots = np.full(<int64_t> 1 << self.slot_bits, ABSENT, np.int64)
        self.filter = np.zeros((<int64_t> 1 << self.slot_bits + EXTRA_FILTER_BITS) // 8, np.uint8)

    cdef inline uint64_t filter_bit(self, int32_t user, int32_t item) noexcept nogil:
        return hash_of(user, item) >> 64 - self.slot_bits - EXTRA_FILTER_BITS

    cdef inline int64_t slot_of(self, int32_t user, int32_t item) noexcept nogil:
        """The slot that holds the pair, or the empty one in which it belongs."""
        cdef int64_t slot = hash_of(user, item) >> 64 - self.slot_bits
        cdef int64_t held = self.slots[slot]
        while held != ABSENT and (self.users[held] != user or self.items[held] != item):
            slot = (slot + 1) & (self.slots.shape[0] - 1)
            held = self.slots[slot]
        return slot

    cdef inline int64_t add(self, int64_t position) noexcept nogil:
        """Enter one of the table's own pairs, and return the first position that has it."""
        cdef uint64_t bit = self.filter_bit(self.users[position], self.items[position])
        cdef int64_t slot = self.slot_of(self.users[position], self.items[position])
        self.filter[bit // 8] |= 1 << bit % 8
        if self.slots[slot] == ABSENT:
            self.slots[slot] = position
        return self.slots[slot]

    cdef inline int64_t find(self, int32_t user, int32_t item) noexcept nogil:
        cdef uint64_t bit = self.filter_bit(user, item)
        if not self.filter[bit // 8] >> bit % 8 & 1:
            return ABSENT
        return self.slots[self.slot_of(user, item)]


def find_pairs(among, sought):
    """The last position of each sought pair among some others, or -1 if it has none."""
    cdef const int32_t[::1] users = among[0]
    cdef const int32_t[::1] items = among[1]
    require(users.shape[0] == items.shape[0], "columns are uneven")
    cdef _PairTable table = _PairTable(*sought)
    positions_array = np.full(table.users.shape[0], ABSENT, np.int64)
    firsts_array = np.empty_like(positions_array)
    cdef int64_t[::1] positions = positions_array
    cdef int64_t[::1] firsts = firsts_array
    cdef int64_t n, first
    with nogil:
        for n in range(firsts.shape[0]):
            firsts[n] = table.add(n)
        for n in range(users.shape[0]):
            first = table.find(users[n], items[n])
            if first != ABSENT:
                positions[first] = n
    return positions_array[firsts_array]


def count_ids(const int32_t[::1] ids not None, int64_t n_ids):
    """How many rows each id has."""
    counts_array = np.zeros(n_ids, np.int64)
    cdef int64_t[::1] counts = counts_array
    cdef int64_t n
    cdef bint in_range = True
    with nogil:
        for n in range(ids.shape[0]):
            in_range = 0 <= ids[n] < n_ids
            if not in_range:
                break
            counts[ids[n]] += 1
    require(in_range, "ids are out of range")
    return counts_array


def residual_sums(
    const int32_t[::1] ids not None,
    const int32_t[::1] other_ids not None,
    const double[::1] targets not None,
    const double[::1] other_biases not None,
    int64_t n_ids,
):
    """For each id, the sum over its rows of the target less the other id's bias."""
    require(ids.shape[0] == other_ids.shape[0] == targets.shape[0], "columns are uneven")
    sums_array = np.zeros(n_ids)
    cdef double[::1] sums = sums_array
    cdef int64_t n
    cdef bint in_range = True
    with nogil:
        for n in range(ids.shape[0]):
            in_range = 0 <= ids[n] < n_ids and 0 <= other_ids[n] < other_biases.shape[0]
            if not in_range:
                break
            sums[ids[n]] += targets[n] - other_biases[other_ids[n]]
    require(in_range, "ids are out of range")
    return sums_array
