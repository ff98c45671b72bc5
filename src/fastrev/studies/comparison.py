"""The result of `fastrev.compare`."""

import dataclasses
import statistics
from typing import Any

from fastrev._utils.display import Tabular
from fastrev._utils.terminal import printable
from fastrev._version import __version__
from fastrev.evaluation.paired import Difference
from fastrev.studies.report.notes import SearchSummary, as_ratio, origin_notes, tuning_notes

_HEADER = ["Model", "Test MSE", "SD", "Test MAE", "MSE - Bias", "95% interval", "Fit (s)"]
# Less than this would print as 0.0 s.
_MIN_SHARED_SECONDS_SHOWN = 0.05


@dataclasses.dataclass(frozen=True)
class Run:
    """One model's result on one split, from the trial that did best on the validation rows.

    Attributes
    ----------
    seed : int
        The seed of the split and of the model.
    mse : float
        The mean squared error on the test rows.
    mae : float
        The mean absolute error on the test rows.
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
    validation_mse : float
        The chosen trial's mean squared error on the validation rows.
    at_edge : dict of str to str
        Each setting whose chosen value was the `"lowest"` or `"highest"` that could be tried, so
        that a better one may lie beyond.
    """

    seed: int
    mse: float
    mae: float
    fit_seconds: float
    best_epoch: int
    tuned: dict[str, Any]
    diverged_trials: int
    trials: int
    validation_mse: float
    at_edge: dict[str, str]


@dataclasses.dataclass(frozen=True)
class ModelResult:
    """One model's results over all the splits of a `Comparison`.

    Attributes
    ----------
    mse : float
        The mean of the splits' test MSEs.
    mae : float
        The mean of the splits' test MAEs.
    fit_seconds : float
        The mean time of a fit.
    mse_vs_bias : Difference
        The mean of this model's test MSE less Bias's on the same split, with its 95% interval.
        Below zero is better than Bias.
    settings : dict
        The settings that were given, before any tuning and without `random_state`.
    runs : list of Run
        The result on each split, in the order of the seeds.
    """

    mse: float
    mae: float
    fit_seconds: float
    mse_vs_bias: Difference
    settings: dict[str, Any]
    runs: list[Run]

    @property
    def mse_deviation(self) -> float | None:
        """The sample standard deviation of the splits' test MSEs, or None with a single split."""
        if len(self.runs) < 2:
            return None
        return statistics.stdev(run.mse for run in self.runs)


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """Several models' errors on the same splits, with all that is needed to repeat them.

    `compare` returns this. It prints as a table, and `comparison["mf"]` is the `ModelResult` of
    the model with that label.

    Attributes
    ----------
    models : dict of str to ModelResult
        Each model's results by its label, with `"bias"` first.
    data : dict
        The data set's `fingerprint`; its numbers of `rows`, `users`, `items` and `twins`; whether
        it is `synthetic`; the rows `dropped` and the files `merged` in reading it; and the
        `k_core` that it was cut to.
    protocol : dict
        The `steps` that made the data set, the kind of `split` and of `interval`, and the
        options `fractions`, `group_twins` and `tune`.
    seeds : list of int
        The seed of each split.
    splits : list of dict
        For each split: its `seed`, `train_rows`, `validation_rows` and `test_rows`, and the test
        rows with an id that training lacks, as `test_unknown_users` and `test_unknown_items`.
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
            record["models"][label]["mse_vs_bias"] = result.mse_vs_bias._asdict()
        return record

    def to_columns(self) -> dict[str, list[Any]]:
        """The means over the splits, with a row for each model.

        Returns
        -------
        dict of str to list
            The columns `model`, `mse`, `mae`, `mse_vs_bias`, the ends `low` and `high` of its
            interval, and `fit_seconds`.
        """
        results = self.models.values()
        return {
            "model": list(self.models),
            "mse": [result.mse for result in results],
            "mae": [result.mae for result in results],
            "mse_vs_bias": [result.mse_vs_bias.mean for result in results],
            "low": [result.mse_vs_bias.low for result in results],
            "high": [result.mse_vs_bias.high for result in results],
            "fit_seconds": [result.fit_seconds for result in results],
        }


def _heading(comparison: Comparison) -> list[str]:
    """The lines above the table, on the data and its splits."""
    data = comparison.data
    protocol = comparison.protocol
    splits = comparison.splits
    kind = "synthetic reviews" if data["synthetic"] else "reviews"
    noun = "split" if len(splits) == 1 else "splits"
    ratio = as_ratio(protocol["fractions"])
    twins = "kept with their copies" if protocol["group_twins"] else "split like any row"
    n_test_rows = sum(split["test_rows"] for split in splits)
    new_users = sum(split["test_unknown_users"] for split in splits) / n_test_rows
    new_items = sum(split["test_unknown_items"] for split in splits) / n_test_rows
    return [
        f"{data['rows']:,} {kind}, {data['users']:,} users, {data['items']:,} items.",
        *origin_notes(data),
        f"{len(splits)} random {ratio} {noun}; {data['twins']:,} twins, {twins}.",
        f"Test rows with an unseen user: {new_users:.1%}; with an unseen item: {new_items:.1%}.",
    ]


def _decimal_places(typical_mse: float) -> int:
    """Four decimals on a five-star scale, and about as many digits on any other."""
    _, _, exponent_text = f"{typical_mse:e}".partition("e")
    exponent = int(exponent_text)
    if exponent < 0:
        return 3 - exponent
    return max(0, 4 - exponent)


def _row(label: str, result: ModelResult, places: int) -> list[str]:
    deviation = "" if result.mse_deviation is None else f"{result.mse_deviation:.{places}f}"
    vs_bias = result.mse_vs_bias
    difference = f"{vs_bias.mean:+.{places}f}"
    if label == "bias":
        difference = ""
        interval = ""
    elif vs_bias.low is None:
        interval = "needs 2 seeds"
    else:
        interval = f"{vs_bias.low:+.{places}f} to {vs_bias.high:+.{places}f}"
    return [
        printable(label),
        f"{result.mse:.{places}f}",
        deviation,
        f"{result.mae:.{places}f}",
        difference,
        interval,
        f"{result.fit_seconds:.3f}",
    ]


def _table(comparison: Comparison) -> list[str]:
    """The table's lines, with the labels aligned to the left and the figures to the right."""
    places = _decimal_places(comparison["bias"].mse)
    rows = [_HEADER]
    rows += [_row(label, result, places) for label, result in comparison.models.items()]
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
        f"{n_diverged} trials diverged. Times are the chosen fit's.",
    ]


def _footnotes(comparison: Comparison) -> list[str]:
    """The lines below the table, on how to read it and how it was made."""
    unclipped = [
        printable(label)
        for label, result in comparison.models.items()
        if not result.settings["clip"]
    ]
    exceptions = f", except for {', '.join(unclipped)}" if unclipped else ""
    lines = [
        "MAE is in rating points, and MSE, its SD and its interval in squared rating points.",
        "Lower is better. An interval that spans 0 does not show a difference from Bias.",
        f"Predictions are clipped to the training ratings' range{exceptions}.",
    ]
    if comparison.protocol["tune"] != 1:
        lines += _tuning_footnotes(comparison)
    if comparison.shared_seconds >= _MIN_SHARED_SECONDS_SHOWN:
        lines.append(
            f"Word vectors took another {comparison.shared_seconds:.1f} s a split, shared."
        )
    fingerprint = comparison.data["fingerprint"]
    lines.append(f"fastrev {comparison.version}, data fingerprint {fingerprint}.")
    return lines
