"""Trials on a Ray cluster that is already running."""

import contextlib
import logging
import os
import pickle
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from fastrev._utils.extras import import_extra
from fastrev.errors import FastrevError, SettingError, StudyError
from fastrev.studies.engine.devices import wants_gpu
from fastrev.studies.engine.runner import DataSets, TrialRunner
from fastrev.studies.engine.trials import CodeDigests, DigestsByClass, Outcome, Trial
from fastrev.studies.engine.user_code import loose_modules
from fastrev.studies.engine.workers import data_for_workers

_MAX_RETRIES = 5
_SECONDS_TO_CONNECT = 10
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Stops Ray from probing 8.8.8.8 for this machine's address, and from putting what it finds in
    # place of a loopback address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}

# What one of Ray's worker processes keeps from trial to trial.
_runner_by_data_id: dict[str, TrialRunner] = {}
_verified_code: set[CodeDigests] = set()


class _SharedData(NamedTuple):
    """The data's place in Ray's object store.

    Ray would fetch a bare reference for every task. One inside a tuple is fetched only on request.
    """

    reference: Any


def _require_same_code(trial: Trial) -> None:
    """Raise a StudyError if this node's code is not the code that the trial was made for."""
    if trial.code in _verified_code:
        return
    kind = type(trial.model)
    here = CodeDigests.of(kind)
    if here != trial.code:
        differing = "fastrev" if here.fastrev != trial.code.fastrev else kind.__name__
        raise StudyError(
            f"A node of the Ray cluster has another version of {differing}. Install this one there."
        )
    _verified_code.add(here)


def _run_on_node(trial: Trial, data: _SharedData) -> Outcome:
    """Run a trial in one of Ray's worker processes, which fetches a study's data only once."""
    _require_same_code(trial)
    data_id = data.reference.hex()
    if data_id not in _runner_by_data_id:
        _runner_by_data_id.clear()  # frees an earlier study's data
        ray = import_extra("ray", "ray", "A trial")
        _runner_by_data_id[data_id] = TrialRunner(ray.get(data.reference))
    return _runner_by_data_id[data_id].run(trial, n_threads=1)


def _host_and_port(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port:
            return parts.hostname, parts.port
    raise SettingError(f"ray must be a running cluster's HOST:PORT, not {address!r}.")


def _require_an_answer(address: str) -> None:
    """Fail at once if nothing listens there. Left to itself, Ray would go on trying for minutes."""
    host_and_port = _host_and_port(address)
    try:
        socket.create_connection(host_and_port, _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise StudyError(f"No Ray cluster answers at {address}: {error}.") from None


@contextlib.contextmanager
def _ray_without_outside_contact() -> Iterator[Any]:
    """Gives the module `ray`, set to contact only the cluster, and then puts its settings back."""
    environment_before = {name: os.environ.get(name) for name in _ENVIRONMENT}
    # Ray reads the variable for its probe once, as it is imported, which may have happened already.
    constants: Any = sys.modules.get("ray._private.ray_constants")
    would_probe = getattr(constants, "ENABLE_RAY_CLUSTER", False)
    os.environ.update(_ENVIRONMENT)
    if would_probe:
        constants.ENABLE_RAY_CLUSTER = False
    try:
        yield import_extra("ray", "ray", "A study on a Ray cluster")
    finally:
        if would_probe:
            constants.ENABLE_RAY_CLUSTER = True
        for name, value in environment_before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextlib.contextmanager
def _sending_code(ray: Any, kind: type) -> Iterator[None]:
    """Sends, with a class that no node can import, the code that it uses from the user's files.

    Such a class is sent whole, as those of a script and of a plain object are. Its base classes,
    and code that cannot be pickled, are still imported by each node.
    """
    is_importable = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    is_sent_whole = kind.__module__ == "__main__" or not is_importable
    left_alone = {base.__module__ for base in kind.__mro__[1:]}
    modules = loose_modules(kind) if is_sent_whole else []
    with contextlib.ExitStack() as registered:
        for module in modules:
            if module.__name__ not in left_alone:
                ray.cloudpickle.register_pickle_by_value(module)
                registered.callback(ray.cloudpickle.unregister_pickle_by_value, module)
        try:
            if modules:
                ray.cloudpickle.dumps(kind)
        except (pickle.PicklingError, TypeError):
            registered.close()
        yield


class RayCluster:
    """Runs each trial on one core of the cluster at `address`, which is its HOST:PORT."""

    def __init__(self, data: DataSets, digests: DigestsByClass, address: str) -> None:
        _require_an_answer(address)
        with contextlib.ExitStack() as cleanup:
            ray = cleanup.enter_context(_ray_without_outside_contact())
            if ray.is_initialized():
                raise StudyError(
                    "This process is already connected to Ray. Call ray.shutdown() first."
                )
            cleanup.callback(ray.shutdown)
            try:
                # With no address of our own, Ray takes the one that this machine's node registered.
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
                self._data = _SharedData(ray.put(data_for_workers(data, digests)))
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise StudyError(
                    f"The Ray cluster at {address} could not be joined: {error}. Run the study on "
                    "one of its nodes, with the same versions of Python and Ray."
                ) from None
            self._cleanup = cleanup.pop_all()  # left for `close`
        self._ray = ray
        self._cpu_task = self._remote_task(n_gpus=0)
        self._gpu_task = self._remote_task(n_gpus=1)

    def _remote_task(self, n_gpus: int) -> Any:
        # Ray frees a GPU after each task only if it is asked for here, and not in `options`.
        declare = self._ray.remote(num_cpus=1, num_gpus=n_gpus, max_retries=_MAX_RETRIES)
        return declare(_run_on_node)

    @property
    def size(self) -> int:
        """The number of cores that the cluster has at this moment."""
        return max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    @property
    def trials_per_gpu(self) -> int:
        """Any number, since Ray itself finds each trial a GPU of its own."""
        return self.size

    def submit(self, trial: Trial) -> Future[Outcome]:
        """Start a trial, with a GPU if its model wants one and the cluster has one."""
        gets_gpu = wants_gpu(trial.model) and self._ray.cluster_resources().get("GPU", 0) > 0
        task = self._gpu_task if gets_gpu else self._cpu_task
        with _sending_code(self._ray, type(trial.model)):
            future: Future[Outcome] = task.remote(trial, self._data).future()
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        """A finished trial's outcome. Raises a StudyError if Ray's retries could not save it."""
        errors = self._ray.exceptions
        try:
            return future.result()
        except errors.RayTaskError as error:
            if isinstance(error.cause, FastrevError):
                raise error.cause from None
            raise
        except errors.RayError as error:
            if isinstance(error, errors.OutOfMemoryError):
                problem = "A node of the Ray cluster ran out of memory"
            else:
                problem = f"The Ray cluster lost a trial's worker or data ({type(error).__name__})"
            raise StudyError(
                f"{problem}. Run the study again, on nodes with more memory for each of their "
                "cores. If it has an output folder, it resumes from the trials there."
            ) from None

    def close(self) -> None:
        """Disconnect from the cluster, and put Ray's settings back."""
        self._cleanup.close()
