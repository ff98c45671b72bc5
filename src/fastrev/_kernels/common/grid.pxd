from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

cdef extern from "grid.h" nogil:
    enum:
        USERS
        ITEMS
    ctypedef struct Rating:
        int32_t id[2]
        float value
    uint64_t next_bits(uint64_t *state)
    uint32_t index_below(uint64_t bits, uint32_t n)


cdef class Grid:
    cdef readonly Py_ssize_t n_ratings, n_groups
    cdef readonly tuple sizes, counts, groups
    cdef object storage
    cdef Rating *ratings
    cdef int64_t[::1] starts

    cdef Py_ssize_t block_of(self, int side, Py_ssize_t group, Py_ssize_t other) noexcept nogil
    cdef check_stripe(self, int side, Py_ssize_t group)
