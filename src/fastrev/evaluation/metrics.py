"""`fastrev.evaluate`: a fitted model's errors and ranking metrics on held-out rows."""

import dataclasses
import html
import math
import warnings
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev._utils.display import Tabular, aligned, as_html
from fastrev._version import __version__
from fastrev.core.checks import report_unknown_rows, require_rows
from fastrev.core.model import Model
from fastrev.data.ids import UNKNOWN
from fastrev.data.reviews import Reviews, Step
from fastrev.errors import DataWarning
from fastrev.evaluation.intervals import Interval, error_interval, share_interval
from fastrev.evaluation.names import MAE, MSE, RMSE, Metric, MetricNames, ValuesByName
from fastrev.evaluation.scoring import Scoring, relevance_note
from fastrev.evaluation.top_n import RankingBasis, score_lists

_HEADER = ["Metric", "Value", "95% from", "to"]


@dataclasses.dataclass(frozen=True, repr=False)
class Metrics(Tabular, ValuesByName):
    """A model's metrics on some rows, with a record of where they came from.

    `evaluate` returns this. `metrics["ndcg@10"]` is the value of the metric with that name. It
    prints as a table, and with ranking metrics it also prints what they assume.

    Attributes
    ----------
    mse : float or None
        The mean squared error, in squared rating points. Every row counts once, whether or not
        the model had seen its user and item. It is None if the model predicts no ratings, or the
        rows have none.
    mae : float or None
        The mean absolute error, in rating points.
    rmse : float or None
        The square root of `mse`.
    values : dict of str to float
        The metrics that were asked for by name, with the coverage if any is a ranking metric.
    intervals : dict of str to Interval
        The `low` and `high` ends of each metric's 95% interval, which takes the users as a sample
        and the fitted model as given. Coverage has none, nor has a test set of one user.
    by_user : dict of str to ndarray
        The column `user`, and each user's own value of each ranking metric but coverage.
        `pandas.DataFrame` takes it. It is empty without ranking metrics.
    ranking : RankingBasis or None
        What the ranking metrics rest on: `min_rating`; the numbers of relevant rows `n_relevant`,
        of users `n_users`, of unknown ones `n_new_users` and of items in the catalogue `n_items`;
        and the relevant rows that no list can hold, as `n_new_item_rows` and `n_seen_rows`.
    n_rows : int
        The number of rows evaluated.
    n_unknown_users : int
        The number of rows whose user the model does not know.
    n_unknown_items : int
        The number of rows whose item the model does not know.
    model : str
        The model's name.
    settings : dict
        The model's settings. `random_state` is the seed that the fit used, even if it was None.
    protocol : tuple of dict
        The steps that made the rows, such as reading, taking a k-core and splitting.
    fingerprint : str
        The fingerprint of the rows evaluated.
    version : str
        The version of fastrev.
    """

    mse: float | None
    mae: float | None
    rmse: float | None
    values: dict[str, float]
    intervals: dict[str, Interval]
    by_user: dict[str, np.ndarray] = dataclasses.field(compare=False)
    ranking: RankingBasis | None
    n_rows: int
    n_unknown_users: int
    n_unknown_items: int
    model: str
    settings: dict[str, Any]
    protocol: tuple[Step, ...]
    fingerprint: str
    version: str = __version__

    @property
    def n_users(self) -> int | None:
        """The number of users whose lists were judged, or None without ranking metrics."""
        return self.ranking.n_users if self.ranking else None

    def to_columns(self) -> dict[str, list[Any]]:
        """The model's name, the metrics and the counts, as a table of one row.

        Returns
        -------
        dict of str to list
            Each column's name, and a list that holds its one value.
        """
        row: dict[str, Any] = {"model": self.model, **self.values}
        if self.ranking:
            row["n_users"] = self.n_users
        row["n_rows"] = self.n_rows
        row["n_unknown_users"] = self.n_unknown_users
        row["n_unknown_items"] = self.n_unknown_items
        return {name: [value] for name, value in row.items()}

    def __repr__(self) -> str:
        if self.ranking is None:
            return super().__repr__()
        return "\n".join([aligned(_HEADER, self._rows()), "", *self._notes(self.ranking)])

    def _repr_html_(self) -> str:
        if self.ranking is None:
            return super()._repr_html_()
        notes = html.escape(" ".join(self._notes(self.ranking)))
        return f"{as_html(_HEADER, self._rows())}\n<p>{notes}</p>"

    def _rows(self) -> list[list[Any]]:
        return [
            [name, value, *self.intervals.get(name, (None, None))]
            for name, value in self.values.items()
        ]

    def _notes(self, basis: RankingBasis) -> list[str]:
        notes = [
            f"{self.model}'s lists for {basis.n_users:,} users, from all {basis.n_items:,} items "
            "but the user's own training items.",
            relevance_note(
                basis.min_rating, basis.n_relevant / self.n_rows, has_ratings=basis.has_ratings
            ),
        ]
        if basis.n_new_users:
            notes.append(f"Unknown users, who get the list for a newcomer: {basis.n_new_users:,}.")
        if basis.n_new_item_rows:
            notes.append(
                "Relevant rows with an unknown item, which count as misses: "
                f"{basis.n_new_item_rows:,} of {basis.n_relevant:,}."
            )
        if basis.n_seen_rows:
            notes.append(_seen_note(basis))
        return notes


