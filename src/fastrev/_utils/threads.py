"""Runs kernel calls, which release the GIL, on ordinary threads."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

# Only Linux says which core a thread is on, and only Linux needs to be told where helpers may run.
_current_core = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else None


def usable_cores() -> int:
    """The number of cores within this process's affinity and its container's quota."""
    import loky

    return int(loky.cpu_count())


_blas_lock = threading.Lock()
_blas_limits = contextlib.ExitStack()
_n_blas_blocks = 0


@functools.lru_cache(1)
def _blas_libraries(n_modules: int) -> Any:
    """The BLAS libraries that are loaded. Finding them is slow, and only an import adds one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread, since it rounds differently at each thread count.

    The limit holds for the whole process, so it ends with the last of any blocks that overlap.
    """
    global _n_blas_blocks
    with _blas_lock:
        if not _n_blas_blocks:
            _blas_limits.enter_context(_blas_libraries(len(sys.modules)).limit(limits=1))
        _n_blas_blocks += 1
    try:
        yield
    finally:
        with _blas_lock:
            _n_blas_blocks -= 1
            if not _n_blas_blocks:
                _blas_limits.close()


def _other_cores() -> set[int]:
    """The cores that this thread may use, apart from the one that it is on, if that is known."""
    return set() if _current_core is None else os.sched_getaffinity(0) - {_current_core()}


def _move_thread(thread_id: int, cores: set[int]) -> None:
    if cores:
        with contextlib.suppress(OSError):  # a sandbox
            os.sched_setaffinity(thread_id, cores)


def background_thread() -> ThreadPoolExecutor:
    """One thread for work that goes on beside the caller's, on another core than the caller's."""
    this_thread = 0
    return ThreadPoolExecutor(1, "fastrev", _move_thread, (this_thread, _other_cores()))


class _Job(Generic[Task, Result]):
    """The tasks of one call of `ThreadPool.map`, which any thread may take from."""

    def __init__(self, work: Callable[[Task], Result], tasks: list[Task]) -> None:
        self.work = work
        self.waiting = deque(enumerate(tasks))
        self.results: list[Any] = [None] * len(tasks)
        self.helper_errors: list[BaseException] = []

    def work_until_none_waits(self) -> None:
        while True:
            try:
                position, task = self.waiting.popleft()
            except IndexError:
                return
            self.results[position] = self.work(task)

    def help(self, at_work: threading.Lock) -> None:
        """Take tasks on a helper's thread, and hold the lock meanwhile."""
        with at_work:
            try:
                self.work_until_none_waits()
            except BaseException as error:
                self.waiting.clear()
                self.helper_errors.append(error)


class ThreadPool:
    """The calling thread and its helper threads, for use in a `with` block.

    The helpers end with the block, so that it is safe to fork afterwards.

    Parameters
    ----------
    n_threads : int or None, default None
        The number of threads, counting the caller's. None takes every usable core.
    """

    # Helpers sleep on a bare queue. An executor's futures would cost as much as a short task does.

    def __init__(self, n_threads: int | None = None) -> None:
        self._n_threads = n_threads
        self._helpers: list[threading.Thread] = []
        self._hiring = threading.Lock()
        self._has_ended = False
        # Each request is for one helper. None tells it to end.
        self._requests: SimpleQueue[tuple[_Job[Any, Any], threading.Lock] | None] = SimpleQueue()
        # One for each helper that a call in progress has asked for. A task may itself call `map`.
        self._locks_in_use: set[threading.Lock] = set()
        self._last_placement = (-1, 0)  # the caller's core, and the number of helpers

    @functools.cached_property
    def size(self) -> int:
        """The number of threads. Counting the cores takes longer than one small task does."""
        return int(self._n_threads or usable_cores())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._hiring:
            self._has_ended = True
        self._requests.put(None)
        for helper in self._helpers:
            helper.join()

    def _serve(self) -> None:
        """The life of a helper."""
        while request := self._requests.get():
            _Job.help(*request)
            del request  # or the job's arrays would live on while this thread sleeps
        self._requests.put(None)  # for the next helper

    def _hire(self, n_wanted: int) -> None:
        """Start helpers until there are this many, or as many as the pool may have."""
        with self._hiring:
            while len(self._helpers) < min(n_wanted, self.size - 1) and not self._has_ended:
                helper = threading.Thread(target=self._serve, name="fastrev", daemon=True)
                helper.start()
                self._helpers.append(helper)

    def _keep_helpers_off_this_core(self) -> None:
        """Linux wakes a helper on its waker's core, where a short task ends before it is moved."""
        # A helper has fewer cores itself, so each of its calls would leave the others fewer still.
        if _current_core is None or threading.current_thread() in self._helpers:
            return
        core = _current_core()
        placement = core, len(self._helpers)
        if placement == self._last_placement:
            return
        self._last_placement = placement
        for helper in self._helpers:
            assert helper.native_id is not None
            _move_thread(helper.native_id, _other_cores())

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Call a function on every task. After an error or Ctrl-C, no further task starts.

        Parameters
        ----------
        work : callable
            Takes one task. Threads gain time only while it has released the GIL.
        tasks : iterable
            The tasks.

        Returns
        -------
        list
            The results, in the order of the tasks.
        """
        tasks = list(tasks)
        if len(tasks) < 2 or self.size == 1 or self._has_ended:
            return [work(task) for task in tasks]
        job = _Job(work, tasks)
        locks = [threading.Lock() for _ in range(min(self.size, len(tasks)) - 1)]
        try:
            self._locks_in_use.update(locks)
            self._hire(len(self._locks_in_use))
            self._keep_helpers_off_this_core()
            for at_work in locks:
                self._requests.put((job, at_work))
            job.work_until_none_waits()
        finally:
            job.waiting.clear()
            self._locks_in_use.difference_update(locks)
            # A helper that has not woken yet will find no task, so it is not waited for.
            for at_work in locks:
                with at_work:
                    pass
        if job.helper_errors:
            raise job.helper_errors[0]
        return job.results
