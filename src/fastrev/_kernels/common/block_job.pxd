from libc.stdint cimport int64_t

from fastrev._kernels.common.crew cimport Crew, Job


cdef class BlockJob(Job):
    # A subclass overrides `visit`. Visits that run at once share no user, item or user group.
    cdef Crew crew
    cdef const int64_t[::1] rows
    cdef const int64_t[::1] starts
    cdef Py_ssize_t shift

    cdef set_blocks(self, blocks, Py_ssize_t n_reviews, Crew crew)
    cdef sweep(self)
    cdef void visit(self, Py_ssize_t user_group, const int64_t *rows, int64_t n_rows) noexcept nogil
