"""One model's runs under one protocol, and the figures that a table takes from them."""

import dataclasses
import functools
import statistics
from collections.abc import Iterable
from typing import Self

from fastrev.evaluation.names import MSE, Metric
from fastrev.evaluation.paired import Design, Estimate
from fastrev.studies.engine.experiment import Experiment
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.trials import Outcome
from fastrev.studies.protocol import interval_phrase
from fastrev.studies.scores import Scores, SplitFacts


@dataclasses.dataclass(frozen=True)
class Runs:
    """One model under one protocol, with an experiment and the facts of its split for each run.

    There are none if the model or the protocol needs text and the data has none. Where there is no
    figure, a method gives the word that a table shows in its place.
    """

    experiments: list[Experiment] = dataclasses.field(default_factory=list)
    splits: list[SplitFacts] = dataclasses.field(default_factory=list)

    @property
    def outcomes(self) -> list[Outcome]:
        """The best trial's outcome in each run."""
        return [experiment.outcome for experiment in self.experiments]

    @property
    def specs(self) -> list[SplitSpec]:
        """How each run's split was made."""
        return [experiment.split_spec for experiment in self.experiments]

    @property
    def problem(self) -> str | None:
        """Either "not run" or "failed", unless every run has a result."""
        if not self.experiments:
            return "not run"
        if any(outcome.failure for outcome in self.outcomes):
            return "failed"
        return None

    @functools.cached_property
    def design(self) -> Design:
        """How the runs are related. There must be some."""
        numbers: dict[SplitSpec, int] = {}
        split_of_run = tuple(numbers.setdefault(spec.of_rows, len(numbers)) for spec in self.specs)
        is_random = self.specs[0].kind == "random"
        sizes_by_part = zip(*(split.sizes for split in self.splits), strict=True)
        train, _, test = self.specs[0].fractions if is_random else map(sum, sizes_by_part)
        return Design(split_of_run, test / train)

    @functools.cached_property
    def scores(self) -> Scores:
        """The scores row by row, with their deviations and slices. There must be no `problem`."""
        return Scores(self.outcomes, self.splits, self.design, self.experiments[0].goal.scoring)

    def estimate(self, metric: Metric = MSE, minus: Self | None = None) -> Estimate:
        """The mean of a metric, or of its difference from another's. Neither has a `problem`."""
        return self.scores.estimate(metric, None if minus is None else minus.scores)

    def mean_mse(self) -> float | str:
        """The mean test MSE."""
        return self.problem or statistics.fmean(outcome.mse for outcome in self.outcomes)

    def mse_minus(self, other: Self) -> list[float]:
        """For each run, this test MSE less the other's. Neither may have a `problem`."""
        pairs = zip(self.outcomes, other.outcomes, strict=True)
        return [ours.mse - theirs.mse for ours, theirs in pairs]

    def percent_above(self, other: Self) -> float | str:
        """How far this mean test MSE lies above the other's, in percent of the other's."""
        ours = self.mean_mse()
        theirs = other.mean_mse()
        if isinstance(ours, str):
            return ours
        if isinstance(theirs, str):
            return "failed"
        if theirs == 0:
            return "undefined"
        return 100 * (ours - theirs) / theirs


def splits_note(all_runs: Iterable[Runs]) -> str:
    """The mean size of the splits, and how many of their test rows have a twin in training."""
    successful = [runs for runs in all_runs if not runs.problem]
    if not successful:
        return "No fit succeeded."
    outcomes = successful[0].outcomes
    sizes_by_part = zip(*(outcome.rows for outcome in outcomes), strict=True)
    n_train, n_validation, n_test = [statistics.fmean(sizes) for sizes in sizes_by_part]
    n_twins = statistics.fmean(outcome.test_twins for outcome in outcomes)
    return (
        f"{n_train:,.0f} training, {n_validation:,.0f} validation and {n_test:,.0f} test rows a "
        f"split; {n_twins:,.0f} test rows ({n_twins / n_test:.1%}) have a twin in training."
    )


def intervals_note(all_runs: Iterable[Runs]) -> str:
    """How a table's intervals were made."""
    made = [runs for runs in all_runs if runs.experiments]
    if not made:
        return "There are no intervals."
    return f"Intervals: {interval_phrase(made[0].design)}."
