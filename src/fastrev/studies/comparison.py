"""The result of `fastrev.compare`."""

import dataclasses
import statistics
from typing import Any

from fastrev._utils.display import Tabular
from fastrev._utils.terminal import printable
from fastrev._version import __version__
from fastrev.evaluation.names import Metric, ValuesByName, named_metrics
from fastrev.evaluation.paired import Difference
from fastrev.evaluation.scoring import Scoring, relevance_note
from fastrev.studies.arguments import baseline_of
from fastrev.studies.report.notes import SearchSummary, as_ratio, origin_notes, tuning_notes

_RANKING_DECIMALS = 4
# Less than this would print as 0.0 s.
_MIN_SHARED_SECONDS_SHOWN = 0.05


@dataclasses.dataclass(frozen=True)
class Run(ValuesByName):
    """One model's result on one split, from the trial that did best on the validation rows.

    `run["ndcg@10"]` is the value of that metric on the test rows.

    Attributes
    ----------
    seed : int
        The seed of the split and of the model.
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
    """One model's results over all the splits of a `Comparison`.

    `result["ndcg@10"]` is the mean of that metric over the splits.

    Attributes
    ----------
    mse : float or None
        The mean of the splits' test MSEs. None for a top-N model.
    mae : float or None
        The mean of the splits' test MAEs. None for a top-N model.
    values : dict of str to float
        The mean of each of the comparison's metrics. A top-N model has no rating metric.
    differences : dict of str to Difference
        For each of those, the mean of this model's value less the baseline's on the same split,
        with its 95% interval. The baseline is Popular for a ranking metric and Bias for an error.
    fit_seconds : float
        The mean time of a fit.
    mse_vs_bias : Difference or None
        The entry of `differences` for the MSE, if there is one. Below zero is better than Bias.
    settings : dict
        The settings that were given, before any tuning and without `random_state`.
    runs : list of Run
        The result on each split, in the order of the seeds.
    """

    mse: float | None
    mae: float | None
    values: dict[str, float]
    differences: dict[str, Difference]
    fit_seconds: float
    mse_vs_bias: Difference | None
    settings: dict[str, Any]
    runs: list[Run]

    @property
    def mse_deviation(self) -> float | None:
        """The sample standard deviation of the splits' test MSEs, or None with a single split."""
        errors = [run.mse for run in self.runs if run.mse is not None]
        return statistics.stdev(errors) if len(errors) > 1 else None


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """Several models' metrics on the same splits, with all that is needed to repeat them.

    `compare` returns this. It prints as a table, and `comparison["mf"]` is the `ModelResult` of
    the model with that label.

    Attributes
    ----------
    models : dict of str to ModelResult
        Each model's results by its label, with the baseline, `"bias"` or `"popular"`, first.
    data : dict
        The data set's `fingerprint`; its numbers of `rows`, `users`, `items` and `twins`; whether
        it is `synthetic` and `has_ratings`; the rows `dropped` and the files `merged` in reading
        it; and the `k_core` that it was cut to.
    protocol : dict
        The `steps` that made the data set, the kind of `split` and of `interval`, and the
        options `fractions`, `group_twins`, `metrics`, `min_rating` and `tune`.
    seeds : list of int
        The seed of each split.
    splits : list of dict
        For each split: its `seed`, `train_rows`, `validation_rows` and `test_rows`, and the test
        rows with an id that training lacks, as `test_unknown_users` and `test_unknown_items`. With
        ranking metrics, also the numbers of `relevant_rows`, `ranked_users` and `catalogue_items`.
    machine : dict
        The number of `cores`, the `processor`, and the instruction set of the `kernels`.
    shared_seconds : float
        The mean time for each split of the work that models share, which is training word vectors.
    version : str
        The version of fastrev.
    """

    models: dict[str, ModelResult]
    data: dict[str, Any]
    protocol: dict[str, Any]
    seeds: list[int]
    splits: list[dict[str, int]]
    machine: dict[str, Any]
    shared_seconds: float
    version: str = __version__

    def __getitem__(self, name: str) -> ModelResult:
        return self.models[name]

    @property
    def n_users(self) -> float | None:
        """The mean number of users whose lists were judged on a split, or None without lists."""
        if not _scoring(self).ranking:
            return None
        return statistics.fmean(split["ranked_users"] for split in self.splits)

    def __str__(self) -> str:
        return "\n".join([*_heading(self), "", *_table(self), "", *_footnotes(self)])

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """Everything in the comparison as plain values, ready for `json.dumps`.

        Returns
        -------
        dict
            A key for each attribute. This is what `fastrev compare --json` prints.
        """
        record = dataclasses.asdict(self)
        for label, result in self.models.items():
            differences = {name: each._asdict() for name, each in result.differences.items()}
            record["models"][label]["differences"] = differences
            record["models"][label]["mse_vs_bias"] = differences.get("mse")
        return record

    def to_columns(self) -> dict[str, list[Any]]:
        """The means over the splits, with a row for each model.

        Returns
        -------
        dict of str to list
            The columns `model`; one for each metric; the main metric's difference from the
            baseline, such as `mse_vs_bias` or `ndcg@10_vs_popular`, and the ends `low` and `high`
            of its interval; `n_users` if there are ranking metrics; and `fit_seconds`.
        """
        results = self.models.values()
        main = _scoring(self).main
        differences = [result.differences[str(main)] for result in results]
        columns: dict[str, list[Any]] = {"model": list(self.models)}
        for name in self.protocol["metrics"]:
            columns[name] = [result.values.get(name) for result in results]
        columns[f"{main}_vs_{baseline_of(main)}"] = [each.mean for each in differences]
        columns["low"] = [each.low for each in differences]
        columns["high"] = [each.high for each in differences]
        if self.n_users is not None:
            columns["n_users"] = [self.n_users] * len(results)
        columns["fit_seconds"] = [result.fit_seconds for result in results]
        return columns


