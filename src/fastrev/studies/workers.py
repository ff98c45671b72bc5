"""Where trials run: in this process, or in local worker processes."""

import contextlib
import dataclasses
import os
import pickle
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Future
from typing import Protocol, TypeVar

import numpy as np

from fastrev._utils.memory import available_bytes, keep_to_share
from fastrev._utils.threads import usable_cores
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.errors import FastrevWarning, StudyError
from fastrev.studies.trials import Bench, Code, Outcome, Trial

Codes = Mapping[type[Model], Code]
"""Each class of model in a study, with its code as the calling process has it."""

_THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
_BYTES_A_WORKER, _BYTES_A_ROW, _BYTES_A_TOKEN = 0.7e9, 400, 8
_bench: Bench
Result = TypeVar("Result")


class Workers(Protocol):
    @property
    def size(self) -> int:
        """How many trials run at once."""

    def submit(self, trial: Trial) -> Future[Outcome]: ...

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """A finished trial's outcome, or a StudyError if its worker was lost."""

    def close(self) -> None: ...


def for_shipping(data: dict[str, Reviews], codes: Codes) -> dict[str, Reviews]:
    """Without the raw text, unless there is a model of the user's, which might read it."""
    if not all(kind.__module__.startswith("fastrev.") for kind in codes):
        return data
    light = dict(data)
    for name, reviews in data.items():
        if texts := reviews.text_column:
            store = dataclasses.replace(texts.store, raw=np.zeros(0, np.uint8))
            light[name] = dataclasses.replace(
                reviews, text_column=dataclasses.replace(texts, store=store)
            )
    return light


class ThisProcess:
    size = 1

    def __init__(self, data: dict[str, Reviews]) -> None:
        self._bench = Bench(data)

    def submit(self, trial: Trial) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(self._bench.run(trial, usable_cores()))
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        return future.result()

    def close(self) -> None:
        pass


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _start_worker(data: dict[str, Reviews], parent: int, share: float) -> None:
    global _bench
    keep_to_share(share)
    _bench = Bench(data)
    # A study that is killed outright cannot stop its workers.
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _run(trial: Trial, n_threads: int) -> Outcome:
    return _bench.run(trial, n_threads)


def _has_code(pickled: bytes) -> bool:
    try:
        codes: Codes = pickle.loads(pickled)
    except (AttributeError, ImportError):  # it refers to something that only the caller has
        return False
    return all(Code.of(kind) == code for kind, code in codes.items())


def _result(future: Future[Result]) -> Result:
    try:
        return future.result()
    except BrokenExecutor:
        raise StudyError(
            "A worker process died, perhaps for want of memory. Finished trials are stored: "
            "run the study again with fewer workers (--workers N)."
        ) from None


class LocalProcesses:
    def __init__(self, data: dict[str, Reviews], size: int) -> None:
        import loky

        self.size, self._n_threads = size, max(1, usable_cores() // size)
        share = available_bytes() / size
        environment = dict.fromkeys(_THREAD_VARIABLES, str(self._n_threads))
        # loky would take the splits and word vectors that a worker keeps for a leak.
        environment["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(share)
        self._pool = loky.ProcessPoolExecutor(
            size,
            initializer=_start_worker,
            initargs=(data, os.getpid(), share),
            env=environment,
        )

    def submit(self, trial: Trial) -> Future[Outcome]:
        future: Future[Outcome] = self._pool.submit(_run, trial, self._n_threads)
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        return _result(future)

    def have_code(self, codes: Codes) -> bool:
        """A worker imports a module afresh, and so misses what has changed here or on disk."""
        import cloudpickle

        try:
            pickled = cloudpickle.dumps(codes)
        except (pickle.PicklingError, TypeError):
            return False
        return bool(_result(self._pool.submit(_has_code, pickled)))

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _workers_with_room(data: dict[str, Reviews], largest_fit: float) -> int:
    """Each worker holds its libraries, all the data, and one fit."""
    n_rows = sum(map(len, data.values()))
    n_tokens = sum(len(x.text_column.store.tokens) for x in data.values() if x.text_column)
    each = _BYTES_A_WORKER + _BYTES_A_ROW * n_rows + _BYTES_A_TOKEN * n_tokens + largest_fit
    return int(available_bytes() / each)


def local_workers(
    data: dict[str, Reviews], codes: Codes, size: int | None, n_trials: int, largest_fit: float
) -> Workers:
    """By default one process a core, or as many as the memory has room for."""
    if size is None:
        size = min(usable_cores(), _workers_with_room(data, largest_fit))
    if (size := min(size, n_trials)) <= 1:
        return ThisProcess(data)
    with contextlib.ExitStack() as unless_returned:
        processes = LocalProcesses(for_shipping(data, codes), size)
        unless_returned.callback(processes.close)
        if processes.have_code(codes):
            unless_returned.pop_all()
            return processes
    warnings.warn(
        "A new process does not get the code that this one has for these models, as happens when "
        "a module is changed after its import or a class cannot be pickled. The trials will run "
        "in this process instead.",
        FastrevWarning,
        stacklevel=6,
    )
    return ThisProcess(data)
