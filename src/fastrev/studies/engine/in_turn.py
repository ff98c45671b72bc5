"""Runs experiments one fit at a time in this process, so that nothing disturbs their timing."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from fastrev.core.model import Model
from fastrev.errors import DivergenceError
from fastrev.studies.engine import runner
from fastrev.studies.engine.experiment import Experiment
from fastrev.studies.engine.progress import FitProgress
from fastrev.studies.engine.splits import Split, SplitSpec
from fastrev.studies.engine.trials import Outcome


def run_in_turn(
    experiments: Sequence[Experiment], split_of: Callable[[SplitSpec], Split], *, progress: bool
) -> None:
    """Finish the experiments of one data set. Only each one's best trial meets the test rows.

    If every trial of an experiment diverges, the first one's error is raised.
    """
    fits_left: Counter[str] = Counter()
    by_spec = defaultdict(list)
    for experiment in experiments:
        fits_left[experiment.label] += experiment.tuner.max_trials
        by_spec[experiment.split_spec].append(experiment)
    with FitProgress(show=progress) as display:
        for spec, on_split in by_spec.items():
            split = split_of(spec)
            for experiment in on_split:
                _Turn(experiment, split, display, fits_left).run()


class _Turn:
    """The trials of one experiment. Of their fitted models it keeps only the best."""

    def __init__(
        self, experiment: Experiment, split: Split, display: FitProgress, fits_left: Counter[str]
    ) -> None:
        self._experiment = experiment
        self._split = split
        self._display = display
        self._fits_left = fits_left
        self._best: Model | None = None
        self._lowest_loss = math.inf
        self._errors: list[DivergenceError] = []

    def run(self) -> None:
        search = self._experiment.search
        search.advance(lambda models: map(self._try, models))
        if self._best is None:
            raise self._errors[0]
        goal = self._experiment.goal
        outcome = runner.with_test_scores(search.best.result, self._best, self._split.test, goal)
        search.complete_best(outcome)

    def _try(self, proposed: Model) -> Outcome:
        experiment = self._experiment
        label = experiment.label
        model = runner.model_to_fit(proposed, experiment.goal)
        self._display.start(f"{label}, {experiment.split_spec.name}", self._fits_left)
        self._fits_left[label] -= 1
        started = time.perf_counter()
        try:
            outcome = runner.fit(
                model, self._split, lambda epoch: self._display.advance(epoch.epoch / model.epochs)
            )
        except DivergenceError as error:
            self._errors.append(error.with_traceback(None))
            return runner.failed(error)
        finally:
            self._display.finish(label, time.perf_counter() - started)
        if experiment.tuner.max_trials > 1:  # otherwise lists for the validation rows go unused
            outcome = runner.with_validation_value(outcome, model, self._split, experiment.goal)
        if self._best is None or outcome.validation_loss < self._lowest_loss:
            self._best = model
            self._lowest_loss = outcome.validation_loss
        return outcome
