"""`fastrev.evaluate`: the errors and ranking metrics of a model, or of predictions."""

import warnings
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.core.checks import UNKNOWN_POLICY, report_unknown_rows, require_rows
from fastrev.core.model import Model
from fastrev.core.training import ITEMS, USERS
from fastrev.data.reviews import Reviews
from fastrev.errors import DataWarning
from fastrev.evaluation.given import given_name, given_predictions, given_scoring
from fastrev.evaluation.intervals import share_interval
from fastrev.evaluation.names import MAE, MSE, RMSE, Metric, MetricNames
from fastrev.evaluation.notes import (
    clipping_notes,
    ranking_notes,
    seen_relevant_rows_note,
    seen_rows_note,
)
from fastrev.evaluation.overlap import Overlap
from fastrev.evaluation.rating_errors import Measured, mean_absolute, mean_squared, rating_errors
from fastrev.evaluation.result import Metrics
from fastrev.evaluation.scoring import Scoring
from fastrev.evaluation.slices import ScoredRows
from fastrev.evaluation.top_n import ListScores, score_lists

__all__ = ["Metrics", "evaluate", "mean_absolute", "mean_squared"]


def evaluate(
    model: Any,
    test: Reviews,
    *,
    metrics: MetricNames | None = None,
    min_rating: float | None = None,
    train: Reviews | None = None,
    unknown: str = "warn",
) -> Metrics:
    """Measure how well some ratings are predicted, or how well a model finds the rated items.

    Rating metrics judge `model.predict`, or the predictions that are given in the model's place.
    Those are scored as they are. fastrev's own models clip theirs to the range of the training
    ratings, unless they have `clip=False`.

    Ranking metrics judge `model.recommend`. Each user with a relevant test row gets a list from
    the whole catalogue without their own training items, and a metric is the mean over those
    users. A user whom the model does not know counts, with the list that it gives a newcomer. A
    relevant item that it does not know counts as a miss.

    Parameters
    ----------
    model : Model, object, array-like or data frame
        A fitted model of fastrev's. Or, for rating metrics alone: any fitted object with
        `predict(X)`, where `X` is a pandas frame of `user` and `item`; an array, list, Series or
        tensor with a prediction for each row of `test`, in order; or a frame with the columns
        `user`, `item` and `prediction`, in any order of rows.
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
    train : Reviews, optional
        The training rows, which `Metrics.slices` and the counts of unknown ids go by. A model of
        fastrev's knows its own, so for it these only set the bands of the slices.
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
        If a name is not a metric's, or a rating metric is asked of a top-N model, or a
        ranking metric of anything but a model of fastrev's.
    DataError
        If `test` is not `Reviews`, is empty, has no relevant row, or lacks the ratings that a
        metric needs; or if it has an unknown id and `unknown` is "error". Also if a test row has
        no prediction, or one that is not a finite number.

    Warns
    -----
    DataWarning
        If some test rows are training rows too.

    Examples
    --------
    ```python
    result = fr.evaluate(model, test, metrics=["ndcg@10", "recall@10"], min_rating=4)
    print(result["ndcg@10"], result.intervals["ndcg@10"], result.coverage, result.n_users)
    print(fr.evaluate(predictions, test, train=train).slices)
    ```
    """
    require_rows(test, "test set")
    if train is not None:
        require_rows(train, "training set")
    UNKNOWN_POLICY.check("unknown", unknown)
    is_own = isinstance(model, Model)
    if is_own:
        model = model._snapshot()  # Another thread may update it meanwhile.
        has_errors = model.predicts_ratings and test.has_ratings
        scoring = Scoring.chosen(metrics, min_rating, needs_lists=not has_errors)
        scoring.check_model(model)
    else:
        has_errors = True
        scoring = given_scoring(metrics, min_rating)
    scoring.check_rows(test, "test set")

    of_train = None if train is None else Overlap.of_rows(train, test)
    overlap = Overlap.of_model(model, test) if is_own else of_train
    if overlap:
        report_unknown_rows(unknown, user=overlap.test[USERS], item=overlap.test[ITEMS])
    n_seen_rows = overlap.n_shared_pairs() if overlap else None

    measured: dict[Metric, Measured] = {}
    notes: list[str] = []
    doubts: list[str] = []
    residuals = None
    if has_errors:
        if is_own and overlap:
            predictions = _own_predictions(model, test, overlap)
        else:
            predictions = given_predictions(model, test)
            notes += clipping_notes(predictions, test, train)
        residuals = predictions - test.ratings
        measured |= rating_errors(residuals, test.user_column.codes)
    if scoring.errors and n_seen_rows:
        doubts.append(seen_rows_note(n_seen_rows, len(test)))

    lists = None
    if scoring.ranking and overlap:
        lists = score_lists(model, test, scoring, overlap.test)
        measured |= _list_metrics(lists)
        notes += ranking_notes(model.name(), lists.basis, len(test))
        if lists.basis.n_seen_rows:
            doubts.append(seen_relevant_rows_note(lists.basis))
    for doubt in doubts:
        warnings.warn(doubt, DataWarning, stacklevel=2)

    scored_rows = None
    if banded := of_train or overlap:
        users = test.user_column.codes
        scored_rows = ScoredRows(scoring, banded.bands(), users, residuals, lists)
    asked = {str(metric): measured[metric] for metric in scoring.metrics}
    return Metrics(
        mse=measured[MSE].value if has_errors else None,
        mae=measured[MAE].value if has_errors else None,
        rmse=measured[RMSE].value if has_errors else None,
        values={name: each.value for name, each in asked.items()},
        intervals={name: each.interval for name, each in asked.items() if each.interval},
        by_user=_by_user(lists) if lists else {},
        ranking=lists.basis if lists else None,
        n_rows=len(test),
        n_unknown_users=overlap.n_unknown(USERS) if overlap else None,
        n_unknown_items=overlap.n_unknown(ITEMS) if overlap else None,
        n_seen_rows=n_seen_rows,
        notes=(*notes, *doubts),
        model=model.name() if is_own else given_name(model),
        settings=model.settings() | {"random_state": model.fitted_.seed} if is_own else {},
        protocol=test.protocol,
        fingerprint=test.fingerprint,
        _scored_rows=scored_rows,
    )


def _own_predictions(model: Model, test: Reviews, overlap: Overlap) -> Float64s:
    """`model.predict`, which need not find the ids again unless the model has overridden it."""
    if getattr(model.predict, "__func__", None) is not Model.predict:
        return model.predict(test, unknown="ignore")
    return model._ratings(model._weights(), model.fitted_.scale, *overlap.test, clip=model.clip)


def _list_metrics(lists: ListScores) -> dict[Metric, Measured]:
    """Each ranking metric. Coverage is no mean over the users, and has no interval."""
    intervals = {metric: share_interval(scores) for metric, scores in lists.by_user.items()}
    return {
        metric: Measured(value, intervals.get(metric)) for metric, value in lists.values.items()
    }


def _by_user(lists: ListScores) -> dict[str, np.ndarray]:
    return {"user": lists.users} | {str(metric): each for metric, each in lists.by_user.items()}
