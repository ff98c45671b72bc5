"""Searches long lists of Python's strings, whose time goes to fetching each one from memory."""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport INT32_MAX, int32_t, uint32_t

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from * nogil:
    void __builtin_prefetch(const void *address)

cdef enum:
    # The strings of a group are fetched together, so that their waits for memory overlap.
    GROUP = 32
    ABSENT = -1

cdef struct Slot:
    uint32_t hash
    int32_t position  # ABSENT in an empty slot


@cython.final
cdef class NameTable:
    """Finds the position of a string in a list."""

    cdef list names
    cdef object memory
    cdef Slot *slots
    cdef uint32_t mask  # one less than the number of slots, which is a power of two
    cdef readonly Py_ssize_t n_distinct

    def __cinit__(self, list names not None):
        require(len(names) < INT32_MAX, "too many names")
        self.names = names
        self.mask = (1 << (2 * len(names)).bit_length()) - 1
        self.memory = np.full(2 * (<Py_ssize_t>self.mask + 1), ABSENT, np.int32)
        cdef int32_t[::1] memory = self.memory
        self.slots = <Slot *>&memory[0]

        cdef uint32_t[GROUP] hashes
        cdef Py_ssize_t start, n
        cdef Slot *slot
        for start in range(0, len(names), GROUP):
            for n in range(self.fetch_group(names, start, hashes)):
                slot = self.slot_of(names[start + n], hashes[n])
                self.n_distinct += slot.position == ABSENT
                slot[0] = Slot(hashes[n], start + n)

    def __reduce__(self):
        # Each process has hashes of its own.
        return NameTable, (self.names,)

    def position(self, name):
        """The position of one string, or -1."""
        return self.slot_of(name, <uint32_t>hash(name)).position

    def positions(self, list wanted not None):
        """The position of each string, or -1."""
        found_array = np.empty(len(wanted), np.int32)
        cdef int32_t[::1] found = found_array
        cdef uint32_t[GROUP] hashes
        cdef Py_ssize_t start, size, n
        cdef int32_t likeliest
        for start in range(0, len(wanted), GROUP):
            size = self.fetch_group(wanted, start, hashes)
            for n in range(size):
                likeliest = self.slots[hashes[n] & self.mask].position
                if likeliest != ABSENT:
                    __builtin_prefetch(PyList_GET_ITEM(self.names, likeliest))
            for n in range(size):
                found[start + n] = self.slot_of(wanted[start + n], hashes[n]).position
        return found_array

    cdef Py_ssize_t fetch_group(self, list names, Py_ssize_t start, uint32_t *hashes) except -1:
        """Write the hashes of the group at `start`, begin to fetch its slots, and give its size."""
        cdef Py_ssize_t size = min(GROUP, len(names) - start)
        cdef Py_ssize_t n
        for n in range(size):
            __builtin_prefetch(PyList_GET_ITEM(names, start + n))
        for n in range(size):
            hashes[n] = <uint32_t>hash(names[start + n])
            __builtin_prefetch(self.slots + (hashes[n] & self.mask))
        return size

    cdef Slot *slot_of(self, object name, uint32_t hash) except NULL:
        """The slot that holds the name, or the empty one where it belongs."""
        cdef uint32_t at = hash & self.mask
        while self.slots[at].position != ABSENT:
            if self.slots[at].hash == hash and self.names[self.slots[at].position] == name:
                break
            at = (at + 1) & self.mask
        return self.slots + at

    def containing(self, str part not None):
        """The positions of the strings that contain `part`."""
        cdef Py_ssize_t n_names = len(self.names)
        cdef Py_ssize_t n
        found = []
        for n in range(n_names):
            __builtin_prefetch(PyList_GET_ITEM(self.names, min(n + GROUP, n_names - 1)))
            if part in self.names[n]:
                found.append(n)
        return found
