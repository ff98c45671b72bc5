"""Trials on a Ray cluster that is already running."""

import contextlib
import logging
import os
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

from fastrev._utils.extras import import_extra
from fastrev.data.reviews import Reviews
from fastrev.errors import SettingError, StudyError
from fastrev.studies.trials import Bench, Code, Outcome, Trial
from fastrev.studies.workers import Codes, for_shipping

_RETRIES, _SECONDS_TO_CONNECT = 5, 10
# The second stops Ray from probing 8.8.8.8 for this machine's address, and from putting what it
# finds in place of a loopback address.
_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_benches: dict[str, Bench] = {}
_verified: set[Code] = set()


def _run(trial: Trial, shipped: list[Any]) -> Outcome:
    """The data's reference comes in a list, so that Ray fetches it only when it is asked to."""
    if trial.code not in _verified:
        here = Code.of(type(trial.model))
        if here != trial.code:
            what = "fastrev" if here.fastrev != trial.code.fastrev else type(trial.model).__name__
            raise StudyError(
                f"A node of the Ray cluster has another version of {what}. Install this one there."
            )
        _verified.add(here)
    if (name := shipped[0].hex()) not in _benches:
        _benches.clear()
        _benches[name] = Bench(import_extra("ray", "ray", "A trial").get(shipped[0]))
    return _benches[name].run(trial, 1)


def _require_an_answer(address: str) -> None:
    """Left to itself, Ray would go on trying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise SettingError(f"ray must be a running cluster's HOST:PORT, not {address!r}.")
    try:
        socket.create_connection((host, port), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise StudyError(f"No Ray cluster answers at {address}: {error}.") from None


@contextlib.contextmanager
def _without_outside_contact() -> Iterator[Any]:
    """Gives the module `ray`, and afterwards puts its settings back."""
    before = {name: os.environ.get(name) for name in _ENVIRONMENT}
    # Ray reads the variable once, as it is imported.
    constants: Any = sys.modules.get("ray._private.ray_constants")
    probed = getattr(constants, "ENABLE_RAY_CLUSTER", False)
    os.environ.update(_ENVIRONMENT)
    if probed:
        constants.ENABLE_RAY_CLUSTER = False
    try:
        yield import_extra("ray", "ray", "A study on a Ray cluster")
    finally:
        if probed:
            constants.ENABLE_RAY_CLUSTER = True
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


class RayCluster:
    def __init__(self, data: dict[str, Reviews], codes: Codes, address: str) -> None:
        _require_an_answer(address)
        with contextlib.ExitStack() as opened:
            self._ray = ray = opened.enter_context(_without_outside_contact())
            if ray.is_initialized():
                raise StudyError(
                    "This process is already connected to Ray. Call ray.shutdown() first."
                )
            opened.callback(ray.shutdown)
            try:
                # With no address of our own, Ray takes the one that this machine's node registered.
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
                self._shipped = [ray.put(for_shipping(data, codes))]
            except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise StudyError(
                    f"The Ray cluster at {address} could not be joined: {error}. Run the study on "
                    "one of its nodes, with the same versions of Python and Ray."
                ) from None
            self._opened = opened.pop_all()
        # Only a GPU that is asked for here, and not in `options`, is freed after each task.
        self._tasks = {
            n_gpus: ray.remote(num_cpus=1, num_gpus=n_gpus, max_retries=_RETRIES)(_run)
            for n_gpus in (0, 1)
        }

    @property
    def size(self) -> int:
        return max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def submit(self, trial: Trial) -> Future[Outcome]:
        wants_gpu = getattr(trial.model, "device", "cpu") != "cpu"
        n_gpus = int(wants_gpu and self._ray.cluster_resources().get("GPU", 0) > 0)
        future: Future[Outcome] = self._tasks[n_gpus].remote(trial, self._shipped).future()
        return future

    def outcome(self, future: Future[Outcome]) -> Outcome:
        errors = self._ray.exceptions
        try:
            return future.result()
        except errors.RayTaskError as error:
            if isinstance(error.cause, StudyError):
                raise error.cause from None
            raise
        except errors.RayError as error:
            if isinstance(error, errors.OutOfMemoryError):
                problem = "A node of the Ray cluster ran out of memory"
            else:
                problem = f"The Ray cluster lost a trial's worker or data ({type(error).__name__})"
            raise StudyError(
                f"{problem}. Finished trials are stored: run the study again, on nodes with more "
                "memory for each of their cores."
            ) from None

    def close(self) -> None:
        self._opened.close()
