"""The result of `fastrev.compare`."""

import dataclasses
import json
import statistics
from typing import Any

import numpy as np

from fastrev._utils.display import Tabular, as_frame
from fastrev._version import __version__
from fastrev.errors import SettingError
from fastrev.evaluation.names import Metric, named_metrics
from fastrev.evaluation.paired import Estimate
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.comparison_text import Printed, as_text
from fastrev.studies.engine.trials import PREDICTIONS
from fastrev.studies.export import prediction_columns
from fastrev.studies.report.table import Table
from fastrev.studies.results import ModelResult
from fastrev.studies.scores import Scores
from fastrev.studies.slices import slices_table


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """Several models' metrics on the same splits, with all that is needed to repeat them.

    `compare` returns this. It prints as a table, and `comparison["mf"]` is the `ModelResult` of
    the model with that label.

    Attributes
    ----------
    name : str
        The data set's name in tables.
    models : dict of str to ModelResult
        Each model's results by its label, with the baseline, `"bias"` or `"popular"`, first.
    reference : str
        The label of the model that the others are compared with.
    left_out : dict of str to str
        The models that have no results, as `"failed"` or `"not run"`. Only a study has any.
    data : dict
        The data set's `fingerprint`; its numbers of `rows`, `users`, `items` and `twins`; whether
        it is `synthetic` and `has_ratings`; the rows `dropped` and the files `merged` in reading
        it; and the `k_core` that it was cut to. Given splits add `notes`, and their `audit`: for
        each two parts, the rows of one whose `pairs` or `twins` are in the other.
    protocol : dict
        The `steps` that made the data set; the kind of `split`; the `runs` and the kind of
        `interval` in words; each metric's reference, in `references`; and the options `fractions`,
        `folds`, `group_twins`, `metrics`, `min_rating` and `tune`.
    seeds : list of int
        The seed of each run. A run is one fit of each model, with its tuning, on one split.
    splits : list of dict
        For each run: its `seed`, `fold`, `train_rows`, `validation_rows` and `test_rows`, and the
        test rows with an id that training lacks, as `test_unknown_users` and `test_unknown_items`.
        With ranking metrics, also `relevant_rows`, `ranked_users` and `catalogue_items`.
    machine : dict
        The number of `cores`, the `processor`, and the instruction set of the `kernels`.
    shared_seconds : float
        The mean time for each run of the work that models share, which is training word vectors.
    scores : dict of str to Scores
        Each model's scores row by row, on which `estimate`, `slices` and `predictions` rest.
    records : list of dict
        An entry for each model in each run, as in `Report.runs`.
    version : str
        The version of fastrev.
    """

    name: str
    models: dict[str, ModelResult]
    reference: str
    left_out: dict[str, str]
    data: dict[str, Any]
    protocol: dict[str, Any]
    seeds: list[int]
    splits: list[dict[str, int]]
    machine: dict[str, Any]
    shared_seconds: float
    scores: dict[str, Scores] = dataclasses.field(compare=False)
    records: list[dict[str, Any]]
    version: str = __version__

    def __getitem__(self, name: str) -> ModelResult:
        return self.models[name]

    @property
    def scoring(self) -> Scoring:
        """The metrics, of which `scoring.main` is the one that decides."""
        metrics = named_metrics(self.protocol["metrics"])
        return Scoring(tuple(metrics), self.protocol["min_rating"])

    @property
    def n_users(self) -> float | None:
        """The mean number of users whose lists were judged on a split, or None without lists."""
        if not self.scoring.ranking:
            return None
        return statistics.fmean(split["ranked_users"] for split in self.splits)

    def __str__(self) -> str:
        return as_text(Printed(*(getattr(self, name) for name in Printed._fields)))

    __repr__ = __str__

    def estimate(
        self, label: str, metric: str | None = None, *, minus: str | None = None
    ) -> Estimate:
        """Give a model's mean metric, or its difference from another's, with its uncertainty.

        Parameters
        ----------
        label : str
            The model.
        metric : str, optional
            One of the comparison's metrics. By default, the main one.
        minus : str, optional
            The label of a model whose value in the same run is subtracted.

        Returns
        -------
        Estimate
            It has the `mean`, an `interval()` that suits the protocol, and a `p_value` with no
            correction for other tests.
        """
        chosen = self._metric(metric)
        other = None if minus is None else self._scores_of(minus, chosen)
        return self._scores_of(label, chosen).estimate(chosen, other)

    def slices(self, metric: str | None = None, *, reference: str | None = None) -> Table:
        """Give each model's metric by the number of training rows that a user or an item has.

        The bands double: 0, 1, 2-3, 4-7 and so on. A slice pools its test rows from all the runs.
        A ranking metric is sliced by user only.

        Parameters
        ----------
        metric : str, optional
            One of the comparison's metrics. By default, the main one.
        reference : str, optional
            The label of the model that the others are compared with. By default, the comparison's.

        Returns
        -------
        Table
            A row for each side, band and model, with the metric, its difference from the
            reference's, and the 95% interval of each.
        """
        chosen = self._metric(metric)
        reference = reference or self.protocol["references"][str(chosen)]
        self._scores_of(reference, chosen)
        table = slices_table(self.scores, chosen, reference, self.models[reference].title)
        titles = {label: result.title for label, result in self.models.items()}
        return dataclasses.replace(table, data=self.name, titles=titles)

    def predictions(self) -> Any:
        """Give every test row of every run, with its true rating and each model's prediction.

        Returns
        -------
        pandas.DataFrame
            The columns `run`, which counts from 0 as in `splits`; `user`, `item` and `rating`; and
            one for each model that predicts ratings, under its label.

        Raises
        ------
        MissingExtraError
            If pandas is not installed.
        """
        by_run = []
        for run, split in enumerate(self.scores[self.reference].splits):
            arrays = {label: own.outcomes[run].arrays for label, own in self.scores.items()}
            labelled = [
                (label, own[PREDICTIONS]) for label, own in arrays.items() if PREDICTIONS in own
            ]
            numbers = np.full(len(split.test), run)
            by_run.append({"run": numbers} | prediction_columns(split.test, labelled))
        return as_frame(
            {name: np.concatenate([each[name] for each in by_run]) for name in by_run[0]}
        )

    def _metric(self, name: str | None) -> Metric:
        metric = self.scoring.main if name is None else Metric.named(name)
        if metric not in self.scoring.metrics:
            measured = ", ".join(self.protocol["metrics"])
            raise SettingError(f"{name!r} is not among the comparison's metrics: {measured}.")
        return metric

    def _scores_of(self, label: str, metric: Metric) -> Scores:
        labels = [each for each, scores in self.scores.items() if scores.has(metric)]
        if label not in labels:
            raise SettingError(
                f"{label!r} is not among the models that were measured by {metric.title}: "
                f"{', '.join(labels)}."
            )
        return self.scores[label]

    def to_dict(self) -> dict[str, Any]:
        """Everything in the comparison as plain values, ready for `json.dumps`.

        Returns
        -------
        dict
            A key for each attribute but `scores` and `records`. This is what
            `fastrev compare --json` prints.
        """
        record = dataclasses.asdict(dataclasses.replace(self, scores={}, records=[]))
        del record["scores"], record["records"]
        for label, result in self.models.items():
            differences = {name: each._asdict() for name, each in result.differences.items()}
            record["models"][label]["differences"] = differences
            record["models"][label]["mse_vs_bias"] = (
                result.mse_vs_bias and result.mse_vs_bias._asdict()
            )
            # A model of the user's may have settings that are objects.
            record["models"][label] = json.loads(json.dumps(record["models"][label], default=repr))
        return record

    def to_columns(self) -> dict[str, list[Any]]:
        """The means over the runs, with a row for each model.

        Returns
        -------
        dict of str to list
            The columns `model`; one for each metric; the main metric's difference from the
            reference, such as `mse_vs_bias` or `ndcg@10_vs_popular`, with the ends `low` and `high`
            of its interval and its corrected `p_value`; `n_users` if there are ranking metrics; and
            `fit_seconds`.
        """
        results = self.models.values()
        main = self.scoring.main
        differences = [result.differences[str(main)] for result in results]
        columns: dict[str, list[Any]] = {"model": list(self.models)}
        for name in self.protocol["metrics"]:
            columns[name] = [result.values.get(name) for result in results]
        columns[f"{main}_vs_{self.reference}"] = [each.mean for each in differences]
        columns["low"] = [each.low for each in differences]
        columns["high"] = [each.high for each in differences]
        columns["p_value"] = [result.p_values[str(main)] for result in results]
        if self.n_users is not None:
            columns["n_users"] = [self.n_users] * len(results)
        columns["fit_seconds"] = [result.fit_seconds for result in results]
        return columns
