"""Where trials run: in this process, or in local worker processes."""

import contextlib
import dataclasses
import os
import pickle
import sys
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor, Future
from typing import Any, Protocol, TypeVar

import numpy as np

from fastrev._utils.memory import available_bytes, keep_to_share
from fastrev._utils.threads import usable_cores
from fastrev.data.reviews import Reviews
from fastrev.errors import FastrevWarning, StudyError
from fastrev.studies.engine.devices import local_gpu
from fastrev.studies.engine.runner import DataSets, TrialRunner
from fastrev.studies.engine.trials import CodeDigests, DigestsByClass, Outcome, Trial

Result = TypeVar("Result")

_THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
_SECONDS_BETWEEN_PARENT_CHECKS = 0.2
# What a worker holds besides its fit: its libraries, and all the data.
_BYTES_FOR_LIBRARIES = 0.7e9
_BYTES_PER_ROW = 400
_BYTES_PER_TOKEN = 8
# From `local_workers` up to the line that called `study` or `reproduce`.
_CALLERS_STACK_LEVEL = 7

_runner: TrialRunner
"""A worker process's own runner, which is made as the process starts."""


class Workers(Protocol):
    """Something that runs trials: this process, local processes or a Ray cluster."""

    @property
    def size(self) -> int:
        """The number of trials that run at once."""

    @property
    def trials_per_gpu(self) -> int:
        """How many of them may name the same GPU."""

    def submit(self, trial: Trial) -> Future[Outcome]:
        """Start a trial."""

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """A finished trial's outcome. Raises a StudyError if its worker was lost."""

    def close(self) -> None:
        """Let go of the workers."""


def _without_raw_text(reviews: Reviews) -> Reviews:
    """The same rows and tokens, without the characters that the tokens were made from."""
    texts = reviews.text_column
    if not texts:
        return reviews
    store = dataclasses.replace(texts.store, raw=np.zeros(0, np.uint8))
    return dataclasses.replace(reviews, text_column=dataclasses.replace(texts, store=store))


def data_for_workers(data: DataSets, digests: DigestsByClass) -> DataSets:
    """The data without its raw text, unless there is a model of the user's, which might read it."""
    all_are_built_in = all(kind.__module__.startswith("fastrev.") for kind in digests)
    if not all_are_built_in:
        return data
    return {fingerprint: _without_raw_text(reviews) for fingerprint, reviews in data.items()}


class ThisProcess:
    """Runs one trial at a time in the calling process, on every core."""

    size = 1
    trials_per_gpu = 1

    def __init__(self, data: DataSets) -> None:
        self._runner = TrialRunner(data)

    def submit(self, trial: Trial) -> Future[Outcome]:
        """Run a trial to its end."""
        future: Future[Outcome] = Future()
        future.set_result(self._runner.run(trial, usable_cores()))
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """A finished trial's outcome."""
        return future.result()

    def close(self) -> None:
        """There is nothing to let go of."""


def _exit_with_parent(parent_pid: int) -> None:
    if sys.platform == "win32":  # where an orphan keeps the id of its parent
        import psutil

        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(parent_pid).wait()
    else:
        while os.getppid() == parent_pid:
            time.sleep(_SECONDS_BETWEEN_PARENT_CHECKS)
    os._exit(1)


def _start_worker(data: DataSets, parent_pid: int, memory_share: float) -> None:
    global _runner
    keep_to_share(memory_share)
    _runner = TrialRunner(data)
    # A study that is killed outright cannot stop its workers.
    threading.Thread(target=_exit_with_parent, args=[parent_pid], daemon=True).start()


def _run_in_worker(trial: Trial, n_threads: int) -> Outcome:
    return _runner.run(trial, n_threads)


def _worker_has_code(pickled_digests: bytes) -> bool:
    try:
        digests: DigestsByClass = pickle.loads(pickled_digests)
    except (AttributeError, ImportError):  # it refers to something that only the caller has
        return False
    return all(CodeDigests.of(kind) == expected for kind, expected in digests.items())


def _result_from_worker(future: Future[Result]) -> Result:
    try:
        return future.result()
    except BrokenExecutor:
        raise StudyError(
            "A worker process died, perhaps for want of memory. Run the study again with fewer "
            "workers (--workers N). If it has an output folder, it resumes from the trials there."
        ) from None


