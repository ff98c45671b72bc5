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
    TASKS_AT_A_TIME = 64  # between two looks for Ctrl-C

# The phases of `Crew.lead`.
cdef enum:
    DISMISSED, GATHERING, WORKING


cdef class Job:
    """Numbered tasks that may run in any order, or at once."""

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        pass


cdef inline bint is_open(Share *share) noexcept nogil:
    return load(&share.next_ticket, IN_ORDER) < load(&share.stop_ticket, IN_ORDER)


cdef inline int64_t claim(Share *share) noexcept nogil:
    """The share's next task, or -1 if it has none left."""
    cdef int64_t ticket
    while True:
        ticket = load(&share.next_ticket, IN_ORDER)
        if ticket >= load(&share.stop_ticket, IN_ORDER):
            return -1
        if replace(&share.next_ticket, ticket, ticket + 1):
            return ticket + share.task_less_ticket


@cython.final
cdef class TaskQueue:
    """Hands out the tasks of one job at a time.

    Each worker first takes an even share of consecutive tasks, and only then the others'. When a
    job is run again, most of its data is therefore in the cache of the core that needs it.
    """

    def __cinit__(self, int n_workers):
        self.n_workers = n_workers
        self.shares = <Share *> PyMem_Calloc(n_workers, sizeof(Share))
        if not self.shares:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.shares)

    cdef int post(self, Job job) except -1:
        if 0 < job.n_workers < self.n_workers:
            require(False, "the job is for a smaller crew")
        if load(&self.n_done, IN_ORDER) != self.n_posted:
            require(False, "the job before is unfinished")
        self.job = job
        self.n_posted += job.n_tasks
        cdef int64_t first = 0
        cdef int64_t stop
        cdef int worker
        for worker in range(self.n_workers):
            # Rounding up gives the leader a job's only task.
            stop = (job.n_tasks * (worker + 1) + self.n_workers - 1) // self.n_workers
            self.shares[worker].task_less_ticket = first - self.shares[worker].stop_ticket
            fetch_add(&self.shares[worker].stop_ticket, stop - first, IN_ORDER)
            first = stop
        return 0

    cdef bint has_task(self) noexcept nogil:
        cdef int worker
        for worker in range(self.n_workers):
            if is_open(&self.shares[worker]):
                return True
        return False

    cdef int run_some(self, int worker) noexcept nogil:
        """Run tasks until none is left, or TASKS_AT_A_TIME have run. Return how many did."""
        cdef int n_run = 0
        cdef int n_shares_seen = 0
        cdef int owner = worker
        cdef int64_t task
        while n_shares_seen < self.n_workers and n_run < TASKS_AT_A_TIME:
            task = claim(&self.shares[owner])
            if task >= 0:
                self.job.work(task, worker)
                n_run += 1
            else:
                n_shares_seen += 1
                owner = owner + 1 if owner + 1 < self.n_workers else 0
        if n_run:
            fetch_add(&self.n_done, n_run, IN_ORDER)
        return n_run


@cython.final
cdef class Crew:
    """A pool's threads, as a leader that runs Python and helpers that run only jobs."""

    def __cinit__(self, team):
        self.team = team
        cdef int size = team.size
        require(size > 0, "there are no threads")
        self.awaited = TaskQueue(size)
        self.background = TaskQueue(size)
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
        self.awaited.post(job)
        self.wait_for(self.awaited)

    def start(self, Job job not None):
        """Let the helpers begin a job, which `finish` completes."""
        self.background.post(job)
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
            # Also after the last task, since a sweep runs many jobs with no Python between them.
            PyErr_CheckSignals()
        queue.job = None

    cdef bint work_through(self, TaskQueue queue) noexcept nogil:
        """Run some of the tasks, or else wait for the last to end. Return whether all are done."""
        if queue.run_some(LEADER) == TASKS_AT_A_TIME:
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
            if self.background.run_some(worker) or self.awaited.run_some(worker):
                n_polls = 0
            elif n_polls < POLLS:
                n_polls += self.size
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
