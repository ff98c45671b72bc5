"""A hash table from integer ids to their numbers."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from * nogil:
    void __builtin_prefetch(const void *address)
    int __builtin_clzll(unsigned long long value)

cdef enum:
    # The two columns of a slot. NUMBER holds the id's number plus one, or zero in an empty slot.
    ID = 0
    NUMBER = 1
    FIRST_N_SLOTS = 1024
    # The slot of a later row is fetched while this row is looked up.
    ROWS_AHEAD = 16


cdef inline uint64_t home_of(int64_t id_, int64_t n_slots) noexcept nogil:
    """Fibonacci hashing, under which consecutive ids almost never collide."""
    return (<uint64_t> id_ * 0x9E3779B97F4A7C15ULL) >> (__builtin_clzll(n_slots) + 1)


cdef inline int64_t *slot_of(int64_t *slots, int64_t n_slots, int64_t id_) noexcept nogil:
    """The slot that holds the id, or else the empty one where it belongs."""
    cdef uint64_t at = home_of(id_, n_slots)
    while slots[2 * at + ID] != id_ and slots[2 * at + NUMBER]:
        at = (at + 1) & (n_slots - 1)
    return slots + 2 * at


cdef int64_t[:, ::1] doubled(int64_t[:, ::1] old):
    cdef int64_t[:, ::1] new = np.zeros((2 * old.shape[0], 2), np.int64)
    cdef int64_t *slot
    cdef Py_ssize_t at
    with nogil:
        for at in range(old.shape[0]):
            if old[at, NUMBER]:
                slot = slot_of(&new[0, 0], new.shape[0], old[at, ID])
                slot[ID] = old[at, ID]
                slot[NUMBER] = old[at, NUMBER]
    return new


cdef class IntegerIds:
    """Numbers integer ids in order of first appearance."""

    cdef int64_t[:, ::1] slots  # (n_slots, 2), where n_slots is a power of two
    cdef int64_t n_ids

    def __cinit__(self):
        self.slots = np.zeros((FIRST_N_SLOTS, 2), np.int64)

    def __reduce__(self):
        return IntegerIds, (), (self.distinct(),)

    def __setstate__(self, state):
        self.number(state[0])

    def distinct(self):
        """The ids, by number."""
        ids_array = np.empty(self.n_ids, np.int64)
        cdef int64_t[::1] ids = ids_array
        cdef Py_ssize_t at
        for at in range(self.slots.shape[0]):
            if self.slots[at, NUMBER]:
                ids[self.slots[at, NUMBER] - 1] = self.slots[at, ID]
        return ids_array

    def number(self, const int64_t[::1] ids not None):
        """Each id's number. A new id gets the next one."""
        numbers_array = np.empty(ids.shape[0], np.int32)
        cdef int32_t[::1] numbers = numbers_array
        cdef Py_ssize_t row = 0
        while True:
            with nogil:
                row = self.number_until_half_full(ids, numbers, row)
            if row == ids.shape[0]:
                return numbers_array
            require(self.n_ids < 2**31, "too many distinct ids")
            self.slots = doubled(self.slots)

    cdef Py_ssize_t number_until_half_full(
        self, const int64_t[::1] ids, int32_t[::1] numbers, Py_ssize_t row
    ) noexcept nogil:
        cdef int64_t *slots = &self.slots[0, 0]
        cdef int64_t n_slots = self.slots.shape[0]
        cdef int64_t *slot
        while row < ids.shape[0] and 2 * self.n_ids < n_slots:
            if row + ROWS_AHEAD < ids.shape[0]:
                __builtin_prefetch(slots + 2 * home_of(ids[row + ROWS_AHEAD], n_slots))
            slot = slot_of(slots, n_slots, ids[row])
            if not slot[NUMBER]:
                self.n_ids += 1
                slot[ID] = ids[row]
                slot[NUMBER] = self.n_ids
            numbers[row] = slot[NUMBER] - 1
            row += 1
        return row

    def find(self, const int64_t[::1] ids not None):
        """Each id's number, or -1 if it has none."""
        numbers_array = np.empty(ids.shape[0], np.int32)
        cdef int32_t[::1] numbers = numbers_array
        cdef int64_t *slots = &self.slots[0, 0]
        cdef int64_t n_slots = self.slots.shape[0]
        cdef Py_ssize_t row
        with nogil:
            for row in range(ids.shape[0]):
                if row + ROWS_AHEAD < ids.shape[0]:
                    __builtin_prefetch(slots + 2 * home_of(ids[row + ROWS_AHEAD], n_slots))
                numbers[row] = slot_of(slots, n_slots, ids[row])[NUMBER] - 1
        return numbers_array
