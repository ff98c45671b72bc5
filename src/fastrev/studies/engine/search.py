"""Drives one model's tuning on one split: propose, run, record, and keep the best.

How a proposed model is run is passed in: at once in this process, or later on a worker.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from fastrev.core.model import Model
from fastrev.studies.engine.trials import Outcome
from fastrev.studies.engine.tuning import Tuner


class Tried(NamedTuple):
    """A proposed model, unfitted, and what came of its trial."""

    model: Model
    result: Outcome


class Search:
    """The trials of one tuner. Of those that succeed it keeps only the best, to spare memory.

    Attributes
    ----------
    n_trials : int
        The number of trials recorded so far, failed ones included.
    failed : list of Tried
        The trials that failed, in the order in which they were proposed.
    """

    def __init__(self, tuner: Tuner) -> None:
        self.n_trials = 0
        self.failed: list[Tried] = []
        self._best: Tried | None = None
        self._proposals = tuner.proposals()
        self._batch = next(self._proposals)

    @property
    def best(self) -> Tried:
        """The trial with the lowest validation loss, or the first trial if they all failed.

        A tie goes to the earlier trial.
        """
        return self.failed[0] if self._best is None else self._best

    def complete_best(self, result: Outcome) -> None:
        """Put a fuller outcome in place of the best trial's, such as one with its test scores."""
        self._best = self.best._replace(result=result)

    def advance(self, run: Callable[[list[Model]], Iterable[Outcome] | None]) -> None:
        """Run batch after batch of proposed models, until the budget is spent or `run` must wait.

        Parameters
        ----------
        run : callable
            Takes a batch of unfitted models and gives their results, in order. An iterator is
            read one result at a time. If it gives None, the results are not ready, and the next
            call of `advance` offers the same batch again.
        """
        while self._batch:
            results = run(self._batch)
            if results is None:
                return
            errors = list(map(self._record, self._batch, results))
            try:
                self._batch = self._proposals.send(errors)
            except StopIteration:
                self._batch = []

    def _record(self, model: Model, result: Outcome) -> float | None:
        """Count a trial, and return what the tuner is told of it: its loss, or None."""
        self.n_trials += 1
        if result.failure is not None:
            self.failed.append(Tried(model, result))
            return None
        if self._best is None or result.validation_loss < self._best.result.validation_loss:
            self._best = Tried(model, result)
        return result.validation_loss