def _scoring(comparison: Comparison) -> Scoring:
    metrics = named_metrics(comparison.protocol["metrics"])
    return Scoring(tuple(metrics), comparison.protocol["min_rating"])


def _heading(comparison: Comparison) -> list[str]:
    """The lines above the table, on the data and its splits."""
    data = comparison.data
    protocol = comparison.protocol
    splits = comparison.splits
    kind = "synthetic reviews" if data["synthetic"] else "reviews"
    if not data["has_ratings"]:
        kind = "rows without ratings"
    noun = "split" if len(splits) == 1 else "splits"
    ratio = as_ratio(protocol["fractions"])
    twins = "kept with their copies" if protocol["group_twins"] else "split like any row"
    n_test_rows = sum(split["test_rows"] for split in splits)
    new_users = sum(split["test_unknown_users"] for split in splits) / n_test_rows
    new_items = sum(split["test_unknown_items"] for split in splits) / n_test_rows
    lines = [
        f"{data['rows']:,} {kind}, {data['users']:,} users, {data['items']:,} items.",
        *origin_notes(data),
        f"{len(splits)} random {ratio} {noun}; {data['twins']:,} twins, {twins}.",
        f"Test rows with an unseen user: {new_users:.1%}; with an unseen item: {new_items:.1%}.",
    ]
    if comparison.n_users is not None:
        n_items = statistics.fmean(split["catalogue_items"] for split in splits)
        relevant_share = sum(split["relevant_rows"] for split in splits) / n_test_rows
        lines += [
            f"Lists for {comparison.n_users:,.0f} users a split, from all {n_items:,.0f} items but "
            "the user's own training items.",
            relevance_note(protocol["min_rating"], relevant_share, has_ratings=data["has_ratings"]),
        ]
    return lines


def _decimal_places(comparison: Comparison, metric: Metric) -> int:
    """An error gets four decimals on a five-star scale, and about as many digits on any other."""
    if metric.is_ranking:
        return _RANKING_DECIMALS
    _, _, exponent_text = f"{comparison['bias'].mse:e}".partition("e")
    exponent = int(exponent_text)
    if exponent < 0:
        return 3 - exponent
    return max(0, 4 - exponent)


