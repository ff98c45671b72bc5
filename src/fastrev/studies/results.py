"""One model's part of a `Comparison`."""

import dataclasses
import statistics
from typing import Any

from fastrev.evaluation.names import ValuesByName
from fastrev.evaluation.paired import Difference


@dataclasses.dataclass(frozen=True)
class Run(ValuesByName):
    """One model's result in one run, from the trial that did best on the validation rows.

    `run["ndcg@10"]` is the value of that metric on the test rows.

    Attributes
    ----------
    seed : int
        The seed of the model, and of a split that was drawn at random.
    fold : int
        The number of the tested fold or of the given split, counted from 0. Otherwise it is 0.
    mse : float or None
        The mean squared error on the test rows. None for a top-N model.
    mae : float or None
        The mean absolute error on the test rows. None for a top-N model.
    values : dict of str to float
        Each of the comparison's metrics on the test rows. A top-N model has no rating metric.
    fit_seconds : float
        The time of the chosen trial's fit, without the work that models share.
    best_epoch : int
        The epoch that the validation rows chose, counted from 1.
    tuned : dict
        The settings that tuning changed, with their chosen values.
    diverged_trials : int
        The number of trials that diverged.
    trials : int
        The number of trials, diverged ones included. The first has the settings that were given.
    validation_mse : float or None
        The chosen trial's mean squared error on the validation rows. None for a top-N model.
    validation_value : float or None
        The main metric on the validation rows, which chose the trial. None if there was no choice.
    at_edge : dict of str to str
        Each setting whose chosen value was the `"lowest"` or `"highest"` that could be tried, so
        that a better one may lie beyond.
    """

    seed: int
    fold: int
    mse: float | None
    mae: float | None
    values: dict[str, float]
    fit_seconds: float
    best_epoch: int
    tuned: dict[str, Any]
    diverged_trials: int
    trials: int
    validation_mse: float | None
    validation_value: float | None
    at_edge: dict[str, str]


@dataclasses.dataclass(frozen=True)
class ModelResult(ValuesByName):
    """One model's results over all the runs of a `Comparison`.

    `result["ndcg@10"]` is the mean of that metric over the runs.

    Attributes
    ----------
    title : str
        The model's proper name, such as "DeepCoNN++", or else the label that you gave it.
    mse : float or None
        The mean of the runs' test MSEs. None for a top-N model.
    mae : float or None
        The mean of the runs' test MAEs. None for a top-N model.
    values : dict of str to float
        The mean of each of the comparison's metrics. A top-N model has no rating metric.
    deviations : dict of str to float or None
        For each of those, the sample standard deviation over the runs. None with a single run.
    differences : dict of str to Difference
        For each of those, the mean of this model's value less the reference's in the same run,
        with its 95% interval. By default that is Popular for a ranking metric and Bias for an
        error.
    p_values : dict of str to float or None
        For each of those, the difference's two-sided p-value, with Holm's correction for the number
        of models. None for the reference itself, and where there is no interval.
    fit_seconds : float
        The mean time of a fit.
    mse_vs_bias : Difference or None
        The difference from Bias in MSE, whatever the reference. Below zero is better than Bias.
    settings : dict
        The settings that were given, before any tuning and without `random_state`.
    runs : list of Run
        The result of each run, in the order of `Comparison.splits`.
    """

    title: str
    mse: float | None
    mae: float | None
    values: dict[str, float]
    deviations: dict[str, float | None]
    differences: dict[str, Difference]
    p_values: dict[str, float | None]
    fit_seconds: float
    mse_vs_bias: Difference | None
    settings: dict[str, Any]
    runs: list[Run]

    @property
    def mse_deviation(self) -> float | None:
        """The sample standard deviation of the runs' test MSEs, or None with a single run."""
        errors = [run.mse for run in self.runs if run.mse is not None]
        return statistics.stdev(errors) if len(errors) > 1 else None
