"""Runs kernel calls, which release the GIL, on ordinary threads."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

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


class ThreadPool:
    """The calling thread and its helper threads, for use in a `with` block.

    The helpers end with the block, so that it is safe to fork afterwards.

    Parameters
    ----------
    n_threads : int or None, default None
        The number of threads, counting the caller's. None takes every usable core.
    """

    def __init__(self, n_threads: int | None = None) -> None:
        self._n_threads = n_threads
        self._helper_ids: list[int] = []
        self._last_placement = (-1, 0)  # the caller's core, and the number of helpers

    # These two are made only when needed, since one small task takes less time than they do.

    @functools.cached_property
    def size(self) -> int:
        """The number of threads."""
        return int(self._n_threads or usable_cores())

    @functools.cached_property
    def _helpers(self) -> ThreadPoolExecutor:
        helper_ids = self._helper_ids
        return ThreadPoolExecutor(
            max_workers=max(1, self.size - 1),
            thread_name_prefix="fastrev",
            initializer=lambda: helper_ids.append(threading.get_native_id()),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_helpers" in self.__dict__:
            self._helpers.shutdown()

    def _keep_helpers_off_this_core(self) -> None:
        """Linux wakes a helper on its waker's core, where a short task ends before it is moved."""
        if _current_core is None:
            return
        core = _current_core()
        placement = core, len(self._helper_ids)
        if placement == self._last_placement:
            return
        self._last_placement = placement
        for helper_id in self._helper_ids:
            _move_thread(helper_id, _other_cores())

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
        waiting = deque(enumerate(tasks))
        if len(waiting) < 2 or self.size == 1:
            return [work(task) for _, task in waiting]
        n_helpers = min(self.size, len(waiting)) - 1
        results: dict[int, Result] = {}

        def work_until_none_waits() -> None:
            try:
                while True:
                    try:
                        position, task = waiting.popleft()
                    except IndexError:
                        return
                    results[position] = work(task)
            finally:
                waiting.clear()

        helpers = []
        self._keep_helpers_off_this_core()
        try:
            helpers = [self._helpers.submit(work_until_none_waits) for _ in range(n_helpers)]
            work_until_none_waits()
        finally:
            waiting.clear()
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
        return [results[position] for position in range(len(results))]
