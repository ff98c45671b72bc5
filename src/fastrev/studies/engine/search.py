"""Drives one model's tuning on one split: propose, run, record, and keep the best.

`compare` and the studies differ only in how a proposed model is run, which they pass in.
"""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.evaluation.metrics import evaluate
from fastrev.evaluation.names import MSE
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.engine.tuning import Tuner


class TrialResult(Protocol):
    """What a search needs to know of a finished trial."""

    @property
    def failure(self) -> object:
        """Why the trial has no result, such as divergence. None if it succeeded."""

    @property
    def validation_loss(self) -> float:
        """How it did on the validation rows, if it succeeded. Lower is better."""


Result = TypeVar("Result", bound=TrialResult)


class Tried(NamedTuple, Generic[Result]):
    """A proposed model, unfitted, and what came of its trial."""

    model: Model
    result: Result


def validation_mse_of(model: Model) -> float:
    """The validation error of the epoch that a fitted model kept."""
    kept_epoch = model.history_[model.best_epoch_ - 1]
    return kept_epoch.validation_mse or 0.0


def validation_value_of(model: Model, validation: Reviews, scoring: Scoring) -> float:
    """A fitted model's value of the main metric, on the validation rows that its fit was given."""
    if scoring.main == MSE:
        return validation_mse_of(model)
    name = str(scoring.main)
    measured = evaluate(
        model, validation, metrics=name, min_rating=scoring.min_rating, unknown="ignore"
    )
    return measured[name]


class Search(Generic[Result]):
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
        self.failed: list[Tried[Result]] = []
        self._best: Tried[Result] | None = None
        self._proposals = tuner.proposals()
        self._batch = next(self._proposals)

    @property
    def best(self) -> Tried[Result]:
        """The trial with the lowest validation loss, or the first trial if they all failed.

        A tie goes to the earlier trial.
        """
        return self.failed[0] if self._best is None else self._best

    def advance(self, run: Callable[[list[Model]], Iterable[Result] | None]) -> None:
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
            # A loop's variable would keep one result alive while the next model is fitted.
            errors = list(map(self._record, self._batch, results))
            try:
                self._batch = self._proposals.send(errors)
            except StopIteration:
                self._batch = []

    def _record(self, model: Model, result: Result) -> float | None:
        """Count a trial, and return what the tuner is told of it: its loss, or None."""
        self.n_trials += 1
        if result.failure is not None:
            self.failed.append(Tried(model, result))
            return None
        if self._best is None or result.validation_loss < self._best.result.validation_loss:
            self._best = Tried(model, result)
        return result.validation_loss
