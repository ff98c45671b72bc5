"""A hash table from string ids to their numbers."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from * nogil:
    void __builtin_prefetch(const void *address)

cdef enum:
    FIRST_N_SLOTS = 1024
    LARGEST_SPARSE_TABLE = 1 << 16
    # The ids of a group are looked up together, so that their waits for memory overlap.
    GROUP = 32
    # Strings are read this many bytes at a time, which may go past the end of a short one.
    WORD = 8

cdef const uint8_t *ONES_THEN_ZEROS = b"\xff\xff\xff\xff\xff\xff\xff\xff\0\0\0\0\0\0\0\0"

cdef struct Slot:
    uint32_t hash
    int32_t number  # the id's number plus one, or zero in an empty slot


cdef inline uint64_t mixed(uint64_t hash, uint64_t word) noexcept nogil:
    hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL
    return hash ^ (hash >> 32)


cdef inline uint64_t word_at(const uint8_t *text) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, text, WORD)
    return word


cdef inline uint64_t last_word(const uint8_t *text, int64_t size) noexcept nogil:
    """The last eight bytes, or all of fewer padded with zeros. Eight must be safe to read."""
    if size >= WORD:
        return word_at(text + size - WORD)
    return word_at(text) & word_at(ONES_THEN_ZEROS + WORD - size)


cdef inline uint32_t hash_of(const uint8_t *text, int64_t size) noexcept nogil:
    cdef uint64_t hash = size
    cdef int64_t at = 0
    while at < size - WORD:
        hash = mixed(hash, word_at(text + at))
        at += WORD
    return <uint32_t> mixed(mixed(hash, last_word(text, size)), 0)


cdef inline bint are_equal(const uint8_t *text, const uint8_t *other, int64_t size) noexcept nogil:
    """Faster than memcmp for strings as short as ids."""
    cdef uint64_t difference = last_word(text, size) ^ last_word(other, size)
    cdef int64_t at = 0
    while at < size - WORD:
        difference |= word_at(text + at) ^ word_at(other + at)
        at += WORD
    return difference == 0


@cython.final
cdef class StringIds:
    """Numbers strings in order of first appearance."""

    cdef Slot *slots
    cdef int64_t n_slots  # a power of two, and at least twice n_ids
    cdef int64_t n_ids
    # Id n is spellings[offsets[n]:offsets[n + 1]]. There is room for n_slots / 2 of them.
    cdef int64_t *offsets
    cdef uint8_t *spellings
    cdef int64_t spellings_capacity

    def __cinit__(self):
        if not self.double_the_slots():
            raise MemoryError
        self.offsets[0] = 0

    def __dealloc__(self):
        free(self.slots)
        free(self.offsets)
        free(self.spellings)

    def distinct(self):
        """The ids by number, packed."""
        offsets = np.array(<int64_t[:self.n_ids + 1]> self.offsets)
        packed = (<char *> self.spellings)[:offsets[self.n_ids]] if self.n_ids else b""
        return np.frombuffer(packed, np.uint8), offsets

    def number(self, const uint8_t[::1] packed not None, const int64_t[::1] offsets not None):
        """Each packed id's number. A new id gets the next one."""
        cdef Py_ssize_t n_rows = offsets.shape[0] - 1
        require(n_rows >= 0 and 0 <= offsets[0] <= offsets[n_rows] <= packed.shape[0], "offsets")
        if offsets[n_rows] + WORD > packed.shape[0]:
            packed = np.concatenate([packed[offsets[0] :], np.zeros(WORD, np.uint8)])
            offsets = np.asarray(offsets) - offsets[0]
        numbers_array = np.empty(n_rows, np.int32)
        cdef int32_t[::1] numbers = numbers_array
        cdef Py_ssize_t row
        cdef bint is_rising = True
        cdef bint has_room = True
        with nogil:
            for row in range(n_rows):
                is_rising &= offsets[row] <= offsets[row + 1]
            row = 0
            while row < n_rows and is_rising and has_room:
                has_room = self.number_group(
                    &packed[0], &offsets[row], min(GROUP, n_rows - row), &numbers[row]
                )
                row += GROUP
        require(is_rising, "offsets")
        if not has_room:
            raise MemoryError
        return numbers_array

    cdef bint number_group(
        self, const uint8_t *packed, const int64_t *offsets, int64_t n_rows, int32_t *numbers
    ) noexcept nogil:
        """False if memory or numbers have run out."""
        if not self.reserve(n_rows, offsets[n_rows] - offsets[0]):
            return False
        cdef uint32_t[GROUP] hashes
        cdef int64_t mask = self.n_slots - 1
        cdef int64_t row
        # A lookup reads a slot, then an offset, then a spelling. Each pass fetches one of those.
        for row in range(n_rows):
            hashes[row] = hash_of(packed + offsets[row], offsets[row + 1] - offsets[row])
            __builtin_prefetch(self.slots + (hashes[row] & mask))
        for row in range(n_rows):
            numbers[row] = max(0, self.slots[hashes[row] & mask].number - 1)
            __builtin_prefetch(self.offsets + numbers[row])
        for row in range(n_rows):
            __builtin_prefetch(self.spellings + self.offsets[numbers[row]])
        for row in range(n_rows):
            numbers[row] = self.number_one(
                packed + offsets[row], offsets[row + 1] - offsets[row], hashes[row]
            )
        return True

    cdef inline int32_t number_one(
        self, const uint8_t *text, int64_t size, uint32_t hash
    ) noexcept nogil:
        cdef int64_t at = hash & (self.n_slots - 1)
        cdef int64_t start
        cdef int32_t number
        while self.slots[at].number:
            if self.slots[at].hash == hash:
                number = self.slots[at].number - 1
                start = self.offsets[number]
                if self.offsets[number + 1] - start == size:
                    if are_equal(self.spellings + start, text, size):
                        return number
            at = (at + 1) & (self.n_slots - 1)

        start = self.offsets[self.n_ids]
        memcpy(self.spellings + start, text, size)
        self.n_ids += 1
        self.offsets[self.n_ids] = start + size
        self.slots[at] = Slot(hash, self.n_ids)
        return self.n_ids - 1

    cdef bint reserve(self, int64_t n_ids, int64_t n_bytes) noexcept nogil:
        """Make room for this many more ids, which is at most a group, and bytes."""
        cdef int64_t needed = self.offsets[self.n_ids] + n_bytes + WORD
        cdef void *larger
        if needed > self.spellings_capacity:
            larger = realloc(self.spellings, 2 * needed)
            if not larger:
                return False
            self.spellings = <uint8_t *> larger
            self.spellings_capacity = 2 * needed
        if self.n_ids + n_ids >= INT32_MAX:
            return False
        # A table that fits in the cache is kept emptier, since collisions then take most time.
        cdef int64_t slots_per_id = 8 if self.n_slots < LARGEST_SPARSE_TABLE else 2
        return slots_per_id * (self.n_ids + n_ids) <= self.n_slots or self.double_the_slots()

    cdef bint double_the_slots(self) noexcept nogil:
        cdef int64_t n_slots = max(FIRST_N_SLOTS, 2 * self.n_slots)
        cdef void *offsets = realloc(self.offsets, (n_slots // 2 + 1) * sizeof(int64_t))
        if not offsets:
            return False
        self.offsets = <int64_t *> offsets
        cdef Slot *slots = <Slot *> calloc(n_slots, sizeof(Slot))
        if not slots:
            return False
        cdef int64_t old, at
        for old in range(self.n_slots):
            if self.slots[old].number:
                at = self.slots[old].hash & (n_slots - 1)
                while slots[at].number:
                    at = (at + 1) & (n_slots - 1)
                slots[at] = self.slots[old]
        free(self.slots)
        self.slots = slots
        self.n_slots = n_slots
        return True
