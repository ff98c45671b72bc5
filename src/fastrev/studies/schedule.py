"""Runs every cell of a study: tunes it, reuses stored trials and keeps the workers busy."""

import contextlib
import dataclasses
import heapq
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.studies import tuning
from fastrev.studies.designs import Design
from fastrev.studies.progress import FitProgress
from fastrev.studies.trials import Code, Outcome, Trial, TrialStore
from fastrev.studies.workers import Codes, Workers


@dataclasses.dataclass(eq=False)
class Cell:
    """One model on one split, with every trial of its tuning."""

    label: str
    reviews: Reviews
    design: Design
    tuner: tuning.Tuner
    tried: list[tuple[Model, Outcome]] = dataclasses.field(default_factory=list)

    @property
    def best(self) -> tuple[Model, Outcome]:
        return min(self.tried, key=lambda pair: (bool(pair[1].failure), pair[1].validation_mse))

    @property
    def outcome(self) -> Outcome:
        return self.best[1]


class Schedule:
    def __init__(self, cells: Sequence[Cell], store: TrialStore) -> None:
        # Cells that share a split run together, while its word vectors are at hand.
        self._cells = sorted(cells, key=lambda cell: (cell.reviews.fingerprint, cell.design))
        self._store = store
        self._searches = [cell.tuner.search() for cell in self._cells]
        # Taken before any fit, which may change what a user's class refers to.
        kinds = {type(cell.tuner.model) for cell in self._cells}
        self._codes = {kind: Code.of(kind) for kind in kinds}
        self._batches: dict[int, list[Trial]] = {}
        self._known: dict[str, Outcome] = {}
        self._waiting: dict[str, set[int]] = {}
        self._ready: list[tuple[int, int, Trial]] = []
        self._tickets = itertools.count()

    def _propose(self, at: int, models: list[Model]) -> None:
        cell = self._cells[at]
        self._batches[at] = [
            Trial(cell.reviews.fingerprint, cell.design, model, self._codes[type(model)])
            for model in models
        ]
        for trial in self._batches[at]:
            if trial.key not in self._known and (stored := self._store.get(trial)):
                self._known[trial.key] = stored
            if trial.key not in self._known:
                if trial.key not in self._waiting:
                    heapq.heappush(self._ready, (at, next(self._tickets), trial))
                self._waiting.setdefault(trial.key, set()).add(at)

    def _advance(self, at: int) -> None:
        """Feed a cell's search for as long as its proposals have known outcomes."""
        while (batch := self._batches[at]) and all(trial.key in self._known for trial in batch):
            outcomes = [self._known[trial.key] for trial in batch]
            self._cells[at].tried += zip((trial.model for trial in batch), outcomes, strict=True)
            errors = [None if outcome.failure else outcome.validation_mse for outcome in outcomes]
            self._propose(at, tuning.next_models(self._searches[at], errors))

    def _left(self) -> list[tuple[str, int]]:
        """Each unfinished cell's model and number of fits to come."""
        left = []
        for at, cell in enumerate(self._cells):
            if batch := self._batches[at]:
                own = sum(min(self._waiting.get(trial.key, [-1])) == at for trial in batch)
                n_later = cell.tuner.n_fits - len(cell.tried) - len(batch)
                left.append((cell.tuner.model.name(), n_later + own))
        return left

    def run(self, start_workers: Callable[[int, Codes], Workers], progress: bool) -> None:
        for at, searching in enumerate(self._searches):
            self._propose(at, next(searching))
            self._advance(at)
        if not self._ready:
            return
        running: dict[Future[Outcome], Trial] = {}
        workers = start_workers(sum(n for _, n in self._left()), self._codes)
        with (
            contextlib.closing(workers),
            FitProgress(show=progress, n_stored=len(self._known)) as shown,
        ):
            while self._ready or running:
                while self._ready and len(running) < workers.size:
                    at, _, trial = heapq.heappop(self._ready)
                    label = f"{self._cells[at].label}, seed {trial.design.seed}"
                    shown.start(label, self._left(), workers.size)
                    running[workers.submit(trial)] = trial
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    trial = running.pop(future)
                    self._finish(trial, workers.outcome(future))
                    shown.finish(trial.model.name(), self._known[trial.key].seconds)

    def _finish(self, trial: Trial, outcome: Outcome) -> None:
        self._known[trial.key] = outcome
        self._store.put(trial, outcome)
        for at in sorted(self._waiting.pop(trial.key)):
            self._advance(at)
