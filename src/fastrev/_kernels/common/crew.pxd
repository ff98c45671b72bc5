from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t


cdef class Job:
    # A subclass sets the number of its tasks, and overrides `work`. Tasks that run at once have
    # different values of `worker`, which is below the crew's size.
    cdef readonly Py_ssize_t n_tasks
    cdef int n_workers  # if it is not 0, a larger crew is refused
    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil


# One worker's share of the tasks. Its tickets run on from one job to the next, so that a late
# claim cannot hit the wrong job.
ctypedef struct Share:
    int64_t next_ticket
    int64_t stop_ticket
    int64_t task_less_ticket
    char padding[104]  # keeps two shares out of one cache line


cdef class TaskQueue:
    cdef Job job
    cdef int n_workers
    cdef Share *shares  # (n_workers,)
    cdef int64_t n_posted
    cdef int64_t n_done

    cdef int post(self, Job job) except -1
    cdef bint has_task(self) noexcept nogil
    cdef int run_some(self, int worker) noexcept nogil


ctypedef struct Helper:
    int64_t is_asleep
    PyThread_type_lock alarm  # always held, but for the release that wakes the helper


cdef class Crew:
    cdef readonly int size
    cdef object team
    cdef TaskQueue awaited
    cdef TaskQueue background
    cdef Helper *helpers  # (size,), by worker. The leader's lock only times its naps.
    cdef int64_t phase

    cpdef run(self, Job job)
    cdef wait_for(self, TaskQueue queue)
    cdef bint work_through(self, TaskQueue queue) noexcept nogil
    cdef void help(self, int worker) noexcept nogil
    cdef bint is_wanted(self) noexcept nogil
    cdef bint sleep(self, int worker) noexcept nogil
    cdef void wake_helpers(self) noexcept nogil
