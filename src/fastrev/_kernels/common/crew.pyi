"""Shares jobs that take only microseconds between threads, which wait for them without the GIL."""

from collections.abc import Callable
from typing import TypeVar

from fastrev._utils.threads import ThreadPool

_Result = TypeVar("_Result")

class Job:
    """Numbered tasks that may run in any order, or at once. Kernels subclass it: see crew.pxd."""

    n_tasks: int

class Crew:
    """A pool's threads, as a leader that runs Python and helpers that run only jobs.

    A step of L-BFGS is over before `ThreadPool.map` could wake a thread. So during `lead` the
    helpers poll for tasks, and sleep only after a while without one. The leader runs every task
    that no helper has claimed, so it never waits for one to arrive. Outside `lead` it runs them
    all. Only one thread may call a crew's methods, and an interrupted crew cannot be used again.

    Parameters
    ----------
    team : ThreadPool
    """

    size: int
    """The number of threads, counting the leader."""

    def __init__(self, team: ThreadPool) -> None: ...
    def lead(self, work: Callable[[], _Result]) -> _Result:
        """Call `work` on this thread and return its result, while the others stand by for jobs.

        They take no task of the pool's own `map` meanwhile.
        """

    def run(self, job: Job) -> None:
        """Run all the job's tasks, with any helpers that are free."""

    def start(self, job: Job) -> None:
        """Let the helpers begin a job, and return at once. One such job may be under way."""

    def finish(self) -> None:
        """Complete the job that was started."""

def run_job(job: Job, team: ThreadPool) -> None:
    """Run one job on a pool's threads."""
