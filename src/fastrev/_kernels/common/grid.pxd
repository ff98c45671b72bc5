from libc.stdint cimport int32_t, int64_t, uint64_t

cdef extern from "grid.h" nogil:
    enum:
        USERS
        ITEMS
    ctypedef struct Rating:
        int32_t id[2]
        float value


cdef class Grid:
    # grid.pyi describes these five.
    cdef readonly Py_ssize_t n_ratings
    cdef readonly Py_ssize_t n_groups
    cdef readonly tuple sizes
    cdef readonly tuple counts
    cdef readonly tuple groups

    cdef object storage  # the array that owns the memory of `ratings`
    cdef Rating *ratings  # (n_ratings,), block after block
    cdef int64_t[::1] starts  # (n_groups^2 + 1,): block b is ratings[starts[b]:starts[b + 1]]

    cdef Py_ssize_t block_of(self, int side, Py_ssize_t group, Py_ssize_t other) noexcept nogil
    cdef check_stripe(self, int side, Py_ssize_t group)
