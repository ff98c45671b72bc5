"""Threads for a fit whose stages run side by side, and each have tasks of their own."""

import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Iterable
from typing import Any

from fastrev._utils.memory import available_bytes
from fastrev._utils.threads import Result, Task, ThreadPool

SPARE_BYTES = 1_000_000_000
"""About the most memory that the tasks of one call take between them, if several run at once."""
# It is also at most this share of the free memory, since several calls may be in progress.
_SPARE_SHARE = 1 / 8


class _Stopped(BaseException):
    """Ends a thread's stage, because the pool has stopped."""


class _Call:
    """One call of `NestedPool.map`. `parent` is the call whose task made it, if any."""

    def __init__(
        self, work: Callable[[Any], Any], tasks: list[Any], at_once: int, parent: "_Call | None"
    ) -> None:
        self.work = work
        self.tasks = tasks
        self.at_once = at_once
        self.lineage: list[int] = [*(parent.lineage if parent else []), id(self)]
        self.results: list[Any] = [None] * len(tasks)
        self.n_started = 0
        self.n_done = 0

    def can_start_a_task(self) -> bool:
        return self.n_started < min(len(self.tasks), self.n_done + self.at_once)


class NestedPool(ThreadPool):
    """A pool in which a thread that waits for its tasks helps with the tasks that those hand out.

    So a long stage can be one task among others. After an error or Ctrl-C on any thread, no
    further task starts, each stage ends at its next call, and the `with` block raises that error.
    """

    def __init__(self, n_threads: int | None = None) -> None:
        super().__init__(n_threads)
        self._changed = threading.Condition()
        self._calls: list[_Call] = []  # in progress, oldest first
        self._running = threading.local()  # `call` is the one whose task this thread is in
        self._error: BaseException | None = None

    @functools.cached_property
    def _spare_bytes(self) -> float:
        return min(SPARE_BYTES, _SPARE_SHARE * available_bytes())

    def __exit__(self, *exception: object) -> None:
        self._stop(_Stopped())
        super().__exit__()
        # Not kept, since its traceback would keep the fit's arrays alive.
        first_error, self._error = self._error, _Stopped()
        if exception[0] is _Stopped and first_error:
            raise first_error from None

    def map(
        self, work: Callable[[Task], Result], tasks: Iterable[Task], bytes_each: float = 0
    ) -> list[Result]:
        """As `ThreadPool.map`. Only as many tasks of `bytes_each` run at once as memory allows."""
        tasks = list(tasks)
        at_once = min(len(tasks), self.size)
        if at_once > 1 and bytes_each:
            at_once = min(at_once, int(self._spare_bytes / bytes_each))
        if at_once < 2:
            return [self._unless_stopped(work, task) for task in tasks]
        self._hire(self.size - 1)
        call = _Call(work, tasks, at_once, getattr(self._running, "call", None))
        self._work_for(call)
        return call.results

    def call(
        self, first: Callable[[], Task], second: Callable[[], Result], bytes_each: float = 0
    ) -> tuple[Task, Result]:
        """Call two functions, side by side if memory allows and otherwise in turn."""
        results: list[Any] = self.map(operator.call, [first, second], bytes_each)
        return results[0], results[1]

    def _serve(self) -> None:
        with contextlib.suppress(BaseException):  # The pool keeps the error for its owner.
            self._work_for(None)

    def _unless_stopped(self, work: Callable[[Task], Result], task: Task) -> Result:
        if self._error is not None:
            raise _Stopped
        return work(task)

    def _work_for(self, awaited: _Call | None) -> None:
        """Run tasks until a call is done or, for a helper, until the pool ends."""
        outer = getattr(self._running, "call", None)
        try:
            while started := self._start_task(awaited):
                call, position = started
                self._keep_helpers_off_this_core()
                self._running.call = call
                call.results[position] = call.work(call.tasks[position])
                self._finish_task(call)
                del call, started  # or the call's arrays would live on while this thread sleeps
        except BaseException as error:
            self._stop(error)
            raise
        finally:
            self._running.call = outer

    def _start_task(self, awaited: _Call | None) -> tuple[_Call, int] | None:
        """Wait for a task that brings the awaited call nearer its end, or give None at that end."""
        with self._changed:
            if awaited and not awaited.n_started:
                self._calls.append(awaited)
                self._changed.notify_all()
            while self._error is None:
                if awaited and awaited.n_done == len(awaited.tasks):
                    return None
                if call := self._oldest_with_a_task(awaited):
                    call.n_started += 1
                    return call, call.n_started - 1
                self._changed.wait()
            raise _Stopped

    def _oldest_with_a_task(self, awaited: _Call | None) -> _Call | None:
        for call in self._calls:
            if call.can_start_a_task() and (awaited is None or id(awaited) in call.lineage):
                return call
        return None

    def _finish_task(self, call: _Call) -> None:
        with self._changed:
            call.n_done += 1
            if call.n_done == len(call.tasks):
                self._calls.remove(call)
            self._changed.notify_all()

    def _stop(self, error: BaseException) -> None:
        with self._changed:
            self._error = self._error or error
            self._changed.notify_all()


def nested(team: ThreadPool) -> contextlib.AbstractContextManager[NestedPool]:
    """For a `with` block: the team itself if it is a `NestedPool`, or else one of its size."""
    return contextlib.nullcontext(team) if isinstance(team, NestedPool) else NestedPool(team.size)
