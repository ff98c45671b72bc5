"""Shares jobs that take only microseconds between threads, which wait for them without the GIL."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)

import threading

from fastrev._kernels.common.arrays import require

cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int on_signal)

# The atomic operations of GCC and Clang.
cdef extern from * nogil:
    enum:
        IN_ORDER "__ATOMIC_SEQ_CST"
    int64_t load "__atomic_load_n"(int64_t *place, int order)
    int64_t exchange "__atomic_exchange_n"(int64_t *place, int64_t value, int order)
    int64_t fetch_add "__atomic_fetch_add"(int64_t *place, int64_t value, int order)
    bint replace "__sync_bool_compare_and_swap"(int64_t *place, int64_t old, int64_t new)

cdef enum:
    LEADER = 0
    # An idle thread looks this often before it sleeps, which takes about as long as waking it.
    POLLS = 100_000
    NAP_MICROSECONDS = 50
    SLEEP_MICROSECONDS = 500_000
    TASKS_BETWEEN_SIGNALS = 64

# The phases of `Crew.lead`.
cdef enum:
    DISMISSED, GATHERING, WORKING


cdef class Job:
    """Numbered tasks that may run in any order, or at once."""

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        pass


@cython.final
cdef class TaskQueue:
    """Hands out the tasks of one job at a time."""

    cdef int post(self, Job job, int n_workers) except -1:
        if 0 < job.n_workers < n_workers:
            require(False, "the job is for a smaller crew")
        if load(&self.n_done, IN_ORDER) != self.n_posted:
            require(False, "the job before is unfinished")
        self.job = job
        self.n_before_job = self.n_posted
        fetch_add(&self.n_posted, job.n_tasks, IN_ORDER)
        return 0

    cdef bint has_task(self) noexcept nogil:
        return load(&self.n_claimed, IN_ORDER) < load(&self.n_posted, IN_ORDER)

    cdef bint run_one(self, int worker) noexcept nogil:
        """Claim a task and run it. Return whether there was one."""
        cdef int64_t ticket
        while True:
            ticket = load(&self.n_claimed, IN_ORDER)
            if ticket >= load(&self.n_posted, IN_ORDER):
                return False
            if replace(&self.n_claimed, ticket, ticket + 1):
                self.job.work(ticket - self.n_before_job, worker)
                fetch_add(&self.n_done, 1, IN_ORDER)
                return True


@cython.final
cdef class Crew:
    """A pool's threads, as a leader that runs Python and helpers that run only jobs."""

    def __cinit__(self, team):
        self.team = team
        self.awaited = TaskQueue()
        self.background = TaskQueue()
        cdef int size = team.size
        self.helpers = <Helper *> PyMem_Calloc(size, sizeof(Helper))
        if not self.helpers:
            raise MemoryError
        for worker in range(size):
            self.helpers[worker].alarm = PyThread_allocate_lock()
            if not self.helpers[worker].alarm:
                raise MemoryError
            PyThread_acquire_lock(self.helpers[worker].alarm, WAIT_LOCK)
            self.size += 1

    def __dealloc__(self):
        for worker in range(self.size):
            PyThread_release_lock(self.helpers[worker].alarm)
            PyThread_free_lock(self.helpers[worker].alarm)
        PyMem_Free(self.helpers)

    def lead(self, work):
        """Call `work` on this thread, while the others stand by for its jobs."""
        if self.size == 1 or self.phase != DISMISSED:
            return work()
        leader = threading.get_ident()
        workers = iter(range(1, self.size))
        results = []

        # A helper stays in its task, so one task is always left for the leader.
        def take_part(_):
            cdef int worker
            if threading.get_ident() != leader:
                worker = next(workers, LEADER)
                if worker != LEADER:
                    with nogil:
                        self.help(worker)
            elif self.phase == GATHERING:
                exchange(&self.phase, WORKING, IN_ORDER)
                try:
                    results.append(work())
                finally:
                    exchange(&self.phase, DISMISSED, IN_ORDER)
                    self.wake_helpers()

        self.phase = GATHERING
        try:
            self.team.map(take_part, range(self.size))
        finally:
            exchange(&self.phase, DISMISSED, IN_ORDER)
        return results[0] if results else work()  # if the helpers gave up on a late leader

    cpdef run(self, Job job):
        """Run all the job's tasks, with any helpers that are free."""
        if job is None:
            raise TypeError("there is no job")
        self.awaited.post(job, self.size)
        self.wait_for(self.awaited)

    def start(self, Job job not None):
        """Let the helpers begin a job, which `finish` completes."""
        self.background.post(job, self.size)
        self.wake_helpers()

    def finish(self):
        """Complete the job that was started."""
        self.wait_for(self.background)

    cdef wait_for(self, TaskQueue queue):
        cdef bint is_done = False
        while not is_done:
            with nogil:
                if queue.has_task():
                    self.wake_helpers()
                is_done = self.work_through(queue)
            if not is_done:
                PyErr_CheckSignals()
        queue.job = None

    cdef bint work_through(self, TaskQueue queue) noexcept nogil:
        """Run some of the tasks, or else wait for the last to end. Return whether all are done."""
        cdef int n_run = 0
        while queue.run_one(LEADER):
            n_run += 1
            if n_run == TASKS_BETWEEN_SIGNALS:
                return False
        cdef int n_polls = 0
        while load(&queue.n_done, IN_ORDER) < queue.n_posted:
            if n_polls < POLLS:
                n_polls += 1
            else:
                PyThread_acquire_lock_timed(self.helpers[LEADER].alarm, NAP_MICROSECONDS, 0)
        return True

    cdef void help(self, int worker) noexcept nogil:
        """Run tasks until dismissed."""
        cdef int n_polls = 0
        while load(&self.phase, IN_ORDER) != DISMISSED:
            # The background comes first: it leaves the leader's data in the leader's cache.
            if self.background.run_one(worker) or self.awaited.run_one(worker):
                n_polls = 0
            elif n_polls < POLLS:
                n_polls += 1
            elif self.sleep(worker):
                n_polls = 0
            elif load(&self.phase, IN_ORDER) == GATHERING:
                return  # Ctrl-C stopped the leader before it began, so no one will dismiss us.

    cdef bint is_wanted(self) noexcept nogil:
        cdef bint has_task = self.background.has_task() or self.awaited.has_task()
        return has_task or load(&self.phase, IN_ORDER) == DISMISSED

    cdef bint sleep(self, int worker) noexcept nogil:
        """Wait for the leader's call. Return False if a long time passes without one."""
        cdef Helper *helper = &self.helpers[worker]
        exchange(&helper.is_asleep, True, IN_ORDER)
        # A call that came just before that would be missed.
        cdef bint is_wanted = self.is_wanted()
        if not is_wanted and PyThread_acquire_lock_timed(helper.alarm, SLEEP_MICROSECONDS, 0):
            return True
        if not exchange(&helper.is_asleep, False, IN_ORDER):
            PyThread_acquire_lock(helper.alarm, WAIT_LOCK)  # the leader is releasing it
        return is_wanted

    cdef void wake_helpers(self) noexcept nogil:
        cdef Helper *helper
        cdef int worker
        for worker in range(1, self.size):
            helper = &self.helpers[worker]
            if load(&helper.is_asleep, IN_ORDER) and exchange(&helper.is_asleep, False, IN_ORDER):
                PyThread_release_lock(helper.alarm)


def run_job(Job job not None, team):
    """Run one job on a pool's threads."""
    crew = Crew(team)
    if job.n_tasks < 2:
        crew.run(job)
    else:
        crew.lead(lambda: crew.run(job))