class LocalProcesses:
    """Runs trials in `size` new processes, which share the cores and the memory evenly.

    A GPU's trials take turns in a further process. Every process that has used a GPU keeps some of
    its memory, so spreading them over all the workers would fill it.
    """

    trials_per_gpu = 1

    def __init__(self, data: DataSets, size: int) -> None:
        self.size = size
        self._data = data
        self._n_threads = max(1, usable_cores() // size)
        self._memory_share = available_bytes() / size
        self._pool = self._new_pool(size)
        self._gpu_pools: dict[str, Any] = {}

    def _new_pool(self, n_processes: int) -> Any:
        import loky

        environment = dict.fromkeys(_THREAD_VARIABLES, str(self._n_threads))
        # loky would take the splits and word vectors that a worker keeps for a leak.
        environment["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(self._memory_share)
        return loky.ProcessPoolExecutor(
            max_workers=n_processes,
            initializer=_start_worker,
            initargs=(self._data, os.getpid(), self._memory_share),
            env=environment,
        )

    def submit(self, trial: Trial) -> Future[Outcome]:
        """Start a trial in one of the processes."""
        pool, n_threads = self._pool, self._n_threads
        if gpu := local_gpu(trial.model):
            if gpu not in self._gpu_pools:
                self._gpu_pools[gpu] = self._new_pool(1)
            # The GPU waits while the word vectors are trained, so that gets every core.
            pool, n_threads = self._gpu_pools[gpu], usable_cores()
        future: Future[Outcome] = pool.submit(_run_in_worker, trial, n_threads)
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """A finished trial's outcome. Raises a StudyError if a process has died."""
        return _result_from_worker(future)

    def have_code(self, digests: DigestsByClass) -> bool:
        """Whether the processes would run the same code as this one.

        A worker imports a module afresh, so the two differ if it was changed here or on disk.
        """
        import cloudpickle

        try:
            pickled = cloudpickle.dumps(digests)
        except (pickle.PicklingError, TypeError):
            return False
        return bool(_result_from_worker(self._pool.submit(_worker_has_code, pickled)))

    def close(self) -> None:
        """End the processes, whatever they are running."""
        for pool in self._pool, *self._gpu_pools.values():
            pool.shutdown(kill_workers=True)


def _n_workers_with_room(data: DataSets, largest_fit_bytes: float) -> int:
    """How many workers fit in memory, if each holds its libraries, all the data and one fit."""
    bytes_per_worker = _BYTES_FOR_LIBRARIES + largest_fit_bytes
    for reviews in data.values():
        bytes_per_worker += _BYTES_PER_ROW * len(reviews)
        if reviews.text_column:
            bytes_per_worker += _BYTES_PER_TOKEN * len(reviews.text_column.store.tokens)
        if reviews.vector_column:  # the table, and a fit's copy of its training rows
            bytes_per_worker += 2 * reviews.vector_column.table.nbytes
    return int(available_bytes() / bytes_per_worker)


def local_workers(
    data: DataSets,
    digests: DigestsByClass,
    *,
    n_workers: int | None,
    n_trials: int,
    largest_fit_bytes: float,
) -> Workers:
    """New processes, or this one if one is enough or if new ones would run other code.

    Parameters
    ----------
    data : mapping of str to Reviews
        The data sets, by their fingerprints.
    digests : mapping of type to CodeDigests
        The code that the workers must have.
    n_workers : int or None
        None takes one process a core, or as many as the memory has room for.
    n_trials : int
        The most trials that there will be. No more processes than that are started.
    largest_fit_bytes : float
        About how much memory the largest fit takes.
    """
    if n_workers is None:
        n_workers = min(usable_cores(), _n_workers_with_room(data, largest_fit_bytes))
    n_workers = min(n_workers, n_trials)
    if n_workers <= 1:
        return ThisProcess(data)
    with contextlib.ExitStack() as cleanup:
        processes = LocalProcesses(data_for_workers(data, digests), n_workers)
        cleanup.callback(processes.close)
        if processes.have_code(digests):
            cleanup.pop_all()  # the caller closes them
            return processes
    warnings.warn(
        "A new process does not get the code that this one has for these models, as happens when "
        "a module is changed after its import or a class cannot be pickled. The trials will run "
        "in this process instead.",
        FastrevWarning,
        stacklevel=_CALLERS_STACK_LEVEL,
    )
    return ThisProcess(data)