def _seen_note(basis: RankingBasis) -> str:
    return (
        f"The model was trained on {basis.n_seen_rows:,} of the {basis.n_relevant:,} relevant "
        "rows. It never lists those items, so they count as misses."
    )


def mean_squared(residuals: Float64s) -> float:
    """The MSE, from each row's prediction less its rating."""
    return float(np.mean(residuals**2))


def mean_absolute(residuals: Float64s) -> float:
    """The MAE, from each row's prediction less its rating."""
    return float(np.mean(np.abs(residuals)))


def _rating_errors(model: Model, test: Reviews) -> tuple[dict[Metric, float], dict[Metric, Any]]:
    """The MSE, MAE and RMSE, and the interval of each, or None."""
    residuals = model.predict(test, unknown="ignore") - test.ratings
    mse = mean_squared(residuals)
    values = {MSE: mse, MAE: mean_absolute(residuals), RMSE: math.sqrt(mse)}
    users = test.user_column.codes
    of_mse = error_interval(residuals**2, users)
    intervals = {MSE: of_mse, MAE: error_interval(np.abs(residuals), users)}
    if of_mse:
        intervals[RMSE] = Interval(math.sqrt(of_mse.low), math.sqrt(of_mse.high))
    return values, intervals


def evaluate(
    model: Model,
    test: Reviews,
    *,
    metrics: MetricNames | None = None,
    min_rating: float | None = None,
    unknown: str = "warn",
) -> Metrics:
    """Measure how well a fitted model predicts some ratings, or finds the items that were rated.

    Rating metrics judge `model.predict`, whose predictions are clipped to the range of the
    training ratings unless the model has `clip=False`.

    Ranking metrics judge `model.recommend`. Each user with a relevant test row gets a list from
    the whole catalogue without their own training items, and a metric is the mean over those
    users. A user whom the model does not know counts, with the list that it gives a newcomer. A
    relevant item that it does not know counts as a miss.

    Parameters
    ----------
    model : Model
        A fitted model.
    test : Reviews
        The rows to predict, usually held out from training. Their text is not read.
    metrics : str or list of str, optional
        Any of `"mse"`, `"mae"` and `"rmse"`, and of `"ndcg@K"`, `"recall@K"`, `"precision@K"`,
        `"hit_rate@K"`, `"map@K"`, `"mrr@K"` and `"coverage@K"` for lists of any length K. The
        default is the three rating metrics. It is NDCG@10 and recall@10 for a top-N model, for
        rows without ratings, and if `min_rating` is given.
    min_rating : float, optional
        The lowest rating that makes a test row relevant, such as 4 of five stars. By default every
        test row is relevant, whatever its rating.
    unknown : {"warn", "ignore", "error"}, default "warn"
        What to do about users and items that the model does not know, as for `Model.predict`.
        Their rows count like any other.

    Returns
    -------
    Metrics
        Each metric with its interval, and the counts that they rest on.

    Raises
    ------
    NotFittedError
        If the model has not been fitted.
    SettingError
        If a name is not a metric's, or a rating metric is asked of a top-N model.
    DataError
        If `test` is not `Reviews`, is empty, has no relevant row, or lacks the ratings that a
        metric needs; or if it has an unknown id and `unknown` is "error".

    Examples
    --------
    ```python
    result = fr.evaluate(model, test, metrics=["ndcg@10", "recall@10"], min_rating=4)
    print(result["ndcg@10"], result.intervals["ndcg@10"], result.coverage, result.n_users)
    ```
    """
    require_rows(test, "test set")
    has_errors = model.predicts_ratings and test.has_ratings
    scoring = Scoring.chosen(metrics, min_rating, needs_lists=not has_errors)
    scoring.check_model(model)
    scoring.check_rows(test, "test set")
    user_rows, item_rows = model.locate(test)
    report_unknown_rows(unknown, user=user_rows, item=item_rows)

    values: dict[Metric, float] = {}
    intervals: dict[Metric, Any] = {}
    if has_errors:
        values, intervals = _rating_errors(model, test)

    basis = None
    by_user: dict[str, np.ndarray] = {}
    if scoring.ranking:
        scores = score_lists(model, test, scoring)
        values |= scores.values
        basis = scores.basis
        by_user["user"] = scores.users
        for metric, of_users in scores.by_user.items():
            by_user[str(metric)] = of_users
            intervals[metric] = share_interval(of_users)
        if basis.n_seen_rows:
            warnings.warn(_seen_note(basis), DataWarning, stacklevel=2)

    return Metrics(
        mse=values.get(MSE),
        mae=values.get(MAE),
        rmse=values.get(RMSE),
        values={str(metric): values[metric] for metric in scoring.metrics},
        intervals={str(each): intervals[each] for each in scoring.metrics if intervals.get(each)},
        by_user=by_user,
        ranking=basis,
        n_rows=len(test),
        n_unknown_users=int((user_rows == UNKNOWN).sum()),
        n_unknown_items=int((item_rows == UNKNOWN).sum()),
        model=model.name(),
        settings=model.settings() | {"random_state": model.fitted_.seed},
        protocol=test.protocol,
        fingerprint=test.fingerprint,
    )