def _header(scoring: Scoring) -> list[str]:
    header = ["Model"]
    for metric in scoring.metrics:
        header.append(metric.title if metric.is_ranking else f"Test {metric.title}")
        if metric == scoring.main:
            header.append("SD")
    baseline = baseline_of(scoring.main).capitalize()
    return [*header, f"{scoring.main.title} - {baseline}", "95% interval", "Fit (s)"]


def _difference_cells(difference: Difference, places: int) -> list[str]:
    interval = "needs 2 seeds"
    if difference.low is not None:
        interval = f"{difference.low:+.{places}f} to {difference.high:+.{places}f}"
    return [f"{difference.mean:+.{places}f}", interval]


def _figure(value: float | None, places: int) -> str:
    return "" if value is None else f"{value:.{places}f}"


def _row(comparison: Comparison, label: str, scoring: Scoring) -> list[str]:
    result = comparison[label]
    main = scoring.main
    of_splits = [run[str(main)] for run in result.runs]
    deviation = statistics.stdev(of_splits) if len(of_splits) > 1 else None

    cells = [printable(label)]
    for metric in scoring.metrics:
        places = _decimal_places(comparison, metric)
        cells.append(_figure(result.values.get(str(metric)), places))
        if metric == main:
            cells.append(_figure(deviation, places))
    if label == baseline_of(main):
        cells += ["", ""]
    else:
        cells += _difference_cells(result.differences[str(main)], _decimal_places(comparison, main))
    return [*cells, f"{result.fit_seconds:.3f}"]


def _table(comparison: Comparison) -> list[str]:
    """The table's lines, with the labels aligned to the left and the figures to the right."""
    scoring = _scoring(comparison)
    rows = [_header(scoring), *(_row(comparison, label, scoring) for label in comparison.models)]
    label_width, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for label, *figures in rows:
        padded = [figure.rjust(width) for figure, width in zip(figures, widths, strict=True)]
        lines.append("  ".join([label.ljust(label_width), *padded]))
    return lines


def _tuning_footnotes(comparison: Comparison) -> list[str]:
    searches = []
    n_diverged = 0
    for label, result in comparison.models.items():
        for run in result.runs:
            searches.append(SearchSummary(label, run.trials, run.at_edge))
            n_diverged += run.diverged_trials
    return [
        *tuning_notes(comparison.protocol["tune"], searches),
        f"{_scoring(comparison).main.title} chose the trial. {n_diverged} trials diverged. "
        "Times are the chosen fit's.",
    ]


def _error_footnotes(comparison: Comparison, scoring: Scoring) -> list[str]:
    units = "MAE is in rating points, and MSE, its SD and its interval in squared rating points."
    if comparison.protocol["metrics"] != ["mse", "mae"]:
        units = "MSE is in squared rating points, and MAE and RMSE in rating points."
    reading = "Lower is better. An interval that spans 0 does not show a difference from Bias."
    if scoring.ranking:
        reading = "Lower errors are better. A top-N model predicts no ratings, so it has none."
    unclipped = [
        printable(label)
        for label, result in comparison.models.items()
        if result.mse is not None and not result.settings["clip"]
    ]
    exceptions = f", except for {', '.join(unclipped)}" if unclipped else ""
    return [units, reading, f"Predictions are clipped to the training ratings' range{exceptions}."]


def _footnotes(comparison: Comparison) -> list[str]:
    """The lines below the table, on how to read it and how it was made."""
    scoring = _scoring(comparison)
    lines = []
    if scoring.ranking:
        lines += [
            "Higher is better. An interval that spans 0 does not show a difference from Popular.",
            "Coverage is the share of the items that are in some user's list.",
            "Unseen users count. An unseen item is a miss, and so is a listed validation item.",
        ]
    if scoring.errors:
        lines += _error_footnotes(comparison, scoring)
    if comparison.protocol["tune"] != 1:
        lines += _tuning_footnotes(comparison)
    if comparison.shared_seconds >= _MIN_SHARED_SECONDS_SHOWN:
        lines.append(
            f"Word vectors took another {comparison.shared_seconds:.1f} s a split, shared."
        )
    fingerprint = comparison.data["fingerprint"]
    lines.append(f"fastrev {comparison.version}, data fingerprint {fingerprint}.")
    return lines
