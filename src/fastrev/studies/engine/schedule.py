"""Runs every experiment of a study: tunes it, reuses stored trials and keeps the workers busy."""

import contextlib
import heapq
import itertools
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from fastrev.core.model import Model
from fastrev.studies.engine.devices import local_gpu
from fastrev.studies.engine.experiment import Experiment
from fastrev.studies.engine.progress import FitProgress
from fastrev.studies.engine.trials import CodeDigests, DigestsByClass, Outcome, Trial, TrialStore
from fastrev.studies.engine.workers import Workers

# On Windows, Ctrl-C does not end a wait, and is noticed only after it.
_SECONDS_BETWEEN_WAKES = 0.5

StartWorkers = Callable[[int, DigestsByClass], Workers]
"""Starts workers, given the most trials that there will be and the code that they must have."""


class _Queued(NamedTuple):
    """A trial that waits for a worker. The earliest experiment's go first, in order of arrival."""

    position: int
    arrival: int
    trial: Trial


class Schedule:
    """Advances many searches at once. A trial that several of them propose runs only once.

    An experiment goes by its position in the order in which they are run.
    """

    def __init__(self, experiments: Sequence[Experiment], store: TrialStore) -> None:
        # Experiments that share a split run together, while a worker still has its word vectors.
        self._experiments = sorted(
            experiments, key=lambda each: (each.reviews.fingerprint, each.split_spec)
        )
        self._store = store
        # Digests are taken before any fit, which may change what a user's class refers to.
        kinds = {type(experiment.tuner.model) for experiment in self._experiments}
        self._digests = {kind: CodeDigests.of(kind) for kind in kinds}
        # By position: the batch of trials that each unfinished experiment waits for.
        self._batches: dict[int, list[Trial]] = {}
        # By position: the outcomes that have come for that batch, by their trials' keys.
        self._received: dict[int, dict[str, Outcome]] = {}
        # By a trial's key: its outcome, or else the positions of the experiments that wait for it.
        # An outcome holds predictions, so it is known only for as long as some search needs it.
        self._outcomes = weakref.WeakValueDictionary[str, Outcome]()
        self._waiting: dict[str, set[int]] = {}
        # By GPU, or None for the CPU: a heap of the trials that wait for a worker.
        self._queues: dict[str | None, list[_Queued]] = defaultdict(list)
        self._arrivals = itertools.count()
        self._stored_keys: set[str] = set()

    def run(self, start_workers: StartWorkers, progress: bool) -> None:
        """Finish every experiment. No worker is started if the store has all the trials."""
        for position in range(len(self._experiments)):
            self._advance(position)
        if not self._waiting:
            return
        workers = start_workers(self._fits_left().total(), self._digests)
        with (
            contextlib.closing(workers),
            FitProgress(show=progress, n_stored=len(self._stored_keys)) as display,
        ):
            self._keep_busy(workers, display)

    def _keep_busy(self, workers: Workers, display: FitProgress) -> None:
        """Hand out the queued trials, and those that their outcomes lead to, until none is left."""
        running: dict[Future[Outcome], Trial] = {}
        while self._waiting:
            while queued := self._take_next(workers, running.values()):
                position, _, trial = queued
                label = f"{self._experiments[position].full_label}, {trial.split_spec.name}"
                n_at_once = workers.trials_per_gpu if local_gpu(trial.model) else workers.size
                display.start(label, self._fits_left(), n_at_once)
                running[workers.submit(trial)] = trial
            for future in wait(running, _SECONDS_BETWEEN_WAKES, return_when=FIRST_COMPLETED).done:
                trial = running.pop(future)
                outcome = workers.outcome(future)
                self._finish(trial, outcome)
                display.finish(trial.model.name(), outcome.seconds)

    def _take_next(self, workers: Workers, running: Collection[Trial]) -> _Queued | None:
        """Take the first queued trial that can start now. One whose GPU is busy lets others by."""
        if len(running) >= workers.size:
            return None
        n_running = Counter(local_gpu(trial.model) for trial in running)
        ready = [
            queue
            for gpu, queue in self._queues.items()
            if queue and (gpu is None or n_running[gpu] < workers.trials_per_gpu)
        ]
        return heapq.heappop(min(ready, key=lambda queue: queue[0])) if ready else None

    def _advance(self, position: int) -> None:
        """Take an experiment's search as far as the known outcomes allow."""
        search = self._experiments[position].search
        search.advance(lambda models: self._outcomes_if_known(position, models))

    def _outcomes_if_known(self, position: int, models: list[Model]) -> list[Outcome] | None:
        """The outcomes of an experiment's batch of models, or None while any is still to come."""
        if position not in self._batches:
            self._received[position] = {}
            self._batches[position] = [self._request(position, model) for model in models]
        if any(trial.key not in self._received[position] for trial in self._batches[position]):
            return None
        received = self._received.pop(position)
        return [received[trial.key] for trial in self._batches.pop(position)]

    def _request(self, position: int, model: Model) -> Trial:
        """Make a model's trial, and queue it unless it is known, stored or asked for already."""
        experiment = self._experiments[position]
        trial = Trial(
            fingerprint=experiment.reviews.fingerprint,
            split_spec=experiment.split_spec,
            model=model,
            code=self._digests[type(model)],
            goal=experiment.goal,
        )
        outcome = self._outcomes.get(trial.key)
        if outcome is None and (outcome := self._store.get(trial)):
            self._stored_keys.add(trial.key)
        if outcome is not None:
            self._outcomes[trial.key] = outcome
            self._received[position][trial.key] = outcome
        elif trial.key in self._waiting:
            self._waiting[trial.key].add(position)
        else:
            self._waiting[trial.key] = {position}
            queued = _Queued(position, next(self._arrivals), trial)
            heapq.heappush(self._queues[local_gpu(model)], queued)
        return trial

    def _finish(self, trial: Trial, outcome: Outcome) -> None:
        """Keep an outcome, and pass it to the experiments that wait for it."""
        self._outcomes[trial.key] = outcome
        self._store.put(trial, outcome)
        for position in sorted(self._waiting.pop(trial.key)):
            self._received[position][trial.key] = outcome
            self._advance(position)

    def _fits_left(self) -> Counter[str]:
        """The most fits that are still to finish, by the name of their model."""
        fits_left: Counter[str] = Counter()
        for position, batch in self._batches.items():
            experiment = self._experiments[position]
            n_proposed = experiment.search.n_trials + len(batch)
            n_to_propose = experiment.tuner.max_trials - n_proposed
            n_unfinished = sum(self._is_first_to_wait(position, trial) for trial in batch)
            fits_left[experiment.tuner.model.name()] += n_unfinished + n_to_propose
        return fits_left

    def _is_first_to_wait(self, position: int, trial: Trial) -> bool:
        """A trial that several experiments wait for is counted once, for the first of them."""
        return trial.key in self._waiting and min(self._waiting[trial.key]) == position
